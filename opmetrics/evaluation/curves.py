"""Each model's curves, at a bounded number of thresholds."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.events.kind import Events
from opmetrics.evaluation.exhibits import CostCurve, Curves, Exhibits, NetBenefit, Ranking
from opmetrics.evaluation.kind import Kind
from opmetrics.evaluation.prices import Prices
from opmetrics.evaluation.result import ModelResult
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibrator import LOWEST, Calibrator
from opmetrics.metrics.counts import class_weights
from opmetrics.metrics.curve import Curve, at_most
from opmetrics.metrics.ranked import Ranked
from opmetrics.policy import Policy
from opmetrics.tables.dataset import CHALLENGER, CHAMPION, Dataset
from opmetrics.tables.rows import Rows, Sample

_POINTS_OF_EACH_CLASS = 30
_PROBABILITIES = np.array([1, 2, 5, 10, 20, 30, 50, 70, 100, 150, *range(200, 1000, 100)]) / 1000
_EVENT_ALARMS = 4e6  # how many alarms may be grouped into episodes for one curve


def trace(kind: Kind, data: Dataset, models: Mapping[str, ModelResult]) -> Exhibits:
    """The curves of every model, and whether one dominates."""
    if kind.policy.kind == "regression" or not data.test.curve(CHALLENGER).has_both_classes:
        return Exhibits()
    curves = {name: _curves(kind, data.sample(name), model) for name, model in models.items()}
    if CHAMPION not in models:
        return Exhibits(curves=curves)
    return Exhibits(
        curves=curves, dominant=_dominant(data.test.curve(CHALLENGER), data.test.curve(CHAMPION))
    )


def _curves(kind: Kind, test: Sample, model: ModelResult) -> Curves:
    policy, curve, decision = kind.policy, test.curve(), model.decision
    marked = [model.threshold, *(other.threshold for other in model.alternatives)]
    marks = np.array([cut for cut in marked if cut is not None and cut > LOWEST / 2])
    thresholds = np.union1d(_spread(curve), marks)
    ranking = _ranking(curve, thresholds)
    if policy.cascade:  # what it costs depends on two thresholds, and on another score
        return Curves(ranking=ranking)
    benefit = None
    if isinstance(kind, Events):
        thresholds = _affordable(curve, thresholds, decision)
        costs = kind.costs_at(test, decision, thresholds)
    else:
        costs = _costs(test, thresholds, policy)
        if decision.calibrator is not None:
            benefit = _net_benefit(curve, decision.calibrator, policy.base_rate)
    known = np.isfinite(costs)  # a stated event rate cannot be applied to a sample with no event
    cost = CostCurve(thresholds=thresholds[known].tolist(), cost_per_row=costs[known].tolist())
    return Curves(ranking=ranking, cost=cost, net_benefit=benefit)


def _spread(curve: Curve) -> Floats:
    """Scores in even steps of recall, and in even factors of the false positive rate."""
    positives, negatives = curve.positives.values, curve.negatives.values
    even = np.linspace(0, len(positives) - 1, _POINTS_OF_EACH_CLASS).round().astype(int)
    tail = np.geomspace(1, len(negatives), _POINTS_OF_EACH_CLASS).round().astype(int)
    return np.union1d(positives[even], negatives[-tail])


def _ranking(curve: Curve, thresholds: Floats) -> Ranking:
    fp, tp = curve.tally(thresholds).alarms
    alarming = fp + tp > 0
    thresholds, fp, tp = thresholds[alarming], fp[alarming], tp[alarming]
    return Ranking(
        thresholds=thresholds.tolist(),
        recall=(tp / curve.positives.total).tolist(),
        fpr=(fp / curve.negatives.total).tolist(),
        precision=(tp / (tp + fp)).tolist(),
    )


def _costs(test: Sample, thresholds: Floats, policy: Policy) -> Floats:
    curve = test.curve()
    sizes = np.array([[curve.negatives.total], [curve.positives.total]])
    if policy.costs.columns:
        by_class = test.sum(lambda rows: _row_costs(rows, thresholds, policy))
    else:
        c, alarms = policy.fixed_costs, curve.tally(thresholds).alarms
        by_class = alarms * [[c.false_positive], [c.true_positive]]
        by_class += (sizes - alarms) * [[c.true_negative], [c.false_negative]]
    weights = class_weights(curve.negatives.total, curve.positives.total, policy.base_rate)
    return np.asarray(weights @ by_class)


def _row_costs(rows: Rows, thresholds: Floats, policy: Policy) -> Floats:
    """The cost of each class at each threshold, where each row has its own costs."""
    prices, width = Prices.of(policy.cell_costs, rows.numbers), len(thresholds) + 1
    cells = np.searchsorted(thresholds, rows.score, "right") + width * rows.label

    def up_to(positive: Floats | float, negative: Floats | float) -> Floats:
        cost = np.where(rows.label, positive, negative)
        cost = cost if rows.weight is None else cost * rows.weight
        return np.bincount(cells, cost, 2 * width).reshape(2, width).cumsum(1, np.float64)

    quiet = up_to(prices.false_negative, prices.true_negative)
    alarming = up_to(prices.true_positive, prices.false_positive)
    return quiet[:, :-1] + alarming[:, -1:] - alarming[:, :-1]


def _affordable(curve: Curve, thresholds: Floats, decision: Decision) -> Floats:
    """On a large table, fewer thresholds: the higher ones, which alarm less, and the chosen one."""
    alarms = curve.tally(thresholds).alarms.sum(axis=0)
    for step in (1, 2, 4):
        kept = np.cumsum(alarms[::-step]) <= _EVENT_ALARMS
        if kept.all():
            break
    chosen = thresholds[thresholds == decision.threshold]
    return np.union1d(thresholds[::-step][kept], chosen)


def _net_benefit(curve: Curve, calibrator: Calibrator, base_rate: float | None) -> NetBenefit:
    """Vickers and Elkin (2006), at the deployed base rate."""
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


def _dominant(ours: Curve, theirs: Curve) -> Literal["challenger", "champion", "both", "neither"]:
    if _matches(ours, theirs):
        return "both" if _matches(theirs, ours) else "challenger"
    return "champion" if _matches(theirs, ours) else "neither"


def _matches(one: Curve, other: Curve) -> bool:
    """Whether `one` reaches each recall of `other` with no more false alarms."""
    tp, fp = one.corners.tp[::-1], one.corners.fp[::-1]
    enough = np.searchsorted(tp, other.corners.tp[::-1] * (1 - 1e-12))
    return bool(at_most(fp[np.minimum(enough, len(fp) - 1)], other.corners.fp[::-1]).all())
