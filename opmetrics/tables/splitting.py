"""Which rows are test rows."""

import numpy as np
import pandas as pd

from opmetrics.metrics.arrays import Bools
from opmetrics.metrics.episodes import series_starts
from opmetrics.tables.hashing import stable_hash
from opmetrics.tables.layout import Layout
from opmetrics.tables.table import Table

FEW_ENTITIES = 20
"""Halving fewer entities than this would leave too few on either side."""


def mark_test_rows(table: Table, layout: Layout, entities: int | None) -> Bools:
    """The test rows: those that the split column names, or else half, or all if nothing is fitted.

    `entities` is the number of entities in the whole table, of which `table` may be one partition.
    """
    frame = table.frame
    if "split" in frame:
        return frame["split"].to_numpy()
    if not layout.policy.fits_anything:
        return np.ones(len(frame), dtype=bool)
    if layout.splits_in_time(table, entities):
        if "time" not in frame:  # only a partition's ids are at hand, so any may be a test row
            return np.ones(len(frame), dtype=bool)
        return _later_halves(table)
    by = next((frame[key] for key in ("entity", "id") if key in frame), None)
    if by is None:
        by = pd.Series(np.arange(len(frame)) if table.order is None else table.order)
    return np.asarray(stable_hash(by) >= np.uint64(1 << 63))


def entity_count(table: Table) -> int | None:
    return len(table.frame["entity"].cat.categories) if "entity" in table.frame else None


def _later_halves(table: Table) -> Bools:
    """The second half of each entity's rows, in a table that is in order of entity and time."""
    starts = series_starts(table.frame["entity"].cat.codes.to_numpy())
    sizes = np.diff(starts, append=len(table.frame))
    return np.arange(len(table.frame)) >= np.repeat(starts + sizes // 2, sizes)
