"""A model, made to give the positive class's score and never a hard label."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats
from opmetrics.serving.boosters import Booster, booster_of, booster_within
from opmetrics.serving.categories import plain
from opmetrics.serving.inputs import ModelInputs
from opmetrics.serving.outputs import Output, OutputReader


class Scorer:
    """A loaded pyfunc model. Messages call it `uri`."""

    def __init__(self, loaded: Any, uri: str, output: Output) -> None:
        self._model, self.uri, self.output = loaded, uri, output
        self._reader = OutputReader(uri, output)
        try:
            self._estimator = self._model.get_raw_model()
        except (AttributeError, NotImplementedError):
            self._estimator = None
        self._booster = booster = booster_of(self._estimator, uri)
        self._last_step = None if booster else booster_within(self._estimator, uri)
        self._classes = list(getattr(self._estimator, "classes_", ()))
        metadata = getattr(loaded, "metadata", None)  # a plain function has none
        self._schema: Any = metadata.get_input_schema() if metadata else None
        checked = list(getattr(self._estimator, "feature_names_in_", ()))
        self.inputs = ModelInputs.of(
            uri,
            self._schema,
            trained_on=booster.names if booster else checked,
            count=booster.count if booster else getattr(self._estimator, "n_features_in_", None),
            takes_arrays=not booster.has_levels if booster else not checked,
        )
        self.takes_margin = (
            booster is not None
            and not self._classes
            and booster.gives == "probability"
            and output.score_type == "logit"
        )
        """Whether a booster's margin is read in place of the probability that it predicts."""
        self._returned_classes = False

    @property
    def needs_record(self) -> bool:
        """Whether serving has to know that the gate scored this model, and on which columns."""
        return not self.inputs.is_named or self.takes_margin or self._returned_classes

    def score_rows(
        self,
        rows: pd.DataFrame,
        table: str,
        *,
        reserved: Collection[str | None],
        never: Collection[str | None],
    ) -> Floats:
        """One score for each row of a frame that may have further columns.

        A model whose inputs have no names is not given the policy's `reserved` columns. If it
        cannot do without them, only those in `never` are withheld.
        """

        def without(withheld: Collection[str | None]) -> Floats:
            columns = self.inputs.choose(list(rows.columns), withheld, table)
            return self.score(rows[list(columns.values())].set_axis(list(columns), axis="columns"))

        try:
            return without({*reserved, *never})
        except InputError:
            if self.inputs.names is None:
                with suppress(InputError):
                    return without(never)
            raise

    def score(self, features: pd.DataFrame) -> Floats:
        """One score for each row of the model's inputs."""
        if not len(features):
            return np.empty(self.output.shape(0))
        failures = []
        for typed in self._typings(self.inputs.typed(features.reset_index(drop=True))):
            try:
                scores = self._score(typed)
            except (InputError, MemoryError):
                raise
            except Exception as error:  # the model is the user's own code
                failures.append(" ".join(str(error).split())[-300:])
                continue
            if scores.shape != self.output.shape(len(features)):
                raise InputError(
                    f"{self.uri} gave an array of shape {scores.shape} for {len(features):,} rows. "
                    "Make it return one score for each row."
                )
            return scores
        raise InputError(
            f"{self.uri} failed on the features ({failures[0]}). Give it what it was trained on."
        )

    def _typings(self, features: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """The same values in each of the types that the model may need, the likeliest first."""
        if self._last_step is not None and self._last_step.has_levels:
            yield self._last_step.passed_through(features)
        yield features
        # A column that is missing on every row has no type of its own, and may be text.
        if empty := [name for name, c in features.items() if c.dtype.kind == "f" and not c.count()]:
            yield features.astype(dict.fromkeys(empty, object))

    def _score(self, features: pd.DataFrame) -> Floats:
        if self._classes and self.output.is_number:
            raise InputError(f"{self.uri} is a classifier, but kind is regression.")
        if self._booster is not None:
            return self._booster_score(self._booster, self._booster.encoded(features))
        is_tensor = self._schema is not None and self._schema.is_tensor_spec()
        given: Any = features
        if is_tensor or (self._estimator is not None and not self.inputs.is_named):
            given = features.to_numpy()
        if self._classes:
            return self._classifier_score(given)
        if self._last_step is not None:
            return self._reader.of_prediction(self._estimator.predict(given))
        if is_tensor and (dtype := self._schema.numpy_types()[0]).kind == "f":
            given = given.astype(dtype)
        elif self.inputs.types:  # MLflow enforces the signature, which has no categorical type
            given = pd.DataFrame({name: plain(column) for name, column in features.items()})
        output = self._model.predict(given)
        self._returned_classes |= self._reader.classes_in(output) is not None
        return self._reader.of_prediction(output)

    def _classifier_score(self, features: Any) -> Floats:
        estimator, score_type = self._estimator, self.output.score_type
        if score_type != "logit" and hasattr(estimator, "predict_proba"):
            return self._reader.of_probabilities(estimator.predict_proba(features), self._classes)
        if score_type != "probability" and hasattr(estimator, "decision_function"):
            return self._reader.of_margins(estimator.decision_function(features), self._classes)
        raise self._reader.gives_no(score_type)

    def _booster_score(self, booster: Booster, features: Any) -> Floats:
        score_type, reader = self.output.score_type, self._reader
        if self.output.is_number:
            return reader.of_prediction(booster.predict(features))
        if booster.gives == "margin" and score_type == "probability":
            raise InputError(
                f"{self.uri} gives margins, not probabilities, because of its objective. Set "
                "score_type to logit or score, or train it with a logistic objective."
            )
        margin = booster.gives == "margin" or self.takes_margin
        if self._classes:
            has_margins = len(self._classes) == 2 or self.output.classes
            if has_margins and (margin or score_type == "logit"):
                return reader.of_margins(booster.predict(features, margin=True), self._classes)
            return self._classifier_score(features)
        if booster.gives == "class":
            raise InputError(f"{self.uri} gives only classes. Train it with multi:softprob.")
        values = np.asarray(booster.predict(features, margin=margin))
        if values.ndim == 1:
            return reader.of_prediction(values)
        if margin and self.output.classes:
            return reader.of_margins(values, range(values.shape[1]))
        if margin or booster.gives != "probability":
            raise reader.gives_no(f"{score_type} for one of its {values.shape[1]} classes")
        return reader.of_probabilities(values, range(values.shape[1]))
