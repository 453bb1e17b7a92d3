"""Confidence bounds on a mean cost difference that stay honest when errors are rare and dear.

A bootstrap or a t-interval cannot see the few misses that happen not to be in the sample. This
bound assumes that one more unit exists, as bad as the worst seen and at least one dearest
error, and corrects for skew. With D the mean, u_g each unit's centred share of it and W that
further unit:

    V     = sum(u^2) + W^2
    upper = D + W + z sqrt(V) + (z^2 - 1)/3 (sum(u^3) + W^3)/V
    lower = D - W - z sqrt(V) + (z^2 - 1)/3 (sum(u^3) - W^3)/V
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.counts import class_weights
from opmetrics.metrics.ledger import Ledger, Totals


@dataclass(frozen=True, eq=False)
class Weighting:
    """How the sums of each class become a mean per row."""

    per_class: Floats
    stratified: bool
    """Whether the share of each class is stated, so that only the spread within one is noise."""
    worst_case: float = 0.0
    """The least that the assumed further unit may add to the mean."""

    @classmethod
    def at(cls, size: Floats, base_rate: float | None, worst_miss: float | None = None) -> Self:
        """Weigh classes of the given `size` to a stated base rate, or else as they were sampled."""
        weights = np.array(class_weights(size[0], size[1], base_rate))
        return cls(weights, base_rate is not None, weights[1] * (worst_miss or 0.0))


@dataclass(frozen=True)
class Spread:
    """The moments of the units' centred shares. Those of disjoint units add."""

    squares: float
    cubes: float
    largest: float

    def __add__(self, other: Self) -> "Spread":
        largest = float(np.maximum(self.largest, other.largest))
        return Spread(self.squares + other.squares, self.cubes + other.cubes, largest)


@dataclass(frozen=True)
class Mean:
    """A mean per row, with what its bounds need. The bounds are NaN where it is undefined."""

    value: float
    spread: Spread

    def upper(self, confidence: float) -> float:
        return self._bound(+1, confidence)

    def lower(self, confidence: float) -> float:
        return self._bound(-1, confidence)

    def with_more_data(self, factor: float) -> "Mean":
        """The same mean, had `factor` times as many units like these been seen."""
        s = self.spread
        return Mean(self.value, Spread(s.squares / factor, s.cubes / factor**2, s.largest / factor))

    def _bound(self, sign: int, confidence: float) -> float:
        z, extra = float(ndtri(confidence)), sign * self.spread.largest
        variance = self.spread.squares + extra**2
        if variance == 0:  # nothing was at stake on any row
            return math.nan
        skew = (z**2 - 1) / 3 * (self.spread.cubes + extra**3) / variance
        return self.value + extra + sign * z * math.sqrt(variance) + skew


def estimate_mean(ledger: Ledger, weighting: Weighting, margin: float) -> Mean:
    """The mean of `ours - (1 + margin) theirs`."""
    spread = spread_of(ledger, ledger.totals, weighting, margin)
    return mean_of(ledger.totals, spread, weighting, margin)


def spread_of(ledger: Ledger, totals: Totals, weighting: Weighting, margin: float) -> Spread:
    """The spread of one ledger's units about the mean of the whole table."""
    excess = ledger.ours - (1 + margin) * ledger.theirs
    total, size, whole = totals.ours - (1 + margin) * totals.theirs, ledger.size, totals.size
    with np.errstate(invalid="ignore", divide="ignore"):
        if weighting.stratified:
            centre, leverage = (total / whole)[:, None], size / whole[:, None]
        else:
            centre, leverage = total.sum() / whole.sum(), size.sum(axis=0) / whole.sum()
        # A unit that holds a whole class tells nothing of the spread between units.
        free = np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan)
        shares = weighting.per_class @ ((excess - size * centre) / np.sqrt(free))
    squares = shares * shares * ledger.repeats
    largest = np.abs(shares[ledger.repeats > 0]).max(initial=0.0)
    return Spread(float(squares.sum()), float(squares @ shares), float(largest))


def mean_of(totals: Totals, spread: Spread, weighting: Weighting, margin: float) -> Mean:
    """The mean of a whole table, from the sums of its ledgers' totals and spreads."""
    one_error = np.max([*(weighting.per_class * totals.typical_stake), weighting.worst_case])
    spread += Spread(0.0, 0.0, float(one_error))
    return Mean(float(weighting.per_class @ (totals.ours - (1 + margin) * totals.theirs)), spread)
