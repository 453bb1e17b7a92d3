"""Loading a registered version, alone or with its decision."""

import weakref
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from opmetrics.clients.mlflow_artifacts import DownloadFolder
from opmetrics.clients.mlflow_connection import Connection, needing
from opmetrics.clients.mlflow_search import find_version
from opmetrics.errors import InputError
from opmetrics.registry.decisions import find_record
from opmetrics.registry.live_reader import LiveReader
from opmetrics.registry.records import Record
from opmetrics.registry.tags import STAND_IN_TAG
from opmetrics.serving.decider import LiveModel, Pinned
from opmetrics.serving.inputs import NEVER_INPUTS


def load_model(uri: str) -> LiveModel:
    """Load a registered version together with its decision.

    An alias is resolved once, so the two always belong together. Load again to pick up a
    promotion, a re-threshold or a rollback. No policy is needed: the positive class is the one
    that the decision was derived for. The model's own requirements must be installed.

    Args:
        uri: `models:/NAME@ALIAS` for what is live, or `models:/NAME/VERSION` for a version that
            has been live, with its last decision.

    Returns:
        An object with `predict(features)`, `decision` and `version`.

    Raises:
        InputError: The URI names nothing that was promoted or adopted, or the version holds no
            model that can be loaded here.
        ServiceError: MLflow cannot be reached.

    Example:
        >>> import opmetrics
        >>> model = opmetrics.load_model("models:/inspection@champion")
        >>> model.version, model.decision.model_uri
        (1, 'models:/inspection/1')
    """
    live, record = find_record(str(uri))
    return LiveModel(pin(live, record), load_version(live.model, record.version))


def pin(live: LiveReader, record: Record) -> Pinned:
    """What serving needs of a record, from the policy under which its decision was derived."""
    decision, settings = record.decision, live.origin(record).inputs.settings
    rule, columns = decision.decision_rule, settings["columns"]
    named = [*columns.values(), *settings["costs"].values(), rule.segment_column]
    named += columns["id"] if isinstance(columns.get("id"), list) else []
    never = [*map(columns.get, NEVER_INPUTS), *decision.columns.values(), *rule.cost_columns]
    return Pinned(
        record=record.id,
        decision=decision,
        positive_label=settings["positive_label"],
        method=live.method(record),
        reserved=tuple(name for name in named if isinstance(name, str)),
        never=tuple(name for name in never if isinstance(name, str)),
    )


def load_version(model: str, version: int) -> Any:
    """A version as a pyfunc model, by its own number: an alias could move between two loads."""
    uri, folder = f"models:/{model}/{version}", DownloadFolder()
    if is_stand_in(model, version):
        raise InputError(
            f"{uri} is a stand-in for prediction files, and holds no model. Register the "
            "model itself, or score the rows yourself and pass them to load_decision's decide."
        )
    loaded = load_files(download_version(model, version, Path(folder.name, "model")), uri)
    weakref.finalize(loaded, id, folder)  # a model may open its files later, so it keeps them
    return loaded


def is_stand_in(model: str, version: int) -> bool:
    if (found := find_version(Connection(), model, version)) is None:
        raise InputError(f"models:/{model}/{version} is not registered. Register it.")
    return STAND_IN_TAG in found.tags


def download_version(model: str, version: int, folder: Path) -> Path:
    """Fetch a version's files into a new folder."""
    uri = f"models:/{model}/{version}"

    def download(client: MlflowClient) -> None:
        try:
            mlflow.artifacts.download_artifacts(uri, dst_path=str(folder))
        except (MlflowException, OSError):
            # MLflow reports an outage and a missing file alike. A listing tells them apart.
            if mlflow.artifacts.list_artifacts(uri):
                raise

    folder.mkdir()
    with needing(f"READ on the experiment in which the files of {uri} were logged"):
        Connection().download(download)
    if not any(folder.iterdir()):
        raise InputError(
            f"The files of {uri} are gone from MLflow's artifact store. Bring them back, or make "
            "another version live."
        )
    return folder


def load_files(folder: Path, uri: str) -> Any:
    try:
        return mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
    except Exception as error:  # loading runs the model's own code
        raise InputError(
            f"{uri} cannot be loaded ({error}). Install its requirements here, or give "
            "predictions in place of features."
        ) from None
