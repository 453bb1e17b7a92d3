"""Classification, as the gate sees it."""

import math

import numpy as np

from opmetrics.evaluation.classification.bill import Bill, paired_metrics
from opmetrics.evaluation.classification.derive import (
    alarm_exposure,
    blank_decision,
    derive,
    unlimited,
)
from opmetrics.evaluation.classification.ranking import assess_calibration, ranking_metrics
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.kind import Derived, Kind, Losses, Stakes
from opmetrics.evaluation.limits import Confirmed, confirm, limits_of
from opmetrics.evaluation.prices import Prices
from opmetrics.evaluation.result import Alternative, Metrics, ModelResult
from opmetrics.evaluation.units import units_of
from opmetrics.metrics.arrays import Bools, ratio
from opmetrics.metrics.calibrator import LOWEST
from opmetrics.metrics.intervals import Tally, unit_interval
from opmetrics.metrics.ledger import Exposure, Ledger
from opmetrics.policy.quantities import WEEK
from opmetrics.tables.rows import Rows, Sample


class Classification(Kind):
    classes = {0: "negatives", 1: "positives"}

    def derive(self, calibration: Rows) -> Derived:
        return derive(calibration, self.policy)

    def fixed(self) -> Decision:
        return unlimited(blank_decision(self.policy, None), self.policy)

    def alarms(self, rows: Rows, decision: Decision) -> Bools:
        return decision.alarms(rows.score, rows.numbers)

    def bill(self, test: Sample, decision: Decision) -> Bill:
        return test.sum(lambda rows: Bill.of(rows, self.alarms(rows, decision), self.policy.costs))

    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        return paired_metrics(self.bill(test, decision), self.policy)

    def describe(self, test: Sample, derived: Derived) -> ModelResult:
        decision, curve = derived.decision, test.curve()
        calibration = assess_calibration(curve, decision)
        metrics = self.metrics(test, decision) | ranking_metrics(curve, calibration)
        if self.policy.columns.entity and self.policy.columns.time:
            weeks = test.sum(_entity_weeks)
            metrics["false_alarms_per_entity_week"] = ratio(metrics["fp"] or 0, weeks)
        return ModelResult(
            threshold=decision.threshold,
            decision=decision,
            metrics=metrics,
            alternatives=tuple(
                Alternative(name=name, threshold=other.threshold, metrics=self.metrics(test, other))
                for name, other in self.alternatives(test, derived).items()
            ),
            calibration=calibration,
        )

    def alternatives(self, test: Sample, derived: Derived) -> dict[str, Decision]:
        """The thresholds that people reach for instead."""
        decision, thresholds = derived.decision, {}
        if decision.score_type != "score":
            thresholds["0.5"] = 0.5 if decision.score_type == "probability" else 0.0
        elif decision.calibrator is not None:
            thresholds["0.5"] = decision.calibrator.threshold_for(0.5)
        if derived.best_f1 is not None:
            thresholds["best F1"] = derived.best_f1
        elif test.curve().has_both_classes:  # with no calibration rows, F1 is given hindsight
            thresholds["best F1"] = test.curve().best_f1_threshold()
        return {name: decision.at(cut) for name, cut in thresholds.items()} | self._trivial()

    def confirm_limits(self, test: Sample, decision: Decision) -> list[Confirmed]:
        policy, limits = self.policy, limits_of(self.policy)
        terms = policy.base_rate, policy.gate.confidence
        if not limits:
            return []
        if policy.unit == "row":
            tally = test.sum(lambda rows: _tally(rows, self.alarms(rows, decision)))
            return [confirm(limit, tally.interval(limit.quantity, *terms)) for limit in limits]

        def count(rows: Rows) -> Ledger:
            exposure = alarm_exposure(rows, policy)
            return Ledger.of(
                exposure, exposure.most * self.alarms(rows, decision), exposure.most * 0
            )

        ledger = test.sum(count)
        return [confirm(limit, unit_interval(ledger, limit.quantity, *terms)) for limit in limits]

    def no_model(self, test: Sample) -> tuple[str, Decision]:
        def cost(option: tuple[str, Decision]) -> float:
            return self.metrics(test, option[1])["cost_per_row"] or 0.0

        return min(self._trivial().items(), key=cost)

    def stakes(self, rows: Rows) -> Stakes:
        prices = Prices.of(self.policy.costs, rows.numbers)
        most = np.where(rows.label, prices.miss, prices.false_alarm)
        most = most if rows.weight is None else most * rows.weight
        return Stakes(Exposure(rows.label, most, rows.weight, units_of(rows, self.policy)))

    def losses(self, rows: Rows, stakes: Stakes, decision: Decision) -> Losses:
        alarms = self.alarms(rows, decision)
        return Losses(stakes.exposure.most * (alarms != rows.label), alarms)

    def _trivial(self) -> dict[str, Decision]:
        blank = blank_decision(self.policy, None)
        lowest = 0.0 if self.policy.score_type == "probability" else LOWEST
        return {"never alarm": blank.at(math.inf), "always alarm": blank.at(lowest)}


def _tally(rows: Rows, alarms: Bools) -> Tally:
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    terms = (weight * alarms, weight, weight**2)
    return Tally(*(np.array([term @ ~rows.label, term @ rows.label]) for term in terms))


def _entity_weeks(rows: Rows) -> float:
    """The weeks from each entity's first row to its last, summed. Numeric time has no weeks."""
    assert rows.entity is not None and rows.time is not None
    first, last = np.full((2, len(rows.entity.names)), [[np.inf], [-np.inf]])
    np.minimum.at(first, rows.entity.codes, rows.time)
    np.maximum.at(last, rows.entity.codes, rows.time)
    return float(np.maximum(last - first, 0).sum()) / WEEK if rows.dated else math.nan
