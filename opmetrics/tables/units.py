"""The units that the bounds treat as independent: rows, entities or blocks of time."""

import numpy as np
from scipy.special import chdtri

from opmetrics.decision.queue import Queue
from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.sketches import Sketch, quantiles
from opmetrics.metrics.unit_losses import Units
from opmetrics.policy import Policy
from opmetrics.policy.keys import TimeBlocks
from opmetrics.policy.quantities import Duration
from opmetrics.tables.partitions import Sample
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
    if isinstance(unit, Queue):
        keys, codes = np.unique(periods_of(rows, unit), return_inverse=True)
        return Units(codes, keys)
    if isinstance(unit, TimeBlocks):
        assert rows.time is not None
        return Units(np.searchsorted(unit.edges, rows.time), np.arange(len(unit.edges) + 1))
    return rows.entity.units if unit == "entity" and rows.entity is not None else None


def queue_times(rows: Rows) -> Floats:
    if rows.time is None or not rows.dated:
        raise InputError(
            "A queue needs the date of each row. Name a column of them in columns.time."
        )
    return rows.time


def periods_of(rows: Rows, queue: Queue) -> Ints:
    return queue.periods(queue_times(rows))


def unit_name(policy: Policy) -> str:
    """The units, in the plural."""
    unit = policy.unit
    if isinstance(unit, Duration):
        return f"time blocks of {unit}"
    if isinstance(unit, TimeBlocks):
        return "blocks of time"
    if isinstance(unit, Queue):
        return f"{unit.period}s" if unit.period.isalpha() else f"periods of {unit.period}"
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


_BLOCKS = 40
_LEVEL = 0.99
_LEAST_ROWS_A_BLOCK = 2


def candidate_blocks(sample: Sample, policy: Policy) -> TimeBlocks | None:
    """Blocks with about equally many rows, if the policy has a time and leaves the unit open."""
    if policy.gate.unit is not None or policy.unit != "row" or not policy.columns.time:
        return None

    def sketch(rows: Rows) -> Sketch:
        assert rows.time is not None
        return Sketch.of(rows.time, None)

    sketches = list(sample.map(sketch))
    if sum(each.weight for each in sketches) < _LEAST_ROWS_A_BLOCK * _BLOCKS:
        return None
    *edges, last = quantiles(sketches, [n / _BLOCKS for n in range(1, _BLOCKS + 1)])
    distinct = np.unique([edge for edge in edges if edge < last])
    return TimeBlocks(tuple(distinct.tolist())) if len(distinct) else None


def persists(by_block: float, by_row: float, blocks: int) -> bool:
    """Whether a mean's variance over blocks is beyond what independent rows would give it.

    For independent rows the ratio of the two variances is chi-square over its degrees of freedom.
    The variance over blocks is NaN where one block holds a whole stratum, which counts as beyond.
    """
    return bool(
        by_row > 0 and not (blocks - 1) * by_block <= chdtri(blocks - 1, 1 - _LEVEL) * by_row
    )
