"""What a model's scores are worth at any threshold: ranking and calibration."""

from dataclasses import replace

from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.result import Calibration, Metrics
from opmetrics.metrics.calibrator import Calibrator
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.reliability import Reliability, reliability


def ranking_metrics(curve: Curve, calibration: Calibration) -> Metrics:
    """Ranking uses the raw scores, since a calibrator's output may be full of ties."""
    return {
        "auroc": curve.auroc,
        "average_precision": curve.average_precision,
        "brier": None if calibration.after is None else calibration.after.brier,
    }


def assess_calibration(curve: Curve, decision: Decision) -> Calibration:
    """Reliability without the shift to a deployed base rate, which the test rows do not have."""

    def after(calibrator: Calibrator) -> Reliability:
        return reliability(curve.mapped(replace(calibrator, odds_factor=1.0).predict))

    raw = None
    if decision.score_type == "probability":
        raw = reliability(curve)
    elif decision.score_type == "logit":
        raw = after(Calibrator("none", "logit"))
    fitted = decision.calibrator is not None and decision.calibrator.method != "none"
    return Calibration(
        before=raw, after=after(decision.calibrator) if decision.calibrator and fitted else raw
    )
