"""What some alarms on streams amount to: pages, catches and their cost."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from opmetrics.evaluation.classification.bill import cost_metrics
from opmetrics.evaluation.events.terms import Terms
from opmetrics.evaluation.result import Metrics
from opmetrics.evaluation.units import units_of
from opmetrics.metrics.arrays import Bools, Floats, Ints, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.episodes import Episodes, elapsed, first_reaching
from opmetrics.metrics.ledger import Exposure, Ledger, Units
from opmetrics.policy import Policy
from opmetrics.policy.quantities import DAY, WEEK
from opmetrics.tables.rows import Rows


@dataclass(frozen=True)
class Extent:
    """How much was watched. Those of partitions add."""

    rows: int
    entities: int
    events: int
    hopeless: int
    """Events with no row on which an alarm would be in time."""
    observed: float

    def __add__(self, other: Self) -> "Extent":
        return Extent(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})

    def event_factor(self, terms: Terms) -> float:
        """How many events deployment has for each one seen here."""
        return 1.0 if terms.rate is None else ratio(terms.rate * self.observed, self.events)

    def weighting(self, terms: Terms) -> Weighting:
        per_class = np.array([1, self.event_factor(terms)]) / self.rows
        return Weighting(per_class, stratified=terms.rate is not None)


@dataclass(frozen=True, eq=False)
class Pages:
    """The episodes of some alarms, and the delay and lead of each event that they detect."""

    false: int
    true: int
    in_time: int
    delays: Floats
    leads: Floats

    def __add__(self, other: Self) -> "Pages":
        return Pages(
            self.false + other.false,
            self.true + other.true,
            self.in_time + other.in_time,
            np.concatenate([self.delays, other.delays]),
            np.concatenate([self.leads, other.leads]),
        )

    def cost(self, extent: Extent, policy: Policy, event_factor: float) -> float:
        costs = policy.fixed_costs
        events = (extent.events - self.in_time) * costs.false_negative
        events += self.in_time * costs.true_positive
        return self.false * costs.false_positive + events * event_factor


@dataclass(frozen=True, eq=False)
class Tallies:
    """Pages and catches by unit, from which limits are proven."""

    pages: Ledger
    catches: Ledger

    def __add__(self, other: Self) -> "Tallies":
        return Tallies(self.pages + other.pages, self.catches + other.catches)


class Streams:
    """Some entities' rows and events, to be judged under any alarms."""

    def __init__(self, rows: Rows, policy: Policy, terms: Terms) -> None:
        assert rows.windows is not None
        self.rows, self.windows, self.timeline = rows, rows.windows, rows.timeline
        self.policy, self.terms = policy, terms

    @cached_property
    def extent(self) -> Extent:
        observed = self.timeline.observed(self.terms.max_gap)
        hopeless = int(np.count_nonzero(self.too_late <= self.timeline.first))
        return Extent(
            len(self.rows), len(self.rows.starts), len(self.windows.start), hopeless, observed
        )

    @cached_property
    def anchors(self) -> Ints:
        """The row by which each event belongs to a unit or a slice: its first."""
        return np.minimum(self.timeline.first, self.rows.ends[self.windows.stream] - 1)

    @cached_property
    def too_late(self) -> Ints:
        """For each event, the first row whose alarm no longer counts."""
        timeline, at = self.timeline, self.windows.at
        deadline = elapsed(np.full(len(at), self.terms.min_lead), at)[1]
        return first_reaching(
            timeline.time, timeline.first, timeline.beyond, deadline, strictly=True
        )

    @cached_property
    def units(self) -> Units:
        units = units_of(self.rows, self.policy)
        assert units is not None
        return units

    def episodes(self, alarms: Ints) -> Episodes:
        return self.timeline.episodes(alarms, self.terms.paging)

    def in_time(self, episodes: Episodes) -> Bools:
        return elapsed(episodes.first_alarm, self.windows.at)[1] >= self.terms.min_lead

    def pages(self, episodes: Episodes) -> Pages:
        detected, false = ~np.isnan(episodes.first_alarm), int(episodes.is_false.sum())
        return Pages(
            false=false,
            true=len(episodes.is_false) - false,
            in_time=int(self.in_time(episodes).sum()),
            delays=(episodes.first_alarm - self.windows.start)[detected],
            leads=(self.windows.at - episodes.first_alarm)[detected],
        )

    def exposure(self, of_row: float, of_event: float) -> tuple[Exposure, Ints]:
        """The rows as class 0 and then the events as class 1, and the row of each."""
        rows = np.concatenate([np.arange(len(self.rows)), self.anchors])
        is_event = np.arange(len(rows)) >= len(self.rows)
        most = np.where(is_event, of_event, of_row)
        return Exposure(is_event, most, None, self.units.take(rows)), rows

    def tallies(self, episodes: Episodes) -> Tallies:
        def count(*rows: Ints) -> Ledger:
            sums = [np.bincount(self.units.codes[r], minlength=len(self.units.keys)) for r in rows]
            return replace(self._quiet, ours=np.array(sums, dtype=np.float64))

        first, false = episodes.first_row, episodes.is_false
        caught = self.anchors[self.in_time(episodes)]
        return Tallies(count(first[false], first[~false]), count(caught[:0], caught))

    @cached_property
    def _quiet(self) -> Ledger:
        exposure, rows = self.exposure(1.0, 1.0)
        return Ledger.of(exposure, *np.zeros((2, len(rows))))


def event_metrics(
    pages: Pages, extent: Extent, escalations: float, policy: Policy, terms: Terms, *, dated: bool
) -> Metrics:
    """`escalations` is what a cascade's second stage cost."""
    factor, weeks = extent.event_factor(terms), extent.observed / WEEK if dated else 0
    total = pages.cost(extent, policy, 1.0) + escalations
    deployed = pages.cost(extent, policy, factor) + escalations
    metrics = cost_metrics(total, deployed / extent.rows, policy) | {
        "cost_per_event": ratio(deployed, extent.events * factor),
        "events": extent.events,
        "events_detected": len(pages.delays),
        "events_in_time": pages.in_time,
        "event_recall": ratio(len(pages.delays), extent.events),
        "episodes": pages.false + pages.true,
        "false_episodes": pages.false,
        "false_episodes_per_entity_week": ratio(pages.false, weeks),
        "median_delay": float(np.median(pages.delays)) if len(pages.delays) else None,
        "median_lead": float(np.median(pages.leads)) if len(pages.leads) else None,
        "observed_time": extent.observed,
    }
    if policy.volume:
        daily = policy.volume.frequency * DAY / extent.rows
        metrics["episodes_per_day"] = (pages.false + pages.true * factor) * daily
    return metrics
