"""`Decision`, which turns a model's scores into alarms, in production and in the evaluation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    InstanceOf,
    PlainSerializer,
    PlainValidator,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from opmetrics.decision.actions import ActionPlan
from opmetrics.decision.inputs import are_class_labels, by_name, column, distinct_codes, has_columns
from opmetrics.decision.queue import Queue, id_hash
from opmetrics.decision.rules import (
    ActionRule,
    CascadeRule,
    CascadeThresholds,
    DecisionRule,
    QueueRule,
    RowCostRule,
    RuleInputs,
    SegmentRule,
    ThresholdRule,
    rule_at,
    split_off_rule,
    stored_keys,
)
from opmetrics.decision.segments import Segments
from opmetrics.decision.stream import EpisodeRules, OnlineDecider, Step
from opmetrics.decision.times import read_dates, read_times
from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools, Floats, Ints, as_finite, as_floats
from opmetrics.metrics.calibrators import Calibrator, ScoreType, as_scores
from opmetrics.metrics.episodes import (
    AT_ONCE,
    Paging,
    Persistence,
    parse_persistence,
    series_order,
    series_starts,
    stretch_starts,
)
from opmetrics.stored import Stored, Strict

Scores = Any
"""Raw scores, or a DataFrame or mapping with the columns that the policy named."""

KindName = Literal["classification", "events", "regression", "actions"]

CLASS_COLUMN = "scores."
"""In a decision's `columns`, the prefix of a class that has a score of its own."""

_LATER_KEYS = ("graded", "features", "scoring")


class Decision(Stored, Strict):
    """How one model version's scores become alarms or actions: a calibrator and a rule.

    Get one from `load_decision`, or from a result's `challenger.decision`. It is immutable, and
    `to_json` gives all of it.

    Attributes:
        version: The model version that it was fitted for. None outside a registry.
        model_uri: `models:/NAME/VERSION` of that version.
        threshold: A row alarms when its raw score is at least this. None where no one number
            serves: with costs for each row, segments, a queue, a cascade, actions, a regression,
            or never alarming.
        actions: For `kind: actions`, their `names` and `surcharges`, and the `classes` in the order
            of the scores. Otherwise None.
        segments: With `threshold.by`, its `column`, each segment's entry in `thresholds`, and the
            `common` one. Otherwise None.
        queue: With `threshold.top`, its `places`, the `hours` of a period and the `timezone`.
            Otherwise None.
        cascade: A cascade's `escalate_at` and `alarm_at`, and otherwise None.
        persistence: `k` and `n`, where a row alarms when k of its entity's last n rows reach the
            threshold.

    Example:
        >>> Decision(rule="fixed", threshold=0.25).decide([0.25, 0.1])
        array([ True, False])
    """

    kind: KindName = "classification"
    model: str | None = None
    version: int | None = None
    rule: str
    """How the threshold was chosen, such as `min_cost` or `fixed`."""
    decision_rule: InstanceOf[DecisionRule]
    """The rule. Its fields are stored as keys of the decision, and the constructor takes them."""
    score_type: ScoreType = "probability"
    calibrator: Calibrator | None = None
    persistence: Annotated[Persistence, PlainValidator(parse_persistence), PlainSerializer(str)] = (
        AT_ONCE
    )
    paging: Paging | None = None
    columns: dict[str, str] = {"score": "score"}
    """The name of each column that the decision reads from a frame."""
    graded: bool = False
    """True if the decision was fitted on fractional scores, and its calibrator does not show so."""
    features: tuple[str, ...] | None = None
    """The feature columns that the gate gave the model, if serving needs to know them."""
    scoring: str | None = None
    """The release whose scoring it needs, if an earlier one would give the model other scores.

    A server of an earlier release does not know this key, and so refuses the decision.
    """

    @property
    def model_uri(self) -> str | None:
        return None if self.version is None else f"models:/{self.model}/{self.version}"

    @property
    def threshold(self) -> float | None:
        rule = self.decision_rule
        return rule.threshold if isinstance(rule, ThresholdRule) else None

    @property
    def cascade(self) -> CascadeThresholds | None:
        rule = self.decision_rule
        return rule.cascade if isinstance(rule, CascadeRule) else None

    @property
    def queue(self) -> Queue | None:
        rule = self.decision_rule
        return rule.queue if isinstance(rule, QueueRule) else None

    @property
    def segments(self) -> Segments | None:
        rule = self.decision_rule
        return rule.segments if isinstance(rule, SegmentRule) else None

    @property
    def actions(self) -> ActionPlan | None:
        rule = self.decision_rule
        return rule.actions if isinstance(rule, ActionRule) else None

    def decide(self, scores: Scores) -> NDArray[Any]:
        """Say whether each row alarms or, for `kind: actions`, which action it gets.

        A persistence rule sees only these rows. For rows that arrive over time, use `stream`.
        A queue ranks only these rows, so each call must hold whole periods.

        Args:
            scores: The model's raw scores, or a DataFrame or mapping with the columns that the
                policy named. Costs for each row, segments, a queue, a cascade and a persistence
                rule need columns. An array with a score for each class has them in the order
                of `actions.classes`.

        Returns:
            One boolean, or one action's name, for each row, in the order given.

        Raises:
            InputError: A score is missing or impossible, a column is absent, or the decision is
                a regression's. Or the scores are class labels: an array or Series of booleans or
                integers that are all 0 or 1, for a decision that was fitted on graded scores.

        Example:
            >>> decision = Decision(rule="fixed", threshold=0.5, columns={"score": "p_defect"})
            >>> decision.decide({"p_defect": [0.2, 0.9]}).tolist()
            [False, True]
        """
        scores = self._by_name(scores)
        if isinstance(rule := self.decision_rule, ActionRule):
            return np.array(rule.actions.names)[rule.choices(self._inputs(scores))]
        reached = self._reaches(scores)
        if self.persistence == AT_ONCE:
            return reached
        entity: Ints = np.zeros(len(reached), dtype=np.intp)
        if "entity" in self.columns:
            entity, _ = distinct_codes(column(scores, self.columns["entity"]), "entity")
        time = read_times(column(scores, self.columns["time"]))
        rows = slice(None) if (order := series_order(entity, time)) is None else order
        max_gap = None if self.paging is None else self.paging.max_gap
        starts = stretch_starts(time[rows], series_starts(entity[rows]), max_gap)
        reached[rows] = self.persistence.alarms(reached[rows], starts)
        return reached

    def probability(self, scores: Scores) -> Floats:
        """Give the calibrated probability of each row, at the deployed base rate.

        Args:
            scores: As for `decide`. Only the score is read, and any segment.

        Returns:
            One probability of the positive class for each row. With a score for each class, a
            column of them for each of `actions.classes`.

        Raises:
            InputError: A score is missing, impossible or a class label, or the decision has no
                calibrator.

        Example:
            >>> calibrator = {"method": "none", "score_type": "logit"}
            >>> decision = Decision(
            ...     rule="fixed", threshold=0, score_type="logit", calibrator=calibrator
            ... )
            >>> decision.probability([0.0]).tolist()
            [0.5]
        """
        if self.calibrator is None and not class_columns(self):
            raise InputError(
                "This decision has no calibrator, so its scores have no probability. "
                "Derive one with calibration: auto."
            )
        return self.decision_rule.probabilities(self._inputs(self._by_name(scores)))

    def rank(self, scores: Scores) -> Ints:
        """Give each row's place in its period's queue, from 1 for the one to look at first.

        Args:
            scores: As for `decide`, in whole periods.

        Returns:
            One rank for each row, in the order given. Rows that do not alarm have one too.

        Raises:
            InputError: As for `decide`, or the decision is no queue.

        Example:
            >>> import opmetrics, pandas as pd
            >>> rows = {"label": [0, 1], "score": [0.4, 0.8], "at": ["2026-03-04"] * 2}
            >>> keys = {"costs": {"false_positive": 1, "false_negative": 9}, "calibration": "none"}
            >>> keys |= {"columns": {"time": "at"}, "threshold": {"top": "1 per day"}}
            >>> queue = opmetrics.evaluate(keys, pd.DataFrame(rows)).challenger.decision
            >>> queue.rank(rows).tolist(), queue.decide(rows).tolist()
            ([2, 1], [False, True])
        """
        if not isinstance(rule := self.decision_rule, QueueRule):
            raise InputError("Only a queue ranks rows. Set threshold.top, or sort by the score.")
        inputs = self._all_inputs(self._by_name(scores))
        return rule.ranks(inputs, np.arange(len(inputs.score)))

    def escalate(self, scores: Scores) -> Bools:
        """Say which rows need a cascade's second score. `decide` reads it on those alone.

        Args:
            scores: As for `decide`. Only the first score is read.

        Returns:
            One boolean for each row. All are false if the decision is no cascade.

        Raises:
            InputError: A score is missing, impossible or a class label.

        Example:
            >>> cascade = {"escalate_at": 0.1, "alarm_at": 0.6}
            >>> decision = Decision(rule="fixed", alarm="by_cascade", cascade=cascade)
            >>> decision.escalate([0.05, 0.2]).tolist()
            [False, True]
        """
        return self.decision_rule.escalates(self._score(self._by_name(scores)))

    def stream(self) -> OnlineDecider:
        """Apply this decision to one row at a time, keeping the recent rows of each entity.

        Returns:
            A new object with `update(row, entity=, time=)` and `forget(entity)`.

        Example:
            >>> decision = Decision(kind="events", rule="fixed", threshold=0.5, persistence="2/3")
            >>> stream, scores = decision.stream(), [0.9, 0.1, 0.8, 0.7]
            >>> [stream.update(s, entity="pump", time=t).page for t, s in enumerate(scores)]
            [False, False, True, False]
        """
        if self.queue is not None:
            raise InputError(
                f"A queue ranks a whole {self.queue.period} of rows, so it cannot decide one at a "
                "time. Pass whole periods to decide, or use threshold.alert_budget for a stream."
            )
        episodes = EpisodeRules(self.persistence, self.paging or Paging(), self.columns)
        return OnlineDecider(self._step, episodes if self.kind == "events" else None)

    def _by_name(self, scores: Scores) -> Scores:
        if isinstance(scores, float | dict | np.ndarray):  # the usual cases, kept quick
            return scores
        names = (*self.columns.values(), *class_columns(self), *context_columns(self))
        return by_name(scores, names)

    def _step(self, row: Any, entity: object) -> Step:
        """Decide one row without regard to earlier rows."""
        if (plan := self.actions) is not None:
            action = str(_only(self.decide(row)))
            return Step(action != plan.names[0], action != plan.names[0], action)
        row = self._by_name(row)
        # Where each entity is a segment, a row that comes with its entity needs no such column.
        segment = self.decision_rule.segment_column
        if entity is not None and segment is not None and segment == self.columns.get("entity"):
            row = {**(row if has_columns(row) else {self.columns["score"]: row}), segment: entity}
        reached = bool(_only(self._reaches(row)))
        return Step(reached, reached)

    def _reaches(self, scores: Scores) -> Bools:
        """Whether each row would alarm if there were no persistence rule."""
        return np.asarray(self.decision_rule.reaches(self._all_inputs(scores)))

    def _all_inputs(self, scores: Scores) -> RuleInputs:
        """What a rule needs for its alarms, which is more than a probability needs."""
        rule, inputs, second = self.decision_rule, self._inputs(scores), None
        numbers = {name: as_finite(column(scores, name), name) for name in rule.cost_columns}
        rule.check(numbers)
        if self.queue is not None:
            inputs = self._with_periods(inputs, scores)
        if (escalated := rule.escalates(inputs.score)).any():  # the others need no second score
            name = self.columns["second_score"]
            second = np.where(escalated, as_floats(column(scores, name), name), 0.0)
            second = as_scores(as_finite(second, name), self.score_type)
        return replace(inputs, second_score=second, numbers=numbers)

    def _with_periods(self, inputs: RuleInputs, scores: Scores) -> RuleInputs:
        time = read_dates(column(scores, name := self.columns["time"]))
        if time.shape != inputs.score.shape:
            raise InputError(f'"{name}" must have one date for each score, in whole periods.')
        try:
            ids = np.asarray(column(scores, self.columns["id"]), dtype=object)
        except (KeyError, InputError):  # ties then go by position
            return replace(inputs, time=time)

        def hashes(rows: Ints) -> NDArray[np.uint64]:
            return np.array([*map(id_hash, ids[rows])], dtype=np.uint64)

        return replace(inputs, time=time, tie_break=hashes)

    def _inputs(self, scores: Scores) -> RuleInputs:
        if (plan := self.actions) is not None and (columns := class_columns(self)):
            self._refuse_class_labels(scores)
            by_class = plan.read(scores, columns)
            return RuleInputs(by_class[0], class_scores=list(by_class))
        score, segments = self._score(scores), None
        if plan is not None and score.ndim > 1:
            raise InputError(f'Pass one score for each row: that of "{plan.classes[1]}".')
        if (name := self.decision_rule.segment_column) is not None:
            codes, values = distinct_codes(column(scores, name), name)
            if len(codes) not in (1, score.size):
                raise InputError(f'"{name}" has {len(codes):,} values for {score.size:,} scores.')
            segments = codes if len(codes) > 1 else codes.reshape(-1 if score.ndim else ()), values
        return RuleInputs(score, self.calibrator, segments=segments)

    def _score(self, scores: Scores) -> Floats:
        given = column(scores, self.columns["score"]) if has_columns(scores) else scores
        self._refuse_class_labels(given)
        score = as_scores(given, self.score_type)
        if score.ndim > 1 and score.size != len(score):
            raise InputError(
                f"The scores have the shape {score.shape}, and this decision takes one for each "
                "row. Pass the positive class's score alone, such as predict_proba(rows)[:, 1]."
            )
        return score

    def _refuse_class_labels(self, given: Any) -> None:
        if are_class_labels(given) and is_graded(self):
            raise InputError(
                "The scores are booleans or integers that are all 0 or 1, like the class labels of "
                f"a classifier's predict, but the decision for {self.model_uri or 'this model'} "
                "was fitted on graded scores. Use opmetrics.load_model, or pass the positive "
                "class's score, such as its column of predict_proba. If these really are scores, "
                "pass them as floats."
            )

    @model_validator(mode="before")
    @classmethod
    def _gather_rule(cls, keys: Any) -> Any:
        if not isinstance(keys, Mapping) or isinstance(keys.get("decision_rule"), DecisionRule):
            return keys
        rule, others = split_off_rule(keys)
        return {"decision_rule": rule} | others

    @model_validator(mode="after")
    def _rule_has_its_calibrator(self) -> Self:
        rule = self.decision_rule
        reads_scores = not (isinstance(rule, QueueRule) and rule.at_random)
        if isinstance(rule, RowCostRule) and reads_scores and self.calibrator is None:
            raise ValueError(f"alarm {rule.code} needs a calibrator")
        if (plan := self.actions) is not None:
            named = set(class_columns(self)) == set(plan.classes)
            if not (named if plan.calibrator else self.calibrator and not class_columns(self)):
                raise ValueError("alarm by_actions needs a calibrator, and its columns of scores")
        return self

    @model_serializer(mode="wrap")
    def _spread_rule(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        for key, value in handler(self).items():
            keys |= stored_keys(self.decision_rule) if key == "decision_rule" else {key: value}
        # Release 0.1 refuses keys that it does not know, so these are written only where needed.
        if self.paging is not None and self.paging.max_gap is None and keys.get("paging"):
            keys["paging"].pop("max_gap", None)
        return {key: value for key, value in keys.items() if value or key not in _LATER_KEYS}


def class_columns(decision: Decision) -> dict[str, str]:
    """Each class's column, for a decision that reads a score for each. Otherwise empty."""
    classes = decision.actions.classes if decision.actions else ()
    named = decision.columns
    return {name: named[key] for name in classes if (key := CLASS_COLUMN + name) in named}


def context_columns(decision: Decision) -> list[str]:
    """The columns that a decision reads beside the model's scores."""
    rule, named = decision.decision_rule, decision.columns
    keys = ["second_score"] * (decision.cascade is not None)
    keys += ["entity", "time"] * (decision.persistence != AT_ONCE)
    keys += ["time", "id"] * (decision.queue is not None)
    columns = [*rule.cost_columns, rule.segment_column, *map(named.get, keys)]
    return [*dict.fromkeys(filter(None, columns))]


def _only(decided: NDArray[Any]) -> Any:
    if decided.size != 1:
        raise InputError(
            f"A stream takes one row at a time, and this has {decided.size} scores. Pass the "
            "positive class's score alone."
        )
    return decided.item()


def is_graded(decision: Decision) -> bool:
    """Whether the decision is known to have been fitted on scores that are not all whole numbers.

    The knots of an isotonic calibrator are scores of the calibration rows.
    """
    knots = decision.calibrator.knots if decision.calibrator else None
    return decision.graded or (knots is not None and any(score % 1 for score in knots.scores))


def with_rule(decision: Decision, rule: DecisionRule) -> Decision:
    """A copy of the decision with another rule."""
    return decision.model_copy(update={"decision_rule": rule})


def with_threshold(
    decision: Decision, threshold: float, escalate_at: float | None = None
) -> Decision:
    """A copy with another threshold (`inf`: never alarm). `escalate_at` makes it a cascade."""
    return with_rule(decision, rule_at(threshold, escalate_at))
