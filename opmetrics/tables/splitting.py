"""Which rows are test rows, and proof that nothing was fitted on them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools
from opmetrics.policy import Policy
from opmetrics.tables.cells import Cells
from opmetrics.tables.columns import GROUP
from opmetrics.tables.hashing import stable_hash
from opmetrics.tables.ids import examples, positions
from opmetrics.tables.reading import Source, read_sheets
from opmetrics.tables.table import Table


def mark_test_rows(table: Table, policy: Policy) -> Bools:
    """The split column; else half, by a stable hash; or all, where nothing is fitted."""
    frame = table.frame
    if "split" in frame:
        return frame["split"].to_numpy()
    if not policy.fits_anything:
        return np.ones(len(frame), dtype=bool)
    by = next((frame[key] for key in ("entity", "id") if key in frame), None)
    hashes = stable_hash(pd.Series(np.arange(len(frame))) if by is None else by)
    return np.asarray(hashes >= np.uint64(1 << 63))


def shared_groups(table: Table, is_test: Bools, policy: Policy) -> Iterator[str]:
    """A problem for each column whose values must not span the splits, but do."""
    frame = table.frame
    keys = [GROUP + name for name in policy.leakage.columns]
    if "entity" in frame and not policy.leakage.allow_shared_entities:
        keys.append("entity")
    if not keys or is_test.all() or not is_test.any():
        return
    if "time" in frame and frame["time"][~is_test].max() < frame["time"][is_test].min():
        keys = [key for key in keys if key != "entity"]
    for key in keys:
        codes, names = frame[key].cat.codes.to_numpy(), frame[key].cat.categories
        seen = np.zeros((2, len(names)), dtype=bool)
        seen[is_test.astype(np.intp), codes] = True
        if len(shared := names[seen[0] & seen[1]]):
            escape = (
                ", put all calibration rows before all test rows in time, or set "
                "leakage.allow_shared_entities"
                if key == "entity"
                else " with a split column"
            )
            yield (
                f'{table.name}, column "{table.columns[key].name}": {len(shared):,} of '
                f"{len(names):,} values are in both splits: {examples(pd.Series(shared))}. "
                f"Split by this column{escape}."
            )


def trained_on(table: Table, is_test: Bools, training: Source) -> Iterator[str]:
    """A problem for each training table that holds test ids."""
    if "id" not in table.columns:
        raise InputError(f"{table.name}: leakage.training needs an id column. Set columns.id.")
    column, test_ids = table.columns["id"], table.frame["id"][is_test]
    for sheet in read_sheets(training, [column.name], "the training table"):
        if (header := column.header_in(sheet)) is None:
            raise InputError(column.missing_from(sheet))
        if not sheet.origin.rows:
            raise InputError(f"{sheet.origin.name}: has no rows. Write the training ids to it.")
        cells = Cells(sheet, header)
        leaked = test_ids[positions(test_ids, cells.ids()) >= 0]
        yield from cells.problems
        if len(leaked):
            yield (
                f"{table.name}: {len(leaked):,} test rows were trained on, according to "
                f"{sheet.origin.name}: ids {examples(leaked)}. Test on rows that no model has seen."
            )
