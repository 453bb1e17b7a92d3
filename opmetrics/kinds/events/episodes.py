"""Grouping one partition's alarms into episodes, and counting what they catch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.kinds.alarms.confusion import ConfusionCosts, reached
from opmetrics.kinds.events.counting import Coverage, EpisodeCounts, UnitCounts
from opmetrics.kinds.events.series import SeriesRows
from opmetrics.kinds.events.settings import EventSettings
from opmetrics.metrics.arrays import Bools, Floats, Ints
from opmetrics.metrics.episodes import Episodes, Paging, Persistence, elapsed, first_reaching
from opmetrics.metrics.unit_losses import Exposure, UnitLosses, Units
from opmetrics.policy import Policy
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import units_of


class EpisodeCounter:
    """Some entities' rows and events, ready to be judged under any alarms."""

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
        """The score that reaches a threshold where the rule alarms at it."""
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
        """The episodes at each ascending threshold. Each needs only the alarms of the last."""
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
