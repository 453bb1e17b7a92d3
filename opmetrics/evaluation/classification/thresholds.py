"""Searching the calibration rows for a threshold, within the limits."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opmetrics.evaluation.cascade import NOT_ESCALATED, Choice
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.limits import Limit
from opmetrics.evaluation.prices import Prices
from opmetrics.evaluation.search import Evidence, Search, UnitEvidence
from opmetrics.evaluation.units import units_of
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.counts import class_weights
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ledger import Exposure
from opmetrics.policy import Policy
from opmetrics.tables.rows import Rows


def search_threshold(
    rows: Rows, curve: Curve, start: Decision, policy: Policy, limits: Sequence[Limit]
) -> Choice:
    """The policy's rule. `start` is where `min_cost` stands without limits.

    Of a streamed table, `curve` is of all calibration rows, and `rows` are one partition of them.
    """
    if start.alarm == "by_row_costs":
        # A limit is best spent on the rows where an alarm saves most, so it moves that bar.
        by_saving = replace(rows, score=start.savings(rows.score, rows.numbers))
        bar = Search(_evidence(by_saving, by_saving.curve(), policy), limits).nearest(0.0)
        moved = start.at(bar) if bar == math.inf else start.model_copy(update={"min_saving": bar})
        return Choice(moved, math.nan)

    floor = float(np.nextafter(NOT_ESCALATED, 0)) if policy.cascade else -math.inf
    search = Search(_evidence(rows, curve, policy), limits, floor)
    if policy.cuts_probability:
        cut = search.nearest(math.inf if start.threshold is None else start.threshold)
        return Choice(start.at(cut), math.nan)
    if policy.threshold.rule == "use_budget" and limits:
        candidates = np.array([search.nearest(search.lowest)])
    else:
        candidates = search.candidates()[::-1]  # of equal costs, the fewest alarms
    savings = _savings(rows, curve, policy, candidates)
    return Choice(start.at(candidates[np.argmax(savings)]), -float(savings.max()))


def _savings(rows: Rows, curve: Curve, policy: Policy, thresholds: Floats) -> Floats:
    """What each threshold saves per row against never alarming."""
    w0, w1 = class_weights(curve.negatives.total, curve.positives.total, policy.base_rate)
    prices = Prices.of(policy.cell_costs, rows.numbers)
    if policy.costs.columns:
        stake = np.where(rows.label, prices.miss, prices.false_alarm)
        stake = stake if rows.weight is None else stake * rows.weight
        if not stake.any():
            return np.zeros(len(thresholds))
        spent, saved = Curve(rows.label, rows.score, sample_weight=stake).tally(thresholds).alarms
    else:
        fp, tp = curve.tally(thresholds).alarms
        spent, saved = fp * prices.false_alarm, tp * prices.miss
    return np.asarray((saved * (w1 / w0) - spent) * w0)  # so that equal costs tie exactly


def alarm_exposure(rows: Rows, policy: Policy) -> Exposure:
    """The rows as things to count, where each can raise one alarm."""
    most = np.ones(len(rows)) if rows.weight is None else rows.weight
    return Exposure(rows.label, most, rows.weight, units_of(rows, policy))


def _evidence(rows: Rows, curve: Curve, policy: Policy) -> Evidence:
    confidence = policy.threshold.confidence
    if policy.unit == "row" or confidence is None or not policy.threshold.has_limits:
        return Evidence(curve, policy.base_rate, confidence)
    exposure = alarm_exposure(rows, policy)
    return UnitEvidence(curve, policy.base_rate, confidence, rows.score, exposure)
