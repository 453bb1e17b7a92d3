"""A regression's errors, over all rows and in each operating region."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.regression.pricing import PricedBands, predictions
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.sketches import Sketch, quantiles
from opmetrics.policy import Policy
from opmetrics.results.result import Metrics, Region
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

MAX_REGIONS = 100


class ErrorSums(NamedTuple):
    """Weighted sums over some rows."""

    weight: float
    error: float
    absolute_error: float
    squared_error: float
    too_low: float
    too_high: float
    cost: float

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
        sums.append(np.bincount(codes, losses.loss, len(names)))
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
    """The policy's regions, less any that has no rows."""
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


def _by_value(test: Sample, decision: Decision, policy: Policy) -> dict[str, Floats]:
    column = policy.regions.column
    assert column is not None

    def summed(rows: Rows) -> _ByRegion:
        groups = rows.groups[column]
        if len(groups.names) > MAX_REGIONS:
            raise InputError(
                f'regions.column: "{column}" has {len(groups.names):,} values, and the limit '
                f"is {MAX_REGIONS}. If it holds numbers, cut it with regions.edges."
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
