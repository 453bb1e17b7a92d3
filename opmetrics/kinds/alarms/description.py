"""What a report shows beside a threshold: ranking, calibration, and other thresholds."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from opmetrics.decision.decision import Decision, with_threshold
from opmetrics.kinds.alarms.segments.judging import calibrated_curve, unseen_segments
from opmetrics.kinds.base import FittedDecision, Kind
from opmetrics.kinds.thresholds.limits import breaches
from opmetrics.metrics.arrays import ratio
from opmetrics.metrics.calibrators import Calibrator
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.episodes import AT_ONCE
from opmetrics.metrics.reliability import Reliability, reliability
from opmetrics.results.phrases import decision_phrase
from opmetrics.results.result import (
    ALTERNATIVE_NAMES,
    Alternative,
    Calibration,
    Metrics,
    ModelResult,
)
from opmetrics.tables.partitions import Sample

Measure = Callable[[Decision], Metrics]
"""Gives a decision's metrics on the test rows."""


def describe_alarms(
    kind: Kind,
    test: Sample,
    fitted: FittedDecision,
    metrics: Metrics,
    without_a_model: Mapping[str, Decision],
    entity_weeks: float | None,
) -> ModelResult:
    """A model's result, from its test rows and its `metrics` at the fitted decision."""
    decision, curve = fitted.decision, test.curve()
    calibration = describe_calibration(test, decision)
    one_for_all = {"one_threshold": fitted.one_threshold} if fitted.one_threshold else {}
    others = {**one_for_all, **_usual_thresholds(curve, fitted), **without_a_model}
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
                name=_name(code, decision),
                code=code,
                threshold=other.threshold,
                metrics=kind.metrics(test, other),
                breaks_limits=bool(breaches(kind.check_limits(test, other))),
            )
            for code, other in others.items()
        ),
        calibration=calibration,
        unseen_segments=unseen_segments(test, decision),
    )


def _name(code: str, decision: Decision) -> str:
    is_raw = decision.score_type != "probability"
    return "even odds" if code == "half" and is_raw else ALTERNATIVE_NAMES[code]


def cheapest_of(options: Mapping[str, Decision], measure: Measure) -> tuple[str, Decision]:
    """The name and the decision of the cheapest of some alternatives."""
    code = min(options, key=lambda code: measure(options[code])["cost_per_row"] or 0.0)
    return ALTERNATIVE_NAMES[code], options[code]


def name_new_threshold(old: Decision, new: Decision) -> str:
    """The subject of a sentence on moving from one threshold to another."""
    if old.segments is not None and new.segments is not None:
        return f"Another threshold for each {new.segments.column}"
    return f"Changing to {decision_phrase(new)}"


def _usual_thresholds(curve: Curve, fitted: FittedDecision) -> dict[str, Decision]:
    """The plain thresholds that people reach for instead of the cheapest."""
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


def describe_calibration(test: Sample, decision: Decision) -> Calibration:
    """Reliability without the shift to a deployed base rate, which the test rows do not have."""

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
