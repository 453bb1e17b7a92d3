"""An MLflow model that is whatever is live under an alias: the version with its decision.

It stores one JSON file that names the alias, and no pickle. Each load resolves the alias once.
"""

import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow
import mlflow.pyfunc
import pandas as pd

from opmetrics.decision.decision import Decision
from opmetrics.policy import PolicyLike, as_policy
from opmetrics.registry.live import Live
from opmetrics.registry.scorer import Output, VersionScorer
from opmetrics.registry.serving import load_decision
from opmetrics.stored import Stored


class Pointer(Stored):
    uri: str
    positive_label: str | None = None


def log_serving_model(policy: PolicyLike, *, name: str = "serving") -> str:
    """Log a pyfunc that scores features with the live model and decides. Returns its URI.

    Log it once: loading it again picks up each promotion, re-threshold and rollback.
    """
    policy = as_policy(policy)
    pointer = Pointer(uri=f"models:/{Live.of(policy)}", positive_label=policy.positive_label)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "serving.json")
        path.write_text(pointer.to_json(), encoding="utf-8")
        logged = mlflow.pyfunc.log_model(
            name=name,
            loader_module=__name__,
            data_path=str(path),
            # Only the environment that this runs in has what the live version needs.
            pip_requirements=[f"mlflow=={version('mlflow')}"],
        )
    return str(logged.model_uri)


class ServingModel:
    """One version and its decision, fixed at the moment of loading."""

    def __init__(self, decision: Decision, positive_label: str | None) -> None:
        assert decision.model is not None and decision.version is not None
        self.decision = decision
        self._scorer = VersionScorer(
            decision.model,
            decision.version,
            Output.for_decision(decision, positive_label),
        )

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """For each row: `score`, `probability` if calibrated, `alarm` and `version`."""
        decision, rows = self.decision, pd.DataFrame(model_input)
        decided_on = {*decision.columns.values(), *decision.decision_rule.cost_columns}
        score = self._scorer.score(
            self._scorer.features(rows, decided_on, "The rows"), may_look_hard=True
        )
        answer = pd.DataFrame({"score": score}, index=rows.index)
        if decision.calibrator is not None:
            answer["probability"] = decision.probability(score)
        if not self._scorer.output.is_number:
            answer["alarm"] = decision.decide(rows.assign(**{decision.columns["score"]: score}))
        return answer.assign(version=decision.version)


def _load_pyfunc(path: str) -> ServingModel:
    """MLflow calls this by name."""
    pointer = Pointer.from_json(Path(path).read_bytes(), path)
    return ServingModel(load_decision(pointer.uri), pointer.positive_label)
