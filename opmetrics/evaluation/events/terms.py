"""The policy's durations and rates, on the clock of the rows."""

import math
from dataclasses import dataclass
from typing import Self

from opmetrics.evaluation.phrases import duration
from opmetrics.evaluation.units import length_of
from opmetrics.metrics.episodes import Paging
from opmetrics.policy import Policy
from opmetrics.policy.quantities import Duration, Rate
from opmetrics.tables.streams import Fleet

_BLOCKS = 60
_FEW_TEST_ENTITIES = 10


@dataclass(frozen=True)
class Terms:
    paging: Paging
    min_lead: float
    """`-inf` where any alarm in the window is in time."""
    max_gap: float
    rate: float | None
    """Events for each entity in a unit of time."""

    @classmethod
    def of(cls, policy: Policy, fleet: Fleet | None) -> Self:
        """With no fleet, durations are taken at their word, and the default re-alert is never."""
        events = policy.events

        def length(key: str, value: Duration | None, default: float) -> float:
            if value is None:
                return default
            return value.length if fleet is None else length_of(value, fleet.dated, key)

        realert = fleet.typical_window if fleet and events.realert_after is None else None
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


def with_time_blocks(policy: Policy, fleet: Fleet) -> tuple[Policy, tuple[str, ...]]:
    """With a few long streams, make blocks of time the gate's units, and say so."""
    if policy.gate.unit is not None or fleet.test_entities >= _FEW_TEST_ENTITIES:
        return policy, ()
    # A block should hold whole events, or its neighbours are not independent of it.
    length = max(fleet.longest_test_stream / _BLOCKS, 2 * (fleet.typical_window or 0))
    if not length:
        return policy, ()
    block = duration(length, fleet.dated, digits=2).replace(",", "")
    note = (
        f"With only {fleet.test_entities} of the entities in the test rows, the bounds take blocks "
        f"of {block} as independent. If trouble lasts longer than that, set gate.unit."
    )
    return policy.changed(gate=policy.to_dict().get("gate", {}) | {"unit": block}), (note,)
