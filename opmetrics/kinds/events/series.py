"""Rows as time series: in order of entity and time, with the windows of their events."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np

from opmetrics.decision.persistence import Persistence
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.episodes import Timeline, persist, series_starts
from opmetrics.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Windows:
    """The events on some series. Every array has one entry for each event."""

    series: Ints
    """Which entity's series it is on, counting them in order."""
    start: Floats
    end: Floats
    at: Floats
    number: Ints
    """Its row in the events table."""
    first: Ints
    """The first row in its window."""
    beyond: Ints
    """The row after the last in its window."""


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

    def persisted(self, rule: Persistence) -> Floats:
        """The score under a persistence rule. The last is kept, as a search asks for it often."""
        if rule not in self._persisted:
            self._persisted.clear()
            self._persisted[rule] = persist(self.score, self.starts, *rule)
        return self._persisted[rule]

    @cached_property
    def _persisted(self) -> dict[Persistence, Floats]:
        return {}


def label_windows(rows: Rows, starts: Ints, ends: Ints) -> Windows:
    """Each run of positive rows within an entity, from its first row to its last."""
    assert rows.time is not None
    begins = rows.label & ~np.roll(rows.label, 1)
    begins[starts] = rows.label[starts]
    closes = rows.label & ~np.roll(rows.label, -1)
    closes[ends - 1] = rows.label[ends - 1]
    first, last = np.flatnonzero(begins), np.flatnonzero(closes)
    series, end = np.searchsorted(starts, first, "right") - 1, rows.time[last]
    return Windows(series, rows.time[first], end, end, first, first, last + 1)
