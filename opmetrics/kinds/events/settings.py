"""The policy's durations and rates, in the units of the time column."""

import math
from dataclasses import dataclass
from typing import Self

from opmetrics.errors import InputError
from opmetrics.kinds.events.statistics import EntityStatistics
from opmetrics.metrics.episodes import Paging, Time
from opmetrics.policy import Policy
from opmetrics.policy.quantities import Duration, Rate
from opmetrics.results.phrases import duration
from opmetrics.tables.units import length_of

_BLOCKS = 60
_FEW_TEST_ENTITIES = 10


@dataclass(frozen=True)
class EventSettings:
    paging: Paging
    min_lead: float
    """`-inf` where any alarm in the window is in time."""
    rate: float | None
    """Events for each entity in a unit of time."""
    seconds: float | None
    """How long that unit is. None for a numeric time that counts nothing known."""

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


def _frequency(rate: Rate, seconds: float | None) -> float:
    return rate.frequency * (seconds if rate.period.dated and seconds else 1.0)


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
