"""What the errors of a regression cost: on each row, in each region, and after a constant shift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.decision.rules import PredictionRule
from opmetrics.errors import InputError
from opmetrics.kinds.core import Losses
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.sketches import Sketch, quantiles
from opmetrics.policy import Policy
from opmetrics.policy.costs import BandCosts, PerUnit, Relative
from opmetrics.results.result import Metrics, Region
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_MAX_REGIONS = 100
_SHIFT_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class _Side:
    """The price of erring to one side of the band, on some rows."""

    price: Floats
    """Each row's price, multiplied by its weight."""
    per_unit: bool

    def cost(self, beyond: Floats) -> Floats:
        """The cost of each prediction, from its distance `beyond` the edge (negative inside)."""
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
    under: _Side
    over: _Side

    @classmethod
    def of(cls, rows: Rows, policy: Policy) -> Self:
        truth, band, costs = rows.truth, policy.tolerance, policy.costs
        assert truth is not None and isinstance(costs, BandCosts)

        def resolved(amount: float | str | Relative) -> Floats | float:
            if isinstance(amount, Relative):
                return np.abs(truth) * amount.share
            return rows.numbers[amount] if isinstance(amount, str) else amount

        def side(cost: float | str | PerUnit) -> _Side:
            price = cost.price if isinstance(cost, PerUnit) else resolved(cost)
            return _Side(price * rows.weights, isinstance(cost, PerUnit))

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
        """The loss of each prediction. Its choice is negative below the band, and positive above.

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


class ErrorSums(NamedTuple):
    """Weighted sums over some rows."""

    weight: float
    error: float
    absolute_error: float
    squared_error: float
    too_low: float
    too_high: float
    cost: float
    cost_of_high: float

    @property
    def metrics(self) -> Metrics:
        return {
            "within_tolerance": (self.weight - self.too_low - self.too_high) / self.weight,
            "under_tolerance": self.too_low / self.weight,
            "over_tolerance": self.too_high / self.weight,
            "mae": self.absolute_error / self.weight,
            "rmse": (self.squared_error / self.weight) ** 0.5,
            "bias": self.error / self.weight,
        }


@dataclass(frozen=True, eq=False)
class _ByRegion:
    """The fields of `ErrorSums` for each region. Those of two partitions can be added."""

    sums: dict[str, Floats]

    @classmethod
    def of(
        cls, rows: Rows, decision: Decision, policy: Policy, codes: Ints, names: Sequence[str]
    ) -> Self:
        assert rows.truth is not None
        predicted, weights = predictions(rows, decision), rows.weights
        losses, error = PricedBands.of(rows, policy).losses(predicted), predicted - rows.truth
        terms = (1, error, np.abs(error), error**2, losses.choices < 0, losses.choices > 0)
        sums = [np.bincount(codes, weights * term, len(names)) for term in terms]
        costs = losses.loss, losses.loss * (losses.choices > 0)
        sums += [np.bincount(codes, cost, len(names)) for cost in costs]
        return cls(dict(zip(names, np.column_stack(sums), strict=True)))

    def __add__(self, other: Self) -> "_ByRegion":
        in_both = {
            name: self.sums[name] + other.sums[name] for name in self.sums.keys() & other.sums
        }
        return _ByRegion(self.sums | other.sums | in_both)


def overall_errors(test: Sample, decision: Decision, policy: Policy) -> ErrorSums:
    def as_one_region(rows: Rows) -> _ByRegion:
        return _ByRegion.of(rows, decision, policy, np.zeros(len(rows), dtype=np.intp), ["all"])

    return ErrorSums(*test.sum(as_one_region).sums["all"].tolist())


def regions(test: Sample, decision: Decision, policy: Policy) -> tuple[Region, ...]:
    """The errors in each of the policy's regions that has any rows."""
    by_value = policy.regions.column and not policy.regions.edges
    found = (_by_value if by_value else _by_range)(test, decision, policy)
    column = policy.regions.column or policy.columns.label
    return tuple(
        Region(
            name=f"{column} {value}",
            column=column,
            value=value,
            rows=errors.weight,
            metrics={"cost_total": errors.cost, "cost_per_row": errors.cost / errors.weight}
            | errors.metrics,
        )
        for value, sums in found.items()
        if (errors := ErrorSums(*sums.tolist())).weight
    )


def shift_metrics(test: Sample, decision: Decision, policy: Policy) -> Metrics:
    """The best constant to add to every prediction, and the share of the cost that it saves.

    The constant is chosen on a sample of the test rows, and priced on all of them.
    """
    share = _SHIFT_ROWS / test.sum(len)

    def sampled(rows: Rows) -> Rows:
        chosen = np.random.default_rng(len(rows)).random(len(rows)) < share
        return replace(rows, ids=None).where(chosen)

    rows = Rows.concatenate(list(test.map(sampled)))
    shift = PricedBands.of(rows, policy).cheapest_shift(predictions(rows, decision))
    # The cheapest shift lies on an edge, so rounding it for people may go either way.
    step = 10.0 ** (np.floor(np.log10(abs(shift) or 1)) - 3)
    shifts = [0.0, *(float(f"{cut(shift / step) * step:.4g}") for cut in (np.floor, np.ceil))]

    def costs(rows: Rows) -> Floats:
        bands, predicted = PricedBands.of(rows, policy), predictions(rows, decision)
        return np.array([bands.losses(predicted + each).loss.sum() for each in shifts])

    totals = test.sum(costs)
    best = int(np.argmin(totals))
    saving = 1 - totals[best] / totals[0] if totals[0] else 0.0
    return {"best_shift": shifts[best], "shift_saving": float(saving)}


def _by_value(test: Sample, decision: Decision, policy: Policy) -> dict[str, Floats]:
    column = policy.regions.column
    assert column is not None

    def summed(rows: Rows) -> _ByRegion:
        groups = rows.groups[column]
        if len(groups.names) > _MAX_REGIONS:
            raise InputError(
                f'regions.column: "{column}" has {len(groups.names):,} values, and the limit '
                f"is {_MAX_REGIONS}. If it holds numbers, cut it with regions.edges."
            )
        return _ByRegion.of(rows, decision, policy, groups.codes, list(groups.names))

    return dict(sorted(test.sum(summed).sums.items()))


def _by_range(test: Sample, decision: Decision, policy: Policy) -> dict[str, Floats]:
    column, edges = policy.regions.column, list(policy.regions.edges)

    def values(rows: Rows) -> Floats:
        assert rows.truth is not None
        return rows.numbers[column] if column else rows.truth

    if not edges:
        sketches = test.map(lambda rows: Sketch.of(values(rows), rows.weight))
        edges = sorted({float(f"{q:.4g}") for q in quantiles(sketches, [0.2, 0.4, 0.6, 0.8])})
    names = [f"{low:.12g} to {high:.12g}" for low, high in pairwise(edges)]
    names = [f"up to {edges[0]:.12g}", *names, f"above {edges[-1]:.12g}"]

    def summed(rows: Rows) -> _ByRegion:
        return _ByRegion.of(rows, decision, policy, np.searchsorted(edges, values(rows)), names)

    return test.sum(summed).sums
