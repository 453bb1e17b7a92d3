"""Which rows are test rows, and proof that nothing was fitted on them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools
from opmetrics.policy import Policy
from opmetrics.tables.cells import Cells
from opmetrics.tables.columns import GROUP, Column
from opmetrics.tables.hashing import stable_hash
from opmetrics.tables.ids import examples, positions
from opmetrics.tables.reading import Source, read_sheets
from opmetrics.tables.sheet import Sheet
from opmetrics.tables.streams import FEW_ENTITIES, later_halves
from opmetrics.tables.table import Table


def mark_test_rows(table: Table, policy: Policy, entities: int | None) -> Bools:
    """The split column; else half, by a stable hash; or all, where nothing is fitted.

    `entities` counts those of the whole table. With a few streams, each is halved in time.
    """
    frame = table.frame
    if "split" in frame:
        return frame["split"].to_numpy()
    if not policy.fits_anything:
        return np.ones(len(frame), dtype=bool)
    if _halves_streams(table, policy, entities):
        if "time" not in frame:  # only a streamed table's ids are at hand, so any may be tested
            return np.ones(len(frame), dtype=bool)
        return later_halves(table)
    by = next((frame[key] for key in ("entity", "id") if key in frame), None)
    if by is None:
        by = pd.Series(np.arange(len(frame)) if table.order is None else table.order)
    return np.asarray(stable_hash(by) >= np.uint64(1 << 63))


def entity_count(table: Table) -> int | None:
    return len(table.frame["entity"].cat.categories) if "entity" in table.frame else None


def split_problems(table: Table, is_test: Bools, policy: Policy) -> list[str]:
    """A split that is empty, and each column that leaks across the two."""
    keys, entities = [GROUP + name for name in policy.leakage.columns], entity_count(table)
    if entities and not (
        policy.leakage.allow_shared_entities or _halves_streams(table, policy, entities)
    ):
        keys.append("entity")
    return [*shared_groups(table, is_test, keys), *empty_splits(table, is_test, policy)]


def _halves_streams(table: Table, policy: Policy, entities: int | None) -> bool:
    return policy.kind == "events" and "split" not in table.frame and (entities or 0) < FEW_ENTITIES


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


def id_column(table: Table) -> Column:
    if "id" not in table.columns:
        raise InputError(f"{table.name}: leakage.training needs an id column. Set columns.id.")
    return table.columns["id"]


def training_ids(sheet: Sheet, column: Column) -> "pd.Series[Any]":
    if (header := column.header_in(sheet)) is None:
        raise InputError(column.missing_from(sheet))
    if not sheet.origin.rows:
        raise InputError(f"{sheet.origin.name}: has no rows. Write the training ids to it.")
    cells = Cells(sheet, header)
    ids = cells.ids()
    if cells.problems:
        raise InputError(*cells.problems)
    return ids


def training_leaks(table: Table, is_test: Bools, training: Source) -> Iterator[str]:
    """A problem for each file of a training table that holds test ids."""
    column = id_column(table)
    for sheet in read_sheets(training, [column.name], "the training table"):
        yield from trained_on(table, is_test, training_ids(sheet, column), sheet.origin.name)


def trained_on(table: Table, is_test: Bools, ids: "pd.Series[Any]", name: str) -> Iterator[str]:
    test_ids = table.frame["id"][is_test]
    if len(leaked := test_ids[positions(test_ids, ids) >= 0]):
        yield (
            f"{table.name}: {len(leaked):,} test rows were trained on, according to {name}: "
            f"ids {examples(leaked)}. Test on rows that no model has seen."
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
