"""A table as it was stored, before its cells have a meaning."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools, Ints
from opmetrics.names import fold
from opmetrics.policy.sources import Reading

Split = Literal["calibration", "test"]
Wanted = Collection[str] | None
"""The columns to read, in any letter case. None is all of them."""


@dataclass(frozen=True, eq=False)
class Origin:
    """Where some rows came from, so that a message can point at one."""

    name: str
    rows: int
    lines: Sequence[int] | Ints | None = field(default=None, repr=False)
    """The line of each row, in a text file or a workbook."""
    positions: Sequence[int] | Ints | None = field(default=None, repr=False)
    """Where each row is among the source's, if these are only some of them."""

    def place(self, row: int) -> str:
        """`v7.csv, row 812 (line 813)`, for the row at a zero-based position."""
        line = "" if self.lines is None else f" (line {self.lines[row]})"
        return f"{self.name}, row {self.number(row)}{line}"

    def number(self, row: int) -> int:
        """The row's number in the source, from 1, for the row at a zero-based position."""
        return int(row if self.positions is None else self.positions[row]) + 1


@dataclass(frozen=True, eq=False)
class RawTable:
    """The columns that were read of one file or frame."""

    frame: pd.DataFrame
    origin: Origin
    headers: tuple[str, ...]
    """Every column that the source has, read or not."""
    reading: Reading = field(default_factory=Reading)
    delimiter: str | None = None
    """Set only for a delimited file such as CSV, all of whose cells are text."""
    split: Split | None = None
    """The split of all its rows, where the policy keeps the two apart."""
    index_columns: tuple[str, ...] = ()
    """The headers that were pandas' index."""
    folder_columns: tuple[str, ...] = ()
    """The headers that its folders gave it, as in `site=north/`. Their cells are text."""

    def take(self, chosen: Bools) -> "RawTable":
        """The chosen rows. Messages still give their row numbers in the source."""
        if chosen.all():
            return self
        rows, origin = np.flatnonzero(chosen), self.origin
        lines = None if origin.lines is None else np.asarray(origin.lines)[rows]
        positions = rows if origin.positions is None else np.asarray(origin.positions)[rows]
        frame = self.frame.take(rows).reset_index(drop=True)
        return replace(self, frame=frame, origin=Origin(origin.name, len(rows), lines, positions))

    def with_column(self, header: str, values: Any) -> "RawTable":
        """This raw table with a further column, in place of any of that name."""
        others = tuple(other for other in self.headers if fold(other) != fold(header))
        frame = self.frame[[other for other in self.frame.columns if other in others]]
        frame[header] = values
        return replace(self, frame=frame, headers=(*others, header))


def joint_name(origins: Iterable[Origin]) -> str:
    """What messages call several files that are one table."""
    first, *rest = dict.fromkeys(origin.name for origin in origins)
    if len(rest) > 1:
        return f"{first} and {len(rest):,} more files"
    return " and ".join([first, *rest])


def choose_headers(headers: Iterable[str], wanted: Wanted, name: str) -> list[str]:
    """The headers to read, skipping blank ones such as that of the index that pandas writes."""
    folded = None if wanted is None else {fold(column) for column in wanted}
    chosen = [h for h in headers if h.strip() and (folded is None or fold(h) in folded)]
    if repeated := [header for header, count in Counter(chosen).items() if count > 1]:
        raise InputError(f'{name}: two columns are called "{repeated[0]}". Rename one.')
    return chosen


def column_of(values: Sequence[Any]) -> "pd.Series[Any]":
    """Python values as a column: of their own type if they share one, and otherwise untouched."""
    column = pd.Series(values, dtype=object)
    is_rounded = pd.api.types.infer_dtype(column) == "mixed-integer-float"
    try:
        is_rounded = is_rounded and column.dropna().abs().max() >= 2**53
        return column if is_rounded else column.infer_objects()
    except (OverflowError, UnicodeError):  # an integer beyond any float, or half of a character
        return column
