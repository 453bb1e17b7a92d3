"""Keeps a spreadsheet from running a cell, such as the id `=1+1005`, as a formula."""

from typing import Any

import pandas as pd

from opmetrics.tables.parsing.row_ids import SEPARATOR
from opmetrics.tables.parsing.stored_types import as_text, plain

_FORMULA = "\\s*[-=+@\uff0d\uff1d\uff0b\uff20]"  # also as an East Asian keyboard types them
_NEGATIVE_NUMBER = r"-\d+(\.\d+)?"


def with_apostrophes(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """The cells, with an apostrophe before each text that starts as a formula does."""
    if cells.dtype.kind != "O":
        return cells
    text = as_text(plain(cells)).fillna("")
    runs = text.str.match(_FORMULA) & ~text.str.fullmatch(_NEGATIVE_NUMBER)
    return text.mask(runs, "'" + text)


def without_apostrophes(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Undo `with_apostrophes`, also within an id of several columns.

    Some spreadsheets drop the apostrophe when they save the file, and others keep it.
    """
    if cells.dtype.kind != "O":
        return cells
    if not (text := as_text(plain(cells))).str.contains("'", regex=False).any():
        return cells
    return text.str.replace(f"(^|{SEPARATOR})'({_FORMULA})", r"\1\2", regex=True)
