"""Steps that the gate and the re-threshold share."""

from opmetrics.evaluation.assessment import Standing
from opmetrics.evaluation.kind import Derived
from opmetrics.evaluation.result import Result
from opmetrics.flows.loading import load_dataset
from opmetrics.policy import Policy
from opmetrics.registry.live import Live, State
from opmetrics.registry.records import digest, public_policy
from opmetrics.registry.versions import require_own_table
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.locating import choose_batch
from opmetrics.tasks import judge_models
from opmetrics.tasks.inputs import InForce


def load_champion(policy: Policy, state: State, batch: str | None) -> tuple[Dataset, Standing]:
    """The champion's own predictions, as the only model of a dataset."""
    assert state.record is not None
    models, decision = {CHALLENGER: state.record.version}, state.record.decision
    batch = choose_batch(policy, state.record.version, batch)
    data = load_dataset(policy, models, batch, decision)
    scores = data.provenance[CHALLENGER].sha256
    require_own_table(Live.of(policy), state, policy, state.record.version, scores, new=False)
    return data, Standing(models, decision, batch=batch)


def report_live(in_force: InForce, state: State, batch: str | None, why: str) -> Result:
    """The live decision's metrics, for a run that has nothing to change."""
    policy = in_force.policy
    data, standing = load_champion(policy, state, batch)
    assert standing.live is not None
    alone = Standing(standing.versions, batch=standing.batch)
    result = judge_models(policy, data, {CHALLENGER: Derived(standing.live)}, alone)
    return stamped(result.model_copy(update={"reason": f"{why} {result.reason}"}), in_force)


def stamped(result: Result, in_force: InForce, *notes: str) -> Result:
    """A result with its alias, and what the reader should know of its inputs."""
    warnings = (*result.warnings, *in_force.notes, *notes)
    return result.model_copy(update={"alias": in_force.written.alias, "warnings": warnings})


def inputs_hash(policy: Policy, version: int, state: State, data: Dataset) -> str:
    """All that a verdict depends on."""
    tables = {model: table.sha256 for model, table in data.provenance.items()}
    return digest(public_policy(policy), version, state.head, tables)
