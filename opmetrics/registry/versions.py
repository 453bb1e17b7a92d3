"""Which versions exist, and stand-in versions for users who have only prediction files."""

import difflib

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import RegisteredModel

from opmetrics.errors import InputError
from opmetrics.registry.connection import RefusedError
from opmetrics.registry.live import Live, State
from opmetrics.registry.runs import experiment_of

STAND_IN_TAG = "opmetrics.predictions_only"

_MAX_STAND_INS = 100


def require_plausible_first(live: Live, version: int | None) -> None:
    """Refuse to start a new history if a name looks misspelt, or another version looks live."""
    call = live.connection.call
    model = live.connection.find(lambda client: client.get_registered_model(live.model))
    if model is None:
        names = [m.name for m in call(lambda c: c.search_registered_models(max_results=1000))]
        if near := difflib.get_close_matches(live.model, names, n=1, cutoff=0.85):
            raise InputError(
                f'MLflow has no model "{live.model}", but it has "{near[0]}". Correct model in '
                "the policy, or pass --first if this really is a new model."
            )
    elif others := ", ".join(f"@{alias}" for alias in model.aliases if alias != live.alias):
        raise InputError(
            f"{live.model} has no alias @{live.alias}, but it has {others}. Correct alias in the "
            "policy, or pass --first if this really is its first champion."
        )
    elif staged := [each for each in _in_production(model) if each != version]:
        raise InputError(
            f"{live.model} has no alias @{live.alias}, but v{staged[0]} is in the Production "
            f"stage. Record it with `opmetrics adopt POLICY --version {staged[0]} --threshold T`, "
            "or pass --first if it need not be beaten."
        )


def _in_production(model: RegisteredModel) -> list[int]:
    latest = model.latest_versions or []
    return [int(each.version) for each in latest if each.current_stage == "Production"]


def needs_stand_in(live: Live, version: int) -> bool:
    """Whether the version is missing from MLflow, and a stand-in is to be registered for it.

    A missing version is an error unless the model is new or its versions are stand-ins.
    """
    find = live.connection.find
    found = find(lambda client: client.get_model_version(live.model, str(version)))
    if found is not None:
        if found.status != "READY":
            raise InputError(f"{live.model} v{version} is {found.status}. Wait until it is READY.")
        return False
    model = find(lambda client: client.get_registered_model(live.model))
    newest = newest_version(live) or 0
    takes_stand_ins = model is None or STAND_IN_TAG in model.tags
    if takes_stand_ins and newest:
        latest = live.connection.call(lambda c: c.get_model_version(live.model, str(newest)))
        takes_stand_ins = STAND_IN_TAG in latest.tags
    if takes_stand_ins and newest < version <= newest + _MAX_STAND_INS:
        return True
    known = f"its newest is v{newest}" if newest else "it has none"
    raise InputError(
        f"{live.model} has no version {version} in MLflow at {live.connection.name}; {known}. "
        "Register it first, or correct --version."
    )


def register_stand_ins(live: Live, version: int) -> None:
    """Register external models up to `version`, since MLflow numbers versions itself."""
    call, tags = live.connection.call, {STAND_IN_TAG: "true"}
    try:
        call(lambda client: client.create_registered_model(live.model, tags))
    except RefusedError:
        call(lambda client: client.get_registered_model(live.model))  # it exists, or this raises
    experiment = experiment_of(live.connection, live.model)

    def register(client: MlflowClient) -> int:
        model_id = mlflow.create_external_model("predictions", experiment_id=experiment).model_id
        source = f"models:/{model_id}"
        return int(
            client.create_model_version(live.model, source, tags=tags, model_id=model_id).version
        )

    newest = newest_version(live) or 0
    while newest < version:
        newest = call(register)


def newest_version(live: Live) -> int | None:
    model = live.connection.find(lambda client: client.get_registered_model(live.model))
    versions = [] if model is None else model.latest_versions or []
    return max((int(latest.version) for latest in versions), default=None)


def waiting_version(live: Live, state: State) -> int | None:
    """The newest version, if it is above the champion and has never been live."""
    newest = newest_version(live)
    if newest is None or newest <= (state.version or 0):
        return None
    return None if any(record.version == newest for record in live.history(state)) else newest
