"""What the bounds treat as independent: rows, entities or blocks of time."""

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.unit_losses import Units
from opmetrics.policy import Policy
from opmetrics.policy.keys import TimeBlocks
from opmetrics.policy.quantities import Duration
from opmetrics.tables.rows import Rows


def units_of(rows: Rows, policy: Policy) -> Units | None:
    """The unit of each row, or None if every row is a unit by itself."""
    unit = policy.unit
    if isinstance(unit, Duration):
        assert rows.time is not None
        length = length_of(unit, rows.dated, "gate.unit", policy)
        blocks = np.floor(rows.time / length).astype(np.int64)
        keys, codes = np.unique(blocks, return_inverse=True)
        return Units(codes, keys)
    if isinstance(unit, TimeBlocks):
        assert rows.time is not None
        return Units(np.searchsorted(unit.edges, rows.time), np.arange(len(unit.edges) + 1))
    return rows.entity.units if unit == "entity" and rows.entity is not None else None


def unit_name(policy: Policy) -> str:
    """The units, in the plural."""
    unit = policy.unit
    if isinstance(unit, Duration):
        return f"time blocks of {unit}"
    if isinstance(unit, TimeBlocks):
        return "blocks of time"
    return "entities" if unit == "entity" else "rows"


def length_of(duration: Duration, dated: bool, setting: str, policy: Policy) -> float:
    """A duration in the time column's units: seconds if `dated`, and otherwise plain steps."""
    if duration.dated and not dated and (step := policy.events.time_unit):
        return float(f"{duration.length / step.length:.14g}")
    if duration.length and duration.dated != dated:
        holds, fix = ("dates", "Give it a unit, as in 8h")
        if not dated:
            holds, fix = ("plain numbers", "Write it as a plain number of the same steps")
            fix += ", or set events.time_unit" if setting.startswith("events") else ""
        raise InputError(f'{setting} has "{duration}", but the time column holds {holds}. {fix}.')
    return duration.length
