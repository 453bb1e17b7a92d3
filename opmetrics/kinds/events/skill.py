"""How well a detector's scores single out events.

A good detector may score only one row of a long window highly, so the AUROC of its rows can be
under 0.5. Each event's peak score is therefore ranked among the peaks of quiet stretches that are
as long as its window.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opmetrics.kinds.events.series import SeriesRows
from opmetrics.kinds.skill import Skill, ranking_skill
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.episodes import range_maxima
from opmetrics.results.phrases import percent
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_STRETCHES = 8  # for each event, spread evenly over its entity's series
_MOST_EVENTS = 1_000  # in each partition


def event_skill(samples: Sequence[Sample]) -> Skill | None:
    """None where no event has a quiet stretch to be held against."""
    by_row = ranking_skill([sample.curve() for sample in samples])
    won, events = sum(sample.sum(_wins) for sample in samples)  # type: ignore[misc]
    if by_row is None or not events:
        return None
    return replace(
        by_row,
        value=won / events,
        error=math.sqrt((1 + 1 / _STRETCHES) / (12 * events)),
        text=f"an event's peak score tops a quiet stretch's {percent(won / events)} of the time",
        has_direction=False,
    )


def _wins(rows: Rows) -> Floats:
    """The sum over events of the share of stretches that each tops, and the number of events."""
    assert isinstance(rows, SeriesRows)
    windows = rows.windows
    scored = np.flatnonzero(windows.beyond > windows.first)
    scored = scored[:: len(scored) // _MOST_EVENTS + 1]
    if not len(scored):
        return np.zeros(2)
    first, length = windows.first[scored, None], (windows.beyond - windows.first)[scored, None]
    start, end = (edges[windows.series[scored], None] for edges in (rows.starts, rows.ends))
    room = end - start - length + 1
    steps = np.arange(_STRETCHES + 1) * room // (_STRETCHES + 1)  # the first is the event itself
    firsts = start + (first - start + steps) % room
    peaks = range_maxima(rows.score, firsts.ravel(), (firsts + length).ravel()).reshape(
        firsts.shape
    )
    positives = np.flatnonzero(rows.label)
    inside = np.searchsorted(positives, firsts + length) - np.searchsorted(positives, firsts)
    quiet = inside[:, 1:] == 0
    tops = (np.sign(peaks[:, :1] - peaks[:, 1:]) + 1) / 2
    compared = quiet.any(axis=1)
    shares = (tops * quiet).sum(axis=1)[compared] / quiet.sum(axis=1)[compared]
    return np.array([shares.sum(), len(shares)])
