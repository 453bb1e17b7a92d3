"""From what a model returns to one score for each row, which is never a class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from opmetrics.decision.decision import Decision, class_columns, is_graded
from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibrators import ScoreType
from opmetrics.names import find_name, fold, label_key
from opmetrics.serving.categories import is_number

PositiveLabel = str | Sequence[str] | None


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

    def shape(self, rows: int) -> tuple[int, ...]:
        return (rows, len(self.classes)) if self.classes else (rows,)

    def as_columns(self, scores: Floats, column: str) -> dict[str, Floats]:
        """The scores by their columns, where one score alone goes under `column`."""
        if not self.classes:
            return {column: scores}
        return dict(zip(self.classes.values(), scores.T, strict=True))


@dataclass(frozen=True)
class OutputReader:
    """Reads the output of the model that messages call `uri`."""

    uri: str
    wanted: Output

    def of_probabilities(self, probabilities: Any, classes: Sequence[Any]) -> Floats:
        """The positive class's share of an array with a column for each class, or each one's."""
        if self.wanted.classes:
            return self._of_each_class(probabilities, classes)
        positive = self._positive_among(classes)
        scores: Floats = np.asarray(probabilities, dtype=np.float64)[:, positive].sum(axis=1)
        return scores if len(positive) == 1 else scores.clip(max=1)

    def of_margins(self, margins: Any, classes: Sequence[Any]) -> Floats:
        """A classifier's margins, turned towards the positive class."""
        if self.wanted.classes:
            is_one = np.ndim(margins) == 1
            each = np.column_stack([np.zeros(len(margins)), margins]) if is_one else margins
            return self._of_each_class(each, classes)
        values, positive = np.asarray(margins, dtype=np.float64), self._positive_among(classes)
        if len(positive) > 1:
            raise self.gives_no("one margin for several positive classes")
        if values.ndim == 2:
            return values[:, positive[0]]
        return values if positive[0] else -values

    def of_prediction(self, output: Any) -> Floats:
        """The scores in what any other model's `predict` returned."""
        if self.wanted.classes:
            return self._of_each_class(*self._class_columns_in(output))
        classes = self.classes_in(output)
        if isinstance(output, pd.DataFrame) and self.wanted.column in output:
            output = output[self.wanted.column]
        values = np.asarray(output)
        values = values.ravel() if values.shape[1:] == (1,) else values
        if self.wanted.is_number:
            return values.astype(np.float64)
        if values.ndim == 2 and (values.shape[1] == 2 or _are_distributions(values)):
            names = output.columns if isinstance(output, pd.DataFrame) else range(values.shape[1])
            self._refuse_labels(values[:, self._positive_among(list(names))[0]])
            values = self.of_probabilities(values, list(names))
        else:
            self._refuse_labels(values)
        scores = values.astype(np.float64)
        if classes is not None:
            self._refuse_confidences(scores, classes)
        return scores

    def classes_in(self, output: Any) -> "pd.Series[Any] | None":
        """The predicted classes, if the output has them beside the scores."""
        if self.wanted.is_number or self.wanted.classes:
            return None
        if isinstance(output, pd.DataFrame) and self.wanted.column in output:
            for name, column in output.drop(columns=self.wanted.column).items():
                is_named = any(word in fold(name) for word in ("label", "class", "pred"))
                if is_named and (column.dtype.kind != "f" or (column % 1 == 0).all()):
                    return column
        elif isinstance(output, np.ndarray) and output.shape[1:] == (2,):
            first = output[:, 0]
            if (
                output.dtype.kind == "f"
                and (first % 1 == 0).all()
                and not _are_distributions(output)
            ):
                return pd.Series(first)
        return None

    def gives_no(self, what: str) -> InputError:
        whose = "each class's" if self.wanted.classes else "the positive class's"
        return InputError(
            f"{self.uri} gives no {what}. Check score_type, or log a model whose predict returns "
            f"{whose} probability."
        )

    def _class_columns_in(self, output: Any) -> tuple[Any, Sequence[Any]]:
        """The columns of a prediction that are scores, and the class of each."""
        wanted = self.wanted.classes
        if not isinstance(output, pd.DataFrame):
            return output, range(np.shape(output)[-1])
        if set(wanted.values()) <= set(output.columns):
            return output[[*wanted.values()]], [*wanted]
        named = [name for name in output.columns if find_name(name, [*wanted])]
        return (output[named], named) if len(named) == len(wanted) else (output, [*output.columns])

    def _of_each_class(self, scores: Any, classes: Sequence[Any]) -> Floats:
        """Classes that are only numbered, where the policy's are not, are in the policy's order."""
        values, keys = np.asarray(scores), [*map(label_key, classes)]
        if values.ndim != 2 or values.dtype.kind != "f":
            raise self.gives_no("score for each class")
        wanted = [*map(label_key, self.wanted.classes)]
        if sorted(keys) == sorted(wanted):
            return values[:, [*map(keys.index, wanted)]].astype(np.float64)
        if keys == [*map(str, range(len(wanted)))] and not any(map(is_number, self.wanted.classes)):
            return values.astype(np.float64)
        raise InputError(
            f"{self.uri} has the classes {', '.join(map(str, classes))}, and the policy has "
            f"{', '.join(self.wanted.classes)}. Name the model's own in columns.scores."
        )

    def _refuse_labels(self, values: Any) -> None:
        kind, decision = values.dtype.kind, self.wanted.decision
        if kind not in "biuf":
            are_labels = True
        elif decision is None:
            distinct = np.unique(values)
            are_labels = len(distinct) <= 2 and (distinct % 1 == 0).all()
        else:
            # Integers are scores only where the decision is known to be for whole numbers.
            has_knots = decision.calibrator is not None and decision.calibrator.knots is not None
            is_whole = not is_graded(decision) and (has_knots or decision.score_type == "score")
            are_labels = kind != "f" and not is_whole
        if are_labels:
            raise self.gives_no("scores, only hard labels")

    def _refuse_confidences(self, scores: Floats, classes: "pd.Series[Any]") -> None:
        """Refuse the probability of whichever class was predicted, in place of the positive's."""
        decision = self.wanted.decision
        if decision is not None and decision.features is not None:
            return  # the gate made this check on a whole table
        ranges = (
            pd.Series(scores).groupby(classes.to_numpy()).agg(["min", "max"]).sort_values("min")
        )
        if scores.min() < 1 / max(len(ranges), 2) or scores.max() > 1:
            return
        overlap = (ranges["min"].to_numpy()[1:] < ranges["max"].to_numpy()[:-1]).any()
        positive = self._positive_keys()
        is_comparable = all(is_number(name) == is_number(positive[0]) for name in ranges.index)
        has_negative = is_comparable and any(label_key(n) not in positive for n in ranges.index)
        if overlap or (has_negative and scores.min() >= 0.5) or (not decision and len(ranges) == 1):
            raise InputError(
                f"{self.uri} returns a predicted class and a score that is high for negative rows "
                "too, so that is its confidence in whichever class it predicts. Make it return the "
                "positive class's probability alone, or a column for each class."
            )

    def _positive_keys(self) -> list[str]:
        label = self.wanted.positive_label or "1"
        return [label_key(each) for each in ([label] if isinstance(label, str) else label)]

    def _positive_among(self, classes: Sequence[Any]) -> list[int]:
        keys, positive = list(map(label_key, classes)), self._positive_keys()
        if absent := [key for key in positive if key not in keys]:
            raise InputError(
                f"{self.uri} has the classes {', '.join(map(str, classes))}, and none is "
                f'"{absent[0]}". Correct positive_label, or make it return that class\'s score.'
            )
        return sorted({keys.index(key) for key in positive})


def _are_distributions(values: Any) -> bool:
    """Whether each row is a probability for each class."""
    if values.dtype.kind != "f" or (values < 0).any():
        return False
    return bool(np.allclose(values.sum(axis=1), 1, atol=0.01))
