"""Which versions exist, and stand-in versions for users who have only prediction files."""

import difflib
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from opmetrics.clients.mlflow_connection import NoEndpointError, RefusedError
from opmetrics.clients.mlflow_search import find_model, find_version, versions_of
from opmetrics.errors import InputError
from opmetrics.registry.live import Live
from opmetrics.registry.live_reader import HOW_TO_ADOPT
from opmetrics.registry.runs import experiment_of, has_committed_run
from opmetrics.registry.tags import STAND_IN_TAG

_MAX_STAND_INS = 100
_NO_SOURCE = "opmetrics://stand-in/predictions"


def require_plausible_first(live: Live, versions: Sequence[int], known: Collection[object]) -> None:
    """Refuse to start a new history if a name looks wrong, or another version looks live.

    `known` has the aliases that the gate was told of, such as `@challenger`, which are no surprise.
    """
    model = find_model(live.connection, live.model)
    aliases = [f"@{alias}" for alias in (model.aliases if model else ()) if alias != live.alias]
    if model is None:
        _require_new_name(live)
    elif others := ", ".join(alias for alias in aliases if alias not in known):
        raise InputError(
            f"{live.model} has no alias @{live.alias}, but it has {others}. Correct alias in the "
            "policy, or pass --first if this really is its first champion."
        )
    elif staged := [each for each in in_production(live) if each not in versions]:
        raise InputError(
            f"{live.model} has no alias @{live.alias}, but v{staged[0]} is in the Production "
            f"stage. Record it with {HOW_TO_ADOPT}. Or pass --first if it need not be beaten."
        )


def _require_new_name(live: Live) -> None:
    fix = "Correct model in the policy, or pass --first if this really is a new model."
    registry = live.connection.registry
    if has_committed_run(live.connection, live.model):
        raise InputError(
            f'MLflow at {registry.name} has no model "{live.model}", but one has been live under '
            f"that name, so it was renamed or deleted. {fix}"
        )
    names = [m.name for m in registry.call(lambda c: c.search_registered_models(max_results=1000))]
    if near := difflib.get_close_matches(live.model, names, n=1, cutoff=0.85):
        raise InputError(f'MLflow has no model "{live.model}", but it has "{near[0]}". {fix}')


def in_production(live: Live) -> list[int]:
    """The versions in the Production stage, highest first."""
    found = versions_of(live.connection, live.model)
    return [int(each.version) for each in found if each.current_stage == "Production"]


def needs_stand_in(live: Live, version: int) -> bool:
    """Whether the version is missing from MLflow, and a stand-in is to be registered for it.

    A missing version is an error unless the model is new or its versions are stand-ins.
    """
    if (found := find_version(live.connection, live.model, version)) is not None:
        if found.status != "READY":
            raise InputError(f"{live.model} v{version} is {found.status}. Wait until it is READY.")
        return False
    model, latest = find_model(live.connection, live.model), _newest(live)
    takes_stand_ins = all(STAND_IN_TAG in each.tags for each in (model, latest) if each is not None)
    newest = 0 if latest is None else int(latest.version)
    if takes_stand_ins and newest < version <= newest + _MAX_STAND_INS:
        return True
    if takes_stand_ins and find_version(live.connection, live.model, version) is not None:
        return False  # another gate has registered it meanwhile
    known = f"its newest is v{newest}" if newest else "it has none"
    raise InputError(
        f"{live.model} has no version {version} in MLflow at {live.connection.registry.name}; "
        f"{known}. Register it first, or correct --version."
    )


def register_stand_ins(live: Live, version: int) -> None:
    """Register versions that hold no model up to `version`, since MLflow numbers them itself."""
    call, tags = live.connection.registry.call, {STAND_IN_TAG: "true"}
    try:
        call(lambda client: client.create_registered_model(live.model, tags))
    except RefusedError:
        if find_model(live.connection, live.model) is None:
            raise

    def register(client: MlflowClient, model_id: str | None) -> int:
        if (highest := newest_version(live)) >= version:  # an earlier try lost only its reply
            return highest
        source = _NO_SOURCE if model_id is None else f"models:/{model_id}"
        created = client.create_model_version(
            live.model, source, tags=tags, model_id=model_id, await_creation_for=0
        )
        return int(created.version)

    newest = newest_version(live)
    while newest < version:
        newest = call(partial(register, model_id=_log_empty_model(live)))


def _log_empty_model(live: Live) -> str | None:
    """A logged model for MLflow's pages to link to. None if the registry could not refer to it."""
    connection = live.connection
    if connection.registry is connection:
        experiment = experiment_of(connection, live.model)
        with suppress(NoEndpointError):  # the server is MLflow 2
            logged = connection.call(lambda c: c.create_logged_model(experiment, "predictions"))
            connection.call(lambda client: client.finalize_logged_model(logged.model_id, "READY"))
            return str(logged.model_id)
    return None


def _newest(live: Live) -> ModelVersion | None:
    return next(versions_of(live.connection, live.model, page=5), None)


def newest_version(live: Live) -> int:
    """The highest version, or 0."""
    return 0 if (newest := _newest(live)) is None else int(newest.version)


def require_version_number(version: int | None) -> None:
    if version is not None and version < 1:
        raise InputError(f"{version} is not a version. MLflow numbers them from 1.")
