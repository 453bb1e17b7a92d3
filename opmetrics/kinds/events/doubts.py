"""Signs that a table of events does not cover the scored rows as it should."""

from collections.abc import Sequence

import numpy as np

from opmetrics.kinds.events.series import SeriesRows
from opmetrics.metrics.arrays import Floats
from opmetrics.policy.quantities import DAY
from opmetrics.results.phrases import percent
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_LEAST_EVENTS = 10
_LATE_ROWS = 0.25
_BY_CHANCE = 1e-4


def doubt_events_table(samples: Sequence[Sample]) -> str | None:
    parts = [part for sample in samples for part in sample.map(_times) if part is not None]
    if not parts:
        return None
    (starts, ends), steps = np.hstack([each for each, _ in parts]), [step for _, step in parts]
    if len(ends) < _LEAST_EVENTS:
        return None
    # In any time zone, dates alone give every start and end one time of day.
    if max(steps) <= DAY / 4 and len(np.unique(np.append(starts, ends) % DAY)) == 1:
        return f"All {len(ends):,} events begin and end at one time of day, but the rows are finer."
    last = ends.max()

    def rows_and_late_ones(rows: Rows) -> Floats:
        assert rows.time is not None
        return np.array([len(rows), np.count_nonzero(rows.time > last)], dtype=np.float64)

    rows, late = np.sum([sample.sum(rows_and_late_ones) for sample in samples], axis=0)
    if late / rows > _LATE_ROWS and (1 - late / rows) ** len(ends) < _BY_CHANCE:
        return f"{percent(late / rows)} of the rows come after the last of {len(ends):,} events."
    return None


def _times(rows: Rows) -> tuple[Floats, float] | None:
    """The events' starts and ends, and the usual step between rows. None unless time is dates."""
    assert isinstance(rows, SeriesRows) and rows.time is not None
    if not rows.dated or len(rows) < 2:
        return None
    step = float(np.median(np.abs(np.diff(rows.time[:10_000]))))
    return np.array([rows.windows.start, rows.windows.end]), step
