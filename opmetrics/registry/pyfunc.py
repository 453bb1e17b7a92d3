"""An MLflow model that is whatever is live under an alias: the version with its decision.

It stores one JSON file that names the alias, and no pickle. Each load resolves the alias once.
"""

import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import mlflow
import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from opmetrics.registry.decisions import NoAliasError, renamed_uri
from opmetrics.registry.live_model import load_model
from opmetrics.serving.exported import PyfuncModel
from opmetrics.stored import Stored

if TYPE_CHECKING:
    from opmetrics.policy import Policy, PolicyLike


class Pointer(Stored):
    uri: str
    positive_label: str | None = None
    """Only a server that runs release 0.1 reads this. Later ones read the live record's."""


def log_serving_model(policy: "PolicyLike", *, name: str = "serving") -> str:
    """Log an MLflow model that serves whatever is live under the policy's alias.

    It holds only the alias's name, so log it once. Each load calls `load_model`, and so picks up
    every promotion, re-threshold and rollback. Serve it where opmetrics and the live model's own
    requirements are installed, and where MLflow can be reached.

    Args:
        policy: A `Policy`, a mapping or a path. It must name `model`.
        name: The logged model's name, in the active run if there is one.

    Returns:
        The URI of the logged model, whose `predict` gives what that of `load_model` gives.

    Raises:
        InputError: The policy is invalid, or names no model.

    Example:
        >>> import mlflow
        >>> import pandas as pd
        >>> served = mlflow.pyfunc.load_model(log_serving_model("policy.yaml"))
        >>> served.predict(pd.DataFrame({"gap": [0.1, 3.5], "tilt": [0.0, 2.0]}))["alarm"].tolist()
        [False, True]
    """
    from opmetrics.policy import as_policy  # a server loads this module, and needs neither
    from opmetrics.registry.live import Live

    policy = as_policy(policy)
    live = Live.of(policy)
    live.require_writable()
    label = policy.positive_label if isinstance(policy.positive_label, str) else None
    pointer = Pointer(uri=f"models:/{live}", positive_label=label)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "serving.json")
        path.write_text(pointer.to_json(), encoding="utf-8")
        logged = mlflow.pyfunc.log_model(
            name=name,
            loader_module=__name__,
            data_path=str(path),
            signature=ModelSignature(None, _sure_outputs(policy)),
            # Only the environment that this runs in has what the live version needs.
            pip_requirements=[f"mlflow=={version('mlflow')}"],
        )
    return str(logged.model_uri)


def _sure_outputs(policy: "Policy") -> Schema:
    """The columns that any decision under a policy gives. Its inputs change with the version."""
    scores = (policy.columns.scores or {"": "score"}).values()
    decided = {"actions": ("string", "action"), "regression": None}.get(
        policy.kind, ("boolean", "alarm")
    )
    columns = [*(("double", name) for name in scores), decided, ("long", "version")]
    return Schema([ColSpec(*column) for column in columns if column])


def _load_pyfunc(path: str) -> PyfuncModel:
    """MLflow calls this by name."""
    uri = Pointer.from_json(Path(path).read_bytes(), path).uri
    try:
        return PyfuncModel(load_model(uri))
    except NoAliasError:
        if (renamed := renamed_uri(uri)) is None:
            raise
        return PyfuncModel(load_model(renamed))
