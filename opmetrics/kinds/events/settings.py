"""The event settings in the units of the time column, and the statistics behind their defaults."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from opmetrics.errors import InputError
from opmetrics.kinds.events.series import SeriesRows
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.episodes import Paging, Time
from opmetrics.policy import Policy
from opmetrics.policy.quantities import Duration, Rate
from opmetrics.results.phrases import duration
from opmetrics.tables.units import length_of

_BLOCKS = 60
_FEW_TEST_ENTITIES = 10
_STEPS_OF_A_SERIES = 9
_ORDINARY = 3  # times the median window
_ROWS_BETWEEN_PAGES = 30


@dataclass(frozen=True, eq=False)
class EntityStatistics:
    """What the series of a dataset have in common. Some defaults follow from it.

    The statistics of two partitions can be added, because no entity is in both.
    """

    rows: int
    entities: int
    test_entities: int
    longest_test_series: float
    steps: Floats
    """The time between two neighbouring rows, at a few places of each series."""
    window_lengths: Floats
    scored_events: frozenset[int]
    """The rows of the events table whose window meets a series."""
    listed_events: int
    """How many rows that table has."""
    dated: bool

    @classmethod
    def of(cls, calibration: SeriesRows, test: SeriesRows, listed_events: int) -> Self:
        assert calibration.entity and test.entity and test.time is not None
        windows = calibration.windows, test.windows
        codes = calibration.entity.codes[calibration.starts], test.entity.codes[test.starts]
        return cls(
            rows=len(calibration) + len(test),
            entities=len(np.union1d(*codes)),
            test_entities=len(test.starts),
            longest_test_series=(test.time[test.ends - 1] - test.time[test.starts]).max(initial=0),
            steps=np.concatenate([_steps(calibration), _steps(test)]),
            window_lengths=np.concatenate([each.end - each.start for each in windows]),
            scored_events=frozenset(np.concatenate([each.number for each in windows]).tolist()),
            listed_events=listed_events,
            dated=test.dated,
        )

    def __add__(self, other: Self) -> "EntityStatistics":
        return EntityStatistics(
            self.rows + other.rows,
            self.entities + other.entities,
            self.test_entities + other.test_entities,
            max(self.longest_test_series, other.longest_test_series),
            np.concatenate([self.steps, other.steps]),
            np.concatenate([self.window_lengths, other.window_lengths]),
            self.scored_events | other.scored_events,
            self.listed_events,
            self.dated,
        )

    @property
    def typical_window(self) -> float | None:
        return float(np.median(self.window_lengths)) if len(self.window_lengths) else None

    @property
    def step(self) -> float:
        """The usual time from one row of an entity to its next."""
        return float(np.median(self.steps)) if len(self.steps) else 0.0

    @property
    def realert_after(self) -> float | None:
        """By default a long alarm pages again just after an ordinary event would have ended.

        An alarm that lasts as long as its event then pages once. Events of a single row have no
        length to go by, so there it is every 30 rows, or twice between events if that is sooner.
        """
        if (typical := self.typical_window) is None:
            return None
        lengths, step = self.window_lengths, self.step
        if typical < step / 2:
            return step * max(min(_ROWS_BETWEEN_PAGES, self.rows // len(lengths) // 2), 1)
        return float(lengths[lengths <= _ORDINARY * (typical + step)].max()) + step


@dataclass(frozen=True)
class EventSettings:
    """The policy's durations and rates, in the units of the time column."""

    paging: Paging
    min_lead: float
    """How long before an event an alarm must come. `-inf` if any in the window is in time."""
    rate: float | None
    """Events for each entity in a unit of time."""
    seconds: float | None
    """The length of that unit in seconds. None for a numeric time with no stated unit."""

    @classmethod
    def of(cls, policy: Policy, statistics: EntityStatistics | None) -> Self:
        """Convert the policy's settings.

        Without `statistics`, durations are not checked against the time column, and an episode
        pages again only if `events.realert_after` gives a duration.
        """
        events, unit = policy.events, policy.events.time_unit
        seconds = unit.length if unit else 1.0 if statistics is None or statistics.dated else None

        def length(key: str, value: Duration) -> float:
            dated = statistics.dated if statistics else value.dated and not unit
            return length_of(value, dated, key, policy)

        realert = statistics.realert_after if statistics and events.realert_after is None else None
        if isinstance(events.realert_after, Duration):
            realert = length("events.realert_after", events.realert_after)
        rates = {
            "events.rate": events.rate,
            "threshold.alert_budget": policy.threshold.alert_budget,
        }
        for key, rate in rates.items():
            if isinstance(rate, Rate):
                length(key, rate.period)
        max_gap = None if events.max_gap is None else length("events.max_gap", events.max_gap)
        if statistics and max_gap is not None and max_gap < statistics.step * (1 - 1e-9):
            raise InputError(
                f"events.max_gap is {events.max_gap}, but rows are usually "
                f"{duration(statistics.step, statistics.dated)} apart, so each would stand alone. "
                "Give the length from which a gap means that the entity was not watched."
            )
        lead = events.min_lead
        return cls(
            paging=Paging(length("events.merge_within", events.merge_within), realert, max_gap),
            min_lead=-math.inf if lead is None else length("events.min_lead", lead),
            rate=None if events.rate is None else _frequency(events.rate, seconds),
            seconds=seconds,
        )

    @property
    def longest_gap(self) -> float:
        """The most that a gap between two rows adds to the observed time."""
        return math.inf if self.paging.max_gap is None else self.paging.max_gap

    def frequency(self, rate: Rate) -> float:
        """A rate as the count in one unit of the time column."""
        return _frequency(rate, self.seconds)

    def reported(self, time: Time) -> Time:
        """A length of time as results give it: in seconds, if the time column's unit is known."""
        return time * (self.seconds or 1.0)

    def periods_in(self, time: float, period: float) -> float:
        """How many periods of so many seconds a length of time has. NaN if that is not known."""
        return math.nan if self.seconds is None else time * self.seconds / period


def with_time_blocks(
    policy: Policy, statistics: EntityStatistics
) -> tuple[Policy, tuple[str, ...]]:
    """With a few long series, make blocks of time the gate's units, and return a note on it."""
    if policy.gate.unit is not None or statistics.test_entities >= _FEW_TEST_ENTITIES:
        return policy, ()
    # A block should hold whole events, or its neighbours are not independent of it.
    length = max(statistics.longest_test_series / _BLOCKS, 2 * (statistics.typical_window or 0))
    if not length:
        return policy, ()
    block = duration(length, statistics.dated, digits=2).replace(",", "")
    few = f"only {statistics.test_entities} of the entities in the test rows"
    note = (
        f"With {few if policy.columns.entity else 'one stream'}, the bounds take blocks of "
        f"{block} as independent. If trouble lasts longer than that, set gate.unit."
    )
    return policy.changed(gate=policy.to_dict().get("gate", {}) | {"unit": block}), (note,)


def _frequency(rate: Rate, seconds: float | None) -> float:
    return rate.frequency * (seconds if rate.period.dated and seconds else 1.0)


def _steps(rows: SeriesRows) -> Floats:
    several = rows.ends - rows.starts > 1
    starts, gaps = rows.starts[several, None], (rows.ends - rows.starts - 1)[several, None]
    at = (starts + np.arange(_STEPS_OF_A_SERIES) * gaps // _STEPS_OF_A_SERIES).ravel()
    steps: Floats = rows.timeline.time[at + 1] - rows.timeline.time[at]
    return steps[steps > 0]
