"""Dates as people write them. Where day and month could be swapped, nothing is guessed."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.date_spellings import IN_FIGURES, as_iso
from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.tables.parsing.numbers import parse_numbers

Refuse = Callable[[Bools, str, str], None]
"""Reports some cells, with the rule that they break and the fix."""

_ISO = r"[0-9]{4}([-/.][0-9]{1,2}[-/.][0-9]|[0-9]{4}T|-[0-9]{2}$)"
_ZONE = r"\d:?\d\d(?::\d\d(?:\.\d+)?)?\s*(?:Z|[+-]\d\d:?(?:\d\d)?)$"
_DAY_ZERO = pd.Timestamp("1899-12-30")
_SERIALS = (36_526, 55_153)  # the years 2000 to 2050


def are_dates(text: "pd.Series[str]") -> bool:
    """Whether a time column holds dates: at most half of its first cells are numbers."""
    sample = text[text != ""].head(100)
    is_number = np.isfinite(parse_numbers(sample, "point")) | np.isfinite(
        parse_numbers(sample, "comma")
    )
    return bool(2 * is_number.sum() <= len(sample))


def parse_dates(
    text: "pd.Series[str]", order: str | None, beside: Iterable["pd.Series[str]"], refuse: Refuse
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
    return text.str.extract(IN_FIGURES).to_numpy(np.float64, na_value=np.nan).T
