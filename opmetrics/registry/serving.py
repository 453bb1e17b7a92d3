"""Loading the decision that production applies."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError

if TYPE_CHECKING:
    from opmetrics.registry.live import Live
    from opmetrics.registry.records import Record

_URI = re.compile(r"models:/(?P<model>[^/@]+)(?:@(?P<alias>[\w-]+)|/(?P<version>\d+))")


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


def find_record(source: str) -> "tuple[Live, Record]":
    """The record at a `models:/` URI, and the alias that it belongs to."""
    if not (uri := _URI.fullmatch(source)):
        raise InputError(f"{source}: write models:/NAME@ALIAS or models:/NAME/VERSION.")
    if uri["alias"]:
        return _at_alias(uri["model"], uri["alias"])
    return _of_version(uri["model"], int(uri["version"]))


def _at_alias(model: str, alias: str) -> "tuple[Live, Record]":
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
    return live, state.record


def _of_version(model: str, version: int) -> "tuple[Live, Record]":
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
    live = Live(model, alias)
    return live, live.record_of(version, record_id)
