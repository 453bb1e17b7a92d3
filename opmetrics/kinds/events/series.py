"""Rows as time series: in order of entity and time, with the windows of their events."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np

from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.episodes import (
    Persistence,
    Timeline,
    first_reaching,
    persist,
    series_starts,
    stretch_starts,
)
from opmetrics.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Windows:
    """The events on some series. Every array has one entry for each event."""

    series: Ints
    """Which entity's series it is on, counting them in order."""
    start: Floats
    end: Floats
    """The window's start and end, which may reach beyond the event itself."""
    at: Floats
    price: Floats
    """What missing it costs, where the events table says so."""
    number: Ints
    """Its row in the events table."""
    first: Ints
    """The first row in its window."""
    beyond: Ints
    """The row after the last in its window."""


@dataclass(frozen=True)
class Reach:
    """How far a window reaches beyond its event, in the units of the time column."""

    before: float = 0.0
    after: float = 0.0

    def widened(self, start: Floats, end: Floats) -> tuple[Floats, Floats]:
        return start - self.before, end + self.after


def rows_between(
    time: Floats, low: Ints, high: Ints, start: Floats, end: Floats
) -> tuple[Ints, Ints]:
    """In each range of rows, the first from `start` to `end`, and the one after the last."""
    rounding = np.maximum(np.abs(start), np.abs(end)) * 1e-15
    return (
        first_reaching(time, low, high, start - rounding, strictly=False),
        first_reaching(time, low, high, end + rounding, strictly=True),
    )


def series_bounds(rows: Rows) -> tuple[Ints, Ints]:
    """The first row of each entity, and the row after its last."""
    assert rows.entity is not None
    starts = series_starts(rows.entity.codes)
    return starts, np.append(starts, len(rows))[1:]


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesRows(Rows):
    """One model's rows of one split, in order of entity and time."""

    independent = False

    starts: Ints
    """The first row of each entity."""
    windows: Windows

    @classmethod
    def with_windows(cls, rows: Rows, starts: Ints, windows: Windows) -> Self:
        arrays = {field.name: getattr(rows, field.name) for field in fields(Rows)}
        return cls(**arrays, starts=starts, windows=windows)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        rows_before = list(accumulate(map(len, parts), initial=0))[:-1]
        series_before = list(accumulate((len(part.starts) for part in parts), initial=0))[:-1]
        offsets = {"series": series_before, "first": rows_before, "beyond": rows_before}

        def joined(name: str) -> Ints:
            shifts = offsets.get(name, [0] * len(parts))
            each = zip(parts, shifts, strict=True)
            return np.concatenate([getattr(part.windows, name) + shift for part, shift in each])

        windows = Windows(*(joined(field.name) for field in fields(Windows)))  # type: ignore[arg-type]
        starts = np.concatenate([p.starts + n for p, n in zip(parts, rows_before, strict=True)])
        return cls.with_windows(Rows.concatenate(parts), starts, windows)

    @property
    def ends(self) -> Ints:
        """The row after the last of each entity."""
        return np.append(self.starts, len(self))[1:]

    @cached_property
    def timeline(self) -> Timeline:
        assert self.time is not None
        return Timeline(self.time, self.starts, self.windows.first, self.windows.beyond)

    def stretches(self, max_gap: float | None) -> Ints:
        """The first row of each stretch of an entity's rows that has no longer gap."""
        return stretch_starts(self.timeline.time, self.starts, max_gap)

    def persisted(self, rule: Persistence, max_gap: float | None) -> Floats:
        """The score under a persistence rule. The latest result is cached for the search."""
        if (key := (rule, max_gap)) not in self._persisted:
            self._persisted.clear()
            self._persisted[key] = persist(self.score, self.stretches(max_gap), *rule)
        return self._persisted[key]

    @cached_property
    def _persisted(self) -> dict[tuple[Persistence, float | None], Floats]:
        return {}


def label_windows(rows: Rows, reach: Reach, max_gap: float | None) -> Windows:
    """The events that the labels mark: each run of positive rows within an entity.

    A gap of more than `max_gap` ends a run.
    """
    assert rows.time is not None
    starts, ends = series_bounds(rows)
    stretches = stretch_starts(rows.time, starts, max_gap)
    lasts = np.append(stretches, len(rows))[1:] - 1
    begins = rows.label & ~np.roll(rows.label, 1)
    begins[stretches] = rows.label[stretches]
    closes = rows.label & ~np.roll(rows.label, -1)
    closes[lasts] = rows.label[lasts]
    first, last = np.flatnonzero(begins), np.flatnonzero(closes)
    series, at = np.searchsorted(starts, first, "right") - 1, rows.time[last]
    start, end = reach.widened(rows.time[first], at)
    inside: tuple[Ints, Ints] = first, last + 1
    if reach != Reach():
        inside = rows_between(rows.time, starts[series], ends[series], start, end)
    return Windows(series, start, end, at, np.zeros(len(at)), first, *inside)
