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
from opmetrics.metrics.ledger import Exposure
from opmetrics.metrics.ranked import class_of
from opmetrics.policy import Policy
from opmetrics.tables.rows import Rows, Sample


def search_threshold(
    sample: Sample, start: Decision, policy: Policy, limits: Sequence[Limit]
) -> Choice:
    """The policy's rule. `start` is where `min_cost` stands without limits."""
    if start.alarm == "by_row_costs":
        # A limit is best spent on the rows where an alarm saves most, so it moves that bar.
        rows = sample.excerpt()
        by_saving = Sample.of(replace(rows, score=start.savings(rows.score, rows.numbers)))
        bar = Search(_evidence(by_saving, policy), limits).nearest(0.0)
        moved = start.at(bar) if bar == math.inf else start.model_copy(update={"min_saving": bar})
        return Choice(moved, math.nan)

    floor = float(np.nextafter(NOT_ESCALATED, 0)) if policy.cascade else -math.inf
    search = Search(_evidence(sample, policy), limits, floor)
    if policy.cuts_probability:
        cut = search.nearest(math.inf if start.threshold is None else start.threshold)
        return Choice(start.at(cut), math.nan)
    if policy.threshold.rule == "use_budget" and limits:
        candidates = np.array([search.nearest(search.lowest)])
    else:
        candidates = search.candidates()[::-1]  # of equal costs, the fewest alarms
    savings = _savings(sample, policy, candidates)
    return Choice(start.at(candidates[np.argmax(savings)]), -float(savings.max()))


def _savings(sample: Sample, policy: Policy, thresholds: Floats) -> Floats:
    """What each threshold saves per row against never alarming."""
    curve = sample.curve()
    w0, w1 = class_weights(curve.negatives.total, curve.positives.total, policy.base_rate)

    def stakes_alarmed(rows: Rows) -> Floats:
        prices = Prices.of(policy.cell_costs, rows.numbers)
        stake = np.where(rows.label, prices.miss, prices.false_alarm)
        stake = stake if rows.weight is None else stake * rows.weight
        classes = (class_of(chosen, rows.score, stake) for chosen in (~rows.label, rows.label))
        return np.array([ranked.reaching(thresholds) for ranked in classes])

    if policy.costs.columns:
        spent, saved = sample.sum(stakes_alarmed)
    else:
        fp, tp = curve.tally(thresholds).alarms
        spent, saved = fp * policy.fixed_costs.false_alarm, tp * policy.fixed_costs.miss
    return np.asarray((saved * (w1 / w0) - spent) * w0)  # so that equal costs tie exactly


def alarm_exposure(rows: Rows, policy: Policy) -> Exposure:
    """The rows as things to count, where each can raise one alarm."""
    most = np.ones(len(rows)) if rows.weight is None else rows.weight
    return Exposure(rows.label, most, rows.weight, units_of(rows, policy))


def _evidence(sample: Sample, policy: Policy) -> Evidence:
    curve, confidence = sample.curve(), policy.threshold.confidence
    if policy.unit == "row" or confidence is None or not policy.threshold.has_limits:
        return Evidence(curve, policy.base_rate, confidence)
    rows = sample.excerpt()
    return UnitEvidence(
        curve, policy.base_rate, confidence, rows.score, alarm_exposure(rows, policy)
    )
