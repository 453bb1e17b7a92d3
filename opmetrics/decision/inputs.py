"""Reading the columns of what a caller hands to a decision, without importing pandas."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Ints, refuse_where
from opmetrics.names import fold


def is_pandas(value: object, class_name: str) -> bool:
    """Whether `value` is of a class of pandas. If pandas was never imported, it cannot be."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, class_name))


def has_columns(value: object) -> bool:
    return isinstance(value, Mapping) or is_pandas(value, "DataFrame")


def column(frame: Any, name: str) -> Any:
    """A column of a DataFrame or mapping, whose header may differ in case."""
    if has_columns(frame):
        if name in frame:
            return frame[name]
        if len(alike := [key for key in frame if fold(key) == fold(name)]) == 1:
            return frame[alike[0]]
    if is_pandas(frame, "DataFrame") and name in frame.index.names:
        return frame.index.get_level_values(name)
    raise InputError(f'This decision reads a column "{name}". Pass a frame that has it.')


def are_class_labels(values: Any) -> bool:
    """Whether an array, a Series or one of their elements holds only 0 and 1, and not as floats."""
    if not hasattr(values, "dtype"):
        return False
    array = np.asarray(values)
    return bool(array.dtype.kind in "biu" and array.size and 0 <= array.min() <= array.max() <= 1)


def is_missing(value: Any) -> bool:
    """Whether a cell is None, NaN, NaT or pandas' NA."""
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return bool(value != value)  # only NaN and NaT differ from themselves


def distinct_codes(values: Any, name: str) -> tuple[Ints, list[Any]]:
    """The distinct values, and for each row an index into them. A missing value is refused."""
    if hasattr(values, "factorize"):  # a column of pandas does this far faster
        codes, distinct = values.factorize()
    else:
        seen: dict[Any, int] = {}
        cells = np.atleast_1d(np.asarray(values, dtype=object))
        found = (-1 if is_missing(cell) else seen.setdefault(cell, len(seen)) for cell in cells)
        codes, distinct = np.fromiter(found, np.intp, len(cells)), seen
    if (codes < 0).any():
        refuse_where(codes < 0, np.asarray(values, dtype=object), name, "is missing")
    return codes, list(distinct)
