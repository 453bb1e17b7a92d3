"""From calibration rows and costs to a calibrator and a threshold."""

import math
from dataclasses import replace

import numpy as np

from opmetrics.errors import InputError
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.kind import Derived
from opmetrics.evaluation.limits import limits_of
from opmetrics.evaluation.phrases import number
from opmetrics.evaluation.prices import Prices
from opmetrics.evaluation.search import Evidence, Search, UnitEvidence, UnreachableError
from opmetrics.evaluation.units import units_of
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibration import calibrate
from opmetrics.metrics.calibrator import Calibrator
from opmetrics.metrics.costs import Costs
from opmetrics.metrics.counts import class_weights
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ledger import Exposure
from opmetrics.policy import Policy
from opmetrics.tables.rows import Rows


def derive(rows: Rows, policy: Policy) -> Derived:
    """The policy's decision for one model. `rows` may be empty where nothing is fitted."""
    weighed = len(rows) and (rows.weight is None or rows.weight.any())
    curve = rows.curve() if weighed else None
    if curve is None or not curve.has_both_classes:
        if policy.fits_anything:
            raise _one_class(curve)
        return Derived(unlimited(blank_decision(policy, None), policy))

    decision = unlimited(blank_decision(policy, curve), policy)
    derived = Derived(decision, best_f1=curve.best_f1_threshold(), warnings=_doubts(curve))
    threshold = policy.threshold
    if threshold.value is not None or (threshold.rule == "min_cost" and not threshold.has_limits):
        return derived
    try:
        return replace(derived, decision=_searched(decision, rows, curve, policy, limited=True))
    except UnreachableError as unmet:
        regardless = _searched(decision, rows, curve, policy, limited=False)
        return replace(derived, decision=regardless, unmet=str(unmet))


def blank_decision(policy: Policy, curve: Curve | None) -> Decision:
    """A decision with the policy's calibrator and names, which never alarms."""
    return Decision(
        kind=policy.kind,
        rule=policy.threshold.rule if policy.threshold.value is None else "fixed",
        alarm="never",
        score_type=policy.score_type,
        calibrator=_calibrator(policy, curve),
        columns={"score": policy.columns.score},
    )


def _calibrator(policy: Policy, curve: Curve | None) -> Calibrator | None:
    if policy.calibration == "none":
        if policy.score_type == "score":
            return None
        calibrator, fitted_at = Calibrator("none", policy.score_type), policy.calibrated_at
    elif curve is None:
        return None
    else:
        calibrator = calibrate(curve, policy.calibration, policy.score_type)
        fitted_at = curve.base_rate
    if policy.base_rate is None or fitted_at is None:
        return calibrator
    return calibrator.at_base_rate(policy.base_rate, fitted_at)


def unlimited(blank: Decision, policy: Policy) -> Decision:
    """The fixed threshold, or the one from which an alarm pays."""
    if policy.threshold.value is not None:
        return blank.at(policy.threshold.value)
    if policy.threshold.rule != "min_cost":
        return blank
    if policy.costs.columns:
        return blank.model_copy(update={"alarm": "by_row_costs", "costs": policy.costs})
    assert blank.calibrator is not None
    return blank.at(blank.calibrator.threshold_for(Costs(**dict(policy.costs)).probability_cut))


def _searched(
    decision: Decision, rows: Rows, curve: Curve, policy: Policy, *, limited: bool
) -> Decision:
    limits, rule = limits_of(policy) if limited else [], policy.threshold.rule
    if decision.alarm == "by_row_costs":
        # A limit is best spent on the rows where an alarm saves most, so it moves that bar.
        by_saving = replace(rows, score=decision.savings(rows.score, rows.numbers))
        bar = Search(_evidence(by_saving, by_saving.curve(), policy), limits).nearest(0.0)
        return (
            decision.at(bar) if bar == math.inf else decision.model_copy(update={"min_saving": bar})
        )
    search = Search(_evidence(rows, curve, policy), limits)
    if rule == "min_cost":
        start = math.inf if decision.threshold is None else decision.threshold
        return decision.at(search.nearest(start))
    if rule == "use_budget" and limited:
        return decision.at(search.nearest(search.lowest))
    candidates = search.candidates()[::-1]  # of equal costs, the fewest alarms
    return decision.at(candidates[np.argmax(_savings(rows, curve, policy, candidates))])


def _savings(rows: Rows, curve: Curve, policy: Policy, thresholds: Floats) -> Floats:
    """What each threshold saves against never alarming, up to a constant factor."""
    w0, w1 = 1.0, 1.0
    if policy.base_rate is not None:
        w0, w1 = class_weights(curve.negatives.total, curve.positives.total, policy.base_rate)
    prices = Prices.of(policy.costs, rows.numbers)
    if not policy.costs.columns:
        fp, tp = curve.tally(thresholds).alarms
        return np.asarray(tp * (w1 * prices.miss) - fp * (w0 * prices.false_alarm))
    stake = np.where(rows.label, prices.miss, prices.false_alarm)
    stake = stake if rows.weight is None else stake * rows.weight
    if not stake.any():
        return np.zeros(len(thresholds))
    spent, saved = Curve(rows.label, rows.score, sample_weight=stake).tally(thresholds).alarms
    return np.asarray(saved * w1 - spent * w0)


def alarm_exposure(rows: Rows, policy: Policy) -> Exposure:
    """The rows as things to count, where each can raise one alarm."""
    most = np.ones(len(rows)) if rows.weight is None else rows.weight
    return Exposure(rows.label, most, rows.weight, units_of(rows, policy))


def _evidence(rows: Rows, curve: Curve, policy: Policy) -> Evidence:
    confidence = policy.threshold.confidence
    if policy.unit == "row" or confidence is None:
        return Evidence(curve, policy.base_rate, confidence)
    exposure = alarm_exposure(rows, policy)
    return UnitEvidence(curve, policy.base_rate, confidence, rows.score, exposure)


def _doubts(curve: Curve) -> tuple[str, ...]:
    if curve.auroc >= 0.5:
        return ()
    return (
        f"its scores rank positives below negatives (AUROC {number(curve.auroc)} on the "
        "calibration rows). Check positive_label, and that the score is that class's.",
    )


def _one_class(curve: Curve | None) -> InputError:
    absent = "negative" if curve is not None and curve.positives.total else "positive"
    return InputError(
        f"no calibration row is {absent}, and fitting needs both classes. Add rows, check "
        "positive_label, or fit nothing: calibration: none with a fixed threshold."
    )
