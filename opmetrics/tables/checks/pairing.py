"""Proving that two models were scored on the same rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools, Ints
from opmetrics.tables.columns import MODEL_KEYS, is_models_own
from opmetrics.tables.ids import examples, positions
from opmetrics.tables.table import Table, require_same_columns


def align(reference: Table, other: Table) -> pd.DataFrame:
    """The other model's own columns, in the order of the reference's rows."""
    require_same_columns(reference, other, ignore=MODEL_KEYS)
    order = _order(reference, other)
    _require_same_unlabelled(reference, other)
    frame = other.frame.drop(columns="id", errors="ignore")
    frame = frame if order is None else frame.take(order).reset_index(drop=True)
    if problems := list(_disagreements(reference, other, frame)):
        raise InputError(*problems)
    return frame[[*filter(is_models_own, frame.columns)]]


def _order(reference: Table, other: Table) -> Ints | None:
    """Each reference row's position in the other table, or None if the orders already agree."""
    sizes = len(reference.frame), len(other.frame)
    if "id" not in reference.columns:
        if sizes[0] != sizes[1]:
            raise InputError(
                f"{reference.name} has {sizes[0]:,} rows and {other.name} has {sizes[1]:,}. "
                "Score both models on the same rows, and name their id in columns.id."
            )
        return None
    ids, other_ids = reference.frame["id"], other.frame["id"]
    if sizes[0] == sizes[1] and ids.dtype == other_ids.dtype and ids.equals(other_ids):
        return None
    order = positions(ids, other_ids, (reference.hash_ids, other.hash_ids))
    if sizes[0] == sizes[1] and (order >= 0).all():
        return order
    unmatched = (
        (reference, other, ids[order < 0]),
        (other, reference, other_ids[positions(other_ids, ids) < 0]),
    )
    raise InputError(
        *(
            f"{lacks.name} lacks {len(lone):,} of the {len(has.frame):,} rows of {has.name}, with "
            f"the ids {examples(lone)}. Score both models on the same rows."
            for has, lacks, lone in unmatched
            if len(lone)
        )
    )


def _require_same_unlabelled(reference: Table, other: Table) -> None:
    if "id" not in reference.columns and (reference.unlabelled or other.unlabelled):
        raise InputError(
            f"{reference.name}: rows that have no label can only be paired by id. Name its column "
            "in columns.id."
        )
    ids, other_ids = (
        pd.Series([], dtype="str") if table.unlabelled is None else table.unlabelled.frame["id"]
        for table in (reference, other)
    )
    lone = pd.concat([ids[positions(ids, other_ids) < 0], other_ids[positions(other_ids, ids) < 0]])
    if len(lone):
        raise InputError(
            f"Of {reference.name} and {other.name}, only one has the unlabelled ids "
            f"{examples(lone)} ({len(lone):,} in all). Score both models on the same rows."
        )


def _disagreements(reference: Table, other: Table, aligned: pd.DataFrame) -> Iterator[str]:
    for key, column in reference.columns.items():
        if key == "id" or is_models_own(key):
            continue
        rows = np.flatnonzero(_differ(reference.frame[key], aligned[key], column.role == "time"))
        if not len(rows):
            continue
        if "id" in reference.columns:
            which = f"with the ids {examples(reference.frame['id'].iloc[rows])}"
        else:
            which = "paired by position because there is no id column"
        yield (
            f'{reference.place(int(rows[0]))}, column "{column.name}": differs from {other.name} '
            f"on {len(rows):,} of {len(aligned):,} rows, {which}. Export both from the same data."
        )


def _differ(reference: "pd.Series[Any]", other: "pd.Series[Any]", exactly: bool) -> Bools:
    if isinstance(reference.dtype, pd.CategoricalDtype):
        recoded = reference.cat.categories.get_indexer(other.cat.categories)
        return np.asarray(reference.cat.codes.to_numpy() != recoded[other.cat.codes.to_numpy()])
    differ = np.asarray(reference != other)
    if reference.dtype.kind == "f" and not exactly and differ.any():
        # A text format may have lost the last digits.
        return ~np.isclose(reference, other, rtol=1e-9, atol=0)
    return differ
