"""Gives the cells of one column their type. A cell that fails is reported, and never dropped."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api import types

from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.names import spelling
from opmetrics.notation import (
    BEFORE_OFFSET,
    MARKS,
    OFFSET,
    PLAIN_NUMBER,
    SPACES,
    DecimalMark,
    as_iso,
    date_order,
    thousands_patterns,
)
from opmetrics.tables.limits import MAX_CELL_CHARACTERS
from opmetrics.tables.parsing.stored_types import TEXT, as_text, plain
from opmetrics.tables.raw_table import RawTable

_WHOLE = r"-?(0|[1-9]\d{0,17})"
_IN_BRACKETS = r"^\[ *([^, ]+) *\]$"
"""A list of one entry, as JSON and Python write it."""
_CURRENCIES = "$€£¥₹"
_ISO = r"[0-9]{4}([-/.][0-9]{1,2}[-/.][0-9]|[0-9]{4}T|-[0-9]{2}$)"
_ZONE = rf"{BEFORE_OFFSET}(?:{OFFSET})$"
_DAY_ZERO = pd.Timestamp("1899-12-30")
_SERIALS = (36_526, 55_153)  # the years 2000 to 2050

_Refuse = Callable[[Bools, str, str], None]
"""Reports some cells, with the rule that they break and the fix."""


@dataclass
class Cells:
    """One column of a raw table, which collects the problems found while it is read."""

    raw_table: RawTable
    header: str
    problems: list[str] = field(default_factory=list)
    _refused: Bools | np.bool_ = field(default=np.False_, init=False)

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
        rows, self._refused = np.flatnonzero(bad), bad | self._refused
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
        values = self.parse_numbers()
        if (finite := np.isfinite(values)).all():
            return values
        self.refuse_non_finite(~finite, may_be_empty=may_be_empty)
        return np.where(finite, values, np.nan)

    def parse_numbers(self) -> Floats:
        """The number in each cell, or NaN where there is none. Only an ambiguous one is refused."""
        if types.is_numeric_dtype(self.raw) and not types.is_complex_dtype(self.raw):
            with np.errstate(invalid="ignore"):  # widening some NaNs warns, and they are refused
                return self.raw.to_numpy(dtype=np.float64, na_value=np.nan)
        if (values := self._plain_decimals()) is not None:
            return values
        text = self.text()
        if text.str.startswith("[").any():
            text = text.str.replace(_IN_BRACKETS, r"\1", regex=True)
        return self._written_numbers(text)

    def _plain_decimals(self) -> Floats | None:
        """The quick way for text such as 0.25 in every cell. None if any cell needs more care."""
        is_text = isinstance(self.raw.dtype, pd.StringDtype)
        if not is_text or self.raw_table.reading.decimal == "comma":
            return None
        if not self.raw.head(100).str.startswith("0.").any():  # 1.234 alone may mean 1234
            return None
        try:
            values = pc.cast(pa.array(self.raw), pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None
        return np.asarray(values) if np.isfinite(values).all() else None

    def refuse_non_finite(self, rows: Bools, *, may_be_empty: bool = False) -> None:
        """Report the `rows` that are not refused yet, as empty or as no finite number."""
        if not (rows := rows & ~self._refused).any():
            return
        is_numeric = types.is_numeric_dtype(self.raw)
        empty = (self.raw.isna() if is_numeric else self.text() == "").to_numpy()
        if not may_be_empty:
            self.refuse_empty(rows & empty)
        mark = self.raw_table.reading.decimal
        rule = "is not a finite number" + (f" with reading.decimal: {mark}" if mark else "")
        self.refuse(rows & ~empty, rule, "Write it like the column's other numbers.")

    def _written_numbers(self, text: "pd.Series[str]") -> Floats:
        """The number written in each cell, or NaN. One decimal mark holds for the whole column."""
        if self.raw.dtype != object:
            return self._by_decimal_mark(text)
        stored = np.array([isinstance(cell, Real | Decimal) for cell in self.raw], dtype=bool)
        spelt = self._by_decimal_mark(text.mask(stored, ""))
        return np.where(stored, _parse_numbers(text, "point"), spelt)

    def _by_decimal_mark(self, text: "pd.Series[str]") -> Floats:
        if mark := self.raw_table.reading.decimal:
            return _parse_numbers(text, mark)
        point = _parse_numbers(text, "point")
        if not text.str.contains(",", regex=False).any() and not self._may_group_with_points(text):
            return point
        comma = _parse_numbers(text, "comma")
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
        numbers = pd.Series(self._written_numbers(text))
        if (keep_zeros and text.str.match(r"0\d").any()) or (numbers.isna() & (text != "")).any():
            return text.where(text != "").astype(pd.Series([""]).dtype)  # pandas' usual text
        return numbers.astype("int64") if text.str.fullmatch(r"-?\d{1,15}").all() else numbers

    def groups(self, *, may_be_empty: bool = False) -> pd.Categorical:
        """Text categories, in which 7, 7.0 and "7" are one and "007" is another."""
        codes, distinct = _factorized(self.raw)
        spelt = [*map(spelling, distinct), ""]  # code -1 reads the last
        if (lengths := np.array([*map(len, spelt)])).max() > MAX_CELL_CHARACTERS:
            self._refuse_long(lengths[codes])
            spelt = [name[:60] for name in spelt]
        names = np.array(spelt, dtype=object)
        categories, merged = np.unique(names, return_inverse=True)
        codes = (merged - 1).astype(np.min_scalar_type(-len(names) - 1))[codes]  # "" sorts first
        if not may_be_empty:
            self.refuse_empty(codes < 0)
        return pd.Categorical.from_codes(codes, pd.Index(categories[1:], dtype=TEXT))

    def ids(self) -> "pd.Series[Any]":
        """The ids as integers, or as text if that would lose something, such as leading zeros."""
        raw = self.raw
        if types.is_float_dtype(raw):
            exact = 2.0 ** (np.finfo(raw.to_numpy().dtype).nmant + 1)
            self.refuse_empty(raw.isna().to_numpy())
            too_long = (raw.abs() >= exact).to_numpy(dtype=bool, na_value=False)
            self.refuse(too_long, "has lost digits as a float", "Store ids as text or integers.")
            if not too_long.any() and (raw % 1 == 0).all():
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
        """Whether the dates have a time zone. All must agree, so only the first is looked at."""
        first = as_text(self.raw.iloc[:1]).fillna("").str.strip()
        return bool(first.str.contains(r"(?i)\d:\d\d.*(?:z|utc|gmt|[+-]\d\d:?\d*)$").any())

    def times(self) -> "pd.Series[Any]":
        """Dates as UTC, where one with no zone is taken for UTC, or else plain numbers."""
        raw, order = self.raw, self.raw_table.reading.dates
        if types.is_datetime64_any_dtype(raw):
            self.refuse_empty(raw.isna().to_numpy())
        elif types.is_numeric_dtype(raw) or not _are_dates(text := self.text()):
            if order != "spreadsheet":
                return pd.Series(self.numbers())
            raw = _from_serial_numbers(self.numbers(), self.refuse)
        else:
            raw = self.written_dates(text)
        return pd.to_datetime(raw, utc=True).astype("datetime64[us, UTC]")

    def written_dates(self, text: "pd.Series[str]") -> "pd.Series[Any]":
        """The column's `text` as dates in UTC, with NaT for a cell that is no date."""
        self._refuse_long(lengths := text.str.len())
        text = text.mask(lengths > MAX_CELL_CHARACTERS, "?")
        beside = (Cells(self.raw_table, header).text() for header in self.raw_table.frame.columns)
        dates = _parse_dates(text, self.raw_table.reading.dates, beside, self.refuse)
        self.refuse_empty((text == "").to_numpy())
        return dates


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


def _parse_numbers(text: "pd.Series[str]", mark: DecimalMark) -> Floats:
    """The nearest float64 to each cell, or NaN where it is no number with that decimal mark."""
    if mark == "point" and (plain := text.str.fullmatch(PLAIN_NUMBER)).all():
        return _cast(text, plain)
    (decimal, thousands), (with_thousands, separator) = MARKS[mark], thousands_patterns(mark)
    text = _undecorated(text)
    grouped = text.str.fullmatch(f"{with_thousands}%?")
    text = text.mask(grouped, text[grouped].str.replace(separator, "", regex=True))
    misplaced = text.str.contains(thousands, regex=False)
    text = text.str.replace(decimal, ".", regex=False).str.replace("%$", "e-2", regex=True)
    return _cast(text, text.str.fullmatch(PLAIN_NUMBER) & ~misplaced)


def _undecorated(text: "pd.Series[str]") -> "pd.Series[str]":
    """The cells without their currency sign. If there are two signs, both stay and are refused."""
    if (wide := text.str.contains("[\uff10-\uff19]")).any():  # digits from an East Asian keyboard
        text = text.mask(wide, text[wide].str.normalize("NFKC"))
    signs = [sign for sign in _CURRENCIES if text.str.contains(sign, regex=False).any()]
    if len(signs) == 1:
        sign = f"[{SPACES}]?[{signs[0]}][{SPACES}]?"
        text = text.str.replace(f"^(-?){sign}|{sign}$", r"\1", regex=True)
    text = text.str.replace(f"[{SPACES}]%$", "%", regex=True)
    return text.str.replace("\u2212", "-", regex=False)


def _cast(text: "pd.Series[str]", readable: "pd.Series[bool]") -> Floats:
    cells = pa.array(text.where(readable))
    return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))


def _are_dates(text: "pd.Series[str]") -> bool:
    """Whether a time column holds dates: at most half of its first cells are numbers."""
    sample = text[text != ""].head(100)
    is_number = np.isfinite(_parse_numbers(sample, "point")) | np.isfinite(
        _parse_numbers(sample, "comma")
    )
    return bool(2 * is_number.sum() <= len(sample))


def _parse_dates(
    text: "pd.Series[str]", order: str | None, beside: Iterable["pd.Series[str]"], refuse: _Refuse
) -> "pd.Series[Any]":
    """Each cell as UTC, or NaT.

    `order` is the policy's `reading.dates`. Without it, dates in the table's other columns,
    `beside`, may show whether the day or the month comes first.
    """
    filled = (text != "").to_numpy()
    times = _from_iso(text.where(text.str.match(_ISO)))
    if (spelt := filled & times.isna().to_numpy()).any():
        day_first = _is_day_first(text, order, beside, refuse)
        codes, distinct = pd.factorize(text[spelt])
        rewritten = np.array([as_iso(cell, day_first) for cell in distinct], dtype=object)
        text = text.copy()
        text[spelt] = rewritten[codes]
        times = _from_iso(text.where(text.str.match(_ISO)))
    unread = times.isna().to_numpy()
    declared = f" with reading.dates: {order}" if order else ""
    refuse(unread & filled, f"is not a date{declared}", "Write 2026-03-04 14:30.")
    zoned = (text.str.contains(_ZONE) & text.str.contains("[T ]")).to_numpy()
    if zoned.any():
        refuse(~zoned & ~unread, "has no time zone, unlike others", "Give all one.")
    return times


def _from_serial_numbers(days: Floats, refuse: _Refuse) -> "pd.Series[Any]":
    """A spreadsheet's days since 1900, to the second."""
    outside = (days < 61) | (days > 2_958_465)
    refuse(outside, "is not a spreadsheet's date", "Correct it, or remove reading.dates.")
    seconds = np.round(np.where(outside, np.nan, days) * 86_400)
    return pd.Series(_DAY_ZERO.to_datetime64() + seconds.astype("timedelta64[s]"))


def look_like_serial_numbers(times: "pd.Series[Any]") -> bool:
    return times.dtype.kind == "f" and bool(_SERIALS[0] <= times.min() <= times.max() < _SERIALS[1])


def _from_iso(text: "pd.Series[str]") -> "pd.Series[Any]":
    return pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")


def _is_day_first(
    text: "pd.Series[str]", order: str | None, beside: Iterable["pd.Series[str]"], refuse: _Refuse
) -> bool:
    """The declared order, or the one that the column proves. With dots it is day first."""
    orders = _date_orders(text)
    by_day, by_month = orders == "day_first", orders == "month_first"
    if not (in_figures := orders != "").any():
        return True
    if text.str.match(_ISO).any():
        refuse(
            in_figures,
            "is spelt unlike other dates, as when a spreadsheet swaps day and month in some",
            "Export the column again, as 2026-03-04.",
        )
        return not by_month.any()
    if order in ("day_first", "month_first"):
        return order == "day_first"
    if by_day.any() and by_month.any():
        rule = "has day and month in another order than other dates"
        refuse(min(by_day, by_month, key=np.count_nonzero), rule, "Write all in one order.")
    elif not by_day.any() and not by_month.any() and (ambiguous := orders == "ambiguous").any():
        shown = {date_order(cell) for column in beside for cell in column.unique()}
        if len(proven := shown & {"day_first", "month_first"}) == 1:
            return proven == {"day_first"}
        fix = "Set reading.dates to day_first or month_first."
        refuse(ambiguous, "could have the day or the month first", fix)
    return bool(by_day.sum() >= by_month.sum())


def _date_orders(text: "pd.Series[str]") -> NDArray[np.str_]:
    """The `date_order` of each cell, or "" where it has none."""
    codes, distinct = pd.factorize(text)
    return np.array([date_order(cell) or "" for cell in distinct], dtype=str)[codes]


def _factorized(raw: "pd.Series[Any]") -> tuple[Any, Any]:
    """`pd.factorize`, without its hash table for a column of 0 and 1, as labels usually are."""
    if isinstance(raw.dtype, np.dtype) and raw.dtype.kind in "biu" and len(raw):
        values = raw.to_numpy()
        if values.min() == 0 and values.max() == 1:
            return values.astype(np.int8, copy=False), pd.Index([0, 1]).astype(raw.dtype)
    return pd.factorize(raw)
