"""Keeps each action within its capacity, by adding the smallest sufficient surcharge to it.

Taking an action is treated as an alarm, so a capacity is assured and checked as an alert budget is.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.decision.rules import ThresholdRule
from opmetrics.kinds.actions.pricing import PricedDecision, class_sizes, deployed_weighting
from opmetrics.kinds.classification.search import (
    alarm_exposure,
    alarm_intervals,
    with_blocks_for_alarms,
)
from opmetrics.kinds.core import FittedDecision
from opmetrics.kinds.thresholds.limits import Limit, LimitCheck, ceiling_of, check_limit
from opmetrics.kinds.thresholds.search import Evidence, LimitSearch, UnitEvidence
from opmetrics.metrics.arrays import Floats
from opmetrics.names import find_name
from opmetrics.policy import Policy
from opmetrics.results.result import Check
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_IS_TAKEN = Decision(rule="fixed", decision_rule=ThresholdRule(threshold=0.5))
_BEYOND_A_TIE = 1e-9  # of the largest cost, as is the next
_FIRST_STEP, _GROWTH, _MOST_ROUNDS = 1e-5, 1.2, 80


def within_capacities(calibration: Sample, priced: PricedDecision) -> FittedDecision:
    policy = priced.policy
    if (found := _surcharged(calibration, priced, policy)) is None:
        named = " and ".join(map(str, _limits(policy).values()))
        unmet = f"{named} cannot be met together on the calibration rows. Raise one, or remove it."
        return FittedDecision(priced.decision, unmet=unmet)
    for action in _limits(policy) if policy.threshold.confidence else ():
        blocked = with_blocks_for_alarms(_taking(calibration, found, action), _IS_TAKEN, policy)
        if blocked is not None and (again := _surcharged(calibration, priced, blocked)):
            note = "its actions come in bursts, so its capacities were checked over blocks of time."
            return FittedDecision(again.decision, warnings=(note,))
    return FittedDecision(found.decision)


def check_capacities(test: Sample, priced: PricedDecision) -> Iterator[LimitCheck]:
    policy = priced.policy
    for name in priced.retired:
        message = f'It takes the action "{name}", which the policy no longer has.'
        yield LimitCheck(Check(name="actions", outcome="fail", message=message))
    for action, limit in _limits(policy).items():
        intervals = alarm_intervals(_taking(test, priced, action), _IS_TAKEN, policy)
        interval = intervals("alert_share", None, policy.gate.confidence)
        found = f'"{priced.actions[action]}" takes {limit.say(float(interval.estimate))}'
        yield check_limit(limit, interval, found)


def _limits(policy: Policy) -> dict[int, Limit]:
    """The capacity limits, by the index of their action."""
    actions = policy.action_costs.actions
    return {
        actions.index(find_name(name, actions) or name): ceiling_of(
            f"capacity.{name}", most, policy
        )
        for name, most in (policy.capacity or {}).items()
    }


def _surcharged(sample: Sample, priced: PricedDecision, policy: Policy) -> PricedDecision | None:
    """Raise the surcharge of each action that is over its capacity, until none is.

    Two full actions can pass one row back and forth, so after the first round a surcharge rises
    by at least a small step, which grows.
    """
    rows, plan, scale = sample.excerpt(), priced.rule.actions, _weight_by_class(sample, policy)
    expected = np.hstack([*map(plan.expected_costs, priced.rule.by_class(priced.inputs(rows)))])
    surcharges, step = np.zeros(len(expected)), 0.0
    for _ in range(_MOST_ROUNDS):
        before = surcharges.copy()
        for action, limit in _limits(policy).items():
            others = np.delete(expected + surcharges[:, None], action, axis=0).min(axis=0)
            gain, own = others - expected[action], surcharges[action]
            tie = _BEYOND_A_TIE * plan.largest_cost
            gain[gain < own - tie / 2] = -math.inf
            least = _least_surcharge(_as_alarms(rows, gain, scale), limit, policy)
            if least > -math.inf:
                surcharges[action] = max(least + tie, own + step)
        if (surcharges == before).all():
            return priced.with_surcharges(surcharges)
        step = step * _GROWTH or _FIRST_STEP * plan.largest_cost
    return None


def _least_surcharge(rows: Rows, limit: Limit, policy: Policy) -> float:
    """The highest gain among the rows that must give the action up, or `-inf` if none must."""
    if limit.value >= 1 or not (takes := rows.score > -math.inf).any():
        return -math.inf
    floor = float(rows.score[takes].min())
    rows = replace(rows, score=np.where(takes, rows.score, floor - 1 - abs(floor)))
    curve, confidence = rows.curve(), policy.threshold.confidence
    evidence = Evidence(curve, None, confidence)
    if policy.unit != "row" and confidence is not None:
        evidence = UnitEvidence(curve, None, confidence, rows.score, alarm_exposure(rows, policy))
    if evidence.meets(limit, floor):
        return -math.inf
    return float(rows.score[rows.score < LimitSearch(evidence, [limit]).lowest].max())


def _taking(sample: Sample, priced: PricedDecision, action: int) -> Sample:
    """The rows, with a score of 1 where they get the action."""
    scale = _weight_by_class(sample, priced.policy)
    return sample.transformed(
        lambda rows: _as_alarms(rows, 1.0 * (priced.choices(rows) == action), scale)
    )


def _weight_by_class(sample: Sample, policy: Policy) -> Floats | None:
    if policy.class_shares is None:
        return None
    return deployed_weighting(class_sizes(sample, len(policy.classes))[1], policy).per_stratum


def _as_alarms(rows: Rows, score: Floats, scale: Floats | None) -> Rows:
    """The rows as negatives with this score, weighted as in deployment."""
    weight = rows.weight if scale is None else rows.weighted(scale[rows.label.view(np.int8)])
    return replace(rows, label=np.zeros(len(rows), dtype=bool), score=score, weight=weight)
