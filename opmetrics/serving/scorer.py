"""Makes a model give the positive class's score, for the gate and for production alike."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats
from opmetrics.serving import estimators
from opmetrics.serving.boosters import Booster, booster_of, booster_within
from opmetrics.serving.categories import plain
from opmetrics.serving.inputs import ModelInputs, with_columns
from opmetrics.serving.method import ScoringMethod
from opmetrics.serving.outputs import Output, OutputReader, Reading

_LEAST_PROBABILITY = 1e-16


class ModelFailedError(InputError):
    """The model's own code raised an error, whichever way the features were given to it."""

    lacks_column = False
    """Whether it asked for a name that it was not given."""


class Scorer:
    """A loaded pyfunc model, scored by a recorded `method` or today's. Messages call it `uri`."""

    def __init__(
        self, loaded: Any, uri: str, output: Output, method: ScoringMethod | None = None
    ) -> None:
        self.model, self.uri, self.output = loaded, uri, output
        self.method = method = method or ScoringMethod()
        self._reader = OutputReader(uri, output, method)
        self._estimator = estimator = estimators.raw_model(loaded)
        self._booster = booster = booster_of(estimator, uri)
        self._last_step = None if booster else booster_within(estimator, uri)
        classes = getattr(estimator, "classes_", None)
        self._classes = [] if classes is None else list(classes)
        metadata = getattr(loaded, "metadata", None)  # a plain function has none
        self._schema: Any = metadata.get_input_schema() if metadata else None
        self._is_tensor = self._schema is not None and self._schema.is_tensor_spec()

        checked = list(getattr(estimator, "feature_names_in_", ()))
        # An earlier gate knew only those names, and fitted its threshold on the order that it gave.
        keeps_order = method.is_old and (method.inputs is not None or method.release == "0.1")
        kept = checked if keeps_order else estimators.trained_names(estimator)
        self.inputs = ModelInputs.of(
            uri,
            self._schema,
            trained_on=booster.names if booster else kept,
            count=booster.count if booster else estimators.trained_count(estimator),
            takes_arrays=not booster.has_levels if booster else not checked,
        ).following(method)
        self._design = [] if keeps_order else estimators.design_columns(estimator)
        flavour = metadata.flavors["python_function"] if metadata else {}
        is_plain = hasattr(estimator, "predict") and flavour.get("predict_fn") in (None, "predict")
        # Release 0.2 read a detector only through the function that it was logged with.
        self._anomaly_sign = 0 if method.is_old and not is_plain else _anomaly_sign(estimator)
        # MLflow would only put the columns in the signature's order, and then call the same.
        self._is_called_directly = self._last_step is not None or (bool(kept) and is_plain)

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
        headers = rows.columns.tolist()
        if tuple(headers) == self.inputs.names:
            return self.score(rows)

        def without(withheld: Collection[str | None]) -> Floats:
            columns = self.inputs.choose(headers, withheld, table)
            features = rows.take([*map(headers.index, columns.values())], axis=1)
            is_renamed = any(name != header for name, header in columns.items())
            return self.score(features.set_axis([*columns], axis=1) if is_renamed else features)

        try:
            return without({*reserved, *never})
        except InputError:
            if self.inputs.names is None:
                with suppress(InputError):
                    return without(never)
            raise

    def score(self, features: pd.DataFrame) -> Floats:
        """One score for each row of the model's inputs."""
        return self.checked(self.read(features))

    def checked(self, reading: Reading) -> Floats:
        """The scores, unless they are classes. In the gate that takes a whole table to tell."""
        self._reader.refuse_labels(reading)
        return reading.scores.astype(np.float64, copy=False)

    def read(self, features: pd.DataFrame) -> Reading:
        """What the model gives for its inputs. If it fails on dates as text, it is given dates."""
        if not len(features):
            return Reading(np.empty(self.output.shape(0)))
        try:
            return self._read_by_offset(features, self.inputs)
        except ModelFailedError:
            if (dated := self.inputs.with_dates_found(features)) is not None:
                with suppress(ModelFailedError):
                    reading, self.inputs = self._read_by_offset(features, dated), dated
                    return reading
            raise

    def _read_by_offset(self, features: pd.DataFrame, inputs: ModelInputs) -> Reading:
        if not (groups := inputs.rows_by_offset(features)):
            return self._read_any_way(inputs.typed(features))
        parts = [self._read_any_way(inputs.typed(features.iloc[rows])) for rows in groups]
        order = np.argsort(np.concatenate(groups))
        predicted = [part.predicted for part in parts if part.predicted is not None]
        return parts[0]._replace(
            scores=np.concatenate([part.scores for part in parts])[order],
            predicted=np.concatenate(predicted)[order] if len(predicted) == len(parts) else None,
        )

    def _read_any_way(self, features: pd.DataFrame) -> Reading:
        """Give the features in each type and shape that a model may need, until one works."""
        if self._booster is None and not features.index.equals(pd.RangeIndex(len(features))):
            features = features.reset_index(drop=True)
        failures: list[Exception] = []
        for typed in self._typings(features):
            for given in self._shapes(typed):
                try:
                    reading = self._read(given, typed)
                except (InputError, MemoryError):
                    raise
                except Exception as error:  # the model is the user's own code
                    failures += [error] * (not isinstance(given, pd.Series) or given.hasnans)
                    continue
                if reading.scores.shape == self.output.shape(len(features)):
                    return reading
                raise InputError(
                    f"{self.uri} gave an array of shape {reading.scores.shape} for "
                    f"{len(features):,} rows. Make it return one score for each row."
                )
        said = " ".join(str(failures[0]).split())[-300:]
        failed = ModelFailedError(
            f"{self.uri} failed on the features ({type(failures[0]).__name__}: {said}). Give it "
            "what it was trained on."
        )
        failed.lacks_column = isinstance(failures[0], KeyError | AttributeError)
        raise failed

    def _typings(self, features: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """The same values in each of the types that the model may need, the likeliest first."""
        if self._last_step is not None and self._last_step.has_levels:
            yield self._last_step.passed_through(features)
        yield features
        columns = dict(features.items())
        # A column that is missing on every row has no type of its own, and may be text.
        if empty := [name for name, c in columns.items() if c.dtype.kind == "f" and not c.count()]:
            yield features.astype(dict.fromkeys(empty, object))
        # MLflow's signatures and Prophet take no time zone, so they get the local time.
        zoned = {name: c for name, c in columns.items() if isinstance(c.dtype, pd.DatetimeTZDtype)}
        if zoned:
            yield with_columns(features, {n: c.dt.tz_localize(None) for n, c in zoned.items()})

    def _shapes(self, features: pd.DataFrame) -> Iterator[Any]:
        """The same table in each of the shapes that the model may need, the likeliest first."""
        inputs, is_raw = self.inputs, self._estimator is not None
        if self._booster is not None:
            yield self._booster.encoded(features)
            return
        if estimators.INTERCEPT in self._design and len(self._design) == features.shape[1] + 1:
            features = features.copy(deep=False)
            features.insert(self._design.index(estimators.INTERCEPT), estimators.INTERCEPT, 1.0)
        # A text vectoriser would take a frame for a list of its headers.
        may_read_text = (
            features.shape[1] == 1 and inputs.count is None and hasattr(self._estimator, "fit")
        )
        if may_read_text and (features.dtypes.iloc[0].kind == "O" or not features.count().any()):
            yield (text := features.iloc[:, 0])
            if text.hasnans:  # which may be why that failed
                return
        is_by_position = not inputs.is_named and (inputs.count or self.method.is_old)
        if self._is_tensor or (is_raw and is_by_position):
            yield features.to_numpy()
        yield features
        if is_raw and not inputs.is_named:
            yield features.to_numpy()
        if is_raw and hasattr(self._estimator, "get_inputs"):  # ONNX, with an input for each column
            yield {name: column.to_numpy()[:, None] for name, column in features.items()}

    def _read(self, given: Any, features: pd.DataFrame) -> Reading:
        estimator, reader = self._estimator, self._reader
        if self._classes and self.output.is_number:
            raise InputError(f"{self.uri} is a classifier, but kind is regression.")
        if self._booster is not None:
            return self._read_booster(self._booster, given, features)
        if not self.output.is_number and (sign := self._anomaly_sign):
            if self.output.score_type != "probability":
                return Reading(sign * np.asarray(estimator.decision_function(given), np.float64))
            if not hasattr(estimator, "predict_proba"):
                raise InputError(
                    f"{self.uri} gives anomaly scores, not probabilities. Set score_type: score."
                )
            return reader.of_probabilities(estimator.predict_proba(given), range(2))
        if self._classes:
            return self._read_classifier(given)
        if self._is_called_directly or isinstance(given, pd.Series):
            return reader.of_prediction(estimator.predict(given), features)
        if isinstance(given, np.ndarray):
            is_float = self._is_tensor and (dtype := self._schema.numpy_types()[0]).kind == "f"
            given = given.astype(dtype) if is_float else given
        elif self.inputs.types and isinstance(given, pd.DataFrame):
            # MLflow enforces the signature, which has no categorical type.
            given = pd.DataFrame({name: plain(column) for name, column in given.items()})
        return reader.of_prediction(self.model.predict(given), features)

    def _read_classifier(self, given: Any) -> Reading:
        estimator, score_type = self._estimator, self.output.score_type
        has_probabilities = hasattr(estimator, "predict_proba")
        if score_type != "logit" and has_probabilities:
            return self._reader.of_probabilities(estimator.predict_proba(given), self._classes)
        if score_type != "probability" and hasattr(estimator, "decision_function"):
            return self._reader.of_margins(estimator.decision_function(given), self._classes)
        if not has_probabilities or self.method.is_old:
            raise self._reader.gives_no(score_type)
        probabilities = np.asarray(estimator.predict_proba(given), dtype=np.float64)
        return self._reader.of_margins(
            np.log(probabilities.clip(_LEAST_PROBABILITY)), self._classes
        )

    def _read_booster(self, booster: Booster, given: Any, features: pd.DataFrame) -> Reading:
        score_type, reader, method = self.output.score_type, self._reader, self.method
        if self.output.is_number:
            return reader.of_prediction(booster.predict(given), features)
        if booster.gives == "margin" and score_type == "probability":
            raise InputError(
                f"{self.uri} gives margins, not probabilities, because of its objective. Set "
                "score_type to logit or score, or train it with a logistic objective."
            )
        if booster.gives == "class" and not self._classes:
            raise InputError(f"{self.uri} gives only classes. Train it with multi:softprob.")
        # Release 0.1 took what a native booster predicts for its logit.
        has_logits = self._classes or (booster.gives == "probability" and method.release != "0.1")
        if booster.gives == "margin" or (score_type == "logit" and has_logits):
            margins = np.asarray(booster.predict(given, margin=True))
            margins = margins if method.is_old else margins * booster.logit_scale
            if margins.ndim == 1 and not self._classes:
                return Reading(margins)
            if margins.ndim == 2 and score_type != "logit" and not self.output.classes:
                raise reader.gives_no(f"{score_type} for one of its {margins.shape[1]} classes")
            return reader.of_margins(margins, self._classes or range(margins.shape[1]))
        if self._classes:
            return self._read_classifier(given)
        values = np.asarray(booster.predict(given))
        if values.ndim == 1:
            return reader.of_prediction(values, features)
        if booster.gives != "probability":
            raise reader.gives_no(f"{score_type} for one of its {values.shape[1]} classes")
        return reader.of_probabilities(values, range(values.shape[1]))


def _anomaly_sign(model: Any) -> int:
    """1 if a detector's `decision_function` is higher for anomalies, -1 if lower, and else 0.

    PyOD's detectors keep `decision_scores_`, and scikit-learn's keep `offset_`.
    """
    for layer in estimators.layers(model, step=-1):
        if hasattr(layer, "decision_scores_"):
            return 1
        if hasattr(layer, "offset_") and hasattr(layer, "decision_function"):
            return -1
    return 0
