"""Dates as people write them. Where day and month could be swapped, nothing is guessed."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.tables.numerals import parse_numbers

Refuse = Callable[[Bools, str, str], None]
"""Reports some cells, with the rule that they break and the fix."""

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), start=1)
    for length in (3, 4, None)
}
_ISO = r"[0-9]{4}([-/.][0-9]{1,2}[-/.][0-9]|[0-9]{4}T|-[0-9]{2}$)"
_ZONE = r"\d:?\d\d(?::\d\d(?:\.\d+)?)?\s*(?:Z|[+-]\d\d:?(?:\d\d)?)$"
_IN_FIGURES = r"^([0-9]{1,2})[-/.] ?([0-9]{1,2})(?:[-/.] ?[0-9]{4}|[/.][0-9]{2})\b"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?:(?:,?\s+|T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?P<half>[ap]m)?)?"
    r"\s*(?P<zone>Z|UTC|GMT|[+-]\d\d:?(?:\d\d)?)?"
)
_SPELLINGS = [
    re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?{day}{_CLOCK}", re.IGNORECASE)
    for day in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)(?:[/.] ?|-(?=\d{{4}})){_YEAR}",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]+)[.,]?[-/ ]?{_YEAR}",
        rf"(?P<month>[a-z]+)\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? {_YEAR}",
    )
]
_DAY_ZERO = pd.Timestamp("1899-12-30")
_SERIALS = (36_526, 55_153)  # the years 2000 to 2050


def are_dates(text: "pd.Series[str]") -> bool:
    """Whether a time column is not one of numbers, judged by most of its first cells."""
    sample = text[text != ""].head(100)
    is_number = np.isfinite(parse_numbers(sample, "point")) | np.isfinite(
        parse_numbers(sample, "comma")
    )
    return bool(2 * is_number.sum() <= len(sample))


def parse_dates(
    text: "pd.Series[str]", order: str | None, beside: Iterable["pd.Series[str]"], refuse: Refuse
) -> "pd.Series[Any]":
    """Each cell as UTC, or NaT.

    `order` is the policy's `reading.dates`. Without it, the columns `beside` may settle a doubt.
    """
    filled = (text != "").to_numpy()
    times = _from_iso(text.where(text.str.match(_ISO)))
    if (spelt := filled & times.isna().to_numpy()).any():
        day_first = _is_day_first(text, order, beside, refuse)
        codes, distinct = pd.factorize(text[spelt])
        as_iso = np.array([_as_iso(cell, day_first) for cell in distinct], dtype=object)
        text = text.copy()
        text[spelt] = as_iso[codes]
        times = _from_iso(text.where(text.str.match(_ISO)))
    unread = times.isna().to_numpy()
    declared = f" with reading.dates: {order}" if order else ""
    refuse(unread & filled, f"is not a date{declared}", "Write 2026-03-04 14:30.")
    zoned = (text.str.contains(_ZONE) & text.str.contains("[T ]")).to_numpy()
    if zoned.any():
        refuse(~zoned & ~unread, "has no time zone, unlike others", "Give all one.")
    return times


def from_serial_numbers(days: Floats, refuse: Refuse) -> "pd.Series[Any]":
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
    text: "pd.Series[str]", order: str | None, beside: Iterable["pd.Series[str]"], refuse: Refuse
) -> bool:
    """The declared order, or the one that the column proves. With dots it is day first."""
    first, second = _figures(text)
    if not (in_figures := ~np.isnan(first)).any():
        return True
    if text.str.match(_ISO).any():
        refuse(
            in_figures,
            "is spelt unlike other dates, as when a spreadsheet swaps day and month in some",
            "Export the column again, as 2026-03-04.",
        )
        return bool((second <= 12)[in_figures].all())
    if order in ("day_first", "month_first"):
        return order == "day_first"
    by_day, by_month = first > 12, second > 12
    if by_day.any() and by_month.any():
        rule = "has day and month in another order than other dates"
        refuse(min(by_day, by_month, key=np.count_nonzero), rule, "Write all in one order.")
    elif not by_day.any() and not by_month.any():
        either = in_figures & (first != second) & ~text.str.match(r"[0-9]+\.").to_numpy()
        if either.any():
            proofs = np.any([(_figures(other) > 12).any(axis=1) for other in [text, *beside]], 0)
            if proofs.sum() == 1:
                return bool(proofs[0])
        fix = "Set reading.dates to day_first or month_first."
        refuse(either, "could have the day or the month first", fix)
    return bool(by_day.sum() >= by_month.sum())


def _figures(text: "pd.Series[str]") -> Floats:
    """The first and the second number of each date such as 03/04/2026, or NaN."""
    return text.str.extract(_IN_FIGURES).to_numpy(np.float64, na_value=np.nan).T


def _as_iso(cell: str, day_first: bool) -> str:
    """One date in ISO 8601, or "" if it is in no known spelling."""
    cell = " ".join(cell.split())
    if not (match := next(filter(None, (form.fullmatch(cell) for form in _SPELLINGS)), None)):
        return ""
    parts = match.groupdict()
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if day_first else -1]
    else:
        day, month = parts["day"], _MONTH_NUMBERS.get(parts["month"].lower(), parts["month"])
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if half := parts["half"]:
        if not 1 <= hour <= 12:
            return ""
        hour = hour % 12 + 12 * (half.lower() == "pm")
    rest = (parts["rest"] or ":00").replace(",", ".")
    zone = re.sub("(?i)utc|gmt|z", "Z", parts["zone"] or "")
    return f"{year:04}-{month:0>2}-{day:0>2}T{hour:02}{rest}{zone}"
