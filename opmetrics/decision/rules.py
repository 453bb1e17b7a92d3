"""The decision rules, each of which turns scores into alarms in its own way."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from opmetrics.decision.actions import ActionPlan
from opmetrics.decision.queue import Queue, TieBreak, ranks
from opmetrics.decision.segments import Segments, shifted
from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools, Floats, Ints, refuse_where
from opmetrics.metrics.calibrators import Calibrator
from opmetrics.metrics.costs import RowCosts, senseless_costs
from opmetrics.stored import Strict

_ROWS_AT_ONCE = 1 << 14  # keeps the working arrays in the processor's cache


@dataclass(frozen=True, eq=False)
class RuleInputs:
    """The values that a rule may read. Every array has one entry for each row."""

    score: Floats
    calibrator: Calibrator | None = None
    second_score: Floats | None = None
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    """The rule's cost columns, by name."""
    segments: tuple[Ints, Iterable[object]] | None = None
    """Each row's segment as an index, and the distinct segments that the indices refer to."""
    class_scores: Sequence[Floats] = ()
    """The scores of each class, in the order of the rule's classes. Empty with a single score."""
    time: Floats | None = None
    """Seconds since 1970, for a queue."""
    tie_break: TieBreak = np.asarray
    """The order of a queue's rows that are worth the same. By default it is their position."""


class DecisionRule(Strict):
    """How one row's scores become an alarm, before any persistence rule.

    A rule's fields are stored among the decision's own keys, beside `alarm`, which holds its code.
    """

    code: ClassVar[str]

    @abstractmethod
    def reaches(self, inputs: RuleInputs) -> Bools:
        """Whether each row is to alarm."""

    def escalates(self, score: Floats) -> Bools:
        """Whether each row needs a second score."""
        return np.zeros(np.shape(score), dtype=bool)

    @property
    def cost_columns(self) -> tuple[str, ...]:
        """The columns of costs that the rule reads."""
        return ()

    @property
    def segment_column(self) -> str | None:
        """The column of segments that the rule reads."""
        return None

    def probabilities(self, inputs: RuleInputs) -> Floats:
        """Each row's calibrated probability of being positive."""
        assert inputs.calibrator is not None
        return inputs.calibrator.predict(inputs.score)

    def check(self, numbers: Mapping[str, Floats]) -> None:
        """Refuse a caller's cost columns if the rule cannot use them."""


class ThresholdRule(DecisionRule):
    """A row alarms when its raw score is at least `threshold`."""

    code = "at_threshold"
    threshold: float

    def reaches(self, inputs: RuleInputs) -> Bools:
        return inputs.score >= self.threshold


class NeverRule(DecisionRule):
    """No row alarms."""

    code = "never"

    def reaches(self, inputs: RuleInputs) -> Bools:
        return np.zeros(np.shape(inputs.score), dtype=bool)


class StoredCosts(Strict):
    """What each outcome costs: a number, or the name of a column."""

    false_positive: float | str
    false_negative: float | str
    true_positive: float | str = 0.0
    true_negative: float | str = 0.0

    @model_validator(mode="after")
    def _errors_cost_something(self) -> Self:
        if problems := senseless_costs(dict(self)):
            raise ValueError(" ".join(problems))
        return self


class RowCostRule(DecisionRule):
    """A row alarms when the expected saving, at the row's own costs, is at least `min_saving`."""

    code = "by_row_costs"
    costs: StoredCosts
    min_saving: float = 0.0

    def reaches(self, inputs: RuleInputs) -> Bools:
        return self.savings(inputs) >= self.min_saving

    def savings(self, inputs: RuleInputs) -> Floats:
        """What an alarm on each row is expected to save."""
        return RowCosts.of(self.costs, inputs.numbers).expected_saving(self.probabilities(inputs))

    @property
    def cost_columns(self) -> tuple[str, ...]:
        return tuple(cost for _, cost in self.costs if isinstance(cost, str))

    def check(self, numbers: Mapping[str, Floats]) -> None:
        costs = RowCosts.of(self.costs, numbers)
        for name, cost in (("a false alarm", costs.false_alarm), ("a miss", costs.miss)):
            cost = np.asarray(cost)
            refuse_where(cost < 0, cost, f"the cost of {name}", "is negative")


class QueueRule(RowCostRule):
    """In each period, the rows of the largest expected saving alarm, if they save anything."""

    code = "by_queue"
    queue: Queue
    at_random: bool = False
    """True for the stand-in for having no model, which fills the places whatever the scores."""

    def reaches(self, inputs: RuleInputs) -> Bools:
        alarms = np.zeros(len(inputs.score), dtype=bool)
        worth = np.flatnonzero(~alarms if self.at_random else self.savings(inputs) > 0)
        alarms[worth] = self.ranks(inputs, worth) <= self.queue.places
        return alarms

    def ranks(self, inputs: RuleInputs, rows: Ints) -> Ints:
        """The place of each of some rows, among those of them that are in its period."""
        assert inputs.time is not None
        # With flat costs the saving rises with the score, and calibration would only add ties.
        priority = inputs.score[rows]
        if self.at_random:
            priority = np.zeros(len(rows))
        elif self.cost_columns:
            priority = self.savings(inputs)[rows]
        periods = self.queue.periods(inputs.time[rows])
        return ranks(periods, priority, lambda tied: inputs.tie_break(rows[tied]))


@dataclass(frozen=True)
class CascadeThresholds:
    """A row whose score reaches `escalate_at` alarms if its second score reaches `alarm_at`."""

    escalate_at: float
    alarm_at: float


class CascadeRule(DecisionRule):
    """A cheap first score picks the rows that an expensive second score decides."""

    code = "by_cascade"
    cascade: CascadeThresholds

    def reaches(self, inputs: RuleInputs) -> Bools:
        escalated = self.escalates(inputs.score)
        if inputs.second_score is not None:
            return escalated & (inputs.second_score >= self.cascade.alarm_at)
        if escalated.any():
            raise InputError("The live decision is a cascade. Keep cascade in the policy.")
        return escalated

    def escalates(self, score: Floats) -> Bools:
        return score >= self.cascade.escalate_at


class SegmentRule(DecisionRule):
    """A row alarms when its raw score reaches the threshold of its segment."""

    code = "by_segment"
    segments: Segments

    def reaches(self, inputs: RuleInputs) -> Bools:
        assert inputs.segments is not None
        codes, values = inputs.segments
        return inputs.score >= self.segments.thresholds_of(values)[codes]

    def probabilities(self, inputs: RuleInputs) -> Floats:
        assert inputs.segments is not None and inputs.calibrator is not None
        (codes, values), calibrator = inputs.segments, inputs.calibrator
        shifts = self.segments.shifts_of(values)[codes]
        return calibrator.predict(shifted(inputs.score, shifts, calibrator.score_type))

    @property
    def segment_column(self) -> str:
        return self.segments.column


class ActionRule(DecisionRule):
    """A row gets the action whose expected cost is least, under the calibrated probabilities."""

    code = "by_actions"
    actions: ActionPlan

    def reaches(self, inputs: RuleInputs) -> Bools:
        raise InputError("This decision takes actions, and has no alarms. Use its decide.")

    def choices(self, inputs: RuleInputs) -> Ints:
        """For each row, an index into the actions."""
        if len(self.actions.names) == 1:
            return np.zeros(inputs.score.size, dtype=np.int8)
        return np.concatenate([*map(self.actions.cheapest, self.by_class(inputs))])

    def probabilities(self, inputs: RuleInputs) -> Floats:
        """The calibrated probabilities. With a score for each class, each class has a column."""
        if self.actions.calibrator is None:
            return super().probabilities(inputs)
        return np.hstack([*self.by_class(inputs)]).T

    def by_class(self, inputs: RuleInputs) -> Iterator[Floats]:
        """Yield the probabilities for one block of rows at a time. The first axis is the class."""
        for start in range(0, inputs.score.size or 1, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            if (calibrator := self.actions.calibrator) is not None:
                yield calibrator.predict(np.array([each[rows] for each in inputs.class_scores]))
            else:
                assert inputs.calibrator is not None
                positive = inputs.calibrator.predict(inputs.score.reshape(-1)[rows])
                yield np.array([1 - positive, positive])


class PredictionRule(DecisionRule):
    """A regression's predictions are used as they are, and nothing alarms."""

    code = "never"
    constant: float | None = None
    """A constant that replaces the model's predictions, as a baseline with no model."""

    def reaches(self, inputs: RuleInputs) -> Bools:
        raise InputError("A regression has no alarms to decide. Use the model's predictions.")

    def predictions(self, score: Floats) -> Floats:
        return score if self.constant is None else np.full(len(score), self.constant)


def rule_at(threshold: float, escalate_at: float | None = None) -> DecisionRule:
    """The rule for a threshold (`inf`: never alarm). `escalate_at` makes it a cascade."""
    if math.inf in (threshold, escalate_at):
        return NeverRule()
    if escalate_at is None:
        return ThresholdRule(threshold=threshold)
    return CascadeRule(cascade=CascadeThresholds(float(escalate_at), float(threshold)))


_RULES = (ThresholdRule, NeverRule, RowCostRule, QueueRule, CascadeRule, SegmentRule, ActionRule)
_ALARM_RULES = {rule.code: rule for rule in _RULES}
_UNUSED = {"threshold": None, "costs": None, "min_saving": 0.0, "cascade": None, "constant": None}
"""Every stored decision has these keys. A key has this value if the rule does not use it."""


def split_off_rule(stored: Mapping[str, Any]) -> tuple[DecisionRule, dict[str, Any]]:
    """The rule that a stored decision describes, and the decision's other keys."""
    others = dict(stored)
    code = others.pop("alarm", ThresholdRule.code)
    if not isinstance(code, str) or code not in _ALARM_RULES:
        raise ValueError(f"alarm is {code!r}, and must be one of {', '.join(_ALARM_RULES)}")
    rule: type[DecisionRule] = _ALARM_RULES[code]
    if rule is NeverRule and stored.get("kind") == "regression":
        rule = PredictionRule
    own = {key: others.pop(key) for key in rule.model_fields if key in others}
    for key, unused in _UNUSED.items():
        if others.pop(key, unused) != unused:
            raise ValueError(f"{key} does not go with alarm {code}")
    return rule.model_validate(own), others


def stored_keys(rule: DecisionRule) -> dict[str, Any]:
    """The keys by which a stored decision describes its rule."""
    return {"alarm": rule.code} | _UNUSED | rule.to_dict()
