"""What a prediction costs: nothing inside its tolerance band, and a set price outside."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.decision.rules import PredictionRule
from opmetrics.kinds.base import Losses
from opmetrics.metrics.arrays import Floats
from opmetrics.policy import Policy
from opmetrics.policy.regression import BandCosts, Relative
from opmetrics.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class PricedBands:
    """For each row, its lowest and highest prediction in tolerance, and the price of each side."""

    low: Floats
    high: Floats
    under: Floats
    """Times the row's weight."""
    over: Floats

    @classmethod
    def of(cls, rows: Rows, policy: Policy) -> Self:
        truth, band, costs = rows.truth, policy.tolerance, policy.costs
        assert truth is not None and band is not None and isinstance(costs, BandCosts)

        def resolved(amount: float | str | Relative) -> Floats | float:
            if isinstance(amount, Relative):
                return np.abs(truth) * amount.share
            return rows.numbers[amount] if isinstance(amount, str) else amount

        below, above = resolved(band.under), resolved(band.over)
        rounding = (np.abs(truth) + below + above) * 1e-15  # so that 10.3 is within 0.3 of 10
        under, over = (resolved(cost) * rows.weights for cost in (costs.under, costs.over))
        return cls(truth - below - rounding, truth + above + rounding, under, over)

    def losses(self, predicted: Floats) -> Losses:
        """The choices are -1 for a prediction below the band, 1 above it, and 0 inside."""
        side = (predicted > self.high).astype(np.int8) - (predicted < self.low)
        return Losses(self.under * (side < 0) + self.over * (side > 0), side)

    def excess(self, predicted: Floats) -> Floats:
        """How far outside its band each prediction is."""
        return np.maximum(np.maximum(self.low - predicted, predicted - self.high), 0)

    def cheapest_constant(self) -> float:
        """The one prediction that costs least on all rows. It lies on the edge of some band."""
        by_low, by_high = np.argsort(self.low), np.argsort(self.high)
        edges = np.union1d(self.low, self.high)
        too_low = np.append(np.cumsum(self.under[by_low][::-1])[::-1], 0)
        too_high = np.append(0, np.cumsum(self.over[by_high]))
        cost = too_low[np.searchsorted(self.low[by_low], edges, "right")]
        cost += too_high[np.searchsorted(self.high[by_high], edges, "left")]
        return float(edges[np.argmin(cost)])


def predictions(rows: Rows, decision: Decision) -> Floats:
    assert isinstance(decision.decision_rule, PredictionRule)
    return decision.decision_rule.predictions(rows.score)
