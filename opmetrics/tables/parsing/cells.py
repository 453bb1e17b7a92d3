"""Giving the cells of one column their type. A cell that fails is reported, never dropped."""

from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.names import spelling
from opmetrics.tables.io.limits import MAX_CELL_CHARACTERS
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.parsing import dates
from opmetrics.tables.parsing.numbers import parse_numbers
from opmetrics.tables.parsing.plain import TEXT, as_text, plain

_WHOLE = r"-?(0|[1-9]\d{0,17})"
_IN_BRACKETS = r"^\[ *([^, ]+) *\]$"
"""A list of one entry, as JSON and Python write it."""


@dataclass
class Cells:
    """One column of a raw table, which collects the problems found while it is read."""

    raw_table: RawTable
    header: str
    problems: list[str] = field(default_factory=list)

    @property
    def stored(self) -> "pd.Series[Any]":
        return self.raw_table.frame[self.header]

    @cached_property
    def raw(self) -> "pd.Series[Any]":
        """The column's cells as they were stored, except that each is one plain value."""
        return plain(self.stored)

    def refuse(self, bad: Bools, rule: str, fix: str) -> None:
        """Report the first bad cell, and how many are like it. `rule` follows its value."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad)
        shown = _shown(plain(self.stored.iloc[rows[:1]]))
        origin = self.raw_table.origin
        others = ", ".join(str(origin.number(row)) for row in rows[1:4])
        others += ", ..." if len(rows) > 4 else ""
        more = f" (and {len(rows) - 1:,} more: row {others})" if len(rows) > 1 else ""
        place = origin.place(int(rows[0]))
        self.problems.append(f'{place}, column "{self.header}": {shown} {rule}{more}. {fix}')

    def refuse_empty(self, empty: Bools) -> None:
        self.refuse(
            empty, "is empty", "Fill it in, or remove the row from every table that has it."
        )

    def _refuse_long(self, lengths: Any) -> None:
        rule = f"is longer than the {MAX_CELL_CHARACTERS:,} characters that a cell may have"
        self.refuse(np.asarray(lengths > MAX_CELL_CHARACTERS), rule, "Shorten it, or hash it.")

    def text(self) -> "pd.Series[str]":
        """The cells as trimmed text with composed accents, and "" for a missing one."""
        text = as_text(self.raw).fillna("").str.strip()
        if (accented := ~np.asarray(pc.string_is_ascii(pa.array(text)), dtype=bool)).any():
            text = text.mask(accented, text[accented].str.normalize("NFC"))
        return text

    def numbers(self, *, may_be_empty: bool = False) -> Floats:
        """Finite float64 numbers, with NaN for each cell that is refused or empty."""
        if types.is_numeric_dtype(self.raw) and not types.is_complex_dtype(self.raw):
            with np.errstate(invalid="ignore"):  # widening some NaNs warns, and they are refused
                values = self.raw.to_numpy(dtype=np.float64, na_value=np.nan)
            empty = np.isnan(values)
        else:
            text = self.text()
            if text.str.startswith("[").any():
                text = text.str.replace(_IN_BRACKETS, r"\1", regex=True)
            values, empty = self.written_numbers(text), (text == "").to_numpy()
        if (finite := np.isfinite(values)).all():
            return values
        if not may_be_empty:
            self.refuse_empty(empty)
        mark = self.raw_table.reading.decimal
        rule = "is not a finite number" + (f" with reading.decimal: {mark}" if mark else "")
        self.refuse(~finite & ~empty, rule, "Write it like the column's other numbers.")
        return np.where(finite, values, np.nan)

    def written_numbers(self, text: "pd.Series[str]") -> Floats:
        """The number written in each cell, or NaN. One decimal mark holds for the whole column."""
        if self.raw.dtype != object:
            return self._by_decimal_mark(text)
        stored = np.array([isinstance(cell, Real | Decimal) for cell in self.raw], dtype=bool)
        spelt = self._by_decimal_mark(text.mask(stored, ""))
        return np.where(stored, parse_numbers(text, "point"), spelt)

    def _by_decimal_mark(self, text: "pd.Series[str]") -> Floats:
        if mark := self.raw_table.reading.decimal:
            return parse_numbers(text, mark)
        point = parse_numbers(text, "point")
        if not text.str.contains(",", regex=False).any() and not self._may_group_with_points(text):
            return point
        comma = parse_numbers(text, "comma")
        if lead := int(np.isfinite(comma).sum() - np.isfinite(point).sum()):
            return comma if lead > 0 else point
        if (differ := np.isfinite(point) & np.isfinite(comma) & (point != comma)).any():
            first = differ.argmax()
            rule = f"could be {point[first]:g} or {comma[first]:g}"
            self.refuse(differ, rule, "Set reading.decimal to point or comma.")
        return point

    def _may_group_with_points(self, text: "pd.Series[str]") -> bool:
        """Whether 1.234 may mean 1234, as it may in a table with semicolons or decimal commas."""
        grouped = text.str.fullmatch(r"[^0-9]*[1-9][0-9]{0,2}(\.[0-9]{3})+[^0-9]*")
        if not grouped.any() or (text.str.contains(".", regex=False) & ~grouped).any():
            return False
        columns = (as_text(plain(column.head(1000))) for _, column in self.raw_table.frame.items())
        return self.raw_table.delimiter == ";" or any(
            column.str.fullmatch(r"\s*-?[0-9.]+,[0-9]+\s*%?\s*").any() for column in columns
        )

    def inferred(self, keep_zeros: bool = False) -> "pd.Series[Any]":
        """A text column as numbers or truth values, if that is all it holds."""
        if types.is_numeric_dtype(self.raw):
            return self.raw
        text = self.text()
        if text.str.fullmatch("(true|false)", case=False).all():
            return text.str.lower() == "true"
        numbers = pd.Series(self.written_numbers(text))
        if (keep_zeros and text.str.match(r"0\d").any()) or (numbers.isna() & (text != "")).any():
            return text.where(text != "").astype(pd.Series([""]).dtype)  # pandas' usual text
        return numbers.astype("int64") if text.str.fullmatch(r"-?\d{1,15}").all() else numbers

    def groups(self) -> pd.Categorical:
        """Text categories, in which 7, 7.0 and "7" are one and "007" is another."""
        codes, distinct = pd.factorize(self.raw)
        spelt = [*map(spelling, distinct), ""]  # code -1 reads the last
        if (lengths := np.array([*map(len, spelt)])).max() > MAX_CELL_CHARACTERS:
            self._refuse_long(lengths[codes])
            spelt = [name[:60] for name in spelt]
        names = np.array(spelt, dtype=object)
        categories, merged = np.unique(names, return_inverse=True)
        codes = (merged - 1).astype(np.min_scalar_type(-len(names) - 1))[codes]  # "" sorts first
        self.refuse_empty(codes < 0)
        return pd.Categorical.from_codes(codes, pd.Index(categories[1:], dtype=TEXT))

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
        self._refuse_long(text.str.len())
        if text.head(100).str.fullmatch(rf"{_WHOLE}\.0").all():  # pandas wrote them as floats
            text = text.str.removesuffix(".0") if text.str.endswith(".0").all() else text
        if text.head(100).str.fullmatch(_WHOLE).all() and whole_numbers(text).all():
            return text.astype("int64[pyarrow]").astype(np.int64)
        return text

    @property
    def names_zone(self) -> bool:
        """Whether its dates say their time zone. Either all do or none, so the first tells."""
        first = as_text(self.raw.iloc[:1]).fillna("").str.strip()
        return bool(first.str.contains(r"(?i)\d:\d\d.*(?:z|utc|gmt|[+-]\d\d:?\d*)$").any())

    def times(self) -> "pd.Series[Any]":
        """Dates as UTC, where one with no zone is taken for UTC, or else plain numbers."""
        raw, order = self.raw, self.raw_table.reading.dates
        if types.is_datetime64_any_dtype(raw):
            self.refuse_empty(raw.isna().to_numpy())
        elif types.is_numeric_dtype(raw) or not dates.are_dates(text := self.text()):
            if order != "spreadsheet":
                return pd.Series(self.numbers())
            raw = dates.from_serial_numbers(self.numbers(), self.refuse)
        else:
            self._refuse_long(lengths := text.str.len())
            text = text.mask(lengths > MAX_CELL_CHARACTERS, "?")
            headers = self.raw_table.frame.columns
            beside = (Cells(self.raw_table, header).text() for header in headers)
            raw = dates.parse_dates(text, order, beside, self.refuse)
            self.refuse_empty((text == "").to_numpy())
        return pd.to_datetime(raw, utc=True).astype("datetime64[us, UTC]")


def whole_numbers(text: "pd.Series[str]") -> Bools:
    """Which cells are an integer in its one plain spelling."""
    whole = np.array(text < ":", dtype=bool)  # the sign and the digits sort before this
    rest = text if whole.all() else text[whole]
    whole[whole] = rest.str.fullmatch(_WHOLE) & (rest != "-0")
    return whole


def _shown(cell: "pd.Series[Any]") -> str:
    if not (text := as_text(cell).fillna("").iloc[0].strip()):
        return "the cell"
    text = text if len(text) <= 60 else f"{text[:57]}..."
    is_number = cell.dtype.kind != "M" and isinstance(cell.iloc[0], int | float | np.number)
    return text if is_number else f'"{text}"'
