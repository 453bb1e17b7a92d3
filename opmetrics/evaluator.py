"""The evaluator that `mlflow.models.evaluate(..., evaluators="opmetrics")` runs.

MLflow imports this module for every evaluation, so the rest of the package loads only on use.
"""

import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric
from mlflow.models.evaluation.base import EvaluationResult, ModelEvaluator

if TYPE_CHECKING:
    from opmetrics.policy import Policy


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
        from opmetrics.operations.evaluate import evaluate
        from opmetrics.policy import as_policy
        from opmetrics.registry.runs import legal_key
        from opmetrics.report.html import to_html

        policy = as_policy(evaluator_config["policy"])
        features = pd.DataFrame(dataset.features_data).rename(columns=str).reset_index(drop=True)
        table = features.copy(deep=False)
        if dataset.has_targets:
            table[policy.columns.label] = dataset.labels_data
        if model is not None:
            table = table.assign(**_scores(model, features, policy, predictions))
        elif dataset.has_predictions:
            table[policy.columns.score] = dataset.predictions_data
        result = evaluate(policy, table)

        metrics = {k: math.nan if v is None else v for k, v in result.challenger.metrics.items()}
        client, now = MlflowClient(), int(time.time() * 1000)
        client.log_batch(run_id, [Metric(legal_key(k), v, now, 0) for k, v in metrics.items()])
        client.log_text(run_id, result.to_json(), "result.json")
        client.log_text(run_id, to_html(result), "report.html")
        return EvaluationResult(metrics, {}, run_id)


def _scores(
    model: Any, features: pd.DataFrame, policy: "Policy", output: str | None
) -> dict[str, Any]:
    """The model is given the columns that it names, or else all but the policy's own."""
    from opmetrics.kinds.lookup import layout_of
    from opmetrics.registry.scoring import wanted_output
    from opmetrics.serving.inputs import NEVER_INPUTS
    from opmetrics.serving.scorer import Scorer
    from opmetrics.tables.columns import names_of

    wanted = replace(wanted_output(policy), column=output or policy.columns.score)
    scores = Scorer(model, "The model", wanted).score_rows(
        features,
        "data",
        reserved=names_of(layout_of(policy).columns(champion=True)),
        never=[*map(policy.columns.sole, NEVER_INPUTS)],
    )
    return wanted.as_columns(scores, policy.columns.score)
