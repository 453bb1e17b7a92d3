"""What production applies to a model's scores. The evaluation counts with the same code."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import ConfigDict, model_validator

from opmetrics.errors import InputError
from opmetrics.evaluation.prices import Prices
from opmetrics.evaluation.stored import Stored
from opmetrics.metrics.arrays import Bools, Floats, as_finite, refuse_where
from opmetrics.metrics.calibrator import Calibrator, ScoreType, as_scores
from opmetrics.policy.sections import CellCosts
from opmetrics.tables.sheet import fold

Scores = ArrayLike | pd.DataFrame | Mapping[str, Any]
"""Raw scores, or a frame (or mapping) with the columns that the policy named."""


class Decision(Stored):
    """A calibrator and a threshold for one model version.

    >>> Decision(rule="fixed", threshold=0.25).decide([0.25, 0.1])
    array([ True, False])
    """

    # A key that is not understood could change what alarms, so it is never passed over.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    kind: Literal["classification"] = "classification"
    model: str | None = None
    version: int | None = None
    rule: str
    """How the threshold was chosen."""
    alarm: Literal["at_threshold", "by_row_costs", "never"] = "at_threshold"
    threshold: float | None = None
    """On the raw score. None unless `alarm` is `at_threshold`."""
    score_type: ScoreType = "probability"
    calibrator: Calibrator | None = None
    costs: CellCosts | None = None
    """For `by_row_costs`: a row alarms when that is expected to save `min_saving` or more."""
    min_saving: float = 0.0
    columns: dict[str, str] = {"score": "score"}
    """What a frame's columns are called."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.alarm == "at_threshold") != (self.threshold is not None):
            raise ValueError("a threshold goes with alarm at_threshold, and with no other")
        if self.alarm == "by_row_costs" and (self.costs is None or self.calibrator is None):
            raise ValueError("alarm by_row_costs needs costs and a calibrator")
        return self

    @property
    def model_uri(self) -> str | None:
        """The one model version that this decision belongs to."""
        return None if self.version is None else f"models:/{self.model}/{self.version}"

    def probability(self, scores: Scores) -> Floats:
        """The calibrated probability of each row, at the deployed base rate."""
        if self.calibrator is None:
            raise InputError(
                "This decision has no calibrator, so its scores have no probability. "
                "Derive one with calibration: auto."
            )
        return self.calibrator.predict(self._score(scores))

    def decide(self, scores: Scores) -> Bools:
        """Whether each row alarms. A missing or impossible score is refused."""
        numbers = {name: as_finite(_column(scores, name), name) for name in self.cost_columns}
        if self.alarm == "by_row_costs" and self.costs is not None:
            prices = Prices.of(self.costs, numbers)
            for name, price in (("a false alarm", prices.false_alarm), ("a miss", prices.miss)):
                price = np.asarray(price)
                refuse_where(price < 0, price, f"the cost of {name}", "is negative")
        return self.alarms(self._score(scores), numbers)

    @property
    def cost_columns(self) -> tuple[str, ...]:
        return self.costs.columns if self.costs else ()

    def alarms(self, score: Floats, numbers: Mapping[str, Floats]) -> Bools:
        """`decide`, for values that are already checked."""
        if self.alarm == "by_row_costs":
            return self.savings(score, numbers) >= self.min_saving
        return score >= (math.inf if self.threshold is None else self.threshold)

    def savings(self, score: Floats, numbers: Mapping[str, Floats]) -> Floats:
        """What an alarm on each row is expected to save."""
        assert self.costs is not None and self.calibrator is not None
        return Prices.of(self.costs, numbers).saving(self.calibrator.predict(score))

    def at(self, threshold: float) -> Self:
        """This decision with another threshold; `inf` is never alarming."""
        never = threshold == math.inf
        return self.model_copy(
            update={
                "alarm": "never" if never else "at_threshold",
                "threshold": None if never else float(threshold),
                "costs": None,
                "min_saving": 0.0,
            }
        )

    def _score(self, scores: Scores) -> Floats:
        if isinstance(scores, pd.DataFrame | Mapping):
            return as_scores(_column(scores, self.columns["score"]), self.score_type)
        return as_scores(scores, self.score_type)


def _column(scores: Any, name: str) -> Any:
    if isinstance(scores, pd.DataFrame | Mapping):
        if name in scores:
            return scores[name]
        if len(alike := [key for key in map(str, scores) if fold(key) == fold(name)]) == 1:
            return scores[alike[0]]
    raise InputError(f'This decision reads a column "{name}". Pass a frame that has it.')
