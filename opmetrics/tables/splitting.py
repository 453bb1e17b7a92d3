"""Which rows are test rows."""

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools
from opmetrics.metrics.episodes import series_order, series_starts
from opmetrics.policy import Policy
from opmetrics.tables.hashing import stable_hash
from opmetrics.tables.layout import Layout
from opmetrics.tables.rows import seconds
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
        if not layout.policy.columns.time or layout.policy.labelling.probability:
            fix = "" if layout.policy.columns.time else "Set columns.time, or "
            raise InputError(
                f"{table.name}: threshold.by names the entity, so each one needs its early rows "
                f"in calibration and its later ones in test. {(fix + 'add').capitalize()} a split "
                "column that says so."
            )
        if "time" not in frame:  # only a partition's ids are at hand, so any may be a test row
            return np.ones(len(frame), dtype=bool)
        return _later_halves(table)
    by = next((frame[key] for key in ("entity", "id") if key in frame), None)
    if by is None:
        by = pd.Series(np.arange(len(frame)) if table.order is None else table.order)
    return np.asarray(
        (table.hash_ids if by.name == "id" else stable_hash)(by) >= np.uint64(1 << 63)
    )


def needless_halving(table: Table, policy: Policy) -> list[str]:
    """A warning where half of the rows only fit a calibrator that the threshold does not use."""
    is_fixed = policy.threshold.value is not None and not policy.searches
    if "split" in table.frame or not (is_fixed and policy.fits_anything):
        return []
    return [
        "Half of the rows were set aside to fit a calibrator, which a fixed threshold does not "
        "need. To judge on all of them, set calibration: none."
    ]


def entity_count(table: Table) -> int | None:
    return len(table.frame["entity"].cat.categories) if "entity" in table.frame else None


def _later_halves(table: Table) -> Bools:
    """The second half of each entity's rows in time. Rows of one time stay in the table's order."""
    entity = table.frame["entity"].cat.codes.to_numpy()
    order = series_order(entity, seconds(table.frame["time"]))
    rows = slice(None) if order is None else order
    starts = series_starts(entity[rows])
    sizes, is_later = np.diff(starts, append=len(entity)), np.empty(len(entity), dtype=bool)
    is_later[rows] = np.arange(len(entity)) >= np.repeat(starts + sizes // 2, sizes)
    return is_later
