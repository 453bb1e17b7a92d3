"""A model, made to give the positive class's score and never a hard label."""

import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import mlflow
import numpy as np
import pandas as pd

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.lookup import KINDS
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibrator import ScoreType
from opmetrics.names import fold
from opmetrics.policy import Policy
from opmetrics.registry.connection import Connection
from opmetrics.tables.parsing.cells import label_key


@dataclass(frozen=True)
class Output:
    """What a model is to give."""

    is_number: bool
    """Whether that is the predicted value itself, and not a class's score."""
    score_type: ScoreType
    column: str
    positive_label: str | None

    @classmethod
    def of(cls, policy: Policy) -> Self:
        is_number = KINDS[policy.kind].predicts_numbers
        return cls(is_number, policy.score_type, policy.columns.score, policy.positive_label)

    @classmethod
    def for_decision(cls, decision: Decision, positive_label: str | None) -> Self:
        is_number = KINDS[decision.kind].predicts_numbers
        return cls(is_number, decision.score_type, decision.columns["score"], positive_label)


class Scorer:
    """A loaded pyfunc model. Messages call it `uri`."""

    def __init__(self, loaded: Any, uri: str, output: Output) -> None:
        self._model, self.uri, self.output = loaded, uri, output
        try:
            self._estimator = self._model.get_raw_model()
        except (AttributeError, NotImplementedError):
            self._estimator = None
        metadata = getattr(loaded, "metadata", None)  # a plain function has none
        schema: Any = metadata and metadata.get_input_schema()
        is_named = schema is not None and not schema.is_tensor_spec() and schema.has_input_names()
        self._takes_tensor = schema is not None and schema.is_tensor_spec()
        self.types: dict[str, str] = {
            str(column.name): getattr(column.type, "name", "")
            for column in (schema.inputs if is_named else ())
        }
        """MLflow's name for the type of each input, if the model has a signature."""

    @property
    def inputs(self) -> list[str] | None:
        """The columns that it takes, in order, if it says."""
        return list(self.types) or list(getattr(self._estimator, "feature_names_in_", ())) or None

    def input_columns(
        self, headers: Sequence[Any], reserved: Collection[str | None], table: str
    ) -> dict[Any, Any]:
        """The header in a table of each input, in the model's order.

        A model that does not name its inputs takes every column but the `reserved` ones and an
        index that pandas wrote.
        """
        if (inputs := self.inputs) is None:
            taken = {fold(name) for name in reserved if name}
            return {h: h for h in headers if fold(h) not in taken and not _is_index(str(h))}
        return {name: self.header(name, headers, table) for name in inputs}

    def header(self, name: str, headers: Sequence[Any], table: str) -> Any:
        """The header that is an input's name exactly, or else the only one that is but for case."""
        alike = [name] if name in headers else [h for h in headers if fold(h) == fold(name)]
        if len(alike) != 1:
            raise InputError(f'{table}: no column "{name}", which {self.uri} takes. Add it.')
        return alike[0]

    def features(
        self, frame: pd.DataFrame, reserved: Collection[str | None], table: str
    ) -> pd.DataFrame:
        """The model's inputs out of a frame that may have further columns."""
        columns = self.input_columns(list(frame.columns), reserved, table)
        return frame[list(columns.values())].set_axis(list(columns), axis="columns")

    def score(self, features: pd.DataFrame, *, may_look_hard: bool = False) -> Floats:
        """One score for each row. Those of a few live rows may all be 0 or 1 by chance."""
        try:
            scores = self._score(features, may_look_hard)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # the model is the user's own code
            reason = " ".join(str(error).split())[-300:]
            raise InputError(
                f"{self.uri} failed on the features ({reason}). Give it what it was trained on."
            ) from None
        if scores.shape != (len(features),):
            raise InputError(
                f"{self.uri} gave an array of shape {scores.shape} for {len(features):,} rows. "
                "Make it return one score for each row."
            )
        return scores

    def _score(self, features: pd.DataFrame, may_look_hard: bool) -> Floats:
        numeric = {"double": "float64", "float": "float32"}
        features = features.astype({n: numeric[t] for n, t in self.types.items() if t in numeric})
        for name in (name for name, kind in self.types.items() if kind == "integer"):
            features[name] = pd.to_numeric(features[name], downcast="integer")  # never lossy
        is_unnamed = self._estimator is not None and self.inputs is None
        given = features.to_numpy() if self._takes_tensor or is_unnamed else features
        is_regression = self.output.is_number
        if hasattr(self._estimator, "classes_"):
            if is_regression:
                raise InputError(f"{self.uri} is a classifier, but kind is regression.")
            return self._classifier_score(given)
        output = self._model.predict(given)
        if isinstance(output, pd.DataFrame) and self.output.column in output:
            output = output[self.output.column]
        values = np.asarray(output)
        if values.shape[1:] == (2,) and not is_regression:
            classes = output.columns if isinstance(output, pd.DataFrame) else (0, 1)
            values = values[:, self._positive_among(list(classes))]
        values = values.ravel() if values.shape[1:] == (1,) else values
        is_hard = values.dtype.kind not in ("f" if may_look_hard else "iuf") or (
            not may_look_hard
            and len(distinct := np.unique(values)) <= 2
            and (distinct % 1 == 0).all()
        )
        if is_hard and not is_regression:
            raise self._gives_no("scores, only hard labels")
        return values.astype(np.float64)

    def _classifier_score(self, features: Any) -> Floats:
        estimator, score_type = self._estimator, self.output.score_type
        classes = list(estimator.classes_)
        positive = self._positive_among(classes)
        if score_type != "logit" and hasattr(estimator, "predict_proba"):
            return np.asarray(estimator.predict_proba(features), dtype=np.float64)[:, positive]
        if score_type != "probability" and hasattr(estimator, "decision_function"):
            margins = np.asarray(estimator.decision_function(features), dtype=np.float64)
            if len(classes) > 2:
                return margins[:, positive]
            return margins if positive else -margins
        raise self._gives_no(score_type)

    def _positive_among(self, classes: Sequence[Any]) -> int:
        keys, positive = list(map(label_key, classes)), self.output.positive_label or "1"
        if label_key(positive) not in keys:
            raise InputError(
                f"{self.uri} has the classes {', '.join(map(str, classes))}, and none is "
                f'"{positive}". Correct positive_label, or make it return that class\'s score.'
            )
        return keys.index(label_key(positive))

    def _gives_no(self, what: str) -> InputError:
        return InputError(
            f"{self.uri} gives no {what}. Check score_type, or log a model whose predict returns "
            "the positive class's probability."
        )


def _is_index(header: str) -> bool:
    return header.startswith(("Unnamed: ", "__index_level_"))


class VersionScorer(Scorer):
    """A version, loaded by its own number: an alias could move while two models are loaded."""

    def __init__(self, model: str, version: int, output: Output) -> None:
        self.name, self.version, self.uri = model, version, f"models:/{model}/{version}"
        self._folder = tempfile.TemporaryDirectory(prefix="opmetrics-")
        super().__init__(self._load(), self.uri, output)

    def _load(self) -> Any:
        connection, model, number = Connection(), self.name, str(self.version)
        if connection.find(lambda client: client.get_model_version(model, number)) is None:
            raise InputError(f"{self.uri} is not registered, so it cannot be scored. Register it.")
        path = connection.call(
            lambda _: mlflow.artifacts.download_artifacts(self.uri, dst_path=self._folder.name)
        )
        try:
            return mlflow.pyfunc.load_model(path, suppress_warnings=True)
        except Exception as error:  # loading runs the model's own code
            raise InputError(
                f"{self.uri} cannot be loaded ({error}). Install its requirements here, or give "
                "predictions in place of features."
            ) from None
