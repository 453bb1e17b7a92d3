"""Finds a threshold and a persistence rule within the limits, and checks those on the test rows.

Cost is not monotone in the threshold, as a lower one can join two false episodes. So each
event's peak score is tried: the highest threshold that still catches it in time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from opmetrics.decision.decision import Decision, with_threshold
from opmetrics.errors import InputError
from opmetrics.kinds.alarms.kind import PricedCuts
from opmetrics.kinds.events.episodes import Coverage, EpisodeCounter, EpisodeCounts, UnitCounts
from opmetrics.kinds.events.settings import EventSettings
from opmetrics.kinds.thresholds.limits import Limit, LimitCheck, check_limit, floors_of
from opmetrics.kinds.thresholds.search import NOT_ESCALATED, Choice, UnreachableError, cheapest
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.bound import estimate_mean
from opmetrics.metrics.episodes import Persistence, range_maxima
from opmetrics.metrics.intervals import Interval, bounded, unit_interval
from opmetrics.policy import Policy
from opmetrics.policy.quantities import Rate
from opmetrics.results.phrases import number
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

RULES = [Persistence(k, n) for k, n in ((1, 1), (2, 2), (2, 3), (3, 3), (3, 5), (5, 5), (6, 10))]
"""The rules that `persistence: auto` chooses from. The earlier one wins a tie."""

_ROW_VISITS = 1e8  # how much work one round of thresholds may take
_CURVE_ALARMS = 4e6  # how many alarms may be grouped into episodes for one cost curve


@dataclass
class EpisodeSearch:
    """Prices thresholds and persistence rules on one model's rows."""

    sample: Sample
    coverage: Coverage
    policy: Policy
    settings: EventSettings
    limits: Sequence[Limit]
    _assured: list[list[float]] = field(default_factory=list)
    """For each threshold tried, the value that it assures for each limit."""

    def best(self, start: Decision) -> Choice:
        """The best rule and threshold that meet the limits."""
        stated = self.policy.events.persistence
        found = [self._best_with(rule, start) for rule in (RULES if stated == "auto" else [stated])]
        if not (choices := [choice for choice in found if choice is not None]):
            raise UnreachableError(_explain_unmet(self.limits, np.array(self._assured)))
        return min(choices, key=lambda choice: choice.cost)

    def priced(
        self, rule: Persistence, thresholds: list[float], confidence: float | None
    ) -> list[tuple[float, bool]]:
        """The cost per row at each ascending threshold, and whether it meets the limits."""
        policy, settings, has_limits = self.policy, self.settings, bool(self.limits)

        def count(rows: Rows) -> tuple[Any, ...]:
            counter = EpisodeCounter(rows, policy, settings)
            return tuple(
                counts
                for episodes in counter.episodes_at(rule, thresholds)
                for counts in (counter.counts(episodes), has_limits and counter.by_unit(episodes))
            )

        counts = self.sample.sums(count)
        return list(map(partial(self._price, confidence), counts[::2], counts[1::2]))

    def _best_with(self, rule: Persistence, start: Decision) -> Choice | None:
        spends_budget = self.policy.threshold.rule == "use_budget" and bool(self.limits)
        candidates, costs = self._candidates(rule, spends_budget), dict[float, float]()

        def objective(thresholds: list[float]) -> list[float]:
            priced = self.priced(rule, thresholds, self.policy.threshold.confidence)
            tried = [cost if met else math.inf for cost, met in priced]
            costs.update(zip(thresholds, tried, strict=True))
            if not spends_budget:
                return tried
            ranks = np.searchsorted(candidates, thresholds).tolist()
            return [
                rank if cost < math.inf else cost for rank, cost in zip(ranks, tried, strict=True)
            ]

        tries = int(np.clip(_ROW_VISITS / self.coverage.rows, 24, 512))
        if (best := cheapest(candidates, objective, tries)) is None:
            return None
        persisting = start.model_copy(update={"persistence": rule})
        return Choice(with_threshold(persisting, best), costs[best])

    def _candidates(self, rule: Persistence, spends_budget: bool) -> Floats:
        policy, settings = self.policy, self.settings
        if policy.threshold.value is not None:
            return np.array([policy.threshold.value])

        def peaks(rows: Rows) -> Floats:
            counter = EpisodeCounter(rows, policy, settings)
            signal = counter.persisted(rule)
            found = range_maxima(signal, counter.rows.windows.first, counter.too_late)
            if not spends_budget:
                return found
            # Below the last peak there may be budget left, for events not yet seen.
            return np.append(found, np.sort(signal)[-np.geomspace(1, len(signal), 64).astype(int)])

        found = np.concatenate([*self.sample.map(peaks), [math.inf]])
        return np.unique(found[found > NOT_ESCALATED])

    def _price(
        self, confidence: float | None, counts: EpisodeCounts, by_unit: Any
    ) -> tuple[float, bool]:
        coverage, settings = self.coverage, self.settings
        assured = [
            float(limit.assured(_event_interval(limit, by_unit, coverage, settings, confidence)))
            for limit in self.limits
        ]
        self._assured.append(assured)
        met = all(limit.admits(value) for limit, value in zip(self.limits, assured, strict=True))
        return counts.cost(self.policy, coverage.event_factor(settings)) / coverage.rows, met


def affordable_costs(search: EpisodeSearch, decision: Decision, thresholds: Floats) -> PricedCuts:
    """The thresholds of a cost curve under the decision's persistence rule, and their costs.

    On a large table it keeps only the chosen threshold and the higher ones, which alarm less.
    """
    alarms = search.sample.curve().alarm_counts(thresholds).alarms.sum(axis=0)
    for step in (1, 2, 4):
        kept = np.cumsum(alarms[::-step]) <= _CURVE_ALARMS
        if kept.all():
            break
    thresholds = np.union1d(thresholds[::-step][kept], thresholds[thresholds == decision.threshold])
    priced = np.array(search.priced(decision.persistence, thresholds.tolist(), None)).reshape(-1, 2)
    return PricedCuts(thresholds, priced[:, 0], priced[:, 1] > 0)


def event_limits(
    policy: Policy, settings: EventSettings, coverage: Coverage, entities: int
) -> list[Limit]:
    """The policy's floors, and its alert budget as episodes per row.

    The rate of rows is `volume` if that is stated, the time has a known unit and the budget is not
    per entity. Otherwise it is the observed rate, of one entity or of all of them.
    """
    if not isinstance(budget := policy.threshold.alert_budget, Rate):
        return floors_of(policy)
    per = f" per {budget.period}" + (" per entity" if budget.per_entity else "")
    if policy.volume and settings.seconds and not budget.per_entity:
        frequency = settings.frequency(policy.volume)
    elif coverage.observed:
        frequency = coverage.rows / coverage.observed * (1 if budget.per_entity else entities)
        per += f" for {entities:,} entities" if entities > 1 and not budget.per_entity else ""
    else:
        raise InputError("no entity has rows at two times, so there is no rate of episodes.")
    share = settings.frequency(budget) / frequency
    rows = budget.frequency * budget.period.length / share
    return [Limit("alert_budget", "alert_share", share, rows, per), *floors_of(policy)]


def check_event_limits(
    test: Sample,
    decision: Decision,
    policy: Policy,
    settings: EventSettings,
    coverage: Coverage,
    entities: int,
) -> list[LimitCheck]:
    """Check the limits on the test rows, counted in episodes and events.

    A budget per entity applies to the mean over entities, so its check also names the busiest one.
    """
    budget = policy.threshold.alert_budget
    period = None
    if isinstance(budget, Rate) and budget.per_entity and entities > 1:
        period = budget.frequency * budget.period.length / settings.frequency(budget)

    def count(rows: Rows) -> tuple[UnitCounts, list[tuple[float, str]]]:
        counter = EpisodeCounter(rows, policy, settings)
        episodes = counter.episodes_of(decision)
        return counter.by_unit(episodes), [counter.busiest(episodes, period)] if period else []

    counts, busiest = test.sums(count)

    def check(limit: Limit) -> LimitCheck:
        interval = _event_interval(limit, counts, coverage, settings, policy.gate.confidence)
        found, finding = limit.say(float(interval.estimate)), None
        if limit.is_ceiling and period:
            rate, name = max(busiest)
            finding = f'the mean is {found} (the worst, "{name}", has {number(rate * period)})'
        elif limit.quantity == "precision":
            finding = f"{found} of the episodes are true"
        elif limit.quantity == "recall":
            finding = f"{found} of the events are caught in time"
        return check_limit(limit, interval, finding)

    return list(map(check, event_limits(policy, settings, coverage, entities)))


def _event_interval(
    limit: Limit,
    counts: UnitCounts,
    coverage: Coverage,
    settings: EventSettings,
    confidence: float | None,
) -> Interval:
    """The interval on a limit's quantity: episodes per row, event recall or episode precision."""
    weighting, level = coverage.weighting(settings), confidence or 0.5
    if limit.quantity == "alert_share":
        found = bounded(estimate_mean(counts.episodes, weighting, margin=0.0), level)
    elif limit.quantity == "recall":
        found = unit_interval(counts.catches, "recall", None, level)
    else:
        episodes = counts.episodes.scaled(np.array([1, coverage.event_factor(settings)]))
        found = unit_interval(episodes, "precision", None, level)
    return found if confidence else Interval(found.estimate, found.estimate, found.estimate)


def _explain_unmet(limits: Sequence[Limit], reached: Floats) -> str:
    """Say that the limits cannot be met, with the best value of each while the others are met."""
    met = np.column_stack([limit.admits(reached[:, i]) for i, limit in enumerate(limits)])
    nearest = []
    for i, limit in enumerate(limits):
        values = reached[np.delete(met, i, axis=1).all(axis=1) & ~np.isnan(reached[:, i]), i]
        if len(values):
            nearest.append(
                f"{limit.name} {limit.say(values.min() if limit.is_ceiling else values.max())}"
            )
    named = " and ".join(map(str, limits)) + " cannot be met" + " together" * (len(limits) > 1)
    advice = f"The calibration rows support at best {' or '.join(nearest)}. " if nearest else ""
    return f"{named}. {advice}Relax a limit or threshold.confidence, or add entities."
