"""Groups alarms into episodes, counts the events that they catch, and prices both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.kinds.alarms.confusion import ConfusionCosts, paired_metrics, reached
from opmetrics.kinds.base import PricedPart
from opmetrics.kinds.events.series import SeriesRows
from opmetrics.kinds.events.settings import EventSettings
from opmetrics.metrics.arrays import Bools, Floats, Ints, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.episodes import Episodes, Paging, Persistence, elapsed, first_reaching
from opmetrics.metrics.unit_losses import Exposure, UnitLosses, Units
from opmetrics.policy import Policy
from opmetrics.policy.quantities import DAY, WEEK
from opmetrics.results.catalog import cost_metrics
from opmetrics.results.result import Metrics
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import units_of


@dataclass(frozen=True)
class Coverage:
    """The rows, events and time that were observed, which are the same for every model."""

    rows: int
    events: int
    uncatchable: int
    """Events with no row on which an alarm would be in time."""
    at_stake: float
    """What missing every event would cost."""
    observed: float
    """The time from each entity's first row to its last, summed."""

    def __add__(self, other: Self) -> "Coverage":
        return Coverage(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})

    def event_factor(self, settings: EventSettings) -> float:
        """How many events deployment has for each one seen here."""
        return 1.0 if settings.rate is None else ratio(settings.rate * self.observed, self.events)

    def weighting(self, settings: EventSettings) -> Weighting:
        per_stratum = np.array([1, self.event_factor(settings)]) / self.rows
        return Weighting(per_stratum, stratified=settings.rate is not None)


@dataclass(frozen=True, eq=False)
class EpisodeCounts:
    """The false and true episodes of some alarms, and the events that they catch."""

    false: int
    true: int
    in_time: int
    missed_cost: float
    """What the events that were not caught in time cost."""
    delays: Floats
    """For each detected event, the time from the start of its window to its first alarm."""
    leads: Floats

    def __add__(self, other: Self) -> "EpisodeCounts":
        return EpisodeCounts(
            self.false + other.false,
            self.true + other.true,
            self.in_time + other.in_time,
            self.missed_cost + other.missed_cost,
            np.concatenate([self.delays, other.delays]),
            np.concatenate([self.leads, other.leads]),
        )

    def cost(self, policy: Policy, event_factor: float) -> float:
        costs = policy.cell_costs
        of_events = self.missed_cost + self.in_time * float(costs.true_positive)
        return self.false * float(costs.false_positive) + of_events * event_factor


@dataclass(frozen=True, eq=False)
class UnitCounts:
    """Episodes and caught events by unit, from which limits are proven."""

    episodes: UnitLosses
    catches: UnitLosses

    def __add__(self, other: Self) -> "UnitCounts":
        return UnitCounts(self.episodes + other.episodes, self.catches + other.catches)


class EpisodeCounter:
    """Counts the episodes and the caught events in one partition, for any set of alarms."""

    def __init__(self, rows: Rows, policy: Policy, settings: EventSettings) -> None:
        assert isinstance(rows, SeriesRows)
        self.rows, self._policy, self._settings = rows, policy, settings

    @property
    def coverage(self) -> Coverage:
        rows = self.rows
        uncatchable = int(np.count_nonzero(self.too_late <= rows.windows.first))
        observed = rows.timeline.observed(self._settings.longest_gap)
        at_stake = float(self.prices.sum())
        return Coverage(len(rows), len(rows.windows.start), uncatchable, at_stake, observed)

    @cached_property
    def prices(self) -> Floats:
        """What missing each event costs."""
        stated, own = self._policy.cell_costs.false_negative, self.rows.windows.price
        return own if isinstance(stated, str) else np.full(len(own), stated)

    @property
    def miss_losses(self) -> Floats:
        """What missing each event costs beyond catching it."""
        return self.prices - float(self._policy.cell_costs.true_positive)

    @cached_property
    def anchors(self) -> Ints:
        """For each event its first row, by which it belongs to a unit or a slice."""
        windows = self.rows.windows
        return np.minimum(windows.first, self.rows.ends[windows.series] - 1)

    @cached_property
    def too_late(self) -> Ints:
        """For each event, the first row whose alarm no longer counts."""
        windows, time = self.rows.windows, self.rows.timeline.time
        deadline = elapsed(np.full(len(windows.at), self._settings.min_lead), windows.at)[1]
        return first_reaching(time, windows.first, windows.beyond, deadline, strictly=True)

    def alarms(self, decision: Decision) -> Bools:
        if decision.persistence.n == 1:
            return reached(self.rows, decision)
        starts = self.rows.stretches((decision.paging or self._settings.paging).max_gap)
        return decision.persistence.alarms(reached(self.rows, decision), starts)

    def persisted(self, rule: Persistence) -> Floats:
        """For each row, the highest threshold at which the persistence rule alarms on it."""
        return self.rows.persisted(rule, self._settings.paging.max_gap)

    def by_row(self, alarms: Bools, decision: Decision, part: Ints | None = None) -> ConfusionCosts:
        """The confusion matrix of the rows, or of a part. Of its costs, only escalations count."""
        costs = self._policy.cell_costs.model_copy(update={"false_negative": 0.0})
        unpriced = self._policy.model_copy(update={"costs": costs})
        if part is None:
            return ConfusionCosts.of(self.rows, alarms, decision, unpriced)
        return ConfusionCosts.of(self.rows.take(part), alarms[part], decision, unpriced)

    def episodes(self, alarms: Ints, paging: Paging | None = None) -> Episodes:
        """The episodes of the ascending rows that alarm, by a decision's paging or the policy's."""
        return self.rows.timeline.episodes(alarms, paging or self._settings.paging)

    def episodes_of(self, decision: Decision) -> Episodes:
        return self.episodes(np.flatnonzero(self.alarms(decision)), decision.paging)

    def episodes_at(self, rule: Persistence, thresholds: Sequence[float]) -> Iterator[Episodes]:
        """The episodes at each ascending threshold. Each step filters the previous alarms."""
        signal = self.persisted(rule)
        alarms = np.flatnonzero(signal >= min(thresholds, default=np.inf))
        for threshold in thresholds:
            alarms = alarms[signal[alarms] >= threshold]
            yield self.episodes(alarms)

    def in_time(self, episodes: Episodes) -> Bools:
        """Whether each event was caught at least `min_lead` ahead."""
        return elapsed(episodes.first_alarm, self.rows.windows.at)[1] >= self._settings.min_lead

    def counts(self, episodes: Episodes, events: Bools | np.bool_ = np.True_) -> EpisodeCounts:
        """The counts of some episodes, and of the chosen `events`."""
        detected, false = ~np.isnan(episodes.first_alarm) & events, int(episodes.is_false.sum())
        in_time = self.in_time(episodes)
        return EpisodeCounts(
            false=false,
            true=len(episodes.is_false) - false,
            in_time=int((in_time & events).sum()),
            missed_cost=float(self.prices[~in_time & events].sum()),
            delays=(episodes.first_alarm - self.rows.windows.start)[detected],
            leads=(self.rows.windows.at - episodes.first_alarm)[detected],
        )

    def exposure(self, of_row: float, of_event: float | Floats) -> Exposure:
        """The rows as stratum 0, and after them the events as stratum 1."""
        rows = np.concatenate([np.arange(len(self.rows)), self.anchors])
        is_event = np.arange(len(rows)) >= len(self.rows)
        max_loss = np.full(len(rows), of_row)
        max_loss[len(self.rows) :] = of_event
        return Exposure(is_event, 2, max_loss, units=self._units.take(rows), rows=rows)

    def by_unit(self, episodes: Episodes) -> UnitCounts:
        def count(*rows: Ints) -> UnitLosses:
            units = self._units
            sums = [np.bincount(units.codes[each], minlength=len(units.keys)) for each in rows]
            return replace(self._no_alarms, challenger=np.array(sums, dtype=np.float64))

        first, false = episodes.first_row, episodes.is_false
        caught = self.anchors[self.in_time(episodes)]
        return UnitCounts(count(first[false], first[~false]), count(caught[:0], caught))

    def busiest(self, episodes: Episodes, least_time: float) -> tuple[float, str]:
        """The highest rate of episodes of any entity, over at least `least_time`, and its name."""
        rows = self.rows
        assert rows.entity is not None
        series = np.searchsorted(rows.starts, episodes.first_row, "right") - 1
        observed = np.add.reduceat(self.gaps, rows.starts)
        rates = np.bincount(series, minlength=len(observed)) / np.maximum(observed, least_time)
        return float(rates.max()), str(
            rows.entity.names[rows.entity.codes[rows.starts[rates.argmax()]]]
        )

    @property
    def gaps(self) -> Floats:
        """The observed time that each row adds."""
        gaps = np.diff(self.rows.timeline.time, prepend=0.0)
        gaps[self.rows.starts] = 0
        return np.minimum(gaps, self._settings.longest_gap)

    @cached_property
    def _units(self) -> Units:
        units = units_of(self.rows, self._policy)
        assert units is not None
        return units

    @cached_property
    def _no_alarms(self) -> UnitLosses:
        return UnitLosses.of_one(self.exposure(1.0, 1.0))


def event_metrics(
    counts: EpisodeCounts,
    coverage: Coverage,
    escalations: float,
    policy: Policy,
    settings: EventSettings,
) -> Metrics:
    """The metrics of episodes and events. `escalations` is what a cascade's second stage cost."""
    factor, detected = coverage.event_factor(settings), len(counts.delays)
    days, weeks = (settings.periods_in(coverage.observed, period) for period in (DAY, WEEK))
    total = counts.cost(policy, 1.0) + escalations
    deployed = counts.cost(policy, factor) + escalations

    def median(times: Floats) -> float | None:
        return settings.reported(float(np.median(times))) if detected else None

    metrics = cost_metrics(total, deployed / coverage.rows, policy) | {
        "cost_per_event": ratio(deployed, coverage.events * factor),
        "events": coverage.events,
        "events_detected": detected,
        "events_in_time": counts.in_time,
        "event_recall": ratio(detected, coverage.events),
        "event_precision": ratio(detected, detected + counts.false),
        "event_f1": ratio(2 * detected, detected + counts.false + coverage.events),
        "episodes": counts.false + counts.true,
        "false_episodes": counts.false,
        "false_episodes_per_entity_day": ratio(counts.false, days),
        "false_episodes_per_entity_week": ratio(counts.false, weeks),
        "median_delay": median(counts.delays),
        "median_lead": median(counts.leads),
        "observed_time": settings.reported(coverage.observed),
    }
    if policy.volume:
        daily = policy.volume.frequency * DAY / coverage.rows
        metrics["episodes_per_day"] = (counts.false + counts.true * factor) * daily
    return metrics


class PartPricer:
    """Prices parts of the series, such as months, and counts no episode or event twice.

    All rows are decided at once. An episode or an event belongs to the part of its first row.
    """

    def __init__(
        self, counter: EpisodeCounter, decision: Decision, policy: Policy, settings: EventSettings
    ) -> None:
        self._counter, self._decision, self._policy = counter, decision, policy
        self._settings = replace(settings, rate=None)  # events count as they came
        self._alarms = counter.alarms(decision)
        self._episodes = counter.episodes(np.flatnonzero(self._alarms), decision.paging)
        self._observed = counter.gaps

    def price(self, part: Ints, exposure: Exposure, loss: Floats) -> PricedPart:
        """Price one part, given the exposure and the losses of the whole series."""
        counter, policy, whole = self._counter, self._policy, self._episodes
        inside = np.zeros(len(counter.rows), dtype=bool)
        inside[part] = True
        begun, events = inside[whole.first_row], inside[counter.anchors]
        own = Episodes(whole.first_row[begun], whole.is_false[begun], whole.first_alarm)
        counts = counter.counts(own, events)
        coverage = Coverage(
            rows=len(part),
            events=int(events.sum()),
            uncatchable=int((events & (counter.too_late <= counter.rows.windows.first)).sum()),
            at_stake=float(counter.prices[events].sum()),
            observed=float(self._observed[part].sum()),
        )
        by_row = counter.by_row(self._alarms, self._decision, part)
        escalations = float(by_row.escalation_cost.sum())
        metrics = paired_metrics(by_row, policy) | event_metrics(
            counts, coverage, escalations, policy, self._settings
        )
        items = np.concatenate([inside, events])
        cost = loss[items] + float(policy.cell_costs.true_positive) * exposure.stratum[items]
        alerts, misses = counts.false + counts.true, coverage.events - counts.in_time
        return PricedPart(metrics, exposure.take(items), cost, alerts, misses)
