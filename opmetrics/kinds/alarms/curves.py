"""One model's ranking and cost, at a bounded number of thresholds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.metrics.calibrators import LOWEST
from opmetrics.metrics.curve import Curve
from opmetrics.policy import Policy
from opmetrics.results.report_data import CostCurve, Curves, Ranking
from opmetrics.results.result import ModelResult

_POINTS_OF_EACH_CLASS = 30


@dataclass(frozen=True, eq=False)
class PricedCuts:
    thresholds: Floats
    cost_per_row: Floats
    within_limits: Bools


def alarm_curves(
    curve: Curve,
    model: ModelResult,
    policy: Policy,
    costs_at: Callable[[Floats], PricedCuts],
) -> Curves | None:
    """`costs_at` takes ascending thresholds, and gives those that it priced with their costs."""
    if not curve.has_both_classes:
        return None
    marked = [model.threshold, *(other.threshold for other in model.alternatives)]
    marks = np.array([cut for cut in marked if cut is not None and cut > LOWEST / 2])
    thresholds = np.union1d(_spread(curve), marks)
    ranking = _ranking(curve, thresholds)
    if policy.cascade:  # what it costs depends on two thresholds, and on another score
        return Curves(ranking=ranking)
    priced = costs_at(thresholds)
    known = np.isfinite(priced.cost_per_row)  # a stated event rate needs a sample with an event
    cost = CostCurve(
        thresholds=priced.thresholds[known].tolist(),
        cost_per_row=priced.cost_per_row[known].tolist(),
        within_limits=priced.within_limits[known].tolist() if policy.has_limits else (),
    )
    return Curves(ranking=ranking, cost=cost)


def _spread(curve: Curve) -> Floats:
    """Scores in even steps of recall, and in even factors of the false positive rate."""
    positives, negatives = curve.positives.values, curve.negatives.values
    even = np.linspace(0, len(positives) - 1, _POINTS_OF_EACH_CLASS).round().astype(int)
    tail = np.geomspace(1, len(negatives), _POINTS_OF_EACH_CLASS).round().astype(int)
    return np.union1d(positives[even], negatives[-tail])


def _ranking(curve: Curve, thresholds: Floats) -> Ranking:
    fp, tp = curve.alarm_counts(thresholds).alarms
    alarming = fp + tp > 0
    thresholds, fp, tp = thresholds[alarming], fp[alarming], tp[alarming]
    return Ranking(
        thresholds=thresholds.tolist(),
        recall=(tp / curve.positives.total).tolist(),
        fpr=(fp / curve.negatives.total).tolist(),
        precision=(tp / (tp + fp)).tolist(),
    )
