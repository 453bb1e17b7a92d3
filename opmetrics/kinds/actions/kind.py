"""The actions kind, with the layout of its tables and what it measures for the safeguards."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from opmetrics.decision.decision import Decision
from opmetrics.kinds.actions.capacity import check_capacities, within_capacities
from opmetrics.kinds.actions.plans import Planner, never_cheapest, score_bands
from opmetrics.kinds.actions.pricing import (
    PricedDecision,
    class_sizes,
    deployed_weighting,
    of_each_class,
)
from opmetrics.kinds.alarms.kind import describe_calibration
from opmetrics.kinds.base import InputChange, Kind, PricedPart, Words
from opmetrics.kinds.core import FittedDecision, Losses
from opmetrics.kinds.disagreements import Disagreements, row_disagreements
from opmetrics.kinds.skill import INVERTED, Skill, ranking_skill
from opmetrics.kinds.thresholds.limits import LimitCheck
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.calibrators import are_not_distributions
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.names import find_name
from opmetrics.policy import Policy
from opmetrics.results.phrases import number, price_text
from opmetrics.results.report_data import Disagreement
from opmetrics.results.result import ActionTable, Alternative, Metrics, ModelResult
from opmetrics.tables.columns import CLASS_SCORE, Column, Role
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import units_of

_MOST_PRICES_SAID = 20
_SKILL_ROWS = 20_000  # shared evenly among the classes


class ActionsLayout(Layout):
    """The tables of actions: a label that is one of several classes, and perhaps a score each."""

    def roles(self) -> dict[str, Role]:
        roles: dict[str, Role] = super().roles() | {"label": "class"}
        if self.policy.columns.scores:
            del roles["score"]
        return roles

    def own_columns(self) -> list[Column]:
        return [
            Column(CLASS_SCORE + name, column, "score", f"columns.scores.{name}")
            for name, column in (self.policy.columns.scores or {}).items()
        ]

    def check_cells(self, values: dict[str, Any], cells: Mapping[str, Cells]) -> None:
        """Refuse probabilities that do not add up, and give each row one score for safeguards."""
        keys = [column.key for column in self.own_columns()]
        if not keys or not all(key in values for key in keys):
            return
        first, *others = (values[key] for key in keys)
        if self.policy.score_type == "logit":
            with np.errstate(over="ignore"):
                values["score"] = 1 - 1 / (1 + sum(np.exp(each - first) for each in others))
            return
        values["score"], total = 1 - first, sum(others, first)
        bad = are_not_distributions(total, len(keys))
        if bad.any() and not any(cells[key].problems for key in keys):
            cells[keys[0]].refuse(
                bad,
                f"and the other classes' probabilities add up to {number(total[bad.argmax()], 4)}",
                "They must add up to 1: list every class in columns.scores. If each class has a "
                "model of its own, divide the scores by their sum.",
            )


class Actions(Kind):
    """Each row gets one of several actions, and loses what that costs beyond its class's best."""

    words = Words(
        strata=("rows",),
        error_metrics=(),
        task_metrics=("macro_recall", "best_action_share"),
        summary_metrics=("wrong_actions", "macro_recall"),
        output="action",
        has_threshold=False,
    )
    layout = ActionsLayout

    def __init__(self, policy: Policy, statistics: Any = None) -> None:
        super().__init__(policy, statistics)
        self.class_names = tuple(f'"{name}" rows' for name in policy.classes)
        self.words = replace(self.words, strata=self.class_names)
        self._planner = Planner(policy)

    def fit(self, calibration: Sample) -> FittedDecision:
        decision = self._planner.calibrated(calibration)
        if not self.policy.capacity:
            return FittedDecision(decision)
        return within_capacities(calibration, self._priced(decision))

    def fixed_decision(self) -> Decision | None:
        return None if self.policy.fits_anything else self._planner.uncalibrated()

    def exposure(self, rows: Rows) -> Exposure:
        costs = self.policy.action_costs.table(self.policy.classes)
        max_loss = rows.weighted(np.ptp(costs, axis=0)[rows.label.view(np.int8)])
        units = units_of(rows, self.policy)
        return Exposure(rows.label, len(self.class_names), max_loss, rows.weight, units)

    def losses(self, rows: Rows, exposure: Exposure, decision: Decision) -> Losses:
        priced = self._priced(decision)
        choices = priced.choices(rows)
        return Losses(rows.weighted(priced.regrets[choices, rows.label.view(np.int8)]), choices)

    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        return self._priced(decision).metrics(self._table(test, decision))

    def no_model(self, test: Sample) -> tuple[str, Decision]:
        """The cheapest single action for all rows. Actions with no capacity limit are preferred."""
        policy, actions = self.policy, self.policy.action_costs.actions
        sizes = class_sizes(test, len(policy.classes))[1]
        shares = np.nan_to_num(sizes * deployed_weighting(sizes, policy).per_stratum)
        costs = dict(zip(actions, policy.action_costs.table(policy.classes) @ shares, strict=True))
        free = [name for name in actions if not find_name(name, [*(policy.capacity or ())])]
        action = min(free or actions, key=costs.__getitem__)
        return f"always {action}", self._planner.always(action)

    def describe(self, test: Sample, fitted: FittedDecision) -> ModelResult:
        decision, priced = fitted.decision, self._priced(fitted.decision)
        table, likeliest = (
            self._table(test, decision),
            self._priced(self._planner.likeliest(decision)),
        )
        # By the class that seems likeliest, and not yet by its action, which classes may share.
        by_class = replace(likeliest, index=np.arange(len(priced.classes)))
        confusion = test.sum(replace(by_class, costs=np.eye(len(priced.classes))).table)
        of_likeliest = np.eye(len(likeliest.actions))[:, likeliest.index] @ confusion
        metrics = priced.metrics(table) | {"likeliest_accuracy": confusion.trace() / table.sum()}
        has_one_score = self.policy.columns.scores is None
        if has_one_score:
            metrics["auroc"] = test.curve().auroc
        constant, always = self.no_model(test)
        deployed = table * deployed_weighting(table.sum(axis=0), self.policy).per_stratum
        by_action = (deployed * priced.costs).sum(axis=1).tolist()
        others = (
            ("likeliest class", "likeliest", likeliest.metrics(of_likeliest)),
            (constant, "always", self.metrics(test, always)),
        )
        return ModelResult(
            threshold=None,
            decision=decision,
            metrics=metrics,
            cost_parts={f'"{name}"': x for name, x in zip(priced.actions, by_action, strict=True)},
            alternatives=tuple(
                Alternative(name=name, code=code, threshold=None, metrics=its)
                for name, code, its in others
            ),
            calibration=describe_calibration(test, decision) if has_one_score else None,
            actions=ActionTable(
                actions=priced.actions,
                classes=self.policy.classes,
                rows=table.tolist(),
                costs=(table * priced.costs).tolist(),
                bands=tuple(score_bands(decision)),
            ),
        )

    def price_parts(
        self, rows: Rows, decision: Decision, parts: Sequence[Ints]
    ) -> list[PricedPart]:
        priced = self._priced(decision)

        def price(rows: Rows) -> PricedPart:
            metrics = priced.metrics(priced.table(rows))
            cost = rows.weighted(priced.costs[priced.choices(rows), rows.label.view(np.int8)])
            return PricedPart(
                metrics, self.exposure(rows), cost, None, metrics["wrong_actions"] or 0
            )

        return [price(rows.take(part)) for part in parts]

    def check_limits(self, test: Sample, decision: Decision) -> list[LimitCheck]:
        return list(check_capacities(test, self._priced(decision)))

    def weighting(self, test: Sample, totals: LossTotals) -> Weighting:
        return deployed_weighting(totals.size, self.policy)

    def skill(self, samples: Sequence[Sample]) -> Skill | None:
        return _class_skill(samples, self.policy)

    def ignores_scores(self, metrics: Metrics) -> str | None:
        taken = [a for a in self.policy.action_costs.actions if metrics[f"action_share/{a}"]]
        is_on_all = len(taken) == 1 and (metrics[f"action_share/{taken[0]}"] or 0) > 1 - 1e-12
        return f'takes the action "{taken[0]}" on every test row' if is_on_all else None

    def row_choices(self, rows: Rows, decision: Decision) -> NDArray[Any]:
        return self._priced(decision).choices(rows)

    def change_since(self, previous: Kind, test: Sample) -> InputChange:
        sizes = class_sizes(test, len(self.class_names))[1]
        return _change_between(previous.policy, self.policy, sizes)

    def check_test_rows(self, test: Sample, model: ModelResult) -> list[str]:
        return [
            f'The action "{name}" is never the cheapest, whatever the probabilities are, so no row '
            "gets it. Check its costs, or remove it."
            for action, name in enumerate(self.policy.action_costs.actions)
            if not model.metrics[f"action_share/{name}"] and never_cheapest(self.policy, action)
        ]

    def disagreements(
        self, rows: tuple[Rows, Rows], decisions: tuple[Decision, Decision]
    ) -> Disagreements:
        own, other = map(self._priced, decisions)
        choices = own.choices(rows[0]), other.choices(rows[1])
        at = np.flatnonzero(choices[0] != choices[1])
        taken, label = (choices[0][at], choices[1][at]), rows[0].label[at].view(np.int8)
        extra = (own.costs[taken[0], label] - other.costs[taken[1], label]) * rows[0].weights[at]
        found = row_disagreements(
            rows[0], at, (taken[0].astype(float), taken[1].astype(float)), extra
        )

        def in_words(each: Disagreement) -> Disagreement:
            truth, first, second = (int(x or 0) for x in (each.truth, each.challenger, each.rival))
            words = self.policy.classes[truth], own.actions[first], other.actions[second]
            return each.model_copy(update={"words": words})

        return replace(found, costliest=[(gap, in_words(each)) for gap, each in found.costliest])

    def prices(self) -> list[str]:
        costs = self.policy.action_costs
        if len(costs.actions) * len(self.policy.classes) > _MOST_PRICES_SAID:
            return ["as in the policy, for each action and class"]

        def text(cost: float | dict[str, float]) -> str:
            if not isinstance(cost, dict):
                return price_text(cost)
            return ", ".join(f'{price_text(each)} for "{name}"' for name, each in cost.items())

        return [f"{action} {text(cost)}" for action, cost in costs]

    def freer_policy(self) -> Policy | None:
        if self.policy.calibration != "none":
            return None
        return self.policy.changed(calibration="auto", calibrated_at=None)

    def name_remedy(self, old: Decision, new: Decision) -> str:
        return "Calibrating the scores (calibration: auto)"

    def _priced(self, decision: Decision) -> PricedDecision:
        return PricedDecision.of(decision, self.policy)

    def _table(self, test: Sample, decision: Decision) -> Floats:
        priced = self._priced(decision)
        key = test.model, priced.actions, priced.rule.actions, decision.calibrator
        return test.remembered(key, lambda: test.sum(priced.table))


def _class_skill(samples: Sequence[Sample], policy: Policy) -> Skill | None:
    """The mean AUROC over the pairs of classes (Hand and Till 2001).

    If the columns of a pair seem swapped, it is that pair's AUROC. Pairs are needed because two
    kinds of defect both rank well against the other classes, even in each other's column.
    """
    classes = policy.classes
    most = _SKILL_ROWS // len(classes)
    rows = Rows.concatenate([of_each_class(sample, len(classes), most) for sample in samples])
    units = math.inf if rows.entity is None else len(np.unique(rows.entity.codes))
    if not rows.class_scores:
        return ranking_skill([sample.curve() for sample in samples], units)
    logits = np.array(rows.outputs)
    logits = logits if policy.score_type == "logit" else np.log(np.maximum(logits, 1e-300))
    members = [np.flatnonzero(rows.label == k) for k in range(len(classes))]
    pairs = {}
    for j, k in combinations(range(len(classes)), 2):
        ranked = (
            Ranked.sort(logits[k, at] - logits[j, at], rows.weights[at])
            for at in (members[j], members[k])
        )
        if skill := ranking_skill([Curve.of(*ranked)], units):
            pairs[classes[j], classes[k]] = skill
    if not pairs:
        return None
    for (one, other), skill in sorted(pairs.items(), key=lambda pair: pair[1].value):
        if skill.is_proven_under(INVERTED) and all(
            _fits_another_column(logits, rows, classes.index(name)) for name in (one, other)
        ):
            return replace(skill, wrong_order=f'"{one}" and "{other}" the wrong way round')
    mean = float(np.mean([skill.value for skill in pairs.values()]))
    error = float(np.mean([skill.error for skill in pairs.values()]))
    text = f"its mean AUROC over the pairs of classes is {number(mean, 4 if mean > 0.99 else 3)}"
    return Skill(mean, error, text, True, 1 - mean, text, wrong_order="the classes wrongly")


def _fits_another_column(logits: Floats, rows: Rows, k: int) -> bool:
    """Whether another class's column ranks the rows of class k higher than its own column does.

    That is true of both classes whose columns were swapped. If a model merely failed to learn a
    rare class, then it is true of that class alone.
    """
    aurocs = [
        Curve.of(
            *(Ranked.sort(column[at], None) for at in (rows.label != k, rows.label == k))
        ).auroc
        for column in log_softmax(logits, axis=0)
    ]
    return max(aurocs) > aurocs[k]


def _change_between(before: Policy, now: Policy, sizes: Floats) -> InputChange:
    """How far the costs and the shares of the classes have moved between two policies.

    The factor is the largest change in the ratio of two costs, times that in the ratio of two
    shares. `sizes` is the weight of each class in the table, and is used if no share is stated.
    """
    costs = _costs(before), _costs(now)
    if before.classes != now.classes or costs[0].keys() != costs[1].keys():
        return InputChange(1.0, [], ["the list of actions or classes"])
    factor, moves = 1.0, list[str]()
    for old, new in (costs, (_shares(before, sizes), _shares(now, sizes))):
        # A cost of 0 has no ratio, so it counts as the smallest one that there was.
        least = min((abs(value) for value in old.values() if value), default=1.0)
        factors = [1.0]
        for name in (name for name in new if old[name] != new[name]):
            factors.append((abs(new[name]) or least) / (abs(old[name]) or least))
            moves.append(f"{name} from {number(old[name])} to {number(new[name])}")
        factor *= max(factors) / min(factors)
    return InputChange(factor, moves)


def _costs(policy: Policy) -> Mapping[str, float]:
    costs = policy.action_costs
    return {
        f'the cost of "{action}" for "{name}"': cost
        for action, row in zip(costs.actions, costs.table(policy.classes), strict=True)
        for name, cost in zip(policy.classes, row, strict=True)
    }


def _shares(policy: Policy, sizes: Floats) -> Mapping[str, float]:
    shares = policy.class_shares or (sizes / sizes.sum()).tolist()
    return {f'the share of "{name}"': x for name, x in zip(policy.classes, shares, strict=True)}
