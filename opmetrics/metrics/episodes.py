"""Alarms in time series: the k-of-n persistence rule, alarm episodes and event detection.

Rows are in order of entity and then time, and `starts` holds each entity's first row.
"""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.ndimage import rank_filter

from opmetrics.metrics.arrays import Bools, Floats, Ints

Time = TypeVar("Time", float, Floats)
_MAX_PERSISTENCE = 1_000


def series_order(entity: Ints, time: Floats) -> Ints | None:
    """The order by entity and then time, stable for equal times; None if rows are in it."""
    same = entity[1:] == entity[:-1]
    if ((entity[1:] > entity[:-1]) | (same & (time[1:] >= time[:-1]))).all():
        return None
    if (time[1:] >= time[:-1]).all():
        return np.argsort(entity, kind="stable")
    return np.lexsort((time, entity))


def series_starts(entity: Ints) -> Ints:
    return np.flatnonzero(np.diff(entity, prepend=-1))


def stretch_starts(time: Floats, starts: Ints, max_gap: float | None) -> Ints:
    """The first row of each entity, and each row that follows a gap of more than `max_gap`."""
    if max_gap is None:
        return starts
    return np.union1d(starts, np.flatnonzero(elapsed(time[:-1], time[1:])[0] > max_gap) + 1)


def persist(score: Floats, starts: Ints, k: int, n: int) -> Floats:
    """The k-th largest of an entity's last n scores, which reaches a threshold if k scores do."""
    if n == 1 or not len(score):
        return score
    if len(starts) * (n - 1) <= 4 * len(score):
        return _persist_padded(score, starts, k, n)
    # Padding each of many short series to n rows would take far more memory than the rows do.
    # So series of like length go together, with a window that is just long enough for them.
    lengths = np.diff(starts, append=len(score))
    windows = np.minimum(2 ** np.ceil(np.log2(lengths.clip(min=1))), n).astype(np.intp)
    persisted = np.full(len(score), -np.inf)
    for window in np.unique(windows[windows >= k]).tolist():
        rows, own = np.repeat(windows == window, lengths), lengths[windows == window]
        persisted[rows] = _persist_padded(score[rows], np.cumsum(own) - own, k, window)
    return persisted


def _persist_padded(score: Floats, starts: Ints, k: int, n: int) -> Floats:
    padding = np.repeat(starts, n - 1)
    rolled = rank_filter(np.insert(score, padding, -np.inf), n - k, size=n, origin=(n - 1) // 2)
    return np.delete(rolled, padding + np.arange(len(padding)))


def elapsed(since: Time, until: Time) -> tuple[Time, Time]:
    """Lower and upper limits on `until - since`, which allow for floating-point rounding."""
    rounding = abs(until) * 1e-15
    return until - since - rounding, until - since + rounding


@dataclass(frozen=True)
class Paging:
    """How alarm rows become episodes, each of which pages someone once."""

    merge_within: float = 0.0
    realert_after: float | None = None
    """How often a run of alarms pages again. None means never, and 0 means at each new time."""
    max_gap: float | None = None
    """Rows further apart than this are not neighbours: no run or persistence rule spans them."""

    def __post_init__(self) -> None:
        if min(self.merge_within, self.realert_after or 0, self.max_gap or 0) < 0:
            raise ValueError("durations are not negative")

    def joins(self, last_alarm: Time, time: Time) -> Bools:
        """Whether an alarm is near enough to the last to belong to its run."""
        return np.asarray(elapsed(last_alarm, time)[0] <= self.merge_within)

    def is_gap(self, last_row: Time, time: Time) -> Bools:
        """Whether too long has passed since the entity's last row for the two to be neighbours."""
        longest = math.inf if self.max_gap is None else self.max_gap
        return np.asarray(elapsed(last_row, time)[0] > longest)

    def repeat(self, run_began: Time, time: Time) -> Floats:
        """The index of a run's current page. It changes each time that the run pages again."""
        if self.realert_after == 0:
            return np.asarray(time)
        return np.asarray(np.floor(elapsed(run_began, time)[1] / (self.realert_after or math.inf)))


@dataclass(frozen=True, eq=False)
class Episodes:
    """The episodes that a set of alarms forms, and when each event was first detected."""

    first_row: Ints
    is_false: Bools
    first_alarm: Floats
    """For each event, the time of the first alarm in its window; NaN if there is none."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """The entities' series, and for each event the rows `first:beyond` that lie in its window."""

    time: Floats
    starts: Ints
    first: Ints
    beyond: Ints

    @cached_property
    def in_window(self) -> Bools:
        depth = np.zeros(len(self.time) + 1, dtype=np.int32)
        np.add.at(depth, self.first, 1)
        np.add.at(depth, self.beyond, -1)
        return np.cumsum(depth[:-1], dtype=np.int32) > 0

    def observed(self, max_gap: float = math.inf) -> float:
        """The time from each entity's first row to its last, summed, with gaps capped."""
        gaps = np.diff(self.time)
        gaps[self.starts[1:] - 1] = 0
        return float(np.minimum(gaps, max_gap).sum())

    def episodes(self, alarms: Ints, paging: Paging) -> Episodes:
        """Group the ascending rows that alarm, and find each event's first alarm."""
        time = self.time[alarms]
        begins = np.ones(len(alarms) + 1, dtype=bool)  # one spare, for series after the last alarm
        is_apart = np.diff(alarms) > 1
        if paging.max_gap is not None:
            is_apart |= paging.is_gap(time[:-1], time[1:])
        begins[1:-1] = is_apart & ~paging.joins(time[:-1], time[1:])
        begins[np.searchsorted(alarms, self.starts)] = True
        begins = begins[:-1]
        if paging.realert_after is not None:
            runs = np.flatnonzero(begins)
            repeat = paging.repeat(np.repeat(time[runs], np.diff(runs, append=len(time))), time)
            begins[1:] |= repeat[1:] != repeat[:-1]
        firsts = np.flatnonzero(begins)
        is_true = np.logical_or.reduceat(self.in_window[alarms], firsts)

        hit = np.searchsorted(alarms, self.first)
        caught = np.append(alarms, len(self.time))[hit] < self.beyond
        return Episodes(alarms[firsts], ~is_true, np.where(caught, np.append(time, 0)[hit], np.nan))


def first_reaching(time: Floats, low: Ints, high: Ints, target: Floats, *, strictly: bool) -> Ints:
    """In each range of rows, the first whose time reaches (or passes) its target; else its end."""
    low, high = low.copy(), high.copy()
    while len(searching := np.flatnonzero(low < high)):
        middle = (low[searching] + high[searching]) // 2
        before = (np.less_equal if strictly else np.less)(time[middle], target[searching])
        low[searching[before]] = middle[before] + 1
        high[searching[~before]] = middle[~before]
    return low


def range_maxima(values: Floats, first: Ints, beyond: Ints) -> Floats:
    """The largest value in each range of rows; `-inf` for an empty one."""
    order = np.argsort(first)  # so that the stretches between ranges are read once
    edges = np.column_stack([first[order], beyond[order]]).ravel()
    maxima = np.empty(len(first))
    maxima[order] = np.maximum.reduceat(np.append(values, -np.inf), edges)[::2]
    return np.where(first < beyond, maxima, -np.inf)


class Persistence(NamedTuple):
    """A row alarms when `k` of its entity's last `n` rows reach the threshold."""

    k: int
    n: int

    def __str__(self) -> str:
        return f"{self.k}/{self.n}"

    def alarms(self, reached: Bools, starts: Ints) -> Bools:
        """Which rows alarm, given which rows reached the threshold."""
        if self.n == 1:
            return reached
        return persist(reached.astype(np.float64), starts, self.k, self.n) > 0


AT_ONCE = Persistence(1, 1)


def parse_persistence(value: object) -> Persistence:
    """Read `2/3` or `2 of 3`."""
    match = re.fullmatch(r"(\d+)\s*(?:/|of)\s*(\d+)", str(value).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= _MAX_PERSISTENCE:
        raise ValueError(
            f'"{value}" is not k of the last n rows. Write 2/3, with n up to {_MAX_PERSISTENCE:,}'
        )
    return Persistence(int(match[1]), int(match[2]))
