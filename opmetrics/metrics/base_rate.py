"""Estimates the base rate of recent rows, with or without labels, and tests for score drift."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtri

from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.intervals import proportion
from opmetrics.metrics.ranked import Ranked

LEVEL = 0.99
"""The confidence of the two-sided interval, and of the test for drift."""
FOLD = 1.5
"""A rate counts as moved only if it differs from the old rate by at least this factor."""

_PERCENTILES = np.array([0.25, 0.5, 0.75, 0.9, 0.97, 0.99])
_LEAST_DRIFT = 0.02  # the least share of rows that the best mixture must fail to explain


@dataclass(frozen=True)
class RateEstimate:
    lower: float
    value: float
    upper: float

    def moved_from(self, old: float) -> bool:
        """Whether the interval excludes `old`, and the estimate is far enough to matter."""
        excluded = old < self.lower or old > self.upper
        return excluded and (self.value >= old * FOLD or self.value * FOLD <= old)


def labelled_rate(recent: Curve) -> RateEstimate:
    """The share of positives, with its exact binomial interval."""
    classes = (recent.negatives, recent.positives)
    rows = sum(c.total for c in classes) ** 2 / sum(c.squares for c in classes)
    found = proportion(recent.base_rate * rows, rows, (1 + LEVEL) / 2)
    return RateEstimate(float(found.lower), recent.base_rate, float(found.upper))


def unlabelled_rate(calibration: Curve, recent: Ranked) -> RateEstimate | None:
    """Estimate the base rate from the share of scores that reach the positives' median score.

    With q that share, and t and f the recall and FPR there on the calibration rows, the estimate is
    `(q - f)/(t - f)`, with Fieller's interval. None if the scores do not separate the classes.
    """
    cut = _quantiles(calibration.positives, np.array([0.5]))
    classes = (recent, calibration.negatives, calibration.positives)
    q, f, t = (float(ranked.reaching(cut)[0] / ranked.total) for ranked in classes)
    m, n0, n1 = map(_effective, classes)
    smoothed = (f * n0 + 1) / (n0 + 2)
    new, false, true = ndtri((1 + LEVEL) / 2) ** 2 * np.array(
        [q * (1 - q) / m, smoothed * (1 - smoothed) / n0, t * (1 - t) / n1]
    )
    # (q - f - p (t - f))^2 <= new + (1 - p)^2 false + p^2 true, as a p^2 - 2 b p + c <= 0
    a, b, c = (t - f) ** 2 - false - true, (q - f) * (t - f) - false, (q - f) ** 2 - new - false
    if t <= f or a <= 0:
        return None
    reach = np.sqrt(max(b * b - a * c, 0.0))
    return RateEstimate(
        *np.clip([(b - reach) / a, (q - f) / (t - f), (b + reach) / a], 0, 1).tolist()
    )


def has_drifted(calibration: Curve, recent: Ranked) -> bool:
    """Whether no mixture of the calibration classes fits the recent scores."""
    edges = np.unique(_quantiles(calibration.negatives, _PERCENTILES))
    classes = (recent, calibration.negatives, calibration.positives)
    q, f, t = (
        -np.diff(ranked.reaching(edges, "right") / ranked.total, prepend=1, append=0)
        for ranked in classes
    )
    m, n0, n1 = map(_effective, classes)
    p = calibration.base_rate
    for _ in range(20):  # weighted least squares, whose weights depend on p
        variance = q / m + (1 - p) ** 2 * f / n0 + p**2 * (t + 0.5 / n1) / n1
        pull = (t - f) / variance
        if not (information := pull @ (t - f)):
            break
        p = float(np.clip(pull @ (q - f) / information, 1e-9, 1))
    error = q - f - p * (t - f)
    misfit = (error**2 / variance).sum() > chdtri(max(len(q) - 2, 1), 1 - LEVEL)
    return bool(misfit and np.abs(error).sum() / 2 > _LEAST_DRIFT)


def _effective(ranked: Ranked) -> float:
    return ranked.total**2 / ranked.squares


def _quantiles(ranked: Ranked, shares: Floats) -> Floats:
    """The lowest scores at or below which lies each share of the weight."""
    weights = np.ones(len(ranked.values)) if ranked.weights is None else ranked.weights
    return np.asarray(ranked.values[np.searchsorted(np.cumsum(weights), shares * weights.sum())])
