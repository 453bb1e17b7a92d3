"""Chooses the action with the least expected cost for each row."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from opmetrics.decision.inputs import column, has_columns
from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, Ints, as_floats, refuse_where
from opmetrics.metrics.calibrators import ClassCalibrator, are_not_distributions, as_scores
from opmetrics.stored import Strict

_ROUNDING = 1e-12  # of the largest cost; actions that differ by less are tied
_LEAST_ROWS_TO_TELL = 30
_NEAR, _FAR = 0.15, 0.4  # distances between two sets of class shares


class ActionPlan(Strict):
    """The actions, and what each is expected to cost.

    Attributes:
        names: The actions. Of two that are equally cheap, the first is taken.
        classes: The true classes. A single score is the score of the second class.
        costs: For each action, its cost for each class.
        surcharges: What is added to each action's cost so that it stays within its capacity.
        calibrator: Set if each class has a score. A single score uses the decision's calibrator.
        usual: Each class's mean probability on the calibration rows, before calibration.
    """

    names: tuple[str, ...]
    classes: tuple[str, ...]
    costs: tuple[tuple[float, ...], ...]
    surcharges: tuple[float, ...]
    calibrator: ClassCalibrator | None = None
    usual: tuple[float, ...] | None = None

    @property
    def largest_cost(self) -> float:
        return float(np.abs(self.costs).max())

    def expected_costs(self, probabilities: Floats) -> Floats:
        """The expected cost of each action (first axis) on each row, including the surcharges."""
        # Not a matrix product, whose rounding may depend on the number of rows.
        return np.array(
            [
                sum(cost * p for cost, p in zip(costs, probabilities, strict=True)) + surcharge
                for costs, surcharge in zip(self.costs, self.surcharges, strict=True)
            ]
        )

    def cheapest(self, probabilities: Floats) -> Ints:
        expected = self.expected_costs(probabilities)
        is_cheapest = expected <= expected.min(axis=0) + _ROUNDING * self.largest_cost
        chosen = np.zeros(expected.shape[1], dtype=np.int8)
        for action in reversed(range(len(expected))):
            chosen[is_cheapest[action]] = action
        return chosen

    def read(self, given: Any, columns: Mapping[str, str]) -> Floats:
        """Read a caller's scores from `columns`, into an array whose first axis is the class."""
        assert self.calibrator is not None
        if has_columns(given):
            try:
                found = [column(given, columns[name]) for name in self.classes]
            except InputError as absent:
                found = self._by_class_name(given, absent)
            scores = as_floats(found, "scores")
        elif (scores := as_floats(given, "scores").T).shape[:1] != (len(self.classes),):
            raise InputError(
                f"This decision needs a score for each of {', '.join(self.classes)}, but the "
                f"array has the shape {scores.T.shape}. Pass a frame with the columns "
                f"{', '.join(columns.values())}, or an array with them in that order."
            )
        scores = as_scores(scores, self.calibrator.score_type).reshape(len(self.classes), -1)
        if self.calibrator.score_type == "probability":
            bad = are_not_distributions(total := scores.sum(axis=0), len(scores))
            refuse_where(bad, total, "the sum of the probabilities", "is not 1")
        if not has_columns(given):
            self._refuse_sorted_order(scores)
        return scores

    def _by_class_name(self, frame: Any, absent: InputError) -> list[Any]:
        try:
            return [column(frame, name) for name in self.classes]
        except InputError:
            raise absent from None

    def _refuse_sorted_order(self, scores: Floats) -> None:
        """Refuse an array that seems to have its classes in sorted order, like `predict_proba`."""
        if self.usual is None or self.calibrator is None or scores.shape[1] < _LEAST_ROWS_TO_TELL:
            return
        means = ClassCalibrator(self.calibrator.score_type).predict(scores).mean(axis=1)
        usual, order = np.array(self.usual), np.argsort(self.classes)
        as_listed, as_sorted = (np.abs(means - each).sum() / 2 for each in (usual, usual[order]))
        if as_sorted < _NEAR and as_listed > _FAR:
            raise InputError(
                f"The array's columns look like {', '.join(sorted(self.classes))}, as from "
                f"predict_proba, but this decision reads them as {', '.join(self.classes)}. Pass "
                "a frame that names them, such as DataFrame(scores, columns=model.classes_)."
            )

    @model_validator(mode="after")
    def _has_every_cost(self) -> Self:
        width = len(self.classes)
        biases = self.calibrator.biases if self.calibrator else None
        by_class = [*self.costs, *filter(None, [biases, self.usual])]
        if not 0 < len(self.names) == len(self.costs) == len(self.surcharges) < 128:
            raise ValueError("each action needs its costs and its surcharge")
        if any(len(each) != width for each in by_class) or (width != 2 and not self.calibrator):
            raise ValueError("each class needs a cost for every action, and a score")
        return self
