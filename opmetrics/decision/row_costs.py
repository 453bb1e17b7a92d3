"""The one place where a row of a binary decision gets its price."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from opmetrics.metrics.arrays import Bools, Floats

Cost = float | Floats
"""One number for all rows, or one for each."""


@dataclass(frozen=True, eq=False)
class RowCosts:
    """What each of the four outcomes costs on some rows."""

    false_positive: Cost
    false_negative: Cost
    true_positive: Cost
    true_negative: Cost

    @classmethod
    def of(cls, costs: Iterable[tuple[str, float | str]], numbers: Mapping[str, Floats]) -> Self:
        """Look up each cost that is the name of a column in `numbers`."""
        return cls(**{cell: numbers[c] if isinstance(c, str) else c for cell, c in costs})

    @property
    def false_alarm(self) -> Cost:
        """What a false alarm costs beyond the right decision."""
        return self.false_positive - self.true_negative

    @property
    def miss(self) -> Cost:
        """What a miss costs beyond the right decision."""
        return self.false_negative - self.true_positive

    def of_outcome(self, *, positive: bool, alarm: bool) -> Cost:
        """The cost of one cell of the confusion matrix."""
        if positive:
            return self.true_positive if alarm else self.false_negative
        return self.false_positive if alarm else self.true_negative

    def of_error(self, label: Bools) -> Floats:
        """What deciding each row wrongly costs beyond deciding it rightly."""
        return np.where(label, self.miss, self.false_alarm)

    def expected_saving(self, probability: Floats) -> Floats:
        """What an alarm is expected to save. It is negative exactly below Elkan's cut."""
        both = self.false_alarm + self.miss
        with np.errstate(invalid="ignore", divide="ignore"):
            saving = (probability - np.divide(self.false_alarm, both)) * both
        # Where neither error costs anything, there is no reason to alarm.
        return np.where(both > 0, saving, -np.finfo(np.float64).tiny)
