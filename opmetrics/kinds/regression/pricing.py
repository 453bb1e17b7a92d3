"""What a prediction costs: nothing inside its band, and outside it a set price or one per unit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.decision.rules import PredictionRule
from opmetrics.kinds.base import Losses
from opmetrics.metrics.arrays import Floats
from opmetrics.policy import Policy
from opmetrics.policy.costs import BandCosts, PerUnit, Relative
from opmetrics.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Side:
    """The price of erring to one side of the band, on some rows."""

    price: Floats
    """Times the row's weight."""
    per_unit: bool

    def cost(self, beyond: Floats) -> Floats:
        """Given how far beyond the band's edge each prediction is, which is negative inside."""
        return self.price * (np.maximum(beyond, 0) if self.per_unit else beyond > 0)

    def total_above(self, edges: Floats, values: Floats) -> Floats:
        """The total cost if every row were predicted at a value, where `edges` are upper edges."""
        order = np.argsort(edges)
        passed = np.searchsorted(edges[order], values, "left")
        prices: Floats = np.append(0, np.cumsum(self.price[order]))[passed]
        if not self.per_unit:
            return prices
        at_edges: Floats = np.append(0, np.cumsum((self.price * edges)[order]))[passed]
        return values * prices - at_edges


@dataclass(frozen=True, eq=False)
class PricedBands:
    """For each row, its lowest and highest prediction in tolerance, and the price of each side."""

    low: Floats
    high: Floats
    under: Side
    over: Side

    @classmethod
    def of(cls, rows: Rows, policy: Policy) -> Self:
        truth, band, costs = rows.truth, policy.tolerance, policy.costs
        assert truth is not None and isinstance(costs, BandCosts)

        def resolved(amount: float | str | Relative) -> Floats | float:
            if isinstance(amount, Relative):
                return np.abs(truth) * amount.share
            return rows.numbers[amount] if isinstance(amount, str) else amount

        def side(cost: float | str | PerUnit) -> Side:
            price = cost.price if isinstance(cost, PerUnit) else resolved(cost)
            return Side(price * rows.weights, isinstance(cost, PerUnit))

        if band is None:
            return cls(truth, truth, side(costs.under), side(costs.over))
        below, above = resolved(band.under), resolved(band.over)
        rounding = (np.abs(truth) + below + above) * 1e-15  # so that 10.3 is within 0.3 of 10
        low, high = truth - below - rounding, truth + above + rounding
        return cls(low, high, side(costs.under), side(costs.over))

    @property
    def set_prices(self) -> Floats:
        """The most that each row can cost on a side that has a set price."""
        prices = [side.price for side in (self.under, self.over) if not side.per_unit]
        return np.maximum(prices[0], prices[-1]) if prices else np.zeros(len(self.low))

    def losses(self, predicted: Floats) -> Losses:
        """The choices are negative for a prediction below the band, positive above, and 0 inside.

        Where the size of an error is priced, two predictions are alike only at the same cost.
        """
        loss = self.under.cost(self.low - predicted) + self.over.cost(predicted - self.high)
        side = (predicted > self.high).astype(np.int8) - (predicted < self.low)
        is_sized = self.under.per_unit or self.over.per_unit
        return Losses(loss, side * (1 + loss) if is_sized else side)

    def unpriced_excess(self, predicted: Floats) -> Floats:
        """How far outside its band each prediction is, on a side whose price ignores that."""
        beyond = (self.under, self.low - predicted), (self.over, predicted - self.high)
        unpriced = [excess for side, excess in beyond if not side.per_unit]
        return np.asarray(np.max([np.zeros(len(predicted)), *unpriced], axis=0))

    def cheapest_constant(self) -> float:
        """The one prediction that costs least on all rows. It lies on the edge of some band."""
        edges = np.union1d(self.low, self.high)
        cost = self.under.total_above(-self.low, -edges) + self.over.total_above(self.high, edges)
        return float(edges[np.argmin(cost)])

    def cheapest_shift(self, predicted: Floats) -> float:
        """The constant that costs least if it is added to every prediction."""
        around = replace(self, low=self.low - predicted, high=self.high - predicted)
        return around.cheapest_constant()


def predictions(rows: Rows, decision: Decision) -> Floats:
    assert isinstance(decision.decision_rule, PredictionRule)
    return decision.decision_rule.predictions(rows.score)
