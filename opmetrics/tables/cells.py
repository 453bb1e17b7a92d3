"""Giving the cells of one column their type. A cell that has none is reported, never dropped."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.tables.sheet import Sheet, fold

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_ZONE = r"\d:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:Z|[+-]\d\d:?(?:\d\d)?)$"
_TRUTH = dict.fromkeys(("true", "yes"), "1") | dict.fromkeys(("false", "no"), "0")
_WHOLE = r"-?(0|[1-9]\d{0,17})"


@dataclass
class Cells:
    """One column of a sheet, which collects the problems found while it is read."""

    sheet: Sheet
    header: str
    problems: list[str] = field(default_factory=list)

    @property
    def raw(self) -> "pd.Series[Any]":
        return self.sheet.frame[self.header]

    def refuse(self, bad: Bools, rule: str, fix: str) -> None:
        """Report the first bad cell, and how many are like it. `rule` follows its value."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad)
        value = self.raw.iloc[int(rows[0])]
        shown = "the cell" if pd.isna(value) or not str(value).strip() else _shown(value)
        others = ", ".join(str(row + 1) for row in rows[1:4]) + (", ..." if len(rows) > 4 else "")
        more = f" (and {len(rows) - 1:,} more: row {others})" if len(rows) > 1 else ""
        place = self.sheet.origin.place(int(rows[0]))
        self.problems.append(f'{place}, column "{self.header}": {shown} {rule}{more}. {fix}')

    def refuse_empty(self, empty: Bools) -> None:
        self.refuse(empty, "is empty", "Fill it in, or remove the row from every model's table.")

    def text(self) -> "pd.Series[str]":
        """The cells as trimmed text, with "" for a missing one."""
        return self.raw.astype("str").fillna("").str.strip()

    def numbers(self) -> Floats:
        """Finite float64 numbers, with NaN for each refused cell."""
        if types.is_numeric_dtype(self.raw) and not types.is_complex_dtype(self.raw):
            values = self.raw.to_numpy(dtype=np.float64, na_value=np.nan)
            empty = np.isnan(values)
        else:
            text = self.text()
            values, empty = parse_numbers(text, self.sheet.decimal_comma), (text == "").to_numpy()
        if (finite := np.isfinite(values)).all():
            return values
        self.refuse_empty(empty)
        self.refuse(~finite & ~empty, "is not a finite number", "Correct it at its source.")
        return np.where(finite, values, np.nan)

    def groups(self) -> pd.Categorical:
        """Text categories, in which 7, 7.0 and "7" are one and "007" is another."""
        codes, distinct = pd.factorize(self.raw)
        names = np.array([*map(_spelling, distinct), ""], dtype=object)  # code -1 reads the last
        categories, merged = np.unique(names, return_inverse=True)
        codes = (merged - 1).astype(np.min_scalar_type(-len(names) - 1))[codes]  # "" sorts first
        self.refuse_empty(codes < 0)
        return pd.Categorical.from_codes(codes, pd.Index(categories[1:], dtype="str"))

    def ids(self) -> "pd.Series[Any]":
        """Integers where that loses nothing, and otherwise text."""
        raw = self.raw
        if types.is_float_dtype(raw):
            exact = 2.0 ** (np.finfo(raw.to_numpy().dtype).nmant + 1)
            self.refuse_empty(raw.isna().to_numpy())
            too_long = (raw.abs() >= exact).to_numpy(dtype=bool, na_value=False)
            self.refuse(too_long, "has lost digits as a float", "Store ids as text or integers.")
            if not self.problems and (raw % 1 == 0).all():
                return raw.astype(np.int64)
            return self.text()
        if (
            types.is_integer_dtype(raw)
            and not raw.hasnans
            and -1e18 < raw.min() <= raw.max() < 1e18
        ):
            return raw.astype(np.int64)
        text = self.text()
        self.refuse_empty((text == "").to_numpy())
        if text.head(100).str.fullmatch(_WHOLE).all() and whole_numbers(text).all():
            return text.astype("int64[pyarrow]").astype(np.int64)
        return text

    def times(self) -> "pd.Series[Any]":
        """Dates as UTC, where one with no zone is taken for UTC, or else plain numbers."""
        raw = self.raw
        if not types.is_datetime64_any_dtype(raw):
            text = self.text()
            if types.is_numeric_dtype(raw) or text.str.fullmatch(f"({_NUMBER})?").all():
                return pd.Series(self.numbers())
            raw = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
            unread, zoned = raw.isna().to_numpy(), text.str.contains(_ZONE).to_numpy()
            self.refuse(
                unread & (text != "").to_numpy(), "is not a date", "Write 2026-03-04 14:30."
            )
            if zoned.any():
                self.refuse(~zoned & ~unread, "has no time zone, unlike others", "Give all one.")
            self.refuse_empty((text == "").to_numpy())
        else:
            self.refuse_empty(raw.isna().to_numpy())
        return pd.to_datetime(raw, utc=True).astype("datetime64[us, UTC]")


def parse_numbers(text: "pd.Series[str]", decimal_comma: bool) -> Floats:
    """The nearest float64 to each cell, or NaN."""
    if decimal_comma:
        text = text.str.replace(",", ".", regex=False)
    readable = pa.array(text.where(text.str.fullmatch(_NUMBER)))
    return np.asarray(pc.cast(readable, pa.float64()).to_numpy(zero_copy_only=False))


def whole_numbers(text: "pd.Series[str]") -> Bools:
    """Which cells are an integer in its one plain spelling."""
    return np.asarray(text.str.fullmatch(_WHOLE) & (text != "-0"), dtype=bool)


def label_key(label: object) -> str:
    """The form in which labels are compared: any case, and TRUE, yes and 1.0 all as "1"."""
    text = fold(label)
    try:
        return _spelling(float(text.replace(",", ".")))
    except ValueError:
        return _TRUTH.get(text, text)


def _spelling(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def _shown(value: object) -> str:
    text = str(value).strip()
    text = text if len(text) <= 60 else f"{text[:57]}..."
    return text if isinstance(value, int | float | np.number) else f'"{text}"'
