"""One-sided confidence limits on the quantities that a policy may limit.

Independent rows take Clopper-Pearson limits at Kish's effective size. Rows that share an entity
are not independent, and take the gate's own bound over entities.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.bound import Mean, Weighting, estimate_mean
from opmetrics.metrics.costs import class_weights
from opmetrics.metrics.unit_losses import UnitLosses

Quantity = Literal["alert_share", "recall", "precision"]


@dataclass(frozen=True, eq=False)
class Interval:
    """An estimate between two one-sided limits. NaN where it is undefined."""

    lower: Floats
    estimate: Floats
    upper: Floats


def proportion(hits: ArrayLike, trials: ArrayLike, confidence: float | None) -> Interval:
    """Clopper-Pearson limits on a share. With no confidence, both are the share itself."""
    k, n = np.asarray(hits, dtype=np.float64), np.asarray(trials, dtype=np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = k / n
    if confidence is None:
        return Interval(share, share, share)
    lower = np.where(k > 0, betaincinv(k, n - k + 1, 1 - confidence), share)
    upper = np.where(k < n, betaincinv(k + 1, n - k, confidence), share)
    return Interval(lower, share, upper)


def rows_needed(share: float, confidence: float) -> float:
    """The number of rows needed to prove a rate below `share`, if none of them is a case."""
    if not 0 < share < 1:
        return math.inf if share <= 0 else 1
    return math.ceil(math.log1p(-confidence) / math.log1p(-share))


@dataclass(frozen=True, eq=False)
class AlarmCounts:
    """Alarms among independent rows. The first axis of each array is the class."""

    alarms: Floats
    """The weight that alarms, at one threshold or at each of several."""
    size: Floats
    squares: Floats
    """The sum of squared weights."""

    def __add__(self, other: "AlarmCounts") -> "AlarmCounts":
        return AlarmCounts(
            self.alarms + other.alarms, self.size + other.size, self.squares + other.squares
        )

    def interval(
        self, quantity: Quantity, base_rate: float | None, confidence: float | None
    ) -> Interval:
        """Confidence limits on `quantity`, if the share of positives is `base_rate`."""
        with np.errstate(invalid="ignore", divide="ignore"):
            if quantity == "recall":
                return self._rate(1, confidence)
            if base_rate is None:
                return self._as_sampled(quantity, confidence)
            combine = _mixture if quantity == "alert_share" else _precision
            return combine(self._rate(0, confidence), self._rate(1, confidence), base_rate)

    def _rate(self, k: int, confidence: float | None) -> Interval:
        rows_per_weight = self.size[k] / self.squares[k]
        return proportion(
            self.alarms[k] * rows_per_weight, self.size[k] * rows_per_weight, confidence
        )

    def _as_sampled(self, quantity: Quantity, confidence: float | None) -> Interval:
        alerts = self.alarms.sum(axis=0)
        if quantity == "alert_share":
            scale = self.size.sum() / self.squares.sum()
            return proportion(alerts * scale, self.size.sum() * scale, confidence)
        scale = alerts / (np.nan_to_num(self.squares / self.size) @ self.alarms)
        return proportion(self.alarms[1] * scale, alerts * scale, confidence)


def _mixture(fpr: Interval, recall: Interval, rate: float) -> Interval:
    """Limits on `(1 - rate) fpr + rate recall`, adding the two errors in quadrature."""
    share = (1 - rate) * fpr.estimate + rate * recall.estimate
    below, above = (
        np.hypot((1 - rate) * (f - fpr.estimate), rate * (t - recall.estimate))
        for f, t in ((fpr.lower, recall.lower), (fpr.upper, recall.upper))
    )
    return Interval(share - below, share, share + above)


def _precision(fpr: Interval, recall: Interval, rate: float) -> Interval:
    """Limits on precision at a base rate, from the same rule solved for the ratio fpr/recall."""

    def largest_ratio(top: Interval, bottom: Interval) -> Floats:
        product = top.estimate * bottom.estimate
        a = top.upper * (2 * top.estimate - top.upper)
        b = bottom.lower * (2 * bottom.estimate - bottom.lower)
        root = np.sqrt(np.maximum(product**2 - a * b, 0))
        return np.where(b > 0, (product + root) / b, np.inf)

    odds = (1 - rate) / rate
    estimate = recall.estimate / (recall.estimate + odds * fpr.estimate)
    lower = 1 / (1 + odds * largest_ratio(fpr, recall))
    upper = 1 / (1 + odds / largest_ratio(recall, fpr))
    return Interval(np.minimum(lower, estimate), estimate, np.maximum(upper, estimate))


def unit_interval(
    alarms: UnitLosses, quantity: Quantity, base_rate: float | None, confidence: float
) -> Interval:
    """Limits on `quantity`, where `alarms.challenger` holds each unit's alarms by class."""
    size = alarms.totals.size
    if quantity == "alert_share":
        shares, weighting = alarms, Weighting.at_base_rate(size, base_rate)
    else:
        if quantity == "recall":
            scale, among = np.array([0.0, 1.0]), alarms.size
        else:
            scale, among = np.array(class_weights(size[0], size[1], base_rate)), alarms.challenger
        shares = alarms.share_of(alarms.challenger * [[0.0], [1.0]], among).scaled(scale)
        weighting = Weighting.as_sampled(shares.totals.size)
    return bounded(estimate_mean(shares, weighting, margin=0.0), confidence)


def bounded(mean: Mean, confidence: float) -> Interval:
    """The limits of a mean that cannot be negative."""
    lower, upper = np.maximum([mean.lower(confidence), mean.upper(confidence)], 0)
    return Interval(lower, np.asarray(mean.value), upper)
