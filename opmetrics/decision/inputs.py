"""Reads the columns that a caller passes to a decision. No frame library is imported for a list."""

import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Ints, refuse_where
from opmetrics.names import fold


def is_pandas(value: object, class_name: str) -> bool:
    """Whether `value` is of a class of pandas. If pandas was never imported, it cannot be."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, class_name))


def has_columns(value: Any) -> bool:
    """Whether `value` is a mapping, or a frame of a library that narwhals knows."""
    if isinstance(value, Mapping):
        return True
    if not hasattr(type(value), "columns"):  # so lists and arrays never import narwhals
        return False
    from narwhals.dependencies import is_into_dataframe

    return is_into_dataframe(value)


def column(frame: Any, name: str) -> Any:
    """A column of a frame or a mapping, whose header may differ in case."""
    if isinstance(frame, Mapping) or is_pandas(frame, "DataFrame"):
        if (header := _header(name, frame)) is not None:
            return frame[header]
        if not isinstance(frame, Mapping) and name in frame.index.names:
            return frame.index.get_level_values(name)
    elif has_columns(frame):
        import narwhals as nw

        frame = nw.from_native(frame, eager_only=True)
        if (header := _header(name, frame.columns)) is not None:
            cells = frame.get_column(header)
            # Arrow's `to_numpy` gives a missing category the value of another.
            return cells.to_list() if cells.null_count() else cells.to_numpy()
    raise InputError(f'This decision reads a column "{name}". Pass a frame that has it.')


def _header(name: str, headers: Collection[Any]) -> Any:
    if name in headers:
        return name
    alike = [header for header in headers if fold(header) == fold(name)]
    return alike[0] if len(alike) == 1 else None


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
