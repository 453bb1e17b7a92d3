"""Binary classification, behind the contract of a kind."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opmetrics.decision.decision import Decision
from opmetrics.kinds.alarms import confusion
from opmetrics.kinds.alarms.confusion import ConfusionCosts, error_costs, reached
from opmetrics.kinds.alarms.curves import PricedCuts, alarm_curves
from opmetrics.kinds.alarms.description import cheapest_of, describe_alarms, name_new_threshold
from opmetrics.kinds.alarms.fitting import AlarmFitter
from opmetrics.kinds.alarms.segments.fitting import fit_segments
from opmetrics.kinds.alarms.segments.judging import (
    calibrated_curve,
    check_segments,
    segment_remedies,
)
from opmetrics.kinds.base import FittedDecision, Kind, Losses, Remedy, Words
from opmetrics.kinds.classification.curves import costs_at, net_benefit, within_limits
from opmetrics.kinds.classification.layout import ClassificationLayout
from opmetrics.kinds.classification.limits import check_limits, with_blocks_for_alarms
from opmetrics.kinds.classification.search import search_threshold
from opmetrics.kinds.disagreements import CostBalance, Disagreements, row_disagreements
from opmetrics.kinds.skill import Skill, ranking_skill
from opmetrics.kinds.thresholds.cascade import Choice
from opmetrics.kinds.thresholds.limits import LimitCheck, limits_of
from opmetrics.metrics.arrays import Floats, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.costs import RowCosts
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.policy import Policy
from opmetrics.policy.quantities import WEEK
from opmetrics.results.phrases import decision_phrase
from opmetrics.results.report_data import Curves
from opmetrics.results.result import Metrics, ModelResult
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import units_of

_NEED_NO_LABELS = ("alerts_per_day", "escalated_share")


class Classification(Kind):
    """Each row alarms or not, and a wrong decision has the price of a false alarm or a miss."""

    words = Words(strata=("negatives", "positives"), error_metrics=("fp", "fn"))
    samples_labels = True
    layout = ClassificationLayout

    def fit(self, calibration: Sample) -> FittedDecision:
        return fit_segments(calibration, self.policy, partial(_fit_within_spells, self.policy))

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

        def measured(sample: Sample) -> Metrics:
            summed = sample.sum(
                lambda rows: ConfusionCosts.of(rows, reached(rows, decision), decision, policy)
            )
            return confusion.paired_metrics(summed, policy)

        metrics = measured(test)
        if policy.positive_rate is None and (everyone := test.with_unlabelled()):
            metrics |= {k: v for k, v in measured(everyone).items() if k in _NEED_NO_LABELS}
            alerts, precision = metrics.get("alerts_per_day"), metrics["precision"]
            if alerts is not None and precision is not None:
                metrics["false_alarms_per_day"] = alerts * (1 - precision) if alerts else 0.0
        return metrics

    def no_model(self, test: Sample) -> tuple[str, Decision]:
        return cheapest_of(AlarmFitter(self.policy).without_a_model(), partial(self.metrics, test))

    def describe(self, test: Sample, fitted: FittedDecision) -> ModelResult:
        columns, measure = self.policy.columns, partial(self.metrics, test)
        weeks = test.sum(_entity_weeks) if columns.entity and columns.time else None
        trivial = AlarmFitter(self.policy).without_a_model()
        metrics = measure(fitted.decision)
        return describe_alarms(self, test, fitted, metrics, trivial, weeks)

    def check_limits(self, test: Sample, decision: Decision) -> list[LimitCheck]:
        return check_limits(test, decision, self.policy)

    def weighting(self, test: Sample, totals: LossTotals) -> Weighting:
        weighting = Weighting.at_base_rate(totals.size, self.policy.positive_rate)
        # The miss that was not seen would have had a positive's usual weight.
        unseen = (self.policy.gate.worst_miss or 0) * totals.size[1] / max(totals.rows[1], 1)
        return replace(weighting, worst_case=weighting.per_stratum[1] * unseen)

    def skill(self, samples: Sequence[Sample]) -> Skill | None:
        units = math.inf
        if self.policy.columns.entity:
            units = sum(sample.sum(_entities) for sample in samples)
        return ranking_skill([sample.curve() for sample in samples], units)

    def ignores_scores(self, metrics: Metrics) -> str | None:
        return confusion.alarms_on_all_or_none(metrics)

    def row_choices(self, rows: Rows, decision: Decision) -> NDArray[Any]:
        return reached(rows, decision)

    def drivers(self, test: Sample) -> dict[str, float]:
        policy, rows = self.policy, test.excerpt() if self.policy.costs.columns else None
        rate = policy.positive_rate or test.curve().base_rate
        found = {"the number of positives for each negative": ratio(rate, 1 - rate)}
        means = (
            {}
            if rows is None
            else {name: v.mean(keepdims=True) for name, v in rows.numbers.items()}
        )
        if set(policy.costs.columns) <= set(means):
            costs = RowCosts.of(policy.cell_costs, means)
            miss, false_alarm = float(np.mean(costs.miss)), float(np.mean(costs.false_alarm))
            found["the cost of a miss, in false alarms,"] = ratio(miss, false_alarm)
        return {name: value for name, value in found.items() if value > 0}

    def check_test_rows(self, test: Sample, model: ModelResult) -> list[str]:
        return list(check_segments(test, model))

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
        policy, extra = self.policy, found.extra_by_error * weighting.per_stratum
        base_rate = policy.positive_rate or float(ratio(totals.size[1], totals.size.sum()))
        # A cascade's escalations would move with the base rate too.
        return CostBalance.of_alarms(extra, policy, None if policy.cascade else base_rate)

    def curves(self, test: Sample, model: ModelResult) -> Curves | None:
        policy, calibrator = self.policy, model.decision.calibrator
        [never] = (o.metrics["cost_per_row"] or 0 for o in model.alternatives if o.code == "never")

        def priced(cuts: Floats) -> PricedCuts:
            allowed = within_limits(test.curve(), cuts, policy)
            return PricedCuts(cuts, costs_at(test, cuts, policy, never), allowed)

        found = alarm_curves(test.curve(), model, policy, priced)
        if found is None or found.cost is None or calibrator is None:
            return found
        benefit = net_benefit(
            calibrated_curve(test, model.decision), calibrator, policy.positive_rate
        )
        return found.model_copy(update={"net_benefit": benefit})

    def freer_policy(self) -> Policy | None:
        policy, stated = self.policy, self.policy.to_dict()
        if policy.calibration == "auto" and policy.threshold.value is None and not policy.cascade:
            return None
        if policy.threshold.rule == "use_budget":
            return None
        # A decision that began to read a cost column could read the label from it.
        rule = "sweep" if policy.costs.columns and not policy.cuts_probability else "min_cost"
        return policy.changed(
            calibration="auto",
            calibrated_at=None,
            threshold=stated.get("threshold", {}) | {"value": None, "rule": rule},
            cascade=None,
            columns=stated.get("columns", {}) | {"second_score": None},
        )

    def remedies(self, calibration: Sample, test: Sample, model: ModelResult) -> Iterator[Remedy]:
        return segment_remedies(self, calibration, test, _fit_within_spells)

    def name_remedy(self, old: Decision, new: Decision) -> str:
        if self.policy.cascade:
            return f"Dropping the second stage, for {decision_phrase(new)},"
        if old.rule == "fixed":
            return name_new_threshold(old, new)
        return f"Recalibration (calibration: auto), which leads to {decision_phrase(new)},"


def _fit_within_spells(policy: Policy, calibration: Sample) -> FittedDecision:
    """One threshold, whose limits are assured over blocks of time if its alarms come in spells."""
    fitted = _fit(calibration, policy)
    if not (policy.searches and policy.threshold.has_limits and policy.threshold.confidence):
        return fitted
    if (blocked := with_blocks_for_alarms(calibration, fitted.decision, policy)) is None:
        return fitted
    note = "its alarms come in spells, so its limits were assured over blocks of time."
    return replace(_fit(calibration, blocked), warnings=(note,))


def _fit(calibration: Sample, policy: Policy) -> FittedDecision:
    def search(sample: Sample, start: Decision, *, limited: bool) -> Choice:
        return search_threshold(sample, start, policy, limits_of(policy) if limited else [])

    return AlarmFitter(policy).fit(calibration, search)


def _entities(rows: Rows) -> int:
    assert rows.entity is not None
    return int(np.count_nonzero(np.bincount(rows.entity.codes)))


def _entity_weeks(rows: Rows) -> float:
    """The weeks from each entity's first row to its last, summed. Numeric time has no weeks."""
    assert rows.entity is not None and rows.time is not None
    first, last = np.full((2, len(rows.entity.names)), [[np.inf], [-np.inf]])
    np.minimum.at(first, rows.entity.codes, rows.time)
    np.maximum.at(last, rows.entity.codes, rows.time)
    return float(np.maximum(last - first, 0).sum()) / WEEK if rows.dated else math.nan
