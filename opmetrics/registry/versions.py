"""Which versions exist, and stand-in versions for users who have only prediction files."""

import difflib

import mlflow
from mlflow import MlflowClient

from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.registry.connection import RefusedError
from opmetrics.registry.live import Live, State
from opmetrics.registry.runs import experiment_of
from opmetrics.tables.dataset import CHALLENGER
from opmetrics.tables.io.locating import has_table_per_version

STAND_IN_TAG = "opmetrics.predictions_only"

_MAX_STAND_INS = 100


def require_plausible_first(live: Live) -> None:
    """Refuse to start a new history if the model's name or the alias looks misspelt."""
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


def require_new_table(live: Live, state: State, policy: Policy, version: int, sha256: str) -> None:
    """Where all challengers share one table, refuse it while it holds another version's scores."""
    owners = _owners(live, state, sha256) if shares_one_table(policy) else set()
    if owners and version not in owners:
        raise InputError(
            f"{policy.name}: the predictions are still those on which v{max(owners)} was promoted. "
            f"Write those of v{version}, or add {{version}} to predictions."
        )


def require_own_table(live: Live, state: State, policy: Policy, version: int, sha256: str) -> None:
    """Where all challengers share one table, refuse it once the live version's scores are gone."""
    if shares_one_table(policy) and version not in _owners(live, state, sha256):
        raise InputError(
            f"{policy.name}: the predictions are no longer those on which v{version} was promoted, "
            "so their scores may be a later challenger's. Add {version} to predictions."
        )


def shares_one_table(policy: Policy) -> bool:
    return bool(policy.columns.champion_score) and not has_table_per_version(policy)


def _owners(live: Live, state: State, sha256: str) -> set[int]:
    """The versions that went live after being judged on the table with this digest."""
    return {
        record.version
        for record in live.history(state)
        if record.action != "rolled_back"
        and (used := record.inputs.data.get(CHALLENGER))
        and used.sha256 == sha256
    }
