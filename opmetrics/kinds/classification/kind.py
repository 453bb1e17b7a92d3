"""Binary classification, behind the contract of a kind."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.kinds.alarms import confusion
from opmetrics.kinds.alarms.confusion import ConfusionCosts, error_costs, reached
from opmetrics.kinds.alarms.curves import alarm_curves
from opmetrics.kinds.alarms.description import cheapest_of, describe_alarms, name_new_threshold
from opmetrics.kinds.alarms.fitting import AlarmFitter
from opmetrics.kinds.base import FittedDecision, Kind, Losses, Words
from opmetrics.kinds.classification.curves import costs_at, net_benefit
from opmetrics.kinds.classification.drafting import ClassificationDraft
from opmetrics.kinds.classification.layout import ClassificationLayout
from opmetrics.kinds.classification.search import alarm_exposure, search_threshold
from opmetrics.kinds.disagreements import CostBalance, Disagreements, row_disagreements
from opmetrics.metrics.arrays import Bools, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.intervals import AlarmCounts, unit_interval
from opmetrics.metrics.unit_losses import Exposure, LossTotals, UnitLosses
from opmetrics.policy import Policy
from opmetrics.policy.quantities import WEEK
from opmetrics.results.phrases import threshold_text
from opmetrics.results.report_data import Curves
from opmetrics.results.result import Metrics, ModelResult
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import units_of
from opmetrics.thresholds.cascade import Choice
from opmetrics.thresholds.limits import LimitCheck, check_limit, limits_of


class Classification(Kind):
    """Each row alarms or not, and a wrong decision has the price of a false alarm or a miss."""

    words = Words(strata=("negatives", "positives"), error_metrics=("fp", "fn"))
    layout = ClassificationLayout
    draft = ClassificationDraft

    def fit(self, calibration: Sample) -> FittedDecision:
        def search(sample: Sample, start: Decision, *, limited: bool) -> Choice:
            limits = limits_of(self.policy) if limited else []
            return search_threshold(sample, start, self.policy, limits)

        return AlarmFitter(self.policy).fit(calibration, search)

    def fixed_decision(self) -> Decision | None:
        return None if self.policy.fits_anything else AlarmFitter(self.policy).unsearched(None)

    def exposure(self, rows: Rows) -> Exposure:
        max_loss = error_costs(rows, self.policy)
        if self.policy.cascade:
            max_loss = max_loss + self.policy.cascade.escalation_cost * rows.weights
        return Exposure(rows.label, 2, max_loss, rows.weight, units_of(rows, self.policy))

    def losses(self, rows: Rows, exposure: Exposure, decision: Decision) -> Losses:
        policy, alarms = self.policy, reached(rows, decision)
        if policy.cascade is None:
            return Losses(exposure.max_loss * (alarms != rows.label), alarms)
        loss = error_costs(rows, policy) * (alarms != rows.label)
        loss += confusion.escalation_costs(rows, decision, policy)
        return Losses(loss, confusion.choices(rows, alarms, decision))

    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        policy = self.policy
        summed = test.sum(
            lambda rows: ConfusionCosts.of(rows, reached(rows, decision), decision, policy)
        )
        return confusion.paired_metrics(summed, policy)

    def no_model(self, test: Sample) -> tuple[str, Decision]:
        return cheapest_of(AlarmFitter(self.policy).without_a_model(), partial(self.metrics, test))

    def describe(self, test: Sample, fitted: FittedDecision) -> ModelResult:
        columns, measure = self.policy.columns, partial(self.metrics, test)
        weeks = test.sum(_entity_weeks) if columns.entity and columns.time else None
        trivial = AlarmFitter(self.policy).without_a_model()
        return describe_alarms(
            test.curve(), fitted, measure(fitted.decision), measure, trivial, weeks
        )

    def check_limits(self, test: Sample, decision: Decision) -> list[LimitCheck]:
        policy, limits = self.policy, limits_of(self.policy)
        if not limits:
            return []

        def by_unit(rows: Rows) -> UnitLosses:
            exposure = alarm_exposure(rows, policy)
            return UnitLosses.of_one(exposure, exposure.max_loss * reached(rows, decision))

        if policy.unit == "row":
            interval = test.sum(lambda rows: _alarm_counts(rows, reached(rows, decision))).interval
        else:
            interval = partial(unit_interval, test.sum(by_unit))
        return [
            check_limit(limit, interval(limit.quantity, policy.base_rate, policy.gate.confidence))
            for limit in limits
        ]

    def weighting(self, test: Sample, totals: LossTotals) -> Weighting:
        weighting = Weighting.at_base_rate(totals.size, self.policy.base_rate)
        # The miss that was not seen would have had a positive's usual weight.
        unseen = (self.policy.gate.worst_miss or 0) * totals.size[1] / max(totals.rows[1], 1)
        return replace(weighting, worst_case=weighting.per_stratum[1] * unseen)

    def ignores_scores(self, metrics: Metrics) -> bool:
        return confusion.alarms_on_all_or_none(metrics)

    def disagreements(
        self, rows: tuple[Rows, Rows], decisions: tuple[Decision, Decision]
    ) -> Disagreements:
        alarms = reached(rows[0], decisions[0])
        at = np.flatnonzero(alarms != reached(rows[1], decisions[1]))
        disputed = rows[0].take(at)
        label = disputed.label
        extra = error_costs(disputed, self.policy) * np.where(alarms[at] == label, -1, 1)
        found = row_disagreements(rows[0], at, (disputed.score, rows[1].score[at]), extra)
        return replace(found, extra_by_error=np.array([extra @ ~label, extra @ label]))

    def cost_balance(
        self, found: Disagreements, totals: LossTotals, weighting: Weighting
    ) -> CostBalance:
        policy = self.policy
        false_alarms, misses = (found.extra_by_error * weighting.per_stratum).tolist()
        cost_ratio = None
        if not policy.costs.columns:
            cost_ratio = policy.fixed_costs.miss / policy.fixed_costs.false_alarm
        base_rate = policy.base_rate or float(ratio(totals.size[1], totals.size.sum()))
        # A cascade's escalations would move with the base rate too.
        return CostBalance(false_alarms, misses, cost_ratio, None if policy.cascade else base_rate)

    def curves(self, test: Sample, model: ModelResult) -> Curves | None:
        policy, calibrator = self.policy, model.decision.calibrator
        [never] = (o.metrics["cost_per_row"] or 0 for o in model.alternatives if o.code == "never")
        found = alarm_curves(
            test.curve(), model, policy, lambda cuts: (cuts, costs_at(test, cuts, policy, never))
        )
        if found is None or found.cost is None or calibrator is None:
            return found
        benefit = net_benefit(test.curve(), calibrator, policy.base_rate)
        return found.model_copy(update={"net_benefit": benefit})

    def freer_policy(self) -> Policy | None:
        policy, stated = self.policy, self.policy.to_dict()
        if policy.calibration == "auto" and policy.threshold.value is None and not policy.cascade:
            return None
        if policy.threshold.rule == "use_budget":
            return None
        return policy.changed(
            calibration="auto",
            calibrated_at=None,
            threshold=stated.get("threshold", {}) | {"value": None, "rule": "min_cost"},
            cascade=None,
            columns=stated.get("columns", {}) | {"second_score": None},
        )

    def name_remedy(self, old: Decision, new: Decision) -> str:
        if self.policy.cascade:
            return f"Dropping the second stage, with threshold {threshold_text(new)},"
        if old.rule == "fixed":
            return name_new_threshold(old, new)
        return (
            f"Recalibration (calibration: auto), which puts the threshold at {threshold_text(new)},"
        )


def _alarm_counts(rows: Rows, alarms: Bools) -> AlarmCounts:
    weights = rows.weights
    terms = (weights * alarms, weights, weights**2)
    return AlarmCounts(*(np.array([term @ ~rows.label, term @ rows.label]) for term in terms))


def _entity_weeks(rows: Rows) -> float:
    """The weeks from each entity's first row to its last, summed. Numeric time has no weeks."""
    assert rows.entity is not None and rows.time is not None
    first, last = np.full((2, len(rows.entity.names)), [[np.inf], [-np.inf]])
    np.minimum.at(first, rows.entity.codes, rows.time)
    np.maximum.at(last, rows.entity.codes, rows.time)
    return float(np.maximum(last - first, 0).sum()) / WEEK if rows.dated else math.nan
