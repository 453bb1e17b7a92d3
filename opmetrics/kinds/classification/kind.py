"""The classification kind, with the layout of its tables and the curves of its report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.alarms import confusion
from opmetrics.kinds.alarms.confusion import ConfusionCosts, error_costs, reached
from opmetrics.kinds.alarms.fitting import AlarmFitter
from opmetrics.kinds.alarms.kind import AlarmKind, PricedCuts, alarm_curves
from opmetrics.kinds.alarms.queue import alarms_by_period, check_overflow
from opmetrics.kinds.alarms.segments import calibrated_curve
from opmetrics.kinds.base import Words
from opmetrics.kinds.classification.groups import check_parity, describe_groups, describe_parity
from opmetrics.kinds.classification.search import (
    alarmed_error_costs,
    check_limits,
    search_threshold,
    with_blocks_for_alarms,
)
from opmetrics.kinds.classification.what_if import at_other_prices, metrics_at
from opmetrics.kinds.core import FittedDecision, Losses
from opmetrics.kinds.disagreements import CostBalance, Disagreements, row_disagreements
from opmetrics.kinds.skill import Skill, ranking_skill
from opmetrics.kinds.thresholds.limits import LimitCheck, limits_of
from opmetrics.kinds.thresholds.search import Choice
from opmetrics.metrics.arrays import Bools, Floats, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.calibrators import Calibrator
from opmetrics.metrics.costs import ERROR_AND_CORRECT, RowCosts, class_weights
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.policy import Policy
from opmetrics.policy.quantities import DAY, WEEK
from opmetrics.results.phrases import decision_phrase
from opmetrics.results.report_data import Curves, NetBenefit, WhatIf
from opmetrics.results.result import Metrics, ModelResult
from opmetrics.tables.columns import NUMBER, Column
from opmetrics.tables.layout import Layout, Splits
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.table import Table
from opmetrics.tables.units import units_of

_NEED_NO_LABELS = ("alerts_per_day", "escalated_share")
_PROBABILITIES = np.array([1, 2, 5, 10, 20, 30, 50, 70, 100, 150, *range(200, 1000, 100)]) / 1000


class ClassificationLayout(Layout):
    """The tables of a classifier, whose rows may have costs of their own."""

    def own_columns(self) -> list[Column]:
        """The cost columns. Unless the decision reads them, a row needs only those of its class."""
        may_be_empty = not self.policy.cuts_probability
        return [replace(column, may_be_empty=may_be_empty) for column in super().own_columns()]

    def check_cells(self, values: dict[str, Any], cells: Mapping[str, Cells]) -> None:
        """Refuse rows on which an error costs less than the right decision. It may be free."""
        if "label" not in values:
            return
        needed = self._fill_costs_that_cannot_apply(values, cells)
        for error, correct in ERROR_AND_CORRECT:
            costs = [getattr(self.policy.costs, cell) for cell in (error, correct)]
            keys = [NUMBER + cost for cost in costs if isinstance(cost, str)]
            if not keys or not all(key in values for key in keys):
                continue
            wrong, right = (values[NUMBER + c] if isinstance(c, str) else c for c in costs)
            cells[keys[0]].refuse(
                (wrong < right) & (wrong >= 0) & np.all([needed[key] for key in keys], axis=0),
                f"makes {error} cheaper than {correct}",
                "An error must cost at least as much as the right decision.",
            )

    def split(self, table: Table, is_test: Bools) -> Splits:
        policy, splits = self.policy, super().split(table, is_test)
        is_shared = policy.entities_are_segments and not policy.leakage.allow_shared_entities
        if is_shared and policy.columns.time:
            _require_later_test_rows(table, splits)
        return splits

    def _fill_costs_that_cannot_apply(
        self, values: dict[str, Any], cells: Mapping[str, Cells]
    ) -> dict[str, Any]:
        """Read an empty cost as 0 on a row of the other class. Return the rows that need each."""
        label, needed = values["label"], dict[str, Any]()
        for cell, name in self.policy.costs:
            if isinstance(name, str) and (key := NUMBER + name) in values:
                of_class = label if cell in ("false_negative", "true_positive") else ~label
                needed[key] = needed.get(key, False) | of_class | self.policy.cuts_probability
        for key, rows in needed.items():
            if not cells[key].problems and (empty := np.isnan(values[key])).any():
                cells[key].refuse_empty(empty & rows)
                values[key] = np.where(empty & ~rows, 0.0, values[key])
        return needed


class Classification(AlarmKind):
    """Each row alarms or not, and a wrong decision has the price of a false alarm or a miss."""

    words = Words(
        strata=("negatives", "positives"),
        error_metrics=("fp", "fn"),
        summary_metrics=("alerts_per_day", "recall", "fp"),
    )
    samples_labels = has_base_rate = True
    layout = ClassificationLayout

    def fit_threshold(self, policy: Policy, calibration: Sample) -> FittedDecision:
        """If the alarms come in bursts, the limits are assured over blocks of time."""
        fitted = _fit(calibration, policy)
        if not (policy.searches and policy.threshold.has_limits and policy.threshold.confidence):
            return fitted
        if (blocked := with_blocks_for_alarms(calibration, fitted.decision, policy)) is None:
            return fitted
        note = "its alarms come in bursts, so its limits were checked over blocks of time."
        return replace(_fit(calibration, blocked), warnings=(note,))

    def fixed_decision(self) -> Decision | None:
        return None if self.policy.fits_anything else self.fitter.unsearched(None)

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
        if (queue := decision.queue) is not None:
            alarms = alarms_by_period(test, decision, queue)
            metrics["queue_full"] = float(np.mean(alarms == queue.places))
            metrics["queue_length"] = float(alarms.mean())
        if policy.positive_rate is None and (everyone := test.with_unlabelled()):
            metrics |= {k: v for k, v in measured(everyone).items() if k in _NEED_NO_LABELS}
            alerts, precision = metrics.get("alerts_per_day"), metrics["precision"]
            if alerts is not None and precision is not None:
                metrics["false_alarms_per_day"] = alerts * (1 - precision) if alerts else 0.0
        return metrics

    def describe(self, test: Sample, fitted: FittedDecision) -> ModelResult:
        columns = self.policy.columns
        weeks = test.sum(_entity_weeks) if columns.entity and columns.time else None
        model = self.describe_alarms(test, fitted, self.metrics(test, fitted.decision), weeks)
        subject = test, fitted.decision, self.policy
        found = {"groups": (*describe_groups(*subject),), "parity": (*describe_parity(*subject),)}
        return model.model_copy(update={**found, "cost_parts": self._cost_parts(test, model)})

    def _cost_parts(self, test: Sample, model: ModelResult) -> Metrics:
        policy, decision, metrics = self.policy, model.decision, model.metrics
        weight = np.reshape([metrics[key] or 0 for key in ("tn", "fp", "fn", "tp")], (2, 2))
        if policy.costs.columns:
            cost = test.sum(
                lambda rows: ConfusionCosts.of(rows, reached(rows, decision), decision, policy)
            ).cost
        else:
            price = policy.fixed_costs
            cost = weight * [
                [price.true_negative, price.false_positive],
                [price.false_negative, price.true_positive],
            ]
        w0, w1 = class_weights(weight[0].sum(), weight[1].sum(), policy.positive_rate)
        (quiet, false_alarms), (misses, catches) = (cost * [[w0], [w1]]).tolist()
        second = policy.cascade.escalation_cost if policy.cascade else 0.0
        others = {
            "true alarms": catches,
            "rows rightly left alone": quiet,
            "second-stage scores": second * (metrics.get("escalated_share") or 0),
        }
        parts = {self.words.misses: misses, self.words.false_alarms: false_alarms}
        parts |= {name: part for name, part in others.items() if part}
        return {name: part for name, part in parts.items() if math.isfinite(part)}

    def at_threshold(self, test: Sample, decision: Decision, threshold: float) -> WhatIf:
        if (policy := self.policy).costs.columns:
            return super().at_threshold(test, decision, threshold)
        metrics = metrics_at(test.curve(), threshold, policy, policy.fixed_costs)
        [is_allowed] = _within_limits(test.curve(), np.array([threshold]), policy)
        return WhatIf(threshold=threshold, metrics=metrics, breaks_limits=not is_allowed)

    def other_prices(
        self, calibration: Sample, test: Sample, model: ModelResult
    ) -> tuple[WhatIf, ...]:
        policy = self.policy
        if policy.costs.columns or policy.threshold.by or policy.cascade or policy.threshold.top:
            return super().other_prices(calibration, test, model)
        return at_other_prices(calibration, test, model.decision, policy)

    def check_limits(self, test: Sample, decision: Decision) -> list[LimitCheck]:
        policy = self.policy
        checks = check_limits(test, decision, policy)
        if (queue := policy.threshold.queue) is not None:
            checks.append(check_overflow(test, decision, queue))
        return checks + [check_parity(test, decision, policy, each) for each in policy.gate.parity]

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

    def drivers(self, test: Sample) -> dict[str, float]:
        policy, rows = self.policy, test.excerpt() if self.policy.costs.columns else None
        rate = policy.positive_rate or test.curve().base_rate
        found = {"the number of positives for each negative": ratio(rate, 1 - rate)}
        if (top := policy.threshold.top) is not None:
            found["the queue's places a day"] = top.frequency * DAY
        means = (
            {}
            if rows is None
            else {name: v.mean(keepdims=True) for name, v in rows.numbers.items()}
        )
        if set(policy.costs.columns) <= set(means):
            costs = RowCosts.of(policy.cell_costs, means)
            miss, false_alarm = float(np.mean(costs.miss)), float(np.mean(costs.false_alarm))
            found["the cost of a miss, in false alarms,"] = ratio(miss, false_alarm)
        return found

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
            allowed = _within_limits(test.curve(), cuts, policy)
            return PricedCuts(cuts, _costs_at(test, cuts, policy, never), allowed)

        found = alarm_curves(test.curve(), model, policy, priced)
        if found is None or found.cost is None or calibrator is None:
            return found
        benefit = _net_benefit(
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

    def name_remedy(self, old: Decision, new: Decision) -> str:
        if self.policy.cascade:
            return f"Dropping the second stage, for {decision_phrase(new)},"
        if old.rule == "fixed":
            return super().name_remedy(old, new)
        return f"Recalibration (calibration: auto), which leads to {decision_phrase(new)},"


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


def _require_later_test_rows(table: Table, splits: Splits) -> None:
    """Refuse test rows that come before a calibration row of their entity, as they would leak."""
    fitted, judged = splits.calibration, splits.test
    assert fitted.entity and judged.entity and fitted.time is not None and judged.time is not None
    last_fitted = np.full(len(fitted.entity.names), -np.inf)
    np.maximum.at(last_fitted, fitted.entity.codes, fitted.time)
    if len(early := np.flatnonzero(judged.time < last_fitted[judged.entity.codes])):
        raise InputError(
            f"{table.place(int(np.flatnonzero(splits.is_test)[early[0]]))}: is a test row that "
            f"comes before a calibration row of its entity ({len(early):,} in all). With "
            "threshold.by, give each entity's early rows to calibration and its later ones to "
            "test, or set leakage.allow_shared_entities."
        )


def _costs_at(test: Sample, thresholds: Floats, policy: Policy, never_alarming: float) -> Floats:
    """The cost per row at each threshold, given the cost per row of never alarming."""
    curve = test.curve()
    w0, w1 = class_weights(curve.negatives.total, curve.positives.total, policy.positive_rate)
    spent, saved = alarmed_error_costs(test, policy, thresholds)
    return np.asarray(never_alarming + w0 * spent - w1 * saved)


def _within_limits(curve: Curve, thresholds: Floats, policy: Policy) -> Bools:
    """Whether the rows meet every limit at each threshold."""
    counts, met = curve.alarm_counts(thresholds), np.ones(len(thresholds), dtype=bool)
    for limit in limits_of(policy):
        met &= limit.met(counts.interval(limit.quantity, policy.positive_rate, None))
    return met


def _net_benefit(curve: Curve, calibrator: Calibrator, base_rate: float | None) -> NetBenefit:
    """`tp/n - fp/n * p/(1 - p)` at each probability p (Vickers and Elkin 2006)."""
    w0, w1 = class_weights(curve.negatives.total, curve.positives.total, base_rate)
    odds = _PROBABILITIES / (1 - _PROBABILITIES)
    fp, tp = (_as_likely(ranked, calibrator) for ranked in (curve.negatives, curve.positives))
    return NetBenefit(
        probabilities=_PROBABILITIES.tolist(),
        model=(w1 * tp - w0 * fp * odds).tolist(),
        always_alarm=(w1 * curve.positives.total - w0 * curve.negatives.total * odds).tolist(),
    )


def _as_likely(ranked: Ranked, calibrator: Calibrator) -> Floats:
    """The weight of the rows at or above each probability. Bisection calibrates few scores."""
    below, last = np.zeros(len(_PROBABILITIES), dtype=np.intp), len(ranked.values)
    for bit in reversed(range(last.bit_length())):
        further = np.minimum(below + (1 << bit), last)
        unlikely = calibrator.predict(ranked.values[further - 1]) < _PROBABILITIES
        below = np.where(unlikely, further, below)
    return ranked.from_index(below)
