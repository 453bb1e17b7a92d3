"""Two stages: choosing both thresholds together, and pricing the escalations."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.search import UnreachableError
from opmetrics.evaluation.zoom import cheapest
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibrator import LOWEST
from opmetrics.metrics.counts import class_weights
from opmetrics.policy import Policy
from opmetrics.tables.rows import Rows

NOT_ESCALATED = LOWEST
"""The second score of a row that the first stage let go. No threshold may be this low."""

_ROW_VISITS = 2e7  # how much work one round of first thresholds may take


@dataclass(frozen=True)
class Choice:
    """A decision that a search found, and its cost per calibration row."""

    decision: Decision
    cost: float


def choose_stages(rows: Rows, policy: Policy, search: Callable[[Rows], Choice]) -> Decision:
    """The cheapest pair: for each first threshold, `search` finds the best second one."""
    cascade, second = policy.cascade, rows.second
    assert cascade is not None and second is not None
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    w0, w1 = class_weights(
        float(weight @ ~rows.label), float(weight @ rows.label), policy.base_rate
    )
    price = cascade.escalation_cost * weight * np.where(rows.label, w1, w0)
    found: dict[float, Decision] = {}
    unmet: list[UnreachableError] = []

    def cost(escalate_at: float) -> float:
        escalated = rows.score >= escalate_at
        try:
            choice = search(replace(rows, score=np.where(escalated, second, NOT_ESCALATED)))
        except UnreachableError as error:
            unmet.append(error)
            return math.inf
        alarm_at = choice.decision.threshold
        found[escalate_at] = choice.decision.at(
            math.inf if alarm_at is None else alarm_at, escalate_at
        )
        return choice.cost + (0.0 if alarm_at is None else float(price @ escalated))

    # Between two positives' scores, a higher first threshold only saves.
    candidates = np.append(np.unique(rows.score[rows.label]), math.inf)
    if cascade.escalate_at is not None:
        candidates = np.array([cascade.escalate_at])
    best = cheapest(candidates, partial(map, cost), int(np.clip(_ROW_VISITS / len(rows), 12, 256)))
    if best is None:
        raise unmet[0]
    return found[best]


def escalation_losses(rows: Rows, decision: Decision, policy: Policy) -> Floats | float:
    """What each row's escalation costs, times its weight."""
    if policy.cascade is None or decision.cascade is None:
        return 0.0
    cost = np.where(decision.escalated(rows.score), policy.cascade.escalation_cost, 0.0)
    return cost if rows.weight is None else cost * rows.weight
