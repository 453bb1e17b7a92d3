"""Derives the calibrated action plan of a policy, and the simpler plans to compare it with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opmetrics.decision.actions import ActionPlan
from opmetrics.decision.decision import CLASS_COLUMN, Decision, with_rule
from opmetrics.decision.rules import ActionRule, RuleInputs
from opmetrics.errors import InputError
from opmetrics.kinds.actions.pricing import class_sizes, of_each_class
from opmetrics.kinds.alarms.fitting import calibrator_for, has_graded_scores
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.calibrators import Calibrator, ClassCalibrator, lowest_float, score_range
from opmetrics.policy import Policy
from opmetrics.results.result import ScoreBand
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_FITTED_ROWS = 100_000  # shared evenly among the classes
_LEAST_FITTED_ROWS = 5_000  # of each class


@dataclass(frozen=True)
class Planner:
    """Makes the decisions of one policy."""

    policy: Policy

    def uncalibrated(self) -> Decision:
        """The cheapest action, if the raw scores were the true probabilities."""
        policy, actions = self.policy, self.policy.action_costs.actions
        columns = {CLASS_COLUMN + k: name for k, name in (policy.columns.scores or {}).items()}
        plan = ActionPlan(
            names=actions,
            classes=policy.classes,
            costs=policy.action_costs.table(policy.classes),
            surcharges=(0.0,) * len(actions),
            calibrator=self._as_they_are if columns else None,
        )
        # Plain scores have no probability until they are calibrated, so those are read as logits.
        plain = Calibrator("none", policy.score_type)
        return Decision(
            kind="actions",
            rule="min_cost",
            decision_rule=ActionRule(actions=plan),
            score_type=policy.score_type,
            calibrator=None if columns else calibrator_for(policy, None) or plain,
            columns=columns or {"score": policy.columns.score},
        )

    def calibrated(self, calibration: Sample) -> Decision:
        """The cheapest action for each row, with a calibrator fitted to the calibration rows.

        Raises:
            InputError: The policy fits something, and a class has no calibration rows.
        """
        policy, decision = self.policy, self.uncalibrated()
        counts, weights = class_sizes(calibration, len(policy.classes))
        if absent := [name for name, size in zip(policy.classes, weights, strict=True) if not size]:
            if not policy.fits_anything:
                return decision
            raise InputError(
                f'no calibration row is of the class "{absent[0]}", and fitting needs every class. '
                "Add rows, or fit nothing: calibration: none, with no capacity."
            )
        decision = decision.model_copy(update={"graded": any(calibration.map(has_graded_scores))})
        if policy.columns.scores is None:
            fitted = calibrator_for(policy, calibration.curve())
            return decision.model_copy(update={"calibrator": fitted})
        most = max(_FITTED_ROWS // len(counts), _LEAST_FITTED_ROWS)
        rows, calibrator = of_each_class(calibration, len(counts), most), self._as_they_are
        usual = np.average(calibrator.predict(np.array(rows.outputs)), 1, rows.weights)
        if policy.calibration != "none":
            calibrator = _fit_class_calibrator(rows, calibrator, counts, policy.class_shares)
        return _replanned(decision, calibrator=calibrator, usual=tuple(usual.round(4).tolist()))

    def always(self, action: str) -> Decision:
        return self._among([action], [[0.0] * len(self.policy.classes)], self.uncalibrated())

    def likeliest(self, fitted: Decision) -> Decision:
        """The decision that takes the best action for the class with the highest raw score."""
        policy, start = self.policy, self.uncalibrated()
        plain = None if policy.columns.scores else Calibrator("none", policy.score_type)
        calibrator = fitted.calibrator if policy.score_type == "score" else plain
        best = np.argmin(policy.action_costs.table(policy.classes), axis=0)
        names = [policy.action_costs.actions[action] for action in best]
        start = start.model_copy(update={"calibrator": calibrator})
        return self._among(names, (1 - np.eye(len(best))).tolist(), start)

    def _among(self, names: Sequence[str], costs: list[list[float]], start: Decision) -> Decision:
        surcharges, table = (0.0,) * len(names), tuple(map(tuple, costs))
        return _replanned(start, names=tuple(names), costs=table, surcharges=surcharges)

    @property
    def _as_they_are(self) -> ClassCalibrator:
        return ClassCalibrator("logit" if self.policy.score_type == "logit" else "probability")


def score_bands(decision: Decision) -> Iterator[ScoreBand]:
    """For two classes, the interval of the second class's score in which each action is taken."""
    rule, is_logit = decision.decision_rule, decision.score_type == "logit"
    assert isinstance(rule, ActionRule)
    if len(rule.actions.classes) != 2 or (rule.actions.calibrator and is_logit):
        return

    def chosen(score: Floats) -> Ints:
        return rule.choices(RuleInputs(score, decision.calibrator, class_scores=[1 - score, score]))

    def next_edge(low: float, action: int) -> float:
        return float(lowest_float(lambda score: chosen(score) != action, low, high)[0])

    low, high = score_range(decision.score_type)
    for band in range(len(rule.actions.names)):
        [action] = chosen(np.array([low]))
        yield ScoreBand(action=rule.actions.names[action], lowest=low if band else None)
        if (low := next_edge(low, action)) > high:
            return


def never_cheapest(policy: Policy, action: int) -> bool:
    """Whether, for all probabilities of the classes, some other action costs no more."""
    from scipy.optimize import linprog  # it is slow to import, and only this needs it

    costs = np.array(policy.action_costs.table(policy.classes))
    extra = np.delete(costs[action] - costs, action, axis=0) / np.ptp(costs).clip(min=1e-300)
    # The widest lead that the action has over all others, under any probabilities.
    width = costs.shape[1]
    found = linprog(
        np.append(np.zeros(width), -1),
        A_ub=np.column_stack([extra, np.ones(len(extra))]),
        b_ub=np.zeros(len(extra)),
        A_eq=[[*np.ones(width), 0]],
        b_eq=[1],
        bounds=[*[(0, 1)] * width, (-2, 2)],
    )
    return bool(found.fun is not None and -found.fun < 1e-9)


def _fit_class_calibrator(
    rows: Rows, start: ClassCalibrator, counts: Floats, shares: tuple[float, ...] | None
) -> ClassCalibrator:
    """Fit a temperature and a bias for each class, by least log loss.

    The biases are moved to the classes' `shares` if those are stated. `counts` is how many rows
    each class has, of which `rows` may be a weighted sample.
    """
    from scipy.optimize import minimize  # it is slow to import, and only this needs it

    scores, label = np.array(rows.outputs), rows.label.view(np.int8)
    if start.score_type == "probability":  # a forest's 0 only means less than its smallest vote
        start = replace(start, floor=max(float(scores[scores > 0].min()) / 2, start.floor))
    logits, weight = start.logits(scores), rows.weights / rows.weights.sum()
    logits = logits - logits.max(axis=0)
    scale = float(np.sqrt((logits**2).mean(axis=0) @ weight)) or 1.0
    # Platt's smoothing, for several classes, keeps the slope finite where they are separable.
    doubt = (1 / (counts + len(counts)))[label]
    is_true = label == np.arange(len(counts))[:, None]
    target = np.where(is_true, 1 - (len(counts) - 1) * doubt, doubt) * weight
    of_class, of_logits = target.sum(axis=1), float((target * logits).sum())

    def loss(values: Floats) -> tuple[float, Floats]:
        slope, biases = values[0] / scale, values[1:]
        fitted = slope * logits + (biases - biases.max())[:, None]
        total = (odds := np.exp(fitted)).sum(axis=0)
        predicted = odds * (weight / total)
        value = weight @ np.log(total) + biases.max() - slope * of_logits - biases @ of_class
        by_slope = ((predicted * logits).sum() - of_logits) / scale
        return float(value), np.append(by_slope, predicted.sum(axis=1) - of_class)

    bounds = [(0, np.inf), (0, 0), *[(-100, 100)] * (len(counts) - 1)]
    guess = np.append(min(scale, 10), np.zeros(len(counts)))
    found = minimize(
        loss, guess, jac=True, bounds=bounds, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-8}
    ).x
    biases = found[1:]
    if shares is not None:
        biases = biases + np.log(np.array(shares) / (is_true @ weight))
    return replace(start, slope=float(found[0] / scale), biases=tuple(biases.tolist()))


def _replanned(decision: Decision, **changes: object) -> Decision:
    assert decision.actions is not None
    return with_rule(decision, ActionRule(actions=decision.actions.model_copy(update=changes)))
