"""Classification, as the gate sees it."""

import math

import numpy as np

from opmetrics.evaluation.cascade import Choice, escalation_losses
from opmetrics.evaluation.classification.bill import Bill, paired_metrics
from opmetrics.evaluation.classification.deriving import Alarming
from opmetrics.evaluation.classification.ranking import assess_calibration, ranking_metrics
from opmetrics.evaluation.classification.thresholds import alarm_exposure, search_threshold
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.kind import Derived, Losses, Stakes
from opmetrics.evaluation.limits import Confirmed, confirm, limits_of
from opmetrics.evaluation.prices import Prices
from opmetrics.evaluation.result import Alternative, Metrics, ModelResult
from opmetrics.evaluation.units import units_of
from opmetrics.metrics.arrays import Bools, Ints, ratio
from opmetrics.metrics.calibrator import LOWEST
from opmetrics.metrics.intervals import Tally, unit_interval
from opmetrics.metrics.ledger import Exposure, Ledger
from opmetrics.policy import Policy
from opmetrics.policy.events import AT_ONCE
from opmetrics.policy.quantities import WEEK
from opmetrics.tables.rows import Rows, Sample


class Classification(Alarming):
    classes = {0: "negatives", 1: "positives"}

    def search(self, sample: Sample, blank: Decision, *, limited: bool) -> Choice:
        limits = limits_of(self.policy) if limited else []
        return search_threshold(sample, blank, self.policy, limits)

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

    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        bill = test.sum(lambda rows: Bill.of(rows, decision.alarms(rows), decision, self.policy))
        return paired_metrics(bill, self.policy)

    def describe(self, test: Sample, derived: Derived) -> ModelResult:
        decision, curve = derived.decision, test.curve()
        calibration = assess_calibration(curve, decision)
        metrics = self.metrics(test, decision) | ranking_metrics(curve, calibration)
        if self.policy.columns.entity and self.policy.columns.time:
            weeks = self.entity_weeks(test)
            metrics["false_alarms_per_entity_week"] = ratio(metrics["fp"] or 0, weeks)
        return ModelResult(
            threshold=decision.threshold,
            decision=decision,
            metrics=metrics,
            alternatives=tuple(
                Alternative(name=name, threshold=other.threshold, metrics=self.metrics(test, other))
                for name, other in self._alternatives(test, derived).items()
            ),
            calibration=calibration,
        )

    def confirm_limits(self, test: Sample, decision: Decision) -> list[Confirmed]:
        policy, limits = self.policy, limits_of(self.policy)
        terms = policy.base_rate, policy.gate.confidence
        if not limits:
            return []
        if policy.unit == "row":
            tally = test.sum(lambda rows: _tally(rows, decision.alarms(rows)))
            return [confirm(limit, tally.interval(limit.quantity, *terms)) for limit in limits]

        def count(rows: Rows) -> Ledger:
            exposure = alarm_exposure(rows, policy)
            return Ledger.of(exposure, exposure.most * decision.alarms(rows), np.zeros(len(rows)))

        ledger = test.sum(count)
        return [confirm(limit, unit_interval(ledger, limit.quantity, *terms)) for limit in limits]

    def no_model(self, test: Sample) -> tuple[str, Decision]:
        def cost(option: tuple[str, Decision]) -> float:
            return self.metrics(test, option[1])["cost_per_row"] or 0.0

        return min(self.trivial().items(), key=cost)

    def stakes(self, rows: Rows) -> Stakes:
        most = self._errors(rows, self.policy.cascade.escalation_cost if self.policy.cascade else 0)
        return Stakes(Exposure(rows.label, most, rows.weight, units_of(rows, self.policy)))

    def losses(self, rows: Rows, stakes: Stakes, decision: Decision) -> Losses:
        alarms = decision.alarms(rows)
        if self.policy.cascade is None:
            return Losses(stakes.exposure.most * (alarms != rows.label), alarms)
        loss = self._errors(rows) * (alarms != rows.label) + escalation_losses(
            rows, decision, self.policy
        )
        return Losses(loss, self.choices(rows, alarms, decision))

    def choices(self, rows: Rows, alarms: Bools, decision: Decision) -> Ints:
        """Whether each row alarms, and whether it is escalated."""
        return alarms + 2 * decision.escalated(rows.score).astype(np.int8)

    def trivial(self) -> dict[str, Decision]:
        blank = self.blank(None).model_copy(update={"persistence": AT_ONCE})
        lowest = 0.0 if self.policy.score_type == "probability" else LOWEST
        return {"never alarm": blank.at(math.inf), "always alarm": blank.at(lowest)}

    def entity_weeks(self, test: Sample) -> float:
        return test.sum(_entity_weeks)

    def _errors(self, rows: Rows, more: float = 0.0) -> np.typing.NDArray[np.float64]:
        """What getting each row wrong would cost, times its weight."""
        prices = Prices.of(self.policy.cell_costs, rows.numbers)
        cost = np.where(rows.label, prices.miss + more, prices.false_alarm + more)
        return cost if rows.weight is None else cost * rows.weight

    def _alternatives(self, test: Sample, derived: Derived) -> dict[str, Decision]:
        """The plain thresholds that people reach for instead."""
        decision, thresholds = derived.decision.model_copy(update={"persistence": AT_ONCE}), {}
        if decision.score_type != "score":
            thresholds["0.5"] = 0.5 if decision.score_type == "probability" else 0.0
        elif decision.calibrator is not None:
            thresholds["0.5"] = decision.calibrator.threshold_for(0.5)
        if derived.best_f1 is not None:
            thresholds["best F1"] = derived.best_f1
        elif test.curve().has_both_classes:  # with no calibration rows, F1 is given hindsight
            thresholds["best F1"] = test.curve().best_f1_threshold()
        return {name: decision.at(cut) for name, cut in thresholds.items()} | self.trivial()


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
