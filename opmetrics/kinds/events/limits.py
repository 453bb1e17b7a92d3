"""The budget and the floors, counted in episodes and events."""

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.events.counting import Coverage, UnitCounts
from opmetrics.kinds.events.episodes import EpisodeCounter
from opmetrics.kinds.events.settings import EventSettings
from opmetrics.kinds.thresholds.limits import Limit, LimitCheck, check_limit, floors_of
from opmetrics.metrics.bound import estimate_mean
from opmetrics.metrics.intervals import Interval, bounded, unit_interval
from opmetrics.policy import Policy
from opmetrics.policy.quantities import Rate
from opmetrics.results.phrases import number
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows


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
    """A budget for each entity holds for their mean, so its check also names the busiest one."""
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
        interval = event_interval(limit, counts, coverage, settings, policy.gate.confidence)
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


def event_interval(
    limit: Limit,
    counts: UnitCounts,
    coverage: Coverage,
    settings: EventSettings,
    confidence: float | None,
) -> Interval:
    """Episodes per row, the share of events caught in time, or the share of true episodes."""
    weighting, level = coverage.weighting(settings), confidence or 0.5
    if limit.quantity == "alert_share":
        found = bounded(estimate_mean(counts.episodes, weighting, margin=0.0), level)
    elif limit.quantity == "recall":
        found = unit_interval(counts.catches, "recall", None, level)
    else:
        episodes = counts.episodes.scaled(np.array([1, coverage.event_factor(settings)]))
        found = unit_interval(episodes, "precision", None, level)
    return found if confidence else Interval(found.estimate, found.estimate, found.estimate)
