"""One class's scores in order, so that a binary search finds the weight above any threshold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from opmetrics.metrics.arrays import Bools, Floats, Ints
from opmetrics.metrics.ordering import sort_with_order


@dataclass(frozen=True, eq=False)
class Ranked:
    """Ascending scores and their weights, which are None where all are 1."""

    values: Floats
    weights: Floats | None = None
    pooled_squares: float | None = None
    """Where each value stands for several rows, the sum of those rows' squared weights."""

    @classmethod
    def sort(cls, values: Floats, weights: Floats | None) -> Self:
        """Rank `values`, which may be sorted in place. Rows of no weight count for nothing."""
        if weights is None:
            values.sort()
            return cls(values)
        if not weights.all():
            values, weights = values[weights > 0], weights[weights > 0]
        values, order = sort_with_order(values)
        return cls(values, weights.take(order))

    @cached_property
    def total(self) -> float:
        return len(self.values) if self.weights is None else float(self._tails[0])

    @cached_property
    def squares(self) -> float:
        """The sum of squared weights, from which Kish's effective size follows."""
        if self.pooled_squares is not None:
            return self.pooled_squares
        return len(self.values) if self.weights is None else float(self.weights @ self.weights)

    @cached_property
    def _tails(self) -> Floats:
        assert self.weights is not None
        tails = np.zeros(len(self.weights) + 1)
        np.cumsum(self.weights[::-1], out=tails[1:])
        return tails[::-1]

    def from_index(self, index: Ints) -> Floats:
        """The weight of `values[index:]`, for each index."""
        if self.weights is None:
            return np.subtract(len(self.values), index, dtype=np.float64)
        return self._tails[index]

    def reaching(self, thresholds: ArrayLike, side: Literal["left", "right"] = "left") -> Floats:
        """The weight at or above each threshold; with `side="right"`, strictly above it."""
        return self.from_index(np.searchsorted(self.values, np.asarray(thresholds), side))

    def sum(self, addends: Floats) -> float:
        """The weighted sum of `addends`, which has one entry for each value."""
        return float(addends.sum() if self.weights is None else addends @ self.weights)

    def run_sums(self, addends: Floats, starts: Ints) -> Floats:
        """The weighted sum of `addends` over each run. `starts` rise strictly from 0."""
        return np.add.reduceat(addends if self.weights is None else addends * self.weights, starts)

    def run_weights(self, starts: Ints) -> Floats:
        """The weight of each run. `starts` rise strictly from 0."""
        if self.weights is None:
            return np.diff(starts, append=len(self.values)).astype(np.float64)
        return np.add.reduceat(self.weights, starts)

    @cached_property
    def distinct_starts(self) -> Ints:
        """Where each run of equal values begins."""
        changes = np.ones(len(self.values), dtype=bool)
        np.not_equal(self.values[1:], self.values[:-1], out=changes[1:])
        return np.flatnonzero(changes)


def class_of(chosen: Bools, score: Floats, weight: Floats | None) -> Ranked:
    """The chosen rows, ranked."""
    # A mask is quick where it has long runs, and positions are quicker where the classes mix.
    at = chosen if np.count_nonzero(chosen) > 0.9 * len(chosen) else np.flatnonzero(chosen)
    return Ranked.sort(score[at], None if weight is None else weight[at])
