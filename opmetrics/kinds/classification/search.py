"""Searching the calibration rows for a threshold, within the limits."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opmetrics.decision.decision import Decision, with_rule, with_threshold
from opmetrics.decision.rules import RowCostRule
from opmetrics.kinds.alarms.confusion import error_costs, rule_inputs
from opmetrics.kinds.thresholds.cascade import NOT_ESCALATED, Choice
from opmetrics.kinds.thresholds.limits import Limit
from opmetrics.kinds.thresholds.search import Evidence, LimitSearch, UnitEvidence
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.unit_losses import Exposure
from opmetrics.policy import Policy
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import units_of


def search_threshold(
    sample: Sample, start: Decision, policy: Policy, limits: Sequence[Limit]
) -> Choice:
    """Apply the policy's rule. `start` is where `min_cost` stands without limits."""
    if isinstance(rule := start.decision_rule, RowCostRule):
        # A limit is best spent on the rows where an alarm saves most, so it moves that bar.
        rows = sample.excerpt()
        by_saving = Sample.of(replace(rows, score=rule.savings(rule_inputs(rows, start))))
        bar = LimitSearch(_evidence(by_saving, policy), limits).nearest(0.0)
        if bar == math.inf:
            return Choice(with_threshold(start, math.inf), math.nan)
        return Choice(with_rule(start, RowCostRule(costs=rule.costs, min_saving=bar)), math.nan)

    floor = float(np.nextafter(NOT_ESCALATED, 0)) if policy.cascade else -math.inf
    search = LimitSearch(_evidence(sample, policy), limits, floor)
    if policy.cuts_probability:
        cut = search.nearest(math.inf if start.threshold is None else start.threshold)
        return Choice(with_threshold(start, cut), math.nan)
    if policy.threshold.rule == "use_budget" and limits:
        candidates = np.array([search.nearest(search.lowest)])
    else:
        candidates = search.candidates()
    spent, saved = alarmed_error_costs(sample, policy, candidates)
    cut, saving = sample.curve().greatest_saving(candidates, spent, saved, policy.positive_rate)
    return Choice(with_threshold(start, cut), -saving)


def alarmed_error_costs(sample: Sample, policy: Policy, thresholds: Floats) -> Floats:
    """At ascending thresholds, the cost of the false alarms and that of the misses avoided."""

    def at_own_costs(rows: Rows) -> Floats:
        width = len(thresholds) + 1
        cells = np.searchsorted(thresholds, rows.score, "right") + width * rows.label
        between = np.bincount(cells, error_costs(rows, policy), 2 * width).reshape(2, width)
        return between[:, :0:-1].cumsum(axis=1, dtype=np.float64)[:, ::-1]

    if policy.costs.columns:
        return sample.sum(at_own_costs)
    costs = policy.fixed_costs
    return sample.curve().alarm_counts(thresholds).alarms * [[costs.false_alarm], [costs.miss]]


def alarm_exposure(rows: Rows, policy: Policy) -> Exposure:
    """The rows as things to count, where each can raise one alarm."""
    return Exposure(rows.label, 2, rows.weights, rows.weight, units_of(rows, policy))


def _evidence(sample: Sample, policy: Policy) -> Evidence:
    curve, confidence = sample.curve(), policy.threshold.confidence
    if policy.unit == "row" or confidence is None or not policy.threshold.has_limits:
        return Evidence(curve, policy.positive_rate, confidence)
    rows = sample.excerpt()
    return UnitEvidence(
        curve, policy.positive_rate, confidence, rows.score, alarm_exposure(rows, policy)
    )
