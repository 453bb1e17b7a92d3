"""Reads the times of live rows, in the same units as the evaluation's time column."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from opmetrics.decision.inputs import distinct_codes, is_missing
from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, as_finite, refuse_where
from opmetrics.notation import as_iso, date_order, read_number

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_USUAL = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?")


def read_times(values: Any) -> Floats:
    """Numbers as they are, and dates as seconds since 1970. A date with no zone is in UTC."""
    dtype = getattr(values, "dtype", None)
    kind = getattr(dtype, "kind", "O")
    if kind in "iuf":
        return as_finite(values, "time")
    if kind == "M":
        dates = np.asarray(values, dtype="datetime64[us]")
        refuse_where(np.isnat(dates), dates, "time", "is missing")
        return dates.astype(np.int64) / 1e6
    codes, distinct = distinct_codes(values, "time")
    return np.array(_on_one_clock(distinct), dtype=np.float64)[codes]


def read_dates(values: Any) -> Floats:
    """Like `read_times`, but plain numbers are refused, since they say nothing of the day."""
    times, kind = read_times(values), getattr(getattr(values, "dtype", None), "kind", "O")
    if kind != "M" and any(read_number(str(x)) is not None for x in np.ravel(values)[:1]):
        raise InputError("A queue needs dates, and the times are plain numbers. Write 2026-03-04.")
    return times


def read_time(value: Any) -> float:
    """The time of one row, read as `read_times` reads it."""
    if isinstance(value, str) and _USUAL.fullmatch(value):
        with suppress(ValueError):
            return _seconds(datetime.fromisoformat(value))
    if is_missing(value):
        raise InputError("The time is missing. Give each row its time.")
    return _on_one_clock([value])[0]


def _on_one_clock(values: Sequence[Any]) -> list[float]:
    day_first = _is_day_first([value.strip() for value in values if isinstance(value, str)])
    times = [_parsed(value, day_first) for value in values]
    if len({time.tzinfo is None if isinstance(time, datetime) else None for time in times}) > 1:
        raise InputError(
            "The times mix numbers with dates, or dates that have a time zone with dates that "
            "have none. Write them all alike."
        )
    return [_seconds(time) if isinstance(time, datetime) else time for time in times]


def _is_day_first(texts: Sequence[str]) -> bool:
    """The order that dates such as 13/04/2026 prove. With dots the day is first."""
    example = {date_order(text): text for text in reversed(texts)}
    if "day_first" in example or "month_first" in example:
        return "day_first" in example
    if "ambiguous" in example:
        raise InputError(
            f'The time "{example["ambiguous"]}" could have the day or the month first. '
            "Write it as 2026-03-04 14:30."
        )
    return True


def _parsed(value: Any, day_first: bool) -> datetime | float:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    text = str(value).strip()
    try:
        if ":" in text or (number := read_number(text)) is None:
            whole = f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text
            return datetime.fromisoformat(as_iso(whole, day_first) or whole)
    except ValueError:
        raise InputError(
            f'The time "{text[:60]}" is neither a number nor a date. Write 2026-03-04 14:30.'
        ) from None
    return float(as_finite(number, "time"))


def _seconds(time: datetime) -> float:
    zoned = time if time.tzinfo else time.replace(tzinfo=UTC)
    return ((zoned - _EPOCH) // _MICROSECOND) / 1e6
