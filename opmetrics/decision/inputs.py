"""Reads the columns that a caller passes to a decision. No frame library is imported for a list."""

import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Ints, refuse_where
from opmetrics.names import fold


def is_pandas(value: object, class_name: str) -> bool:
    """Whether `value` is of a class of pandas. If pandas was never imported, it cannot be."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, class_name))


def eager_frame(value: Any) -> Any:
    """Any frame that narwhals knows, computed if it is lazy. None for anything else."""
    if not hasattr(type(value), "columns"):  # so lists and arrays never import narwhals
        return None
    import narwhals as nw

    frame = nw.from_native(value, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def by_name(given: Any, names: Iterable[str]) -> Any:
    """What a caller passed, as a mapping or a frame of pandas wherever its values have names.

    A Series is one row if its index has any of the `names`, and else a score for each row.
    """
    if has_columns(given):
        return given
    if is_pandas(given, "Series"):
        is_row = given.index.dtype.kind == "O" and any(_header(n, given.index) for n in names)
        return given.to_dict() if is_row else given
    if (frame := eager_frame(given)) is None:
        return given
    read = (frame.get_column(h) for name in names if (h := _header(name, frame.columns)))
    # Arrow's `to_numpy` gives a missing category the value of another.
    return {each.name: each.to_list() if each.null_count() else each.to_numpy() for each in read}


def has_columns(value: Any) -> bool:
    return isinstance(value, Mapping) or is_pandas(value, "DataFrame")


def column(frame: Any, name: str) -> Any:
    """A column of a frame or a mapping, whose header may differ in case."""
    if has_columns(frame):
        if (header := _header(name, frame)) is not None:
            return frame[header]
        if not isinstance(frame, Mapping) and name in frame.index.names:
            return frame.index.get_level_values(name)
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
        if getattr(values, "dtype", None) == "datetime64[ns]":  # else they would become integers
            values = np.asarray(values).astype("datetime64[us]")
        cells = np.atleast_1d(np.asarray(values, dtype=object))
        found = (-1 if is_missing(cell) else seen.setdefault(cell, len(seen)) for cell in cells)
        codes, distinct = np.fromiter(found, np.intp, len(cells)), seen
    if (codes < 0).any():
        refuse_where(codes < 0, np.asarray(values, dtype=object), name, "is missing")
    return codes, list(distinct)
