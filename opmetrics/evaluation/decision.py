"""What production applies to a model's scores. The evaluation counts with the same code."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import ConfigDict, model_validator

from opmetrics.errors import InputError
from opmetrics.evaluation.frames import clock, column, entity_codes
from opmetrics.evaluation.prices import Prices
from opmetrics.evaluation.stored import Stored
from opmetrics.evaluation.stream import Stream
from opmetrics.metrics.arrays import Bools, Floats, as_finite, as_floats, refuse_where
from opmetrics.metrics.calibrator import Calibrator, ScoreType, as_scores
from opmetrics.metrics.episodes import Paging, persist, stream_order, stream_starts
from opmetrics.policy.events import AT_ONCE, Rule
from opmetrics.policy.sections import CellCosts
from opmetrics.tables.rows import Rows

Scores = ArrayLike | pd.DataFrame | Mapping[str, Any]
"""Raw scores, or a frame (or mapping) with the columns that the policy named."""


@dataclass(frozen=True)
class Stages:
    """A row whose score reaches `escalate_at` alarms if its second score reaches `alarm_at`."""

    escalate_at: float
    alarm_at: float


class Decision(Stored):
    """A calibrator and a threshold for one model version.

    >>> Decision(rule="fixed", threshold=0.25).decide([0.25, 0.1])
    array([ True, False])
    """

    # A key that is not understood could change what alarms, so it is never passed over.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    kind: Literal["classification", "events", "regression"] = "classification"
    model: str | None = None
    version: int | None = None
    rule: str
    """How the threshold was chosen."""
    alarm: Literal["at_threshold", "by_row_costs", "by_cascade", "never"] = "at_threshold"
    threshold: float | None = None
    """On the raw score. None unless `alarm` is `at_threshold`."""
    score_type: ScoreType = "probability"
    calibrator: Calibrator | None = None
    costs: CellCosts | None = None
    """For `by_row_costs`: a row alarms when that is expected to save `min_saving` or more."""
    min_saving: float = 0.0
    cascade: Stages | None = None
    persistence: Rule = AT_ONCE
    paging: Paging | None = None
    constant: float | None = None
    """For regression, a prediction that stands in for having no model."""
    columns: dict[str, str] = {"score": "score"}
    """What a frame's columns are called."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needs = {"at_threshold": "threshold", "by_row_costs": "costs", "by_cascade": "cascade"}
        for alarm, key in needs.items():
            if (self.alarm == alarm) != (getattr(self, key) is not None):
                raise ValueError(f"{key} goes with alarm {alarm}, and with no other")
        if self.alarm == "by_row_costs" and self.calibrator is None:
            raise ValueError("alarm by_row_costs needs a calibrator")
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
        """Whether each row alarms, in the order given. A missing or impossible score is refused.

        A persistence rule sees only these rows; for rows that arrive over time, use `stream`.
        """
        reached = self.reaches(scores)
        if self.persistence == AT_ONCE:
            return reached
        entity = entity_codes(column(scores, self.columns["entity"]))
        order = stream_order(entity, clock(column(scores, self.columns["time"])))
        rows = slice(None) if order is None else order
        reached[rows] = self._persisting(reached[rows], stream_starts(entity[rows]))
        return reached

    def escalate(self, scores: Scores) -> Bools:
        """Whether each row needs a cascade's second score."""
        return self.escalated(self._score(scores))

    def stream(self) -> Stream:
        """This decision for one row at a time, with state for each entity."""
        return Stream(self)

    # The rest serves the evaluation, and is not public.

    @property
    def cost_columns(self) -> tuple[str, ...]:
        return self.costs.columns if self.costs else ()

    def reaches(self, scores: Scores) -> Bools:
        """Whether each row would alarm if there were no persistence rule."""
        if self.kind == "regression":
            raise InputError("A regression has no alarms to decide. Use the model's predictions.")
        score, second = self._score(scores), None
        numbers = {name: as_finite(column(scores, name), name) for name in self.cost_columns}
        if self.costs is not None:
            prices = Prices.of(self.costs, numbers)
            for name, price in (("a false alarm", prices.false_alarm), ("a miss", prices.miss)):
                price = np.asarray(price)
                refuse_where(price < 0, price, f"the cost of {name}", "is negative")
        if (escalated := self.escalated(score)).any():  # other rows need no second score
            name = self.columns["second_score"]
            second = np.where(escalated, as_floats(column(scores, name), name), 0.0)
            second = as_scores(as_finite(second, name), self.score_type)
        return np.asarray(self._reaching(score, second, numbers))

    def alarms(self, rows: Rows) -> Bools:
        """`decide`, for rows that are already checked and in order."""
        if self.cascade is not None and rows.second is None:
            raise InputError("The live decision is a cascade. Keep cascade in the policy.")
        reached = self._reaching(rows.score, rows.second, rows.numbers)
        return reached if self.persistence == AT_ONCE else self._persisting(reached, rows.starts)

    def escalated(self, score: Floats) -> Bools:
        return score >= (math.inf if self.cascade is None else self.cascade.escalate_at)

    def savings(self, score: Floats, numbers: Mapping[str, Floats]) -> Floats:
        """What an alarm on each row is expected to save."""
        assert self.costs is not None and self.calibrator is not None
        return Prices.of(self.costs, numbers).saving(self.calibrator.predict(score))

    def at(self, threshold: float, escalate_at: float | None = None) -> Self:
        """This decision with another threshold (`inf`: never), after a first stage if given."""
        update: dict[str, Any] = dict.fromkeys(["threshold", "costs", "cascade"])
        if math.inf in (threshold, escalate_at):
            update["alarm"] = "never"
        elif escalate_at is None:
            update |= {"alarm": "at_threshold", "threshold": float(threshold)}
        else:
            update |= {
                "alarm": "by_cascade",
                "cascade": Stages(float(escalate_at), float(threshold)),
            }
        return self.model_copy(update=update | {"min_saving": 0.0})

    def _reaching(
        self, score: Floats, second: Floats | None, numbers: Mapping[str, Floats]
    ) -> Bools:
        if self.alarm == "by_row_costs":
            return self.savings(score, numbers) >= self.min_saving
        if self.cascade is not None and second is not None:
            return self.escalated(score) & (second >= self.cascade.alarm_at)
        return score >= (math.inf if self.threshold is None else self.threshold)

    def _persisting(self, reached: Bools, starts: Any) -> Bools:
        return persist(reached.astype(np.float64), starts, *self.persistence) > 0

    def _score(self, scores: Scores) -> Floats:
        if isinstance(scores, pd.DataFrame | Mapping):
            return as_scores(column(scores, self.columns["score"]), self.score_type)
        return as_scores(scores, self.score_type)
