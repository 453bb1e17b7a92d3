"""A table as it was stored, before its cells have a meaning."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

Split = Literal["calibration", "test"]


@dataclass(frozen=True)
class Origin:
    """Where some rows came from, so that a message can point at one."""

    name: str
    rows: int
    first_line: int | None = None
    """The line of the first row, in a text file."""

    def place(self, row: int) -> str:
        """`v7.csv, row 812 (line 813)`, for the row at a zero-based position."""
        line = "" if self.first_line is None else f" (line {row + self.first_line})"
        return f"{self.name}, row {row + 1}{line}"


@dataclass(frozen=True, eq=False)
class Sheet:
    """The columns that were read of one file or frame."""

    frame: pd.DataFrame
    origin: Origin
    headers: tuple[str, ...]
    """Every column that the source has, read or not."""
    decimal_comma: bool = False
    split: Split | None = None
    """The split of all its rows, where the policy keeps the two apart."""


def fold(header: object) -> str:
    """The form in which headers and labels are compared."""
    return str(header).strip().casefold()
