"""A model version with its decision, as one object that scores rows and decides each."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.decision.decision import Decision, class_columns, context_columns
from opmetrics.decision.inputs import column, eager_frame
from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats
from opmetrics.serving.method import ScoringMethod
from opmetrics.serving.outputs import Output
from opmetrics.serving.scorer import Scorer
from opmetrics.stored import Stored


class Pinned(Stored):
    """All that serving needs of one record, beside the model's own files."""

    record: str
    """The id of the record, which is its run in MLflow."""
    decision: Decision
    positive_label: str | tuple[str, ...] | None
    method: ScoringMethod
    reserved: tuple[str, ...]
    """The policy's own columns. A model that names no inputs gets them only if it needs them."""
    never: tuple[str, ...]
    """Those of them that it never gets."""
    takes_scores: bool = False
    """Whether the version is a stand-in, with no model, so that rows must hold their scores."""

    def scorer(self, loaded: Any) -> Scorer:
        output = Output.for_decision(self.decision, self.positive_label)
        return Scorer(loaded, str(self.decision.model_uri), output, self.method)


class LiveModel:
    """One model version and its decision, fixed at the moment of loading.

    Get one from `load_model`. It scores with the code that the gate scores with, and decides with
    the code that the report counted with.

    Attributes:
        version: The model version's number.
        decision: Its `Decision`. For rows that arrive over time, pass the scores of `predict` to
            `decision.stream()`.

    Example:
        >>> from opmetrics import load_model
        >>> model = load_model("models:/inspection@champion")
        >>> 0 < model.decision.threshold < 1
        True
    """

    def __init__(self, pinned: Pinned, loaded: Any) -> None:
        """`loaded` is the version as a pyfunc model. With None, the rows must hold their scores."""
        assert pinned.decision.version is not None
        self.decision: Decision = pinned.decision
        self.version: int = pinned.decision.version
        self._pinned = pinned
        self._output = Output.for_decision(self.decision, pinned.positive_label)
        self._scorer = None if loaded is None else pinned.scorer(loaded)
        self._columns = pd.Index([*answer_types(self.decision)])
        self._reads_rows = bool(context_columns(self.decision))
        if self._scorer is not None and self._scorer.inputs.names is None:
            logging.getLogger(__name__).warning(
                "%s does not name its inputs, and the gate never scored it, so it gets the columns "
                "in the order that you pass them. Log it with a signature that names them.",
                self._scorer.uri,
            )

    def __repr__(self) -> str:
        note = ", a queue that needs whole periods in each call" * bool(self.decision.queue)
        return f"LiveModel({self.decision.model_uri!r}{note})"

    def predict(self, features: Any) -> pd.DataFrame:
        """Score some rows, and decide each.

        A row's score does not depend on the other rows. A persistence rule sees only the rows of
        this call. So does a queue, for which each call must hold whole periods.

        Args:
            features: A frame of pandas, Polars or Arrow, or one row as a mapping or Series.
                Columns are found by name, and others are ignored. Categories may be text or
                categoricals with any levels. The rows must also have any columns that the
                decision reads: costs for each row, its segment, a second score, or entity and time.

        Returns:
            A frame with the index of `features` and the columns `score` (the model's raw score of
            the positive class, or a regression's prediction), `probability` (if the decision has
            a calibrator), `alarm` (except in regression) and `version`. For `kind: actions`,
            `action` stands in place of `alarm`. A score for each class has the policy's name for
            it, and its `probability_CLASS`. A queue adds each row's `rank` in its period.

        Raises:
            InputError: A column is absent, the model fails on the rows, or it gives class labels
                in place of scores.

        Example:
            >>> from opmetrics import load_model
            >>> model = load_model("models:/inspection@champion")
            >>> answer = model.predict({"id": [7, 8], "gap": [0.1, 3.5], "tilt": [0.0, 2.0]})
            >>> list(answer), answer["alarm"].tolist()
            (['score', 'probability', 'alarm', 'version'], [False, True])
        """
        decision, output, rows = self.decision, self._output, self._rows(features)
        score = self._score(rows)
        scored: Any = output.as_columns(score, output.column)
        answer = [*scored.values()]  # in the order of `answer_types`, which names them
        scored = rows.assign(**scored) if self._reads_rows else scored
        if output.classes:
            answer.extend(decision.probability(scored).T)
        elif decision.calibrator is not None:
            answer.append(decision.probability(scored))
        if not output.is_number:
            answer.append(decision.decide(scored))
        if decision.queue is not None:
            answer.append(decision.rank(scored))
        answer.append(np.full(len(rows), self.version))
        frame = pd.DataFrame(dict(enumerate(answer)), index=rows.index, copy=False)
        frame.columns = self._columns.copy()  # pandas takes long to make an index of text
        return frame

    def _score(self, rows: pd.DataFrame) -> Floats:
        if self._scorer is not None:
            reserved, never = self._pinned.reserved, self._pinned.never
            return self._scorer.score_rows(rows, "The rows", reserved=reserved, never=never)
        names = self._output.classes.values() or [self._output.column]
        scores = np.array([column(rows, name) for name in names]).T
        return scores if self._output.classes else scores[:, 0]

    def _rows(self, features: Any) -> pd.DataFrame:
        if isinstance(features, pd.DataFrame):
            return features
        names = self._scorer.inputs.names if self._scorer else [self._output.column]
        if isinstance(features, pd.Series) and names and features.name not in names:
            if not pd.api.types.is_numeric_dtype(features.index):
                return pd.DataFrame([features.to_dict()], index=[features.name or 0])
        elif isinstance(features, Mapping):
            if not any(map(pd.api.types.is_list_like, features.values())):
                return pd.DataFrame([features])
        elif (frame := eager_frame(features)) is not None:
            return pd.DataFrame(frame.to_pandas())
        try:
            return pd.DataFrame(
                features.to_pandas() if hasattr(features, "to_pandas") else features
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"The rows are not a table ({error}). Pass a DataFrame.") from None


def answer_types(decision: Decision) -> dict[str, str]:
    """The columns that `predict` gives for a decision, each with MLflow's name for its type."""
    classes = class_columns(decision)
    numbers = [*classes.values(), *(f"probability_{name}" for name in classes)]
    numbers = numbers or ["score", *["probability"] * (decision.calibrator is not None)]
    decided = {"alarm": "boolean"} if decision.actions is None else {"action": "string"}
    decided = {} if decision.kind == "regression" else decided
    decided |= {} if decision.queue is None else {"rank": "long"}
    return dict.fromkeys(numbers, "double") | decided | {"version": "long"}
