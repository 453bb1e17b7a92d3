"""What the series of a whole dataset have in common, from which some defaults follow."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from opmetrics.kinds.events.series import SeriesRows
from opmetrics.metrics.arrays import Floats

_STEPS_OF_A_SERIES = 9
_ORDINARY = 3  # times the median window
_ROWS_BETWEEN_PAGES = 30


@dataclass(frozen=True, eq=False)
class EntityStatistics:
    """Those of two partitions can be added, as no entity is in both."""

    rows: int
    entities: int
    test_entities: int
    longest_test_series: float
    steps: Floats
    """The time between two neighbouring rows, at a few places of each series."""
    window_lengths: Floats
    scored_events: frozenset[int]
    """The rows of the events table whose window meets a series."""
    listed_events: int
    """How many rows that table has."""
    dated: bool

    @classmethod
    def of(cls, calibration: SeriesRows, test: SeriesRows, listed_events: int) -> Self:
        assert calibration.entity and test.entity and test.time is not None
        windows = calibration.windows, test.windows
        codes = calibration.entity.codes[calibration.starts], test.entity.codes[test.starts]
        return cls(
            rows=len(calibration) + len(test),
            entities=len(np.union1d(*codes)),
            test_entities=len(test.starts),
            longest_test_series=(test.time[test.ends - 1] - test.time[test.starts]).max(initial=0),
            steps=np.concatenate([_steps(calibration), _steps(test)]),
            window_lengths=np.concatenate([each.end - each.start for each in windows]),
            scored_events=frozenset(np.concatenate([each.number for each in windows]).tolist()),
            listed_events=listed_events,
            dated=test.dated,
        )

    def __add__(self, other: Self) -> "EntityStatistics":
        return EntityStatistics(
            self.rows + other.rows,
            self.entities + other.entities,
            self.test_entities + other.test_entities,
            max(self.longest_test_series, other.longest_test_series),
            np.concatenate([self.steps, other.steps]),
            np.concatenate([self.window_lengths, other.window_lengths]),
            self.scored_events | other.scored_events,
            self.listed_events,
            self.dated,
        )

    @property
    def typical_window(self) -> float | None:
        return float(np.median(self.window_lengths)) if len(self.window_lengths) else None

    @property
    def step(self) -> float:
        """The usual time from one row of an entity to its next."""
        return float(np.median(self.steps)) if len(self.steps) else 0.0

    @property
    def realert_after(self) -> float | None:
        """By default a long alarm pages again just after an ordinary event would have ended.

        An alarm that lasts as long as its event then pages once. Events of a single row have no
        length to go by, so there it is every 30 rows, or twice between events if that is sooner.
        """
        if (typical := self.typical_window) is None:
            return None
        lengths, step = self.window_lengths, self.step
        if typical < step / 2:
            return step * max(min(_ROWS_BETWEEN_PAGES, self.rows // len(lengths) // 2), 1)
        return float(lengths[lengths <= _ORDINARY * (typical + step)].max()) + step


def _steps(rows: SeriesRows) -> Floats:
    several = rows.ends - rows.starts > 1
    starts, gaps = rows.starts[several, None], (rows.ends - rows.starts - 1)[several, None]
    at = (starts + np.arange(_STEPS_OF_A_SERIES) * gaps // _STEPS_OF_A_SERIES).ravel()
    steps: Floats = rows.timeline.time[at + 1] - rows.timeline.time[at]
    return steps[steps > 0]
