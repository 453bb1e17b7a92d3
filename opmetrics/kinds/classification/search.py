"""Finds the threshold of a classifier within the limits, and checks them on the test rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from opmetrics.decision.decision import Decision, with_rule, with_threshold
from opmetrics.decision.rules import RowCostRule
from opmetrics.kinds.alarms.confusion import error_costs, reached, rule_inputs
from opmetrics.kinds.thresholds.limits import Limit, LimitCheck, check_limit, limits_of
from opmetrics.kinds.thresholds.search import (
    NOT_ESCALATED,
    Choice,
    Evidence,
    LimitSearch,
    UnitEvidence,
)
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.intervals import AlarmCounts, Interval, unit_interval
from opmetrics.metrics.unit_losses import Exposure, UnitLosses
from opmetrics.policy import Policy
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import candidate_blocks, persists, units_of


def search_threshold(
    sample: Sample, start: Decision, policy: Policy, limits: Sequence[Limit]
) -> Choice:
    """Find the threshold by the policy's rule. `start` is the `min_cost` one without limits."""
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
    """The rows as an exposure for counting alarms, in which each row can raise one."""
    return Exposure(rows.label, 2, rows.weights, rows.weight, units_of(rows, policy))


def check_limits(test: Sample, decision: Decision, policy: Policy) -> list[LimitCheck]:
    if not (limits := limits_of(policy)):
        return []
    labelled = counted = alarm_intervals(test, decision, policy)
    if policy.positive_rate is None and (everyone := test.with_unlabelled()):
        counted = alarm_intervals(everyone, decision, policy)  # counting alerts needs no labels

    def check(limit: Limit) -> LimitCheck:
        interval = counted if limit.quantity == "alert_share" else labelled
        return check_limit(
            limit, interval(limit.quantity, policy.positive_rate, policy.gate.confidence)
        )

    return list(map(check, limits))


def alarm_intervals(sample: Sample, decision: Decision, policy: Policy) -> Callable[..., Interval]:
    """A function from a quantity's name, a base rate and a confidence to its interval."""
    policy = with_blocks_for_alarms(sample, decision, policy) or policy
    if policy.unit == "row":
        return sample.sum(partial(_by_row, decision)).interval
    return partial(unit_interval, sample.sum(partial(_by_unit, decision, policy)))


def with_blocks_for_alarms(sample: Sample, decision: Decision, policy: Policy) -> Policy | None:
    """The policy with blocks of time as units if the alarms come in bursts, and otherwise None.

    Bursts are looked for among the negatives, among the positives, and over all rows.
    """
    if (blocks := candidate_blocks(sample, policy)) is None:
        return None
    blocked = policy.with_time_blocks(blocks)
    by_block = sample.sum(partial(_by_unit, decision, blocked))
    squares = sample.sum(partial(_by_row, decision)).squares
    for classes in ([0], [1], [0, 1]):
        alarms, size = by_block.challenger[classes].sum(axis=0), by_block.size[classes].sum(axis=0)
        if (filled := int(np.count_nonzero(size))) < 2:
            continue
        rate = alarms.sum() / size.sum()
        variance = ((alarms - rate * size) ** 2 / (1 - size / size.sum())).sum()
        if persists(variance, rate * (1 - rate) * squares[classes].sum(), filled):
            return blocked
    return None


def _evidence(sample: Sample, policy: Policy) -> Evidence:
    curve, confidence = sample.curve(), policy.threshold.confidence
    if policy.unit == "row" or confidence is None or not policy.threshold.has_limits:
        return Evidence(curve, policy.positive_rate, confidence)
    rows = sample.excerpt()
    return UnitEvidence(
        curve, policy.positive_rate, confidence, rows.score, alarm_exposure(rows, policy)
    )


def _by_row(decision: Decision, rows: Rows) -> AlarmCounts:
    weights = rows.weights
    terms = (weights * reached(rows, decision), weights, weights**2)
    return AlarmCounts(*(np.array([term @ ~rows.label, term @ rows.label]) for term in terms))


def _by_unit(decision: Decision, policy: Policy, rows: Rows) -> UnitLosses:
    exposure = alarm_exposure(rows, policy)
    return UnitLosses.of_one(exposure, exposure.max_loss * reached(rows, decision))
