"""What a classifier's test rows would cost, and gain, at other thresholds."""

import numpy as np

from opmetrics.kinds.classification.search import alarmed_error_costs
from opmetrics.kinds.thresholds.limits import limits_of
from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.metrics.calibrators import Calibrator
from opmetrics.metrics.costs import class_weights
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked
from opmetrics.policy import Policy
from opmetrics.results.report_data import NetBenefit
from opmetrics.tables.partitions import Sample

_PROBABILITIES = np.array([1, 2, 5, 10, 20, 30, 50, 70, 100, 150, *range(200, 1000, 100)]) / 1000


def costs_at(test: Sample, thresholds: Floats, policy: Policy, never_alarming: float) -> Floats:
    """The cost per row at each threshold, given that of never alarming."""
    curve = test.curve()
    w0, w1 = class_weights(curve.negatives.total, curve.positives.total, policy.positive_rate)
    spent, saved = alarmed_error_costs(test, policy, thresholds)
    return np.asarray(never_alarming + w0 * spent - w1 * saved)


def within_limits(curve: Curve, thresholds: Floats, policy: Policy) -> Bools:
    """Whether the rows meet every limit at each threshold."""
    counts, met = curve.alarm_counts(thresholds), np.ones(len(thresholds), dtype=bool)
    for limit in limits_of(policy):
        met &= limit.met(counts.interval(limit.quantity, policy.positive_rate, None))
    return met


def net_benefit(curve: Curve, calibrator: Calibrator, base_rate: float | None) -> NetBenefit:
    """`tp/n - fp/n * p/(1 - p)` at each probability p (Vickers and Elkin 2006)."""
    w0, w1 = class_weights(curve.negatives.total, curve.positives.total, base_rate)
    odds = _PROBABILITIES / (1 - _PROBABILITIES)
    fp, tp = (_as_likely(ranked, calibrator) for ranked in (curve.negatives, curve.positives))
    return NetBenefit(
        probabilities=_PROBABILITIES.tolist(),
        model=(w1 * tp - w0 * fp * odds).tolist(),
        always_alarm=(w1 * curve.positives.total - w0 * curve.negatives.total * odds).tolist(),
    )


def _as_likely(ranked: Ranked, calibrator: Calibrator) -> Floats:
    """The weight at or above each probability, by bisection, which calibrates few scores."""
    below, last = np.zeros(len(_PROBABILITIES), dtype=np.intp), len(ranked.values)
    for bit in reversed(range(last.bit_length())):
        further = np.minimum(below + (1 << bit), last)
        unlikely = calibrator.predict(ranked.values[further - 1]) < _PROBABILITIES
        below = np.where(unlikely, further, below)
    return ranked.from_index(below)
