"""A ranked queue: its periods, and each row's place in its own period."""

import re
from collections.abc import Callable
from datetime import datetime
from numbers import Integral
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.stored import Strict

TieBreak = Callable[[Ints], NDArray[Any]]
"""Given the positions of some rows, the keys by which those with equal priority are ordered."""

_QUARTER_HOUR = 900  # every clock changes at the start of one
_FROM_MONDAY = 3 * 86_400  # 1970 began on a Thursday
_BITS = 2**64 - 1


class Queue(Strict):
    """So many places in each period."""

    places: PositiveInt
    hours: PositiveInt
    """The length of a period: a week from Monday, or hours that divide a day from midnight."""
    timezone: str = "UTC"

    def __str__(self) -> str:
        return f"{self.places:,} per {self.period}"

    @property
    def period(self) -> str:
        return {1: "hour", 24: "day", 168: "week"}.get(self.hours, f"{self.hours}h")

    def periods(self, time: Floats) -> Ints:
        """The number of each row's period, from its seconds since 1970."""
        if self.timezone != "UTC":
            quarters, which = np.unique(time // _QUARTER_HOUR, return_inverse=True)
            zone = ZoneInfo(self.timezone)
            clocks = (datetime.fromtimestamp(each, zone) for each in quarters * _QUARTER_HOUR)
            offsets = np.array([clock.utcoffset() for clock in clocks], dtype="timedelta64[s]")
            time = time + offsets.astype(np.float64)[which]
        return ((time + _FROM_MONDAY) // (3600 * self.hours)).astype(np.intp)


def ranks(periods: Ints, priority: Floats, tie_break: TieBreak) -> Ints:
    """Each row's place in its period, from 1 for the highest priority."""
    order = np.lexsort((-priority, periods))
    is_new = np.diff(periods[order], prepend=periods[order[:1]] - 1) != 0
    is_tied = ~is_new[1:] & (priority[order[1:]] == priority[order[:-1]])
    if is_tied.any():
        at = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
        tied = order[at]
        order[at] = tied[np.lexsort((tie_break(tied), -priority[tied], periods[tied]))]
    position, places = np.arange(len(order)), np.empty(len(order), dtype=np.intp)
    places[order] = position - np.maximum.accumulate(position * is_new) + 1
    return places


def id_hash(value: Any) -> int:
    """The hash that `tables.ids.stable_hash` gives an id, computed without pandas."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    if isinstance(value, Integral) or re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        state = int(text)
    else:
        state = 0xCBF29CE484222325
        for byte in text.encode():
            state = (state ^ byte) * 0x100000001B3 & _BITS
    state = (state + 0x9E3779B97F4A7C15) & _BITS
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> shift) * factor & _BITS
    return state ^ state >> 31
