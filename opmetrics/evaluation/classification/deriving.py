"""From calibration rows and costs to a calibrator and a threshold, for any kind that alarms."""

from abc import abstractmethod
from dataclasses import replace

from opmetrics.errors import InputError
from opmetrics.evaluation.cascade import Choice, choose_stages
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.kind import Derived, Kind
from opmetrics.evaluation.phrases import number
from opmetrics.evaluation.search import UnreachableError
from opmetrics.metrics.calibration import calibrate
from opmetrics.metrics.calibrator import Calibrator
from opmetrics.metrics.curve import Curve
from opmetrics.policy import Policy
from opmetrics.tables.rows import Rows, Sample


class Alarming(Kind):
    """A kind whose decision is whether to alarm."""

    @abstractmethod
    def search(self, sample: Sample, blank: Decision, *, limited: bool) -> Choice:
        """The best threshold on the sample's score."""

    def derive(self, calibration: Sample) -> Derived:
        policy = self.policy
        curve = calibration.curve() if any(calibration.map(_has_weight)) else None
        if curve is None or not curve.has_both_classes:
            if policy.fits_anything:
                raise _one_class(curve, policy)
            return Derived(self.fixed())
        start = self._unsearched(self.blank(curve))
        derived = Derived(start, best_f1=curve.best_f1_threshold(), warnings=_doubts(curve))
        if not policy.searches:
            return derived

        def choose(*, limited: bool) -> Decision:
            if policy.cascade is None or policy.threshold.value is not None:
                return self.search(calibration, start, limited=limited).decision
            return choose_stages(
                calibration.excerpt(),
                policy,
                lambda rows: self.search(Sample.of(rows), start, limited=limited),
            )

        try:
            return replace(derived, decision=choose(limited=True))
        except UnreachableError as unmet:
            return replace(derived, decision=choose(limited=False), unmet=str(unmet))

    def fixed(self) -> Decision:
        return self._unsearched(self.blank(None))

    def blank(self, curve: Curve | None) -> Decision:
        """A decision with the policy's calibrator and names, which never alarms."""
        policy, names = self.policy, ("score", "second_score")
        return Decision(
            kind=policy.kind,
            rule=policy.threshold.rule if policy.threshold.value is None else "fixed",
            alarm="never",
            score_type=policy.score_type,
            calibrator=_calibrator(policy, curve),
            columns={key: name for key in names if (name := getattr(policy.columns, key))},
        )

    def _unsearched(self, blank: Decision) -> Decision:
        """The fixed threshold, or the one from which an alarm pays."""
        policy = self.policy
        if policy.threshold.value is not None:
            return blank.at(
                policy.threshold.value, policy.cascade.escalate_at if policy.cascade else None
            )
        if not policy.cuts_probability:
            return blank
        if policy.costs.columns:
            return blank.model_copy(update={"alarm": "by_row_costs", "costs": policy.costs})
        assert blank.calibrator is not None
        return blank.at(blank.calibrator.threshold_for(policy.fixed_costs.probability_cut))


def _has_weight(rows: Rows) -> bool:
    return bool(len(rows) and (rows.weight is None or rows.weight.any()))


def _calibrator(policy: Policy, curve: Curve | None) -> Calibrator | None:
    if policy.calibration == "none":
        if policy.score_type == "score":
            return None
        calibrator, fitted_at = Calibrator("none", policy.score_type), policy.calibrated_at
    elif curve is None:
        return None
    else:
        calibrator = calibrate(curve, policy.calibration, policy.score_type)
        fitted_at = curve.base_rate
    if policy.base_rate is None or fitted_at is None:
        return calibrator
    return calibrator.at_base_rate(policy.base_rate, fitted_at)


def _doubts(curve: Curve) -> tuple[str, ...]:
    if curve.auroc >= 0.5:
        return ()
    return (
        f"its scores rank positives below negatives (AUROC {number(curve.auroc)} on the "
        "calibration rows). Check positive_label, and that the score is that class's.",
    )


def _one_class(curve: Curve | None, policy: Policy) -> InputError:
    absent = "negative" if curve is not None and curve.positives.total else "positive"
    where = "events.table" if policy.events.table else "positive_label"
    return InputError(
        f"no calibration row is {absent}, and fitting needs both classes. Add rows, check "
        f"{where}, or fit nothing: calibration: none with a fixed threshold."
    )
