"""From whatever a model returns to one score for each row, which is never a class."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opmetrics.decision.decision import Decision, class_columns, is_graded
from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibrators import ScoreType
from opmetrics.names import find_name, fold, label_key
from opmetrics.serving.categories import is_number
from opmetrics.serving.method import ScoringMethod

PositiveLabel = str | Sequence[str] | None

_USUAL_COLUMNS = ("score", "probability", "yhat", "prediction")
"""Where an output has none of the policy's name, the first of these holds the scores."""
_CLASS_PREFIX = re.compile(r"^(label|class|probability|proba|prob|p)_")
_LEAST_ROWS_TO_TELL = 100
_BY_SIGN = {"negative": "0", "positive": "1"}


@dataclass(frozen=True)
class Output:
    """What a model is to give."""

    is_number: bool
    """Whether that is the predicted value itself, and not a class's score."""
    score_type: ScoreType
    column: str
    positive_label: PositiveLabel
    decision: Decision | None = None
    """In serving, the live decision. The rows of one call are then too few to judge a model by."""
    classes: Mapping[str, str] = field(default_factory=dict)
    """Where each class is to have a score, its column. The scores then have a column for each."""

    @classmethod
    def for_decision(cls, decision: Decision, positive_label: PositiveLabel) -> Self:
        is_number, classes = decision.kind == "regression", class_columns(decision)
        column = decision.columns.get("score", "score")
        return cls(is_number, decision.score_type, column, positive_label, decision, classes)

    @cached_property
    def positive_keys(self) -> list[str]:
        label = self.positive_label or "1"
        return [label_key(each) for each in ([label] if isinstance(label, str) else label)]

    def shape(self, rows: int) -> tuple[int, ...]:
        return (rows, len(self.classes)) if self.classes else (rows,)

    def as_columns(self, scores: Floats, column: str) -> dict[str, Floats]:
        """The scores by their columns, where one score alone goes under `column`."""
        if not self.classes:
            return {column: scores}
        return dict(zip(self.classes.values(), scores.T, strict=True))


class Reading(NamedTuple):
    """What was read from one output."""

    scores: NDArray[Any]
    may_be_labels: bool = False
    """Whether they came from a `predict`, which may give classes and not scores."""
    predicted: NDArray[Any] | None = None
    """The predicted class of each row, if the output has it beside the scores."""
    by_order: bool = False
    """Whether the model only numbers its classes, so that their order had to be assumed."""
    row_keys: tuple[str, ...] = ()
    """The inputs that the output repeated, by which its rows were put back in order."""


@dataclass(frozen=True)
class OutputReader:
    """Reads the output of the model that messages call `uri`."""

    uri: str
    wanted: Output
    method: ScoringMethod

    def of_probabilities(self, probabilities: Any, classes: Sequence[Any]) -> Reading:
        """The positive class's share of an array with a column for each class, or each one's."""
        if self.wanted.classes:
            return self._of_each_class(probabilities, classes)
        positive, by_order = self._positive_among(classes)
        scores = np.asarray(probabilities, dtype=np.float64)[:, positive].sum(axis=1)
        return Reading(scores if len(positive) == 1 else scores.clip(max=1), by_order=by_order)

    def of_margins(self, margins: Any, classes: Sequence[Any]) -> Reading:
        """One margin for two classes, turned towards the positive one, or a margin for each class.

        The logit of one class among several is its margin less the log-sum-exp of the others.
        """
        values = np.asarray(margins, dtype=np.float64)
        each = np.column_stack([np.zeros(len(values)), values]) if values.ndim == 1 else values
        if self.wanted.classes:
            return self._of_each_class(each, classes)
        positive, by_order = self._positive_among(classes)
        if values.ndim == 2 and (self.method.is_old or self.wanted.score_type != "logit"):
            if len(positive) > 1:
                raise self.gives_no("one margin for several positive classes")
            return Reading(values[:, positive[0]], by_order=by_order)
        ours, others = each[:, positive], np.delete(each, positive, axis=1)
        logits = np.logaddexp.reduce(ours, axis=1) - np.logaddexp.reduce(others, axis=1)
        return Reading(logits, by_order=by_order)

    def of_prediction(self, output: Any, given: pd.DataFrame) -> Reading:
        """The scores in what a model's `predict` returned for the rows `given`."""
        table = _as_table(output)
        if not isinstance(table, pd.DataFrame):
            return self._of_table(table)
        if keys := self._repeated_inputs(table, given):
            asked, returned = (_order([each[name] for name in keys]) for each in (keys, table))
            table = table.iloc[returned[np.argsort(asked)]].drop(columns=[*keys])
        has_scores = self._score_column(table) or len(self._named_classes(table)[0]) > 1
        return self._of_table(table if has_scores else _unnested(table))._replace(row_keys=(*keys,))

    def refuse_labels(self, reading: Reading) -> None:
        """Refuse predicted classes, and the confidence in them, in place of scores."""
        if not reading.may_be_labels:
            return
        values, decision = reading.scores, self.wanted.decision
        if values.dtype.kind not in "biuf":
            are_labels = True
        elif decision is None:
            distinct = np.unique(values)
            are_labels = len(distinct) <= 2 and bool((distinct % 1 == 0).all())
        else:
            # Integers are scores only where the decision is known to be for whole numbers.
            has_knots = decision.calibrator is not None and decision.calibrator.knots is not None
            is_whole = not is_graded(decision) and (has_knots or decision.score_type == "score")
            are_labels = values.dtype.kind != "f" and not is_whole
        if are_labels:
            raise self.gives_no("scores, only hard labels")
        was_checked = decision is not None and self.method.inputs is not None  # on a whole table
        if reading.predicted is not None and not was_checked:
            self._refuse_confidences(values, reading.predicted)

    def gives_no(self, what: str) -> InputError:
        whose = "each class's" if self.wanted.classes else "the positive class's"
        return InputError(
            f"{self.uri} gives no {what}. Check score_type, or log a model whose predict returns "
            f"{whose} probability."
        )

    def _of_table(self, table: pd.DataFrame | NDArray[Any]) -> Reading:
        if self.wanted.classes and isinstance(table, pd.DataFrame):
            columns, classes = self._named_classes(table)
            return self._of_each_class(table[columns or [*table]], classes or [*table])
        if self.wanted.classes:
            return self._of_each_class(table, range(np.shape(table)[-1]))
        predicted, names = None, None
        if isinstance(table, pd.DataFrame):
            if column := self._score_column(table):
                predicted, table = _predicted_classes(table.drop(columns=column)), table[[column]]
            names = list(table.columns)
        values = np.asarray(table)
        values = values.ravel() if values.shape[1:] == (1,) else values
        if self.wanted.is_number:
            return Reading(values.astype(np.float64))
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            return Reading(values, True, predicted)
        return self._of_columns(values, names or range(values.shape[1]), is_array=names is None)

    def _score_column(self, table: pd.DataFrame) -> str | None:
        """The one column that holds the scores, where one score for each row is wanted."""
        if self.wanted.classes:
            return None
        if self.wanted.column in table:
            return self.wanted.column
        # Beside probabilities for each class, a `prediction` is the class.
        has_shares = any("prob" in fold(name) for name in table)
        usual = [name for name in _USUAL_COLUMNS if not (has_shares and name == "prediction")]
        return next(
            (name for name in usual if name in table and table[name].dtype.kind == "f"), None
        )

    def _named_classes(self, table: pd.DataFrame) -> tuple[list[Any], list[Any]]:
        """The columns of the wanted classes, and the class of each, if all are there."""
        wanted = self.wanted.classes
        if set(wanted.values()) <= set(table.columns):
            return [*wanted.values()], [*wanted]
        named = [name for name in table.columns if find_name(name, [*wanted])]
        return (named, named) if len(named) == len(wanted) else ([], [])

    def _repeated_inputs(self, table: pd.DataFrame, given: pd.DataFrame) -> dict[str, Any]:
        """The inputs that an output repeats, perhaps in another order.

        In a few rows, an output that only shares an input's name may match it by chance. So
        serving takes those that the gate found on its whole table, or else dates alone.
        """
        scores = {self.wanted.column, *self.wanted.classes.values()}
        names = [n for n in table if isinstance(n, str) and n in given and n not in scores]
        if self.method.row_keys is not None:
            names = [name for name in names if name in self.method.row_keys]
        elif self.wanted.decision is not None:
            names = [name for name in names if table[name].dtype.kind == "M"]
        if len(table) != len(given) or len(names) == table.shape[1]:
            return {}
        keys = {name: given[name] for name in names}
        for name, key in keys.items():
            if table[name].dtype.kind == "M" and key.dtype.kind == "O":
                keys[name] = pd.to_datetime(key, format="mixed", errors="coerce")
        return {name: key for name, key in keys.items() if _sorted(key) == _sorted(table[name])}

    def _of_columns(self, values: NDArray[Any], names: Sequence[Any], *, is_array: bool) -> Reading:
        """The scores in a column for each class, or in an array's pair of class and score."""
        are_shares, first = _are_distributions(values), values[:, 0]
        is_pair = is_array and values.shape[1] == 2 and not are_shares and (first % 1 == 0).all()
        if self.wanted.score_type == "logit" and not self.method.is_old:
            is_whole_table = self.wanted.decision is None and len(values) >= _LEAST_ROWS_TO_TELL
            if is_whole_table and is_pair and len(np.unique(first)) == 2:
                raise InputError(
                    f"{self.uri} returns a class beside its logit, in an array that looks like two "
                    "logits. Make it return the logit alone, or a frame that names its columns."
                )
            return self.of_margins(values, names)
        is_judged = self.wanted.decision is None and not (is_pair or self.method.is_old)
        if is_judged and values.dtype.kind == "f" and (values.min() < 0 or values.max() > 1):
            raise InputError(
                f"{self.uri} returns {values.shape[1]} numbers for each row, which are not "
                "probabilities. If they are a logit for each class, set score_type: logit."
            )
        if values.shape[1] != 2 and not are_shares:
            return Reading(values)  # which its shape refuses
        reading = self.of_probabilities(values, names)
        scores = reading.scores if values.dtype.kind == "f" else reading.scores.astype(values.dtype)
        return Reading(scores, True, first if is_pair else None, reading.by_order)

    def _of_each_class(self, scores: Any, classes: Sequence[Any]) -> Reading:
        """Classes that are only numbered, where the policy's are not, are in the policy's order."""
        values, wanted = np.asarray(scores), [*map(label_key, self.wanted.classes)]
        if values.ndim != 2 or values.dtype.kind != "f":
            raise self.gives_no("score for each class")
        keys = _class_keys(classes, wanted)
        if sorted(keys) == sorted(wanted):
            return Reading(values[:, [*map(keys.index, wanted)]].astype(np.float64))
        order = _numbering(keys)
        if len(order) == len(wanted) and not any(map(is_number, self.wanted.classes)):
            return Reading(values[:, order].astype(np.float64), by_order=True)
        raise InputError(
            f"{self.uri} has the classes {', '.join(map(str, classes))}, and the policy has "
            f"{', '.join(self.wanted.classes)}. Name the model's own in columns.scores."
        )

    def _positive_among(self, classes: Sequence[Any]) -> tuple[list[int], bool]:
        """The positions of the positive classes, and whether the order of classes was assumed."""
        positive, labels = self.wanted.positive_keys, self.method.classes
        keys, by_order = _class_keys(classes, positive), False
        # Of two classes, one that has the positive label's number is taken to be that class.
        is_matched = set(positive) <= set(keys) and (
            len(keys) == 2 or {*map(label_key, labels)} == {*keys}
        )
        if not is_matched and len(labels) == len(keys) and _numbering(keys):
            keys, by_order = [label_key(labels[int(key)]) for key in keys], True
        if absent := [key for key in positive if key not in keys]:
            raise InputError(
                f"{self.uri} has the classes {', '.join(map(str, classes))}, and none is "
                f'"{absent[0]}". Correct positive_label, or make it return that class\'s score.'
            )
        return sorted({keys.index(key) for key in positive}), by_order

    def _refuse_confidences(self, scores: Floats, classes: NDArray[Any]) -> None:
        """Refuse the probability of whichever class was predicted, in place of the positive's."""
        ranges = pd.Series(scores).groupby(classes).agg(["min", "max"]).sort_values("min")
        if scores.min() < 1 / max(len(ranges), 2) or scores.max() > 1:
            return
        overlap = (ranges["min"].to_numpy()[1:] < ranges["max"].to_numpy()[:-1]).any()
        positive = self.wanted.positive_keys
        keys = _class_keys(list(ranges.index), positive)
        is_comparable = all(is_number(key) == is_number(positive[0]) for key in keys)
        has_negative = is_comparable and any(key not in positive for key in keys)
        is_one_class = self.wanted.decision is None and len(ranges) == 1
        if overlap or (has_negative and scores.min() >= 0.5) or is_one_class:
            raise InputError(
                f"{self.uri} returns a predicted class and a score that is high for negative rows "
                "too, so that is its confidence in whichever class it predicts. Make it return the "
                "positive class's probability alone, or a score for each class, as a Transformers "
                "pipeline does with top_k=None."
            )


def _as_table(output: Any) -> pd.DataFrame | NDArray[Any]:
    """An output as a frame if its columns have names, and else as an array."""
    output = output.to_pandas() if hasattr(output, "to_pandas") else output
    if isinstance(output, pd.DataFrame):
        return output
    if isinstance(output, Mapping):  # named outputs, of which one may have a column for each class
        rows = {
            name: np.squeeze(each, 1) if np.shape(each)[1:] == (1,) else each
            for name, each in output.items()
        }
        return pd.DataFrame({name: list(cells) for name, cells in rows.items()})
    is_numeric = getattr(getattr(output, "dtype", None), "kind", "O") != "O"
    if is_numeric or not len(cells := list(output)):
        return np.asarray(output)
    if isinstance(cells[0], Mapping):
        return pd.DataFrame(cells)
    if isinstance(cells[0], list) and cells[0] and isinstance(cells[0][0], Mapping):
        return pd.DataFrame([{each["label"]: each["score"] for each in row} for row in cells])
    return np.asarray(cells)


def _unnested(table: pd.DataFrame) -> pd.DataFrame | NDArray[Any]:
    """What a frame's cells hold, where those are a row's scores as a list or as mappings."""
    nested = table.loc[:, [isinstance(cell, Mapping | list | np.ndarray) for cell in table.iloc[0]]]
    if shares := [name for name in nested if "prob" in fold(name)]:
        nested = nested[shares[:1]]
    if nested.shape[1] > 1:
        return _as_table(nested.to_numpy().tolist())
    return _as_table(nested.iloc[:, 0]) if nested.shape[1] else table


def _predicted_classes(others: pd.DataFrame) -> NDArray[Any] | None:
    for name, column in others.items():
        is_named = any(word in fold(name) for word in ("label", "class", "pred"))
        if is_named and (column.dtype.kind != "f" or (column % 1 == 0).all()):
            return column.to_numpy()
    return None


def _class_keys(classes: Sequence[Any], sought: Sequence[str]) -> list[str]:
    """A model's classes as labels are compared. `LABEL_1` is 1, unless that name is sought."""
    keys = [*map(label_key, classes)]
    if set(sought) & set(keys):
        return keys
    return [_BY_SIGN.get(key) or _CLASS_PREFIX.sub("", key) for key in keys]


def _numbering(keys: Sequence[str]) -> list[int]:
    """The position of the class 0, of the class 1 and so on. Empty if they are not numbered so."""
    numbers = [*map(str, range(len(keys)))]
    return [*map(keys.index, numbers)] if sorted(keys) == sorted(numbers) else []


def _sorted(column: "pd.Series[Any]") -> list[str]:
    return sorted(map(str, column))


def _order(columns: Sequence["pd.Series[Any]"]) -> NDArray[np.intp]:
    """The positions that sort some rows. Equal rows keep their order."""
    return np.lexsort([np.array([*map(str, column)]) for column in columns])


def _are_distributions(values: Any) -> bool:
    """Whether each row is a probability for each class."""
    if values.dtype.kind != "f" or (values < 0).any():
        return False
    return bool(np.allclose(values.sum(axis=1), 1, atol=0.01))
