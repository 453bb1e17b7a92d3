"""Scores that are stored with an entry for each class: `[p0, p1]`, or a vector of Spark ML."""

import json
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from opmetrics.metrics.arrays import Floats
from opmetrics.policy import Policy
from opmetrics.tables.checks.contract import positive_keys
from opmetrics.tables.formats.arrow import arrow_cells, is_vector, series_of
from opmetrics.tables.parsing.cells import Cells

_FIX_FOR_CLASSES = (
    "A list does not say which entry is which class. Write a column for each class, such as p_ok, "
    "and name them in columns.scores."
)
_ROUNDING = 0.011
"""How far from 1 two probabilities may add up, if each was rounded to two decimals."""
_FIX = "Write the positive class's score alone."
_NO_PAIR = (np.nan, np.nan)


def read_scores(cells: Cells, policy: Policy, labels: Set[str], *, may_be_empty: bool) -> Floats:
    """One score for each row. Of a pair, the first entry is class 0 and the second is class 1.

    `labels` has the `label_key` of each label of the table or the policy. The contract then judges
    the scores, which are NaN where a cell has none.
    """
    if (pairs := pairs_in(cells.stored)) is None:
        return cells.parse_numbers()
    if policy.columns.scores:
        cells.refuse(np.ones(len(pairs), dtype=bool), "is not one class's score", _FIX_FOR_CLASSES)
        return np.full(len(pairs), np.nan)
    is_pair = np.isfinite(pairs[:, 0]) & np.isfinite(pairs[:, 1])
    faulty = ~is_pair & (cells.text() != "").to_numpy() if may_be_empty else ~is_pair
    cells.refuse(faulty, "is not a pair of finite numbers", _FIX)
    with np.errstate(all="ignore"):
        totals = pairs.sum(axis=1)
    # One entry ranks the rows only if it settles the other, as also in Spark's margins [-m, m].
    is_whole = abs(totals - 1) <= _ROUNDING
    is_whole |= (abs(totals) <= 1e-6) & (policy.score_type != "probability")
    fix = f"{_FIX} Of two logits, that is its own less the other."
    cells.refuse(is_pair & ~is_whole, "does not add up to 1", fix)
    if (entry := _positive_entry(policy, labels)) is None:
        rule = "does not say which entry is which class, since the labels are not 0 and 1"
        cells.refuse(is_pair, rule, _FIX)
    return np.where(is_whole, pairs[:, entry or 0], np.nan)


def _positive_entry(policy: Policy, labels: Set[str]) -> int | None:
    """Where the positive class is in a pair, if the labels are numbers that say so."""
    positive = positive_keys(policy)
    if positive == {"1"} and labels <= {"1", "0", "-1"}:
        return 1
    return 0 if positive == {"0"} and labels <= {"0", "1"} else None


def pairs_in(column: "pd.Series[Any]") -> Floats | None:
    """Two numbers for each row, or NaN where it has no pair. None if the column has no vectors."""
    if column.dtype.kind != "O":
        return None
    if not any(len(_entries(cell)) > 1 for cell in _cells(column.iloc[:20])):
        return None
    if isinstance(column.dtype, pd.ArrowDtype) and is_vector(column.dtype.pyarrow_dtype):
        return np.concatenate([_pairs(chunk) for chunk in arrow_cells(column).chunks])
    return _pairs_of_cells(_cells(column), len(column))


def _cells(column: "pd.Series[Any]") -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.to_numpy(object) if column.cat.categories.inferred_type == "string" else ()
    is_arrow = isinstance(column.dtype, pd.ArrowDtype)
    return (series_of(arrow_cells(column)) if is_arrow else column).to_numpy(object)


def _pairs(chunk: pa.Array) -> Floats:
    """Dense pairs are read all at once, and any other cells one by one."""
    lists = pc.struct_field(chunk, "values") if pa.types.is_struct(chunk.type) else chunk
    is_dense = pc.fill_null(pc.equal(pc.list_value_length(lists), 2), False)
    if lists is not chunk:
        is_dense = pc.and_(
            is_dense, pc.fill_null(pc.equal(pc.struct_field(chunk, "type"), 1), False)
        )
    pairs, dense = np.empty((len(chunk), 2)), is_dense.to_numpy(zero_copy_only=False)
    numbers = pc.list_flatten(lists.filter(is_dense)).cast(pa.float64(), safe=False)
    pairs[dense] = numbers.to_numpy(zero_copy_only=False).reshape(-1, 2)
    others = chunk.filter(pc.invert(is_dense))
    pairs[~dense] = _pairs_of_cells(others.to_pylist(), len(others))
    return pairs


def _pairs_of_cells(cells: Any, count: int) -> Floats:
    pairs = (entries if len(entries) == 2 else _NO_PAIR for entries in map(_entries, cells))
    return np.fromiter(pairs, np.dtype((np.float64, 2)), count)


def _entries(cell: Any) -> list[float]:
    """The first three numbers of a vector, however it is written. Any other cell has none."""
    with suppress(ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
        if isinstance(cell, str):
            text = cell.strip()
            if text.startswith("{"):
                cell = json.loads(text)
            elif text[:1] + text[-1:] in ("[]", "()"):  # JSON, Python's text or numpy's
                cell = re.split(r"[,\s]+", text[1:-1].strip(), maxsplit=3)
        if isinstance(cell, Mapping):
            cell = cell["values"] if cell["type"] == 1 else _densified(cell)
        elif hasattr(cell, "toArray"):  # PySpark's own vectors, as `toPandas` leaves them
            cell = cell.toArray()
        if isinstance(cell, list | tuple | np.ndarray):
            return [
                np.nan if entry is None or isinstance(entry, np.ndarray) else float(entry)
                for entry in cell[:3]
            ]
    return []


def _densified(sparse: Mapping[str, Any]) -> list[float]:
    stored = dict(zip(sparse["indices"], sparse["values"], strict=True))
    return [stored.get(at, 0.0) for at in range(min(int(sparse["size"]), 3))]
