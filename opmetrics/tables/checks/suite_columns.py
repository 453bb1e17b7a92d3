"""A raw table's columns as the author of a suite had them in pandas."""

import re
from collections.abc import Mapping, Set
from dataclasses import replace
from datetime import date, datetime
from typing import Any, Literal

import numpy as np
import pandas as pd

from opmetrics.tables.io.arrow import arrow_cells, is_vector, series_of
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.parsing.cells import Cells

Form = Literal["dates", "naive times", "zoned times", "text", "dates as text", "times as text"]
"""What an expectation may need its column to be, beyond what the column is by default."""
_DATE = r"\d{4}-\d\d-\d\d"


def usual_column(table: RawTable, header: str, text_columns: Set[str]) -> "pd.Series[Any]":
    """Text that holds only numbers is numbers, where the format has no types of its own."""
    column = table.frame[header]
    if table.delimiter is not None or header in table.folder_columns:
        return Cells(table, header).inferred(keep_zeros=header in text_columns)
    has_vectors = isinstance(column.dtype, pd.ArrowDtype) and is_vector(column.dtype.pyarrow_dtype)
    return series_of(arrow_cells(column)) if has_vectors else column


def form_for(kind: str, arguments: Mapping[str, Any], table: RawTable) -> Form | None:
    """JSON and CSV have no dates, so only an expectation's bounds say which sort it compares."""
    for bound in map(arguments.get, ("min_value", "max_value")):
        if isinstance(bound, datetime):
            return "naive times" if bound.tzinfo is None else "zoned times"
        if isinstance(bound, date):
            return "dates"
    values = list(arguments.get("value_set") or ())
    if values and all(isinstance(value, str) and re.match(_DATE, value) for value in values):
        are_dates = all(re.fullmatch(_DATE, value) for value in values)
        return "dates as text" if are_dates else "times as text"
    names_text = any(isinstance(value, str) for value in values)
    is_about_text = names_text or re.search("regex|lengths|strftime|parseable", kind)
    return "text" if is_about_text and arguments.get("column") in table.folder_columns else None


def in_form(table: RawTable, header: str, form: Form) -> "pd.Series[Any] | None":
    """None leaves the column as it is, as when one of its cells cannot take that form."""
    cells = Cells(table, header)
    if form == "text":
        return cells.raw.astype(object)
    if form in ("dates as text", "times as text"):
        if table.delimiter is not None:
            return None  # it is text already
        midnight = "T00:00:00" if form == "dates as text" else ""
        return cells.stored.astype(object).map(
            lambda cell: (
                cell.isoformat().removesuffix(midnight) if isinstance(cell, date) else cell
            ),
            na_action="ignore",
        )
    times = cells.raw
    if times.dtype.kind != "M":
        filled = np.asarray(cells.text() != "")
        cells = Cells(replace(table, frame=table.frame[[header]]).take(filled), header)
        times = cells.times().set_axis(table.frame.index[filled]).reindex(table.frame.index)
        if cells.problems or times.dtype.kind != "M":
            return None
    if form == "dates":
        return pd.Series(np.where(times.notna(), times.dt.date, np.array(None)), times.index)
    in_utc = pd.to_datetime(times, utc=True)
    return in_utc if form == "zoned times" else in_utc.dt.tz_localize(None)
