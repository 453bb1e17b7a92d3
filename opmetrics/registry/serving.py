"""Loading the decision that production applies."""

import os
import re
from pathlib import Path

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError

_URI = re.compile(r"models:/(?P<model>[^/@]+)(?:@(?P<alias>[\w-]+)|/(?P<version>\d+))")


def load_decision(source: str | os.PathLike[str]) -> Decision:
    """The decision in a JSON file, or at `models:/NAME@ALIAS` or `models:/NAME/VERSION`.

    An alias is resolved once, so load the model from the decision's `model_uri`, never from the
    alias: the two then always belong together. A file needs no MLflow.
    """
    source = os.fspath(source)
    if not source.startswith("models:"):
        try:
            return Decision.from_json(Path(source).read_bytes(), source)
        except OSError as error:
            raise InputError(f"{source}: cannot read the decision ({error.strerror}).") from None
    if not (uri := _URI.fullmatch(source)):
        raise InputError(f"{source}: write models:/NAME@ALIAS or models:/NAME/VERSION.")
    if uri["alias"]:
        return _at_alias(uri["model"], uri["alias"])
    return _of_version(uri["model"], int(uri["version"]))


def _at_alias(model: str, alias: str) -> Decision:
    from opmetrics.registry.live import Live

    live = Live(model, alias)
    state = live.state()
    if state.version is None:
        raise InputError(
            f"MLflow at {live.connection.name} has no {live}. Promote a version first."
        )
    if state.record is None:
        live.require_recorded(state)
    assert state.record is not None
    return state.record.decision


def _of_version(model: str, version: int) -> Decision:
    from opmetrics.registry.live import RECORD_TAG, Live

    connection = Live(model, "").connection
    found = connection.find(lambda client: client.get_model_version(model, str(version)))
    tags = {} if found is None else found.tags
    records = {k.removeprefix(RECORD_TAG): v for k, v in tags.items() if k.startswith(RECORD_TAG)}
    if not records:
        raise InputError(f"{model} v{version} has no decision: it was never promoted or adopted.")
    if len(records) > 1:
        aliases = ", ".join(f"@{alias}" for alias in sorted(records))
        raise InputError(f"{model} v{version} has a decision for each of {aliases}. Load an alias.")
    [(alias, record_id)] = records.items()
    return Live(model, alias).record_of(version, record_id).decision
