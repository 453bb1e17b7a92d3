"""The sorted scores of one class, and the fast sort and search behind them.

numpy sorts plain integers with vector instructions, several times faster than `np.argsort`. So a
row's position is packed into the low bits of its key, and only rows whose keys tie need more work.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opmetrics.metrics.arrays import Bools, Floats, Ints, blocks

Keys = NDArray[np.uint64]

_FEW = 1 << 12
_KEYS_AT_ONCE = 1 << 10
_SIGN = np.uint64(1 << 63)


@dataclass(frozen=True, eq=False)
class Ranked:
    """Ascending scores and their weights, which are None where all are 1."""

    values: Floats
    weights: Floats | None = None
    pooled_squares: float | None = None
    """Where each value stands for several rows, the sum of those rows' squared weights."""

    @classmethod
    def sort(cls, values: Floats, weights: Floats | None) -> Self:
        """Sort `values`, possibly in place. Rows of weight 0 are left out."""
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

    def sum_of(self, function: Callable[[Floats], Floats]) -> float:
        """The weighted sum of a function of the values."""
        return math.fsum(
            function(self.values[at]).sum()
            if self.weights is None
            else function(self.values[at]) @ self.weights[at]
            for at in blocks(len(self.values))
        )

    def mapped(self, monotone: Callable[[Floats], Floats]) -> "Ranked":
        """The same rows after a non-decreasing function of the score."""
        values = np.empty_like(self.values)
        for at in blocks(len(values)):
            values[at] = monotone(self.values[at])
        if (values[1:] < values[:-1]).any():  # rounding has reversed two scores
            np.maximum.accumulate(values, out=values)
        return Ranked(values, self.weights)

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
    """Sort the scores of the `chosen` rows, with their weights."""
    # A mask is quick where it has long runs, and positions are quicker where the classes mix.
    at = chosen if np.count_nonzero(chosen) > 0.9 * len(chosen) else np.flatnonzero(chosen)
    return Ranked.sort(score[at], None if weight is None else weight[at])


def sort_by_leading_bits(keys: Keys, dropped: int) -> tuple[Keys, Ints]:
    """The keys without their lowest `dropped` bits, ascending, and the position of each.

    `keys` is overwritten, and may have at most `2 ** dropped` entries. Ties keep their order.
    """
    low = np.uint64((1 << dropped) - 1)
    keys &= ~low
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    positions = (keys & low).view(np.int64)
    keys &= ~low
    return keys, positions


def count_below(values: NDArray[Any], keys: NDArray[Any]) -> Ints:
    """How many of the values are less than each key, where both are ascending.

    This is `np.searchsorted`, but each block of keys searches only the values that it spans.

    >>> count_below(np.array([1, 2, 2, 5]), np.array([2, 3, 9]))
    array([1, 3, 4])
    """
    counts = np.empty(len(keys), dtype=np.intp)
    edges = [*values.searchsorted(keys[::_KEYS_AT_ONCE]), len(values)]
    for number, (low, high) in enumerate(pairwise(edges)):
        block = slice(number * _KEYS_AT_ONCE, (number + 1) * _KEYS_AT_ONCE)
        counts[block] = low + values[low:high].searchsorted(keys[block])
    return counts


def sort_with_order(values: Floats) -> tuple[Floats, Ints]:
    """Finite values in ascending order, and the position that each had.

    >>> sort_with_order(np.array([0.5, -2.0, 0.25]))
    (array([-2.  ,  0.25,  0.5 ]), array([1, 2, 0]))
    """
    if len(values) < _FEW:
        return np.sort(values), np.argsort(values)
    bits = np.ascontiguousarray(values, dtype=np.float64).view(np.int64)
    keys = (bits >> 63).view(np.uint64)  # so that the integers ascend as the floats do
    keys |= _SIGN
    keys ^= bits.view(np.uint64)
    keys, order = sort_by_leading_bits(keys, len(values).bit_length())
    ordered = values.take(order)
    if (ordered[1:] < ordered[:-1]).any():
        ties = keys[1:] == keys[:-1]
        tied = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
        mended = tied[np.argsort(ordered[tied])]
        ordered[tied], order[tied] = ordered[mended], order[mended]
    return ordered, order
