"""The policy's durations and rates, in the units of the time column."""

import math
from dataclasses import dataclass
from typing import Self

from opmetrics.kinds.events.layout import EntityStatistics
from opmetrics.metrics.episodes import Paging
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
    max_gap: float
    rate: float | None
    """Events for each entity in a unit of time."""

    @classmethod
    def of(cls, policy: Policy, statistics: EntityStatistics | None) -> Self:
        """Convert the policy's settings.

        Without `statistics`, durations are not checked against the time column, and an episode
        pages again only if `events.realert_after` gives a duration.
        """
        events = policy.events

        def length(key: str, value: Duration | None, default: float) -> float:
            if value is None:
                return default
            return value.length if statistics is None else length_of(value, statistics.dated, key)

        realert = statistics.typical_window if statistics and events.realert_after is None else None
        if isinstance(events.realert_after, Duration):
            realert = length("events.realert_after", events.realert_after, 0)
        rates = {
            "events.rate": events.rate,
            "threshold.alert_budget": policy.threshold.alert_budget,
        }
        for key, rate in rates.items():
            length(key, rate.period if isinstance(rate, Rate) else None, 0)
        return cls(
            paging=Paging(length("events.merge_within", events.merge_within, 0), realert),
            min_lead=length("events.min_lead", events.min_lead, -math.inf),
            max_gap=length("events.max_gap", events.max_gap, math.inf),
            rate=None if events.rate is None else events.rate.frequency,
        )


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
    note = (
        f"With only {statistics.test_entities} of the entities in the test rows, the bounds take "
        f"blocks of {block} as independent. If trouble lasts longer than that, set gate.unit."
    )
    return policy.changed(gate=policy.to_dict().get("gate", {}) | {"unit": block}), (note,)
