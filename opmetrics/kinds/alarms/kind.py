"""The base class of the kinds that raise alarms, and what a report shows of their thresholds."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opmetrics.decision.decision import Decision, with_threshold
from opmetrics.errors import InputError
from opmetrics.kinds.alarms.confusion import reached
from opmetrics.kinds.alarms.fitting import AlarmFitter
from opmetrics.kinds.alarms.queue import other_sizes
from opmetrics.kinds.alarms.segments import (
    calibrated_curve,
    check_segments,
    fit_segments,
    segment_remedies,
    unseen_segments,
)
from opmetrics.kinds.base import Kind, Remedy
from opmetrics.kinds.core import FittedDecision
from opmetrics.kinds.thresholds.limits import breaches
from opmetrics.metrics.arrays import Bools, Floats, ratio
from opmetrics.metrics.calibrators import LOWEST, Calibrator
from opmetrics.metrics.costs import Costs, class_weights
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.episodes import AT_ONCE
from opmetrics.metrics.reliability import Reliability, reliability
from opmetrics.policy import Policy
from opmetrics.results.phrases import decision_phrase
from opmetrics.results.report_data import CostCurve, Curves, Ranking, WhatIf
from opmetrics.results.result import (
    ALTERNATIVE_NAMES,
    Alternative,
    Calibration,
    Metrics,
    ModelResult,
)
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_POINTS_OF_EACH_CLASS = 30
_ALERT_FACTORS = (0.5, 0.8, 1.25, 2)
_PRICE_FACTORS = (0.5, 1, 2, 4)
_MOST_ROWS_TO_REFIT = 200_000


class AlarmKind(Kind):
    """A kind whose decision is a threshold on one score. A subclass prices the alarms."""

    rows_per_positive = 1.0
    """How many positive rows are worth one independent observation."""

    def __init__(self, policy: Policy, statistics: Any = None) -> None:
        super().__init__(policy, statistics)
        self.fitter = AlarmFitter(policy)

    @abstractmethod
    def fit_threshold(self, policy: Policy, calibration: Sample) -> FittedDecision:
        """Fit one threshold for all rows. `policy` is the kind's, perhaps with `threshold.by`."""

    def fit(self, calibration: Sample) -> FittedDecision:
        return fit_segments(calibration, self.policy, self.fit_threshold, self.rows_per_positive)

    def no_model(self, test: Sample) -> tuple[str, Decision]:
        options = self.fitter.without_a_model()
        code = min(options, key=lambda code: self.metrics(test, options[code])["cost_per_row"] or 0)
        return ALTERNATIVE_NAMES[code], options[code]

    def describe_alarms(
        self, test: Sample, fitted: FittedDecision, metrics: Metrics, entity_weeks: float | None
    ) -> ModelResult:
        """A model's result, from its test rows and its `metrics` at the fitted decision."""
        decision, curve = fitted.decision, test.curve()
        calibration = describe_calibration(test, decision)
        one_for_all = {"one_threshold": fitted.one_threshold} if fitted.one_threshold else {}
        others = {
            **one_for_all,
            **(dict(other_sizes(decision)) if decision.queue else _usual_thresholds(curve, fitted)),
            **self.fitter.without_a_model(),
        }
        # Ranking uses the raw scores, since a calibrator's output may be full of ties.
        metrics = metrics | {
            "auroc": curve.auroc,
            "average_precision": curve.average_precision,
            "brier": None if calibration.after is None else calibration.after.brier,
        }
        if entity_weeks is not None:
            metrics["false_alarms_per_entity_week"] = ratio(metrics["fp"] or 0, entity_weeks)
        return ModelResult(
            threshold=decision.threshold,
            decision=decision,
            metrics=metrics,
            alternatives=tuple(
                Alternative(
                    name=_alternative_name(code, decision),
                    code=code,
                    threshold=other.threshold,
                    metrics=self.metrics(test, other),
                    breaks_limits=bool(breaches(self.check_limits(test, other))),
                )
                for code, other in others.items()
            ),
            calibration=calibration,
            unseen_segments=unseen_segments(test, decision),
        )

    def other_thresholds(self, test: Sample, model: ModelResult) -> tuple[WhatIf, ...]:
        if (chosen := model.threshold) is None or not test.curve().has_both_classes:
            return ()
        cuts = _nearby_thresholds(test.curve(), chosen, self.policy.positive_rate)
        found = {cut: self.at_threshold(test, model.decision, cut) for cut in cuts}
        found[chosen] = WhatIf(threshold=chosen, metrics=model.metrics, is_chosen=True)
        return tuple(found[cut] for cut in sorted(found, reverse=True))

    def other_prices(
        self, calibration: Sample, test: Sample, model: ModelResult
    ) -> tuple[WhatIf, ...]:
        """Each price takes a search of its own, so a large table is left without them."""
        if self.policy.costs.columns or calibration.sum(len) > _MOST_ROWS_TO_REFIT:
            return ()
        today = self.policy.fixed_costs

        def at(price: float) -> WhatIf:
            decision, metrics, is_today = (
                model.decision,
                model.metrics,
                price == today.false_negative,
            )
            if not is_today:
                kind = self.with_prices({"false_negative": price})
                decision = kind.fit(calibration).decision
                metrics = kind.metrics(test, decision)
            return WhatIf(
                price=price, threshold=decision.threshold, metrics=metrics, is_chosen=is_today
            )

        try:
            return tuple(map(at, prices_of_a_miss(today)))
        except InputError:  # the policy allows no decision at one of those prices
            return ()

    def at_threshold(self, test: Sample, decision: Decision, threshold: float) -> WhatIf:
        moved = with_threshold(decision, threshold)
        is_broken = bool(breaches(self.check_limits(test, moved)))
        metrics = self.metrics(test, moved)
        return WhatIf(threshold=threshold, metrics=metrics, breaks_limits=is_broken)

    def check_test_rows(self, test: Sample, model: ModelResult) -> list[str]:
        return list(check_segments(test, model))

    def ignores_scores(self, metrics: Metrics) -> str | None:
        if metrics["tp"] == metrics["fp"] == 0:
            return "alarms on no test row"
        # A persistence rule keeps each entity's first rows quiet, so 99% counts as all.
        return "alarms on all test rows, or nearly" if (metrics["fpr"] or 0) >= 0.99 else None

    def row_choices(self, rows: Rows, decision: Decision) -> NDArray[Any]:
        return reached(rows, decision)

    def name_remedy(self, old: Decision, new: Decision) -> str:
        if old.segments is not None and new.segments is not None:
            return f"Another threshold for each {new.segments.column}"
        return f"Changing to {decision_phrase(new)}"

    def remedies(self, calibration: Sample, test: Sample, model: ModelResult) -> Iterator[Remedy]:
        return segment_remedies(self, calibration, test, self.fit_threshold, self.rows_per_positive)


def _nearby_thresholds(curve: Curve, chosen: float, base_rate: float | None) -> set[float]:
    """Round thresholds at which from half to twice as many rows alarm as at the chosen one."""
    cuts = _curve_thresholds(curve, 500)
    weights = class_weights(curve.negatives.total, curve.positives.total, base_rate)
    *alerts, today = np.dot(weights, curve.alarm_counts([*cuts, chosen]).alarms)
    found = {
        float(cuts[np.abs(np.array(alerts) - each * today).argmin()]) for each in _ALERT_FACTORS
    }
    for digits in (3, 6):  # scores that crowd near 1 need more
        rounded = {float(f"{cut:.{digits}g}") for cut in found} - {float(f"{chosen:.{digits}g}")}
        if len(rounded) >= len(found - {chosen}):
            break
    return rounded


def _alternative_name(code: str, decision: Decision) -> str:
    is_raw = decision.score_type != "probability"
    return "even odds" if code == "half" and is_raw else ALTERNATIVE_NAMES.get(code, code)


def _usual_thresholds(curve: Curve, fitted: FittedDecision) -> dict[str, Decision]:
    """The thresholds that people often use in place of the cheapest: 0.5, and that of best F1."""
    decision, thresholds = fitted.decision.model_copy(update={"persistence": AT_ONCE}), {}
    if decision.score_type != "score":
        thresholds["half"] = 0.5 if decision.score_type == "probability" else 0.0
    elif decision.calibrator is not None:
        thresholds["half"] = decision.calibrator.threshold_for(0.5)
    if fitted.best_f1 is not None:
        thresholds["best_f1"] = fitted.best_f1
    elif curve.has_both_classes:  # with no calibration rows, F1 is given hindsight
        thresholds["best_f1"] = curve.best_f1_threshold()
    return {code: with_threshold(decision, cut) for code, cut in thresholds.items()}


def prices_of_a_miss(today: Costs) -> list[float]:
    """Half, once, twice and four times today's price, where a miss costs more than a catch."""
    prices = (factor * today.false_negative for factor in _PRICE_FACTORS)
    return [price for price in prices if price > today.true_positive]


def describe_calibration(test: Sample, decision: Decision) -> Calibration:
    """The reliability of the scores before and after calibration.

    The shift to a deployed base rate is left out, because the test rows do not have that rate.
    """

    def after(curve: Curve, calibrator: Calibrator) -> Reliability:
        return reliability(curve.mapped(replace(calibrator, odds_factor=1.0).predict))

    raw = None
    if decision.score_type == "probability":
        raw = reliability(test.curve())
    elif decision.score_type == "logit":
        raw = after(test.curve(), Calibrator("none", "logit"))
    if decision.calibrator is None or decision.calibrator.method == "none":
        return Calibration(before=raw, after=raw)
    return Calibration(
        before=raw, after=after(calibrated_curve(test, decision), decision.calibrator)
    )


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
    """One model's ranking and cost at a bounded number of thresholds.

    `costs_at` takes ascending thresholds, and returns those that it priced, with their costs.
    """
    if not curve.has_both_classes:
        return None
    marked = [model.threshold, *(other.threshold for other in model.alternatives)]
    marks = np.array([cut for cut in marked if cut is not None and cut > LOWEST / 2])
    thresholds = np.union1d(_curve_thresholds(curve), marks)
    ranking = _ranking(curve, thresholds)
    if policy.cascade or policy.threshold.top:  # no one threshold says what these cost
        return Curves(ranking=ranking)
    priced = costs_at(thresholds)
    known = np.isfinite(priced.cost_per_row)  # a stated event rate needs a sample with an event
    cost = CostCurve(
        thresholds=priced.thresholds[known].tolist(),
        cost_per_row=priced.cost_per_row[known].tolist(),
        within_limits=priced.within_limits[known].tolist() if policy.has_limits else (),
    )
    return Curves(ranking=ranking, cost=cost)


def _curve_thresholds(curve: Curve, points: int = _POINTS_OF_EACH_CLASS) -> Floats:
    """Scores in even steps of recall, and in even factors of the false positive rate."""
    positives, negatives = curve.positives.values, curve.negatives.values
    even = np.linspace(0, len(positives) - 1, points).round().astype(int)
    tail = np.geomspace(1, len(negatives), points).round().astype(int)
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
