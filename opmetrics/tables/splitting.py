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
from opmetrics.tables.streams import FEW_ENTITIES, later_halves
from opmetrics.tables.table import Table


def split_rows(table: Table, policy: Policy) -> tuple[Bools, list[str]]:
    """Which rows are test rows, and a problem for each column that leaks across the splits."""
    frame, leakage = table.frame, policy.leakage
    unsplit = policy.kind == "events" and "split" not in frame and policy.fits_anything
    if unsplit and len(frame["entity"].cat.categories) < FEW_ENTITIES:
        is_test, by_entity = later_halves(table), False
    else:
        is_test, by_entity = mark_test_rows(table, policy), not leakage.allow_shared_entities
    keys = [GROUP + name for name in leakage.columns] + ["entity"] * (
        by_entity and "entity" in frame
    )
    return is_test, list(shared_groups(table, is_test, keys))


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


def shared_groups(table: Table, is_test: Bools, keys: list[str]) -> Iterator[str]:
    """A problem for each of the columns whose values span the splits."""
    frame = table.frame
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


def empty_splits(table: Table, is_test: Bools, policy: Policy) -> list[str]:
    counted = table.frame["weight"].to_numpy() > 0 if "weight" in table.frame else np.True_
    hashed = "" if "split" in table.frame else " after halving by hash"
    hashed += " (with a weight above 0)" if "weight" in table.frame else ""
    if not (is_test & counted).any():
        return [f'{table.name}: has no test rows{hashed}. Mark some "test" in a split column.']
    if policy.fits_anything and not (~is_test & counted).any():
        return [
            f'{table.name}: has no calibration rows{hashed}. Mark some "calibration" in a split '
            "column, or fit nothing: calibration: none, with a fixed threshold or no limits."
        ]
    return []
