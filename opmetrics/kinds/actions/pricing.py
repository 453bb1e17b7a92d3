"""What the actions of a decision cost at the current prices and class shares."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opmetrics.decision.actions import ActionPlan
from opmetrics.decision.decision import Decision
from opmetrics.decision.rules import ActionRule, RuleInputs
from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, Ints, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.names import find_name
from opmetrics.policy import Policy
from opmetrics.policy.quantities import DAY
from opmetrics.results.catalog import cost_metrics
from opmetrics.results.result import Metrics
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class PricedDecision:
    """A decision under a policy, which may have changed since the decision was derived."""

    decision: Decision
    rule: ActionRule
    policy: Policy
    classes: tuple[str, ...]
    """The policy's name for each of the decision's classes."""
    actions: tuple[str, ...]
    """The policy's actions, followed by any that only the decision has."""
    costs: Floats
    """The costs by action and by the policy's classes. A retired action keeps its old costs."""
    index: Ints
    """Where each of the decision's actions is among `actions`."""

    @classmethod
    def of(cls, decision: Decision, policy: Policy) -> Self:
        rule = decision.decision_rule
        assert isinstance(rule, ActionRule)
        plan, classes = rule.actions, _same_classes(rule.actions, policy)
        actions, costs = [*policy.action_costs.actions], [*policy.action_costs.table(classes)]
        for name, own in zip(plan.names, plan.costs, strict=True):
            if find_name(name, actions) is None:
                actions.append(name)
                costs.append(own)
        index = np.array([actions.index(find_name(n, actions) or n) for n in plan.names], np.int8)
        by_policy = np.array(costs)[:, [*map(classes.index, policy.classes)]]
        return cls(decision, rule, policy, classes, tuple(actions), by_policy, index)

    @property
    def retired(self) -> tuple[str, ...]:
        return self.actions[len(self.policy.action_costs.actions) :]

    @property
    def regrets(self) -> Floats:
        """What each action costs beyond the policy's best one for the class."""
        best = self.costs[: len(self.policy.action_costs.actions)].min(axis=0)
        return np.asarray(np.maximum(self.costs - best, 0))

    def inputs(self, rows: Rows) -> RuleInputs:
        by_class = [rows.class_scores[name] for name in self.classes if rows.class_scores]
        return RuleInputs(rows.score, self.decision.calibrator, class_scores=by_class)

    def choices(self, rows: Rows) -> Ints:
        """For each row, an index into `actions`."""
        return self.index[self.rule.choices(self.inputs(rows))]

    def table(self, rows: Rows) -> Floats:
        """The weight of the rows by action and class. Those of two partitions can be added."""
        cells = self.choices(rows).astype(np.int16) * len(self.classes) + rows.label
        counts = np.bincount(cells, rows.weight, self.costs.size)
        return counts.reshape(self.costs.shape).astype(np.float64)

    def with_surcharges(self, surcharges: Floats) -> Self:
        plan = self.rule.actions.model_copy(update={"surcharges": tuple(surcharges.tolist())})
        rule = ActionRule(actions=plan)
        decision = self.decision.model_copy(update={"decision_rule": rule})
        return replace(self, decision=decision, rule=rule)

    def metrics(self, table: Floats) -> Metrics:
        policy, sizes, is_best = self.policy, table.sum(axis=0), self.regrets == 0
        deployed = table * deployed_weighting(sizes, policy).per_stratum
        total, per_row = (float((each * self.costs).sum()) for each in (table, deployed))
        metrics = cost_metrics(total, per_row, policy)
        metrics["wrong_actions"] = float(table[~is_best].sum())
        for action, share in zip(self.actions, deployed.sum(axis=1).tolist(), strict=True):
            metrics[f"action_share/{action}"] = share
            if policy.volume:
                metrics[f"actions_per_day/{action}"] = share * policy.volume.frequency * DAY
        right, given = (table * is_best).sum(axis=0), table.sum(axis=1) @ is_best
        for name, hits, size, taken in zip(policy.classes, right, sizes, given, strict=True):
            metrics[f"class_recall/{name}"] = float(ratio(hits, size))
            metrics[f"class_precision/{name}"] = float(ratio(hits, taken))
        metrics["macro_recall"] = float(np.mean(right[sizes > 0] / sizes[sizes > 0]))
        metrics["best_action_share"] = float(right.sum() / sizes.sum())
        return metrics


def class_sizes(sample: Sample, classes: int) -> Floats:
    """The number of rows of each class, and under that their weight."""

    def sizes(rows: Rows) -> Floats:
        counts = np.bincount(rows.label, minlength=classes)
        weights = counts if rows.weight is None else np.bincount(rows.label, rows.weight, classes)
        return np.array([counts, weights], dtype=np.float64)

    return sample.remembered(class_sizes, lambda: sample.sum(sizes))


def deployed_weighting(sizes: Floats, policy: Policy) -> Weighting:
    """The weighting that turns a sample with these class weights into the deployed mix."""
    if (shares := policy.class_shares) is None:
        return Weighting.as_sampled(sizes)
    return Weighting.at_shares(sizes, shares)


def of_each_class(sample: Sample, classes: int, most: int) -> Rows:
    """A sample of up to about `most` rows of each class, weighted to represent all rows."""
    stands_for = (class_sizes(sample, classes)[0] / most).clip(min=1)

    def sampled(rows: Rows) -> Rows:
        rows, label = replace(rows, ids=None), rows.label.view(np.int8)
        if stands_for.max() > 1:
            chances = (1 / stands_for).astype(np.float32)[label]
            rows = rows.where(np.random.default_rng(0).random(len(rows), np.float32) < chances)
        return replace(rows, weight=rows.weighted(stands_for[rows.label.view(np.int8)]))

    key = (of_each_class, sample.model, most)
    return sample.remembered(key, lambda: Rows.concatenate(list(sample.map(sampled))))


def _same_classes(plan: ActionPlan, policy: Policy) -> tuple[str, ...]:
    classes = tuple(find_name(name, policy.classes) or "" for name in plan.classes)
    if policy.columns.scores is None:
        is_same = plan.calibrator is None and classes == policy.classes
    else:
        is_same = plan.calibrator is not None and sorted(classes) == sorted(policy.classes)
    if not is_same:
        reads = f"a score for each of {', '.join(plan.classes)}"
        if plan.calibrator is None:
            reads = f'one score, for "{plan.classes[1]}" against "{plan.classes[0]}"'
        raise InputError(
            f"{policy.name}: the live decision reads {reads}, which the policy no longer gives. "
            "Restore its classes and scores, or gate the new ones under another alias."
        )
    return classes
