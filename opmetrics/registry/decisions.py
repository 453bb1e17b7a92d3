"""Loading the decision that production applies."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError

if TYPE_CHECKING:
    from opmetrics.registry.live_reader import LiveReader
    from opmetrics.registry.records import Record

_URI = re.compile(r"models:/(?P<model>[^/@]+)(?:@(?P<alias>[\w-]+)|/(?P<version>\d+))")


class NoAliasError(InputError):
    """The registry has no such model, or the model has no such alias."""


def load_decision(source: str | os.PathLike[str]) -> Decision:
    """Load a decision without its model, to apply to scores that you compute yourself.

    To score and decide in one step, use `load_model`. Here an alias is resolved once, so load the
    model from the decision's `model_uri`, and never from the alias, which may have moved since.

    Args:
        source: `models:/NAME@ALIAS` for what is live, `models:/NAME/VERSION` for a version's last
            decision, or the path of a run's `decision.json`. A file needs no MLflow.

    Returns:
        The decision. It is immutable, so load again to pick up a change.

    Raises:
        InputError: The source names nothing that was promoted or adopted, or is not a decision.
        ServiceError: MLflow cannot be reached.

    Example:
        >>> decision = load_decision("models:/inspection@champion")
        >>> decision.version, decision.decide([0.01, 0.95]).tolist()
        (1, [False, True])
    """
    source = os.fspath(source)
    if source.startswith("models:"):
        return find_record(source)[1].decision
    try:
        return Decision.from_json(Path(source).read_bytes(), source)
    except OSError as error:
        raise InputError(f"{source}: cannot read the decision ({error.strerror}).") from None


def find_record(source: str) -> "tuple[LiveReader, Record]":
    """The record at a `models:/` URI, and the alias that it belongs to."""
    if not (uri := _URI.fullmatch(source)):
        raise InputError(f"{source}: write models:/NAME@ALIAS or models:/NAME/VERSION.")
    if uri["alias"]:
        return _at_alias(uri["model"], uri["alias"])
    return _of_version(uri["model"], int(uri["version"]))


def _at_alias(model: str, alias: str) -> "tuple[LiveReader, Record]":
    from opmetrics.registry.live_reader import LiveReader

    live = LiveReader(model, alias)
    state = live.state()
    if state.version is None:
        raise NoAliasError(
            f"MLflow at {live.connection.registry.name} has no {live}. Promote a version first, "
            "or if the model was renamed, use its new name."
        )
    if state.record is None:
        live.require_recorded(state)
    assert state.record is not None
    return live, state.record


def _of_version(model: str, version: int) -> "tuple[LiveReader, Record]":
    from opmetrics.clients.mlflow_connection import Connection
    from opmetrics.clients.mlflow_search import find_version
    from opmetrics.registry.live_reader import LiveReader
    from opmetrics.registry.tags import RECORD_TAG

    found, records = find_version(Connection(), model, version), []
    for key in found.tags if found else ():
        if found and key.startswith(RECORD_TAG):
            live = LiveReader(found.name, key.removeprefix(RECORD_TAG))
            if (record := live.record_of(found)) is not None:
                records.append((live, record))
    if not records:
        raise InputError(
            f"{model} v{version} has no decision: it was never promoted or adopted, or its record "
            "is lost. `opmetrics history` lists what is on record."
        )
    if len(records) == 1:
        return records[0]
    current = [(live, record) for live, record in records if live.state().version == version]
    if any(record.decision != current[0][1].decision for _, record in current):
        aliases = ", ".join(sorted(f"@{live.alias}" for live, _ in current))
        raise InputError(
            f"{model} v{version} has another decision for each of {aliases}. Load an alias."
        )
    return max(current or records, key=lambda each: each[1].at)


def renamed_uri(source: str) -> str | None:
    """The alias's URI under its model's new name, if no model has the old name and one had it."""
    from mlflow import MlflowClient

    from opmetrics.clients.mlflow_connection import Connection
    from opmetrics.clients.mlflow_search import find_model, pages
    from opmetrics.registry.live_reader import LiveReader
    from opmetrics.registry.tags import HEAD_TAG

    connection, uri = Connection(), _URI.fullmatch(source)
    if uri is None or not uri["alias"] or find_model(connection, uri["model"]) is not None:
        return None
    query, found = f"tags.`{HEAD_TAG}{uri['alias']}` LIKE '%'", []
    search = partial(MlflowClient.search_registered_models, filter_string=query)
    for model in pages(connection.registry, search):
        live = LiveReader(model.name, uri["alias"])
        with suppress(InputError):  # another model's record may be of a later format
            if record := live.state().record:
                entry = live.entry(record)
                if uri["model"] in (entry.summary.names if entry.summary else [entry.record.model]):
                    found.append(f"models:/{live}")
    return found[0] if len(found) == 1 else None
