"""Reads each row's id. An id of several columns becomes one text, such as `north, 2026-03-04`.

That text is hashed to choose the test rows, so its form must never change. It does not depend on
how a column was stored, and no two combinations of cells share it.
"""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from opmetrics.errors import InputError
from opmetrics.notation import as_iso
from opmetrics.tables.columns import Column
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.stored_types import TEXT, as_text
from opmetrics.tables.raw_table import RawTable

SEPARATOR = ", "
_WITH_SHORT_YEAR = r"\d\d?[-.]\d\d?[-.]\d\d"
"""Text such as 1.2.10, which is more often a version or a lot than a date."""


def read_ids(raw_table: RawTable, column: Column) -> "pd.Series[Any]":
    """The ids of a table that must have them. Raises `InputError` for a bad cell."""
    problems: list[str] = []
    ids = parse_ids(raw_table, column, problems)
    if problems:
        raise InputError(*problems)
    return ids


def parse_ids(raw_table: RawTable, column: Column, problems: list[str]) -> "pd.Series[Any]":
    """The ids, which may be used only if nothing was added to `problems`."""
    parts = [Cells(raw_table, part.required_in(raw_table), problems) for part in column.parts]
    if len(parts) == 1:
        return parts[0].ids()
    first, *others = map(_spelt, parts)
    for other in others:
        first = first + SEPARATOR + other
    return first


def _spelt(cells: Cells) -> "pd.Series[str]":
    """One column of an id as text, with a backslash before each comma or backslash of its own."""
    if (dates := _dates(cells)) is not None:
        codes, distinct = pd.factorize(dates.dt.tz_localize(None))
        text = pd.Series(pc.cast(pa.array(distinct), pa.large_string()), dtype=TEXT)
        text = text.str.replace(r"(\.\d*[1-9])0+$|\.0+$", r"\1", regex=True)
        return text.str.removesuffix(" 00:00:00").take(codes).set_axis(dates.index)
    if (ids := cells.ids()).dtype.kind == "i":
        return pd.Series(pc.cast(pa.array(ids), pa.large_string()), ids.index, TEXT)
    text = as_text(ids).str.replace(r"^(-?(?:0|[1-9]\d*))\.0$", r"\1", regex=True)
    return text.str.replace("\\", "\\\\", regex=False).str.replace(",", "\\,", regex=False)


def _dates(cells: Cells) -> "pd.Series[Any] | None":
    """The column as dates in UTC, if every cell is one."""
    if cells.raw.dtype.kind == "M":
        return None if cells.raw.hasnans else pd.to_datetime(cells.raw, utc=True)
    first = as_text(cells.raw.head(20)).fillna("").str.strip()
    is_dated = len(first) and all(as_iso(cell, day_first=True) for cell in first)
    if not is_dated or first.str.fullmatch(_WITH_SHORT_YEAR).any():
        return None
    trial = Cells(cells.raw_table, cells.header)
    if (dates := trial.written_dates(trial.text())).hasnans:
        return None
    cells.problems += trial.problems
    return dates
