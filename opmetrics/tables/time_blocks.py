"""Blocks of time as units, where the data show that neighbouring rows move together."""

import numpy as np
from scipy.special import chdtri

from opmetrics.metrics.sketches import Sketch, quantiles
from opmetrics.policy import Policy
from opmetrics.policy.keys import TimeBlocks
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

BLOCKS = 40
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
    if sum(each.weight for each in sketches) < _LEAST_ROWS_A_BLOCK * BLOCKS:
        return None
    *edges, last = quantiles(sketches, [n / BLOCKS for n in range(1, BLOCKS + 1)])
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
