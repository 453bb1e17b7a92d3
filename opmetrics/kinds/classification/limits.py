"""A classifier's limits on the test rows, and the units over which they are proven."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.kinds.alarms.confusion import reached
from opmetrics.kinds.classification.search import alarm_exposure
from opmetrics.kinds.thresholds.limits import Limit, LimitCheck, check_limit, limits_of
from opmetrics.metrics.intervals import AlarmCounts, Interval, unit_interval
from opmetrics.metrics.unit_losses import UnitLosses
from opmetrics.policy import Policy
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import candidate_blocks, persists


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
    """Gives the limits on a quantity, from its name, the base rate and the confidence."""
    policy = with_blocks_for_alarms(sample, decision, policy) or policy
    if policy.unit == "row":
        return sample.sum(partial(_by_row, decision)).interval
    return partial(unit_interval, sample.sum(partial(_by_unit, decision, policy)))


def with_blocks_for_alarms(sample: Sample, decision: Decision, policy: Policy) -> Policy | None:
    """The policy with blocks of time as units, if the decision's alarms come in spells.

    That is tested among the negatives, among the positives, and over all rows.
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


def _by_row(decision: Decision, rows: Rows) -> AlarmCounts:
    weights = rows.weights
    terms = (weights * reached(rows, decision), weights, weights**2)
    return AlarmCounts(*(np.array([term @ ~rows.label, term @ rows.label]) for term in terms))


def _by_unit(decision: Decision, policy: Policy, rows: Rows) -> UnitLosses:
    exposure = alarm_exposure(rows, policy)
    return UnitLosses.of_one(exposure, exposure.max_loss * reached(rows, decision))
