"""Actions, behind the contract of a kind."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opmetrics.decision.decision import Decision
from opmetrics.kinds.actions.capacity import check_capacities, within_capacities
from opmetrics.kinds.actions.changes import change_between
from opmetrics.kinds.actions.layout import ActionsLayout
from opmetrics.kinds.actions.plans import Planner, never_cheapest, score_bands
from opmetrics.kinds.actions.pricing import PricedDecision
from opmetrics.kinds.actions.sampling import class_sizes, deployed_weighting
from opmetrics.kinds.actions.skill import class_skill
from opmetrics.kinds.alarms.description import describe_calibration
from opmetrics.kinds.base import FittedDecision, InputChange, Kind, Losses, PricedPart, Words
from opmetrics.kinds.disagreements import Disagreements, row_disagreements
from opmetrics.kinds.skill import Skill
from opmetrics.kinds.thresholds.limits import LimitCheck
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.names import find_name
from opmetrics.policy import Policy
from opmetrics.results.phrases import price_text
from opmetrics.results.report_data import Disagreement
from opmetrics.results.result import ActionTable, Alternative, Metrics, ModelResult
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import units_of

_MOST_PRICES_SAID = 20


class Actions(Kind):
    """Each row gets one of several actions, and loses what that costs beyond its class's best."""

    words = Words(
        strata=("rows",),
        error_metrics=(),
        task_metrics=("macro_recall", "best_action_share"),
        output="action",
        has_threshold=False,
        detail=frozenset({"macro_recall"}),
    )
    layout = ActionsLayout
    has_base_rate = False

    def __init__(self, policy: Policy, statistics: Any = None) -> None:
        super().__init__(policy)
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
        """The cheapest action for all rows, among those that have no capacity if any has none."""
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
        others = (
            ("likeliest class", "likeliest", likeliest.metrics(of_likeliest)),
            (constant, "always", self.metrics(test, always)),
        )
        return ModelResult(
            threshold=None,
            decision=decision,
            metrics=metrics,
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
        return class_skill(samples, self.policy)

    def ignores_scores(self, metrics: Metrics) -> str | None:
        taken = [a for a in self.policy.action_costs.actions if metrics[f"action_share/{a}"]]
        is_on_all = len(taken) == 1 and (metrics[f"action_share/{taken[0]}"] or 0) > 1 - 1e-12
        return f'takes the action "{taken[0]}" on every test row' if is_on_all else None

    def row_choices(self, rows: Rows, decision: Decision) -> NDArray[Any]:
        return self._priced(decision).choices(rows)

    def change_since(self, previous: Kind, test: Sample) -> InputChange:
        sizes = class_sizes(test, len(self.class_names))[1]
        return change_between(previous.policy, self.policy, sizes)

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
