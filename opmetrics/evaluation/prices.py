"""The policy's costs, resolved for some rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from opmetrics.metrics.arrays import Floats
from opmetrics.policy.sections import CellCosts

Price = float | Floats


@dataclass(frozen=True, eq=False)
class Prices:
    """The cost of each cell: one number, or one for each row."""

    false_positive: Price
    false_negative: Price
    true_positive: Price
    true_negative: Price

    @classmethod
    def of(cls, costs: CellCosts, numbers: Mapping[str, Floats]) -> Self:
        return cls(**{cell: numbers[c] if isinstance(c, str) else c for cell, c in costs})

    @property
    def false_alarm(self) -> Price:
        """What a false alarm costs beyond the right decision."""
        return self.false_positive - self.true_negative

    @property
    def miss(self) -> Price:
        """What a miss costs beyond the right decision."""
        return self.false_negative - self.true_positive

    def saving(self, probability: Floats) -> Floats:
        """What an alarm is expected to save. It is negative exactly below Elkan's cut."""
        stake = self.false_alarm + self.miss
        with np.errstate(invalid="ignore", divide="ignore"):
            saving = (probability - np.divide(self.false_alarm, stake)) * stake
        return np.where(stake > 0, saving, -np.finfo(np.float64).tiny)  # no stake, no alarm
