"""Confidence bounds on a mean cost difference that hold when errors are rare and costly.

A bootstrap or a t-interval cannot see the few misses that happen not to be in the sample. This
bound assumes that one more unit exists, as bad as the worst seen and at least one costliest
error, and corrects for skew. With D the mean, u_g each unit's centred share of it and W that
further unit:

    V     = sum(u^2) + W^2
    upper = D + W + z sqrt(V) + (z^2 - 1)/3 (sum(u^3) + W^3)/V
    lower = D - W - z sqrt(V) + (z^2 - 1)/3 (sum(u^3) - W^3)/V
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from opmetrics.metrics.arrays import Floats, ratio
from opmetrics.metrics.unit_losses import LossTotals, UnitLosses


@dataclass(frozen=True, eq=False)
class Weighting:
    """The weights that turn the sum of each stratum into a mean per deployed row."""

    per_stratum: Floats
    """For each stratum, the factor by which its sum enters the mean."""
    stratified: bool
    """Whether each stratum's share is stated, so that only the spread within one is noise."""
    worst_case: float = 0.0
    """A floor on W, which is what the assumed extra unit adds to the mean."""

    @classmethod
    def as_sampled(cls, size: Floats) -> Self:
        """Give every row the same weight. `size` has the weight of each stratum."""
        return cls(np.full(len(size), ratio(1, size.sum())), stratified=False)

    @classmethod
    def at_shares(cls, size: Floats, shares: Sequence[float]) -> Self:
        """Weigh each stratum to its stated share of the deployed rows."""
        weights = [ratio(share, total) for share, total in zip(shares, size, strict=True)]
        return cls(np.array(weights), stratified=True)

    @classmethod
    def at_base_rate(cls, size: Floats, base_rate: float | None) -> Self:
        """Weigh negatives and positives to a base rate, if one is stated."""
        if base_rate is None:
            return cls.as_sampled(size)
        return cls.at_shares(size, [1 - base_rate, base_rate])


@dataclass(frozen=True)
class Spread:
    """The moments of the units' centred shares. The moments of disjoint units can be added."""

    squares: float
    cubes: float
    largest: float

    def __add__(self, other: Self) -> "Spread":
        largest = float(np.maximum(self.largest, other.largest))
        return Spread(self.squares + other.squares, self.cubes + other.cubes, largest)


@dataclass(frozen=True)
class Mean:
    """A mean per row and its spread. The bounds are NaN where the mean is undefined."""

    value: float
    spread: Spread

    def upper(self, confidence: float) -> float:
        return self._bound(+1, confidence)

    def lower(self, confidence: float) -> float:
        return self._bound(-1, confidence)

    def with_more_data(self, factor: float) -> "Mean":
        """The same mean, with the spread that `factor` times as many similar units would give."""
        s = self.spread
        return Mean(self.value, Spread(s.squares / factor, s.cubes / factor**2, s.largest / factor))

    def rescaled(self, factor: float, shift: float) -> "Mean":
        """The mean of the same values, each multiplied by a positive factor and then shifted."""
        s = self.spread
        spread = Spread(s.squares * factor**2, s.cubes * factor**3, s.largest * factor)
        return Mean(self.value * factor + shift, spread)

    @property
    def standard_error(self) -> float:
        """The root of V, so it allows for the further unit."""
        return math.hypot(math.sqrt(self.spread.squares), self.spread.largest)

    def _bound(self, sign: int, confidence: float) -> float:
        z, extra = float(ndtri(confidence)), sign * self.spread.largest
        variance = self.spread.squares + extra**2
        if variance == 0:  # no row could have cost anything
            return math.nan
        skew = (z**2 - 1) / 3 * (self.spread.cubes + extra**3) / variance
        return self.value + extra + sign * z * math.sqrt(variance) + skew


def estimate_mean(losses: UnitLosses, weighting: Weighting, margin: float) -> Mean:
    """The mean of the challenger's loss minus `1 + margin` times the rival's."""
    spread = spread_of(losses, losses.totals, weighting, margin)
    return mean_of(losses.totals, spread, weighting, margin)


def spread_of(
    losses: UnitLosses, totals: LossTotals, weighting: Weighting, margin: float
) -> Spread:
    """The spread of one partition's units about the mean of the whole table."""
    excess = losses.challenger - (1 + margin) * losses.rival
    total, size, whole = totals.challenger - (1 + margin) * totals.rival, losses.size, totals.size
    with np.errstate(invalid="ignore", divide="ignore"):
        if weighting.stratified:
            centre, leverage = (total / whole)[:, None], size / whole[:, None]
        else:
            centre, leverage = total.sum() / whole.sum(), size.sum(axis=0) / whole.sum()
        # A unit that holds a whole stratum tells nothing of the spread between units.
        free = np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan)
        shares = weighting.per_stratum @ ((excess - size * centre) / np.sqrt(free))
    squares = shares * shares * losses.repeats
    largest = np.abs(shares[losses.repeats > 0]).max(initial=0.0)
    return Spread(float(squares.sum()), float(squares @ shares), float(largest))


def mean_of(totals: LossTotals, spread: Spread, weighting: Weighting, margin: float) -> Mean:
    """The mean of a whole table, from the added totals and spreads of its partitions."""
    one_error = np.max([*(weighting.per_stratum * totals.typical_error), weighting.worst_case])
    spread += Spread(0.0, 0.0, float(one_error))
    excess = totals.challenger - (1 + margin) * totals.rival
    return Mean(float(weighting.per_stratum @ excess), spread)
