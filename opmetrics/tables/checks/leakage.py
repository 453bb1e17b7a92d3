"""Proof that nothing was fitted or trained on the test rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools
from opmetrics.policy import Policy
from opmetrics.tables.columns import GROUP, Column
from opmetrics.tables.ids import examples, positions
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.io.reading import Source, read_raw_tables
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.splitting import entity_count
from opmetrics.tables.table import Table


def split_problems(table: Table, is_test: Bools, layout: Layout) -> list[str]:
    """A problem for a split that is empty, and for each column that leaks across the two."""
    policy, entities = layout.policy, entity_count(table)
    keys = [GROUP + name for name in policy.leakage.columns]
    may_share = policy.leakage.allow_shared_entities or layout.splits_in_time(table, entities)
    if policy.columns.entity and entities and not may_share:
        keys.append("entity")
    return [*shared_groups(table, is_test, keys), *empty_splits(table, is_test, policy)]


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


def training_ids(raw_table: RawTable, column: Column) -> "pd.Series[Any]":
    header = column.required_in(raw_table)
    if not raw_table.origin.rows:
        raise InputError(f"{raw_table.origin.name}: has no rows. Write the training ids to it.")
    cells = Cells(raw_table, header)
    ids = cells.ids()
    if cells.problems:
        raise InputError(*cells.problems)
    return ids


def training_leaks(table: Table, is_test: Bools, training: Source) -> Iterator[str]:
    """A problem for each file of a training table that holds test ids."""
    column = id_column(table)
    for raw_table in read_raw_tables(training, [column.name], "the training table"):
        ids = training_ids(raw_table, column)
        yield from trained_on(table, is_test, ids, raw_table.origin.name)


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
