"""Choosing a cascade's two thresholds together."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opmetrics.decision.decision import Decision, with_threshold
from opmetrics.kinds.thresholds.grid_search import cheapest
from opmetrics.kinds.thresholds.search import UnreachableError
from opmetrics.metrics.calibrators import LOWEST
from opmetrics.metrics.costs import class_weights
from opmetrics.policy import Policy
from opmetrics.tables.rows import Rows

NOT_ESCALATED = LOWEST
"""The second score of a row that was not escalated. No threshold may be this low."""

_ROW_VISITS = 2e7  # how much work one round of first thresholds may take


@dataclass(frozen=True)
class Choice:
    """A decision that a search found, and its cost per calibration row."""

    decision: Decision
    cost: float


def choose_cascade(rows: Rows, policy: Policy, search: Callable[[Rows], Choice]) -> Decision:
    """The cheapest pair: for each first threshold, `search` finds the best second one."""
    cascade, second = policy.cascade, rows.second
    assert cascade is not None and second is not None
    weight = rows.weights
    w0, w1 = class_weights(
        float(weight @ ~rows.label), float(weight @ rows.label), policy.positive_rate
    )
    escalation_costs = cascade.escalation_cost * weight * np.where(rows.label, w1, w0)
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
        found[escalate_at] = with_threshold(
            choice.decision, math.inf if alarm_at is None else alarm_at, escalate_at
        )
        return choice.cost + (0.0 if alarm_at is None else float(escalation_costs @ escalated))

    # Only positives' scores are tried: raising the first threshold up to one loses no positive.
    candidates = np.append(np.unique(rows.score[rows.label]), math.inf)
    if cascade.escalate_at is not None:
        candidates = np.array([cascade.escalate_at])
    best = cheapest(candidates, partial(map, cost), int(np.clip(_ROW_VISITS / len(rows), 12, 256)))
    if best is None:
        raise unmet[0]
    return found[best]
