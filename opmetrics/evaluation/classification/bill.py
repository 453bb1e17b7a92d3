"""Counting and pricing one decision's alarms, and the metrics that follow."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.prices import Price, Prices
from opmetrics.evaluation.result import Metrics
from opmetrics.metrics.arrays import Bools, Floats, ratio
from opmetrics.metrics.counts import Counts, class_weights
from opmetrics.policy import Policy
from opmetrics.policy.quantities import DAY, WEEK
from opmetrics.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Bill:
    """Weights and costs by label (first axis) and alarm (second). Those of partitions add."""

    weight: Floats
    cost: Floats
    escalated: Floats
    escalation_cost: Floats
    """These two by label alone."""

    @classmethod
    def of(cls, rows: Rows, alarms: Bools, decision: Decision, policy: Policy) -> Self:
        prices = Prices.of(policy.cell_costs, rows.numbers)
        weight, cost = np.zeros((2, 2, 2))
        for cell, price, chosen in (
            ((0, 0), prices.true_negative, ~(rows.label | alarms)),
            ((0, 1), prices.false_positive, alarms > rows.label),
            ((1, 0), prices.false_negative, rows.label > alarms),
            ((1, 1), prices.true_positive, rows.label & alarms),
        ):
            weight[cell], cost[cell] = _weigh(chosen, price, rows.weight)
        escalated, spent = np.zeros((2, 2))
        if policy.cascade and decision.cascade:
            chosen, each = decision.escalated(rows.score), policy.cascade.escalation_cost
            for k in (0, 1):
                escalated[k], spent[k] = _weigh(chosen & (rows.label == k), each, rows.weight)
        return cls(weight, cost, escalated, spent)

    def __add__(self, other: Self) -> "Bill":
        return Bill(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})

    @property
    def counts(self) -> Counts:
        cells = self.weight.ravel().tolist()
        tn, fp, fn, tp = map(int, cells) if all(cell.is_integer() for cell in cells) else cells
        return Counts(tp, fp, fn, tn)


def _weigh(chosen: Bools, price: Price, weight: Floats | None) -> tuple[float, float]:
    """The weight and the cost of the chosen rows."""
    size = float(np.count_nonzero(chosen) if weight is None else weight @ chosen)
    if not isinstance(price, np.ndarray):
        return size, size * price
    return size, float((price if weight is None else price * weight) @ chosen)


def cost_metrics(total: float, per_row: float, policy: Policy) -> Metrics:
    """The cost keys that every kind has."""
    weekly = {"cost_per_week": per_row * policy.volume.frequency * WEEK} if policy.volume else {}
    return {**weekly, "cost_per_row": per_row, "cost_total": total}


def count_metrics(counts: Counts) -> Metrics:
    names = ("tp", "fp", "fn", "tn", "precision", "recall", "fpr", "f1", "accuracy")
    return {name: getattr(counts, name) for name in names}


def paired_metrics(bill: Bill, policy: Policy) -> Metrics:
    """The task metrics at a threshold, with what that threshold does to the operation."""
    counts, sizes = bill.counts, bill.weight.sum(axis=1)
    weights = class_weights(float(sizes[0]), float(sizes[1]), policy.base_rate)
    deployed = counts.per_row(policy.base_rate)
    costs = bill.cost.sum(axis=1) + bill.escalation_cost
    metrics = cost_metrics(float(costs.sum()), float(costs @ weights), policy)
    if policy.cascade:
        metrics["escalated_share"] = float(bill.escalated @ weights)
    metrics |= count_metrics(counts)
    metrics["deployed_precision"] = deployed.precision
    metrics["false_alarms_per_event"] = ratio(deployed.fp, deployed.tp)
    if policy.volume:
        daily = policy.volume.frequency * DAY
        metrics["alerts_per_day"] = (deployed.tp + deployed.fp) * daily
        metrics["false_alarms_per_day"] = deployed.fp * daily
        metrics["misses_per_day"] = deployed.fn * daily
    return metrics
