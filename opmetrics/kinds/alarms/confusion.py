"""The confusion matrix of one decision, with its costs and its metrics."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.decision.rules import RuleInputs
from opmetrics.metrics.arrays import Bools, Floats, Ints, ratio
from opmetrics.metrics.costs import Cost, Counts, RowCosts, class_weights
from opmetrics.policy import Policy
from opmetrics.policy.quantities import DAY
from opmetrics.results.catalog import cost_metrics
from opmetrics.results.result import Metrics
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import queue_times


def rule_inputs(rows: Rows, decision: Decision) -> RuleInputs:
    segments = None
    if (name := decision.decision_rule.segment_column) is not None:
        segments = rows.groups[name].codes, rows.groups[name].names.tolist()
    inputs = RuleInputs(rows.score, decision.calibrator, rows.second, rows.numbers, segments)
    if decision.queue is None:
        return inputs
    inputs, ids = replace(inputs, time=queue_times(rows)), rows.ids
    if ids is None or ids.are_positions or "id" not in decision.columns:
        return inputs
    return replace(inputs, tie_break=lambda tied: ids.take(tied).hashes())


def reached(rows: Rows, decision: Decision) -> Bools:
    """Whether each row alarms under the decision's rule, before any persistence."""
    return decision.decision_rule.reaches(rule_inputs(rows, decision))


def choices(rows: Rows, alarms: Bools, decision: Decision) -> Bools | Ints:
    """What was decided on each row: whether it alarms, and whether it was escalated."""
    if decision.cascade is None:
        return alarms
    return alarms + 2 * decision.decision_rule.escalates(rows.score).astype(np.int8)


def error_costs(rows: Rows, policy: Policy) -> Floats:
    """What deciding each row wrongly costs, times its weight."""
    return rows.weighted(RowCosts.of(policy.cell_costs, rows.numbers).of_error(rows.label))


def escalation_costs(rows: Rows, decision: Decision, policy: Policy) -> Floats | float:
    """What each row's escalation costs, times its weight."""
    if policy.cascade is None or decision.cascade is None:
        return 0.0
    escalated = decision.decision_rule.escalates(rows.score)
    return rows.weighted(np.where(escalated, policy.cascade.escalation_cost, 0.0))


@dataclass(frozen=True, eq=False)
class ConfusionCosts:
    """A confusion matrix with its costs. Those of two partitions can be added."""

    weight: Floats
    """By label (first axis) and alarm (second axis)."""
    cost: Floats
    escalated: Floats
    """The weight of the rows that went to a second stage, by label."""
    escalation_cost: Floats

    @classmethod
    def of(cls, rows: Rows, alarms: Bools, decision: Decision, policy: Policy) -> Self:
        costs = RowCosts.of(policy.cell_costs, rows.numbers)
        weight, cost = np.zeros((2, 2, 2))
        for (label, alarm), chosen in (
            ((0, 0), ~(rows.label | alarms)),
            ((0, 1), alarms > rows.label),
            ((1, 0), rows.label > alarms),
            ((1, 1), rows.label & alarms),
        ):
            each = costs.of_outcome(positive=bool(label), alarm=bool(alarm))
            weight[label, alarm], cost[label, alarm] = _weight_and_cost(rows, chosen, each)
        escalated, spent = np.zeros((2, 2))
        if policy.cascade and decision.cascade:
            chosen = decision.decision_rule.escalates(rows.score)
            for label in (0, 1):
                escalated[label], spent[label] = _weight_and_cost(
                    rows, chosen & (rows.label == label), policy.cascade.escalation_cost
                )
        return cls(weight, cost, escalated, spent)

    def __add__(self, other: Self) -> "ConfusionCosts":
        sums = {name: mine + vars(other)[name] for name, mine in vars(self).items()}
        return ConfusionCosts(**sums)

    @property
    def counts(self) -> Counts:
        cells = self.weight.ravel().tolist()
        tn, fp, fn, tp = map(int, cells) if all(cell.is_integer() for cell in cells) else cells
        return Counts(tp, fp, fn, tn)


def _weight_and_cost(rows: Rows, chosen: Bools, each: Cost) -> tuple[float, float]:
    size = float(np.count_nonzero(chosen) if rows.weight is None else rows.weight @ chosen)
    return size, float(rows.weighted(each) @ chosen) if isinstance(
        each, np.ndarray
    ) else size * each


def paired_metrics(confusion: ConfusionCosts, policy: Policy) -> Metrics:
    """The task metrics at a threshold, with its costs and its daily alerts and misses."""
    counts, sizes = confusion.counts, confusion.weight.sum(axis=1)
    weights = class_weights(float(sizes[0]), float(sizes[1]), policy.positive_rate)
    deployed = counts.per_row(policy.positive_rate)
    costs = confusion.cost.sum(axis=1) + confusion.escalation_cost
    metrics = cost_metrics(float(costs.sum()), float(costs @ weights), policy)
    if policy.cascade:
        metrics["escalated_share"] = float(confusion.escalated @ weights)
    names = ("tp", "fp", "fn", "tn", "precision", "recall", "fpr", "f1", "accuracy")
    metrics |= {name: getattr(counts, name) for name in names}
    metrics["deployed_precision"] = deployed.precision
    metrics["false_alarms_per_event"] = ratio(deployed.fp, deployed.tp)
    if policy.volume:
        daily = policy.volume.frequency * DAY
        metrics["alerts_per_day"] = (deployed.tp + deployed.fp) * daily
        metrics["false_alarms_per_day"] = deployed.fp * daily
        metrics["misses_per_day"] = deployed.fn * daily
    return metrics
