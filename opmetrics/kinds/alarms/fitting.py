"""Fits a calibrator and a threshold to the calibration rows and the costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from opmetrics.decision.decision import Decision, is_graded, with_rule, with_threshold
from opmetrics.decision.rules import NeverRule, QueueRule, RowCostRule, StoredCosts
from opmetrics.errors import InputError
from opmetrics.kinds.core import FittedDecision
from opmetrics.kinds.thresholds.search import Choice, UnreachableError, choose_cascade
from opmetrics.metrics.calibration import calibrate
from opmetrics.metrics.calibrators import LOWEST, Calibrator
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.episodes import AT_ONCE, Paging, Persistence
from opmetrics.policy import Policy
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows


class SearchThreshold(Protocol):
    def __call__(self, sample: Sample, start: Decision, *, limited: bool) -> Choice:
        """The best threshold on the sample's score, within the policy's limits if `limited`."""
        ...


@dataclass(frozen=True)
class AlarmFitter:
    """Makes the decisions of one policy. The kind supplies the search for a threshold."""

    policy: Policy
    persistence: Persistence = AT_ONCE
    paging: Paging | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The columns, beyond the scores, that the decisions read."""

    def fit(self, calibration: Sample, search: SearchThreshold) -> FittedDecision:
        """Fit the policy's decision, and record in it whether the scores were graded."""
        fitted = self._fit(calibration, search)
        if is_graded(fitted.decision) or not any(calibration.map(has_graded_scores)):
            return fitted
        return replace(fitted, decision=fitted.decision.model_copy(update={"graded": True}))

    def _fit(self, calibration: Sample, search: SearchThreshold) -> FittedDecision:
        policy = self.policy
        curve = calibration.curve() if any(calibration.map(_has_weight)) else None
        if curve is None or not curve.has_both_classes:
            if policy.fits_anything:
                raise _one_class(curve, policy)
            return FittedDecision(self.unsearched(None))
        start = self.unsearched(curve)
        fitted = FittedDecision(start, best_f1=curve.best_f1_threshold())
        if not policy.searches:
            return fitted

        def choose(*, limited: bool) -> Decision:
            if policy.cascade is None or policy.threshold.value is not None:
                return search(calibration, start, limited=limited).decision
            return choose_cascade(
                calibration.excerpt(),
                policy,
                lambda rows: search(Sample.of(rows), start, limited=limited),
            )

        try:
            return replace(fitted, decision=choose(limited=True))
        except UnreachableError as unmet:
            return replace(fitted, decision=choose(limited=False), unmet=str(unmet))

    def unsearched(self, curve: Curve | None) -> Decision:
        """The decision before any search, which ignores the limits.

        It has the policy's fixed threshold, or the threshold above which an alarm saves money. If
        the policy gives neither, the decision never alarms.
        """
        policy, never = self.policy, self.never(curve)
        if policy.threshold.value is not None:
            escalate_at = policy.cascade.escalate_at if policy.cascade else None
            return with_threshold(never, policy.threshold.value, escalate_at)
        if not policy.cuts_probability:
            return never
        if policy.threshold.queue is not None:
            return self._queued(never)
        if policy.costs.columns:
            return with_rule(never, RowCostRule(costs=StoredCosts(**dict(policy.cell_costs))))
        assert never.calibrator is not None
        cut = never.calibrator.threshold_for(policy.fixed_costs.probability_cut)
        return with_threshold(never, cut)

    def _queued(self, never: Decision, *, at_random: bool = False) -> Decision:
        policy, names = self.policy, self.policy.columns
        assert policy.threshold.queue is not None
        costs = StoredCosts(**dict(policy.cell_costs))
        rule = QueueRule(costs=costs, queue=policy.threshold.queue, at_random=at_random)
        read = {"time": names.time} | ({"id": names.id} if names.sole("id") else {})
        update = {"rule": "top", "columns": never.columns | read}
        return with_rule(never, rule).model_copy(update=update)

    def never(self, curve: Curve | None = None) -> Decision:
        """A decision that never alarms, with a calibrator fitted to `curve` if there is one."""
        policy, names = self.policy, ("score", "second_score")
        scores = {key: name for key in names if (name := getattr(policy.columns, key))}
        return Decision(
            kind=policy.kind,
            rule=policy.threshold.rule if policy.threshold.value is None else "fixed",
            decision_rule=NeverRule(),
            score_type=policy.score_type,
            calibrator=calibrator_for(policy, curve),
            persistence=self.persistence,
            paging=self.paging,
            columns=scores | dict(self.columns),
        )

    def without_a_model(self) -> dict[str, Decision]:
        """Never alarming, and always or as far as a queue allows, by the alternatives' codes."""
        never = replace(self, persistence=AT_ONCE).never()
        if self.policy.threshold.queue is not None:
            return {"never": never, "at_random": self._queued(never, at_random=True)}
        lowest = 0.0 if self.policy.score_type == "probability" else LOWEST
        return {"never": with_threshold(never, math.inf), "always": with_threshold(never, lowest)}


def _has_weight(rows: Rows) -> bool:
    return bool(len(rows) and (rows.weight is None or rows.weight.any()))


def has_graded_scores(rows: Rows) -> bool:
    return bool((rows.score % 1).any())


def calibrator_for(policy: Policy, curve: Curve | None) -> Calibrator | None:
    if policy.calibration == "none":
        if policy.score_type == "score":
            return None
        calibrator, fitted_at = Calibrator("none", policy.score_type), policy.calibrated_at
    elif curve is None:
        return None
    else:
        calibrator = calibrate(curve, policy.calibration, policy.score_type)
        fitted_at = curve.base_rate
    if policy.positive_rate is None or fitted_at is None:
        return calibrator
    return calibrator.at_base_rate(policy.positive_rate, fitted_at)


def _one_class(curve: Curve | None, policy: Policy) -> InputError:
    absent = "negative" if curve is not None and curve.positives.total else "positive"
    where = "events.table" if policy.events.table else "positive_label"
    return InputError(
        f"no calibration row is {absent}, and fitting needs both classes. Add rows, check "
        f"{where}, or fit nothing: calibration: none with a fixed threshold."
    )
