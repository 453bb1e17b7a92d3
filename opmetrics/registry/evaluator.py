"""The evaluator that `mlflow.models.evaluate(..., evaluators="opmetrics")` runs.

MLflow imports this module for every evaluation, so the rest of the package loads only on use.
"""

import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric
from mlflow.models.evaluation.base import EvaluationResult, ModelEvaluator

from opmetrics.errors import InputError

if TYPE_CHECKING:
    from opmetrics.policy import Policy


_USUAL = {"1", "1.0", "true", "yes"}
"""What the positive class is called where the policy need not say."""


class Evaluator(ModelEvaluator):
    @classmethod
    def can_evaluate(cls, *, model_type: Any, evaluator_config: Any, **_: Any) -> bool:
        """Only where it is given a policy, as MLflow offers it every call."""
        return "policy" in (evaluator_config or {})

    def evaluate(
        self,
        *,
        dataset: Any,
        run_id: str,
        evaluator_config: dict[str, Any],
        model: Any = None,
        predictions: str | None = None,
        **_: Any,
    ) -> EvaluationResult:
        from opmetrics.evaluation.pipeline import as_policy, evaluate
        from opmetrics.report.html import to_html

        policy = as_policy(evaluator_config["policy"])
        features = dataset.features_data
        table = pd.DataFrame(features).rename(columns=str).reset_index(drop=True)
        if dataset.has_targets:
            table[policy.columns.label] = dataset.labels_data
        if model is not None:
            table[policy.columns.score] = _scores(model, features, policy, predictions)
        elif dataset.has_predictions:
            table[policy.columns.score] = dataset.predictions_data
        result = evaluate(policy, table)

        metrics = {k: math.nan if v is None else v for k, v in result.challenger.metrics.items()}
        client, now = MlflowClient(), int(time.time() * 1000)
        client.log_batch(run_id, [Metric(key, value, now, 0) for key, value in metrics.items()])
        client.log_text(run_id, result.to_json(), "result.json")
        client.log_text(run_id, to_html(result), "report.html")
        return EvaluationResult(metrics, {}, run_id)


def _scores(model: Any, features: Any, policy: "Policy", output: str | None) -> Any:
    """A classifier's probability of the positive class, and any other model's prediction."""
    raw = None
    with suppress(AttributeError, NotImplementedError):
        raw = model.get_raw_model()
    if isinstance(features, pd.DataFrame):
        features = features[_inputs(model, raw, features, policy)]
    by_class = policy.kind != "regression" and hasattr(raw, "predict_proba")
    if by_class and policy.score_type != "probability":
        raise InputError(
            f"{policy.name}: score_type is {policy.score_type}, but this model gives "
            "probabilities. Remove score_type, or pass stored scores as predictions."
        )
    scores = (
        raw.predict_proba(features) if raw is not None and by_class else model.predict(features)
    )
    if output is not None and isinstance(scores, pd.DataFrame | dict):
        scores = scores[output]
    scores = np.asarray(scores).reshape(len(features), -1)
    if scores.shape[1] == 1:
        return scores[:, 0]
    classes = [str(name).casefold() for name in getattr(raw, "classes_", (0, 1))]
    positive = {(policy.positive_label or "").casefold()} if policy.positive_label else _USUAL
    columns = [i for i, name in enumerate(classes) if name in positive]
    if scores.shape[1] != 2 or len(columns) != 1 or policy.kind == "regression":
        raise InputError(
            f"The model gives {scores.shape[1]} values for each row, and none is known to be the "
            "score. Set positive_label to one of two classes, or name an output with predictions=."
        )
    return scores[:, columns[0]]


def _inputs(model: Any, raw: Any, frame: pd.DataFrame, policy: "Policy") -> list[Any]:
    """The columns that the model says it reads, or else all but the policy's bookkeeping."""
    schema = model.metadata.get_input_schema() if hasattr(model, "metadata") else None
    if schema is not None and schema.has_input_names():
        return [name for name in schema.input_names() if name in frame]
    if hasattr(raw, "feature_names_in_"):
        return list(raw.feature_names_in_)
    own = {getattr(policy.columns, key) for key in ("id", "split", "weight", "champion_score")}
    return [name for name in frame if name not in own]
