"""Steps that the gate and the re-threshold share."""

from collections.abc import Mapping
from dataclasses import replace

from opmetrics.errors import InputError
from opmetrics.kinds.base import FittedDecision
from opmetrics.operations.inputs import InForce
from opmetrics.operations.loading import load_versions
from opmetrics.policy import Policy
from opmetrics.registry.live import Live, State
from opmetrics.registry.records import digest, hashed_policy
from opmetrics.registry.tables import (
    confirmed_inputs,
    recorded_batch,
    recorded_scores,
    require_own_table,
)
from opmetrics.results.result import Result
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.storage.locator import Locator
from opmetrics.tasks import judge_models
from opmetrics.uris import public_uri
from opmetrics.verdict.context import RegistryContext


def load_champion(
    live: Live, state: State, policy: Policy, batch: str | None = None
) -> tuple[Dataset, RegistryContext]:
    """The champion's own predictions, as the only model of a dataset."""
    assert state.record is not None
    models, locator = {CHALLENGER: state.record.version}, Locator(policy)
    batch = locator.choose_batch(state.record.version, batch, recorded_batch(live, state))
    data = load_versions(policy, models, batch, state.record.decision)
    context = context_of(live, state, policy, models, batch)
    require_own_table(live, state, policy, data, context)
    return data, context


def context_of(
    live: Live, state: State, policy: Policy, versions: Mapping[str, int], batch: str | None
) -> RegistryContext:
    record, confirmed = state.record, confirmed_inputs(live, state)
    return RegistryContext(
        versions,
        live=None if record is None else record.decision,
        is_first=record is None,
        batch=batch,
        recorded=recorded_scores(live, state),
        previous=None if confirmed is None else confirmed.applied_to(policy),
    )


def report_live(live: Live, state: State, in_force: InForce, batch: str | None, why: str) -> Result:
    """The live decision's metrics, for a run that has nothing to change."""
    policy = in_force.policy
    data, context = load_champion(live, state, policy, batch)
    assert context.live is not None
    decisions = {CHALLENGER: FittedDecision(context.live)}
    result = judge_models(policy, data, decisions, replace(context, live=None))
    return stamped(result.model_copy(update={"reason": f"{why} {result.reason}"}), in_force)


def checked_override(override: str | None) -> str | None:
    if override is not None and not override.strip():
        raise InputError("An override needs a reason, which the history keeps.")
    return override and public_uri(override)


def stamped(result: Result, in_force: InForce, *notes: str) -> Result:
    """Add the alias to a result, and the notes on its inputs as warnings."""
    noted = result.with_warnings(*in_force.notes, *notes)
    return noted.model_copy(update={"alias": in_force.written.alias})


def inputs_hash(policy: Policy, version: int, state: State, data: Dataset) -> str:
    """A hash of all that a verdict depends on, so that a schedule repeats no refusal."""
    tables = {model: table.sha256 for model, table in data.tables.items()}
    return digest(hashed_policy(policy), version, state.head, tables)
