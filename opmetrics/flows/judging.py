"""Steps that the gate and the re-threshold share."""

from opmetrics.gate.assessment import RegistryContext
from opmetrics.kinds.base import FittedDecision
from opmetrics.loading import load_versions
from opmetrics.policy import Policy
from opmetrics.registry.live import Live, State
from opmetrics.registry.records import digest, public_policy
from opmetrics.registry.versions import require_own_table
from opmetrics.results.result import Result
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.io.locating import Locator
from opmetrics.tasks import judge_models
from opmetrics.tasks.inputs import InForce
from opmetrics.tasks.stages import RESOLVERS, TASK_STAGES


def load_champion(
    policy: Policy, state: State, batch: str | None
) -> tuple[Dataset, RegistryContext]:
    """The champion's own predictions, as the only model of a dataset."""
    assert state.record is not None
    models, decision = {CHALLENGER: state.record.version}, state.record.decision
    batch = Locator(policy, RESOLVERS).choose_batch(state.record.version, batch)
    data = load_versions(policy, models, batch, decision, TASK_STAGES)
    scores = data.provenance[CHALLENGER].sha256
    require_own_table(Live.of(policy), state, policy, state.record.version, scores)
    return data, RegistryContext(models, decision, batch=batch)


def report_live(in_force: InForce, state: State, batch: str | None, why: str) -> Result:
    """The live decision's metrics, for a run that has nothing to change."""
    policy = in_force.policy
    data, context = load_champion(policy, state, batch)
    assert context.live is not None
    alone = RegistryContext(context.versions, batch=context.batch)
    result = judge_models(policy, data, {CHALLENGER: FittedDecision(context.live)}, alone)
    return stamped(result.model_copy(update={"reason": f"{why} {result.reason}"}), in_force)


def stamped(result: Result, in_force: InForce, *notes: str) -> Result:
    """Add the alias to a result, and the notes on its inputs as warnings."""
    noted = result.with_warnings(*in_force.notes, *notes)
    return noted.model_copy(update={"alias": in_force.written.alias})


def inputs_hash(policy: Policy, version: int, state: State, data: Dataset) -> str:
    """A hash of all that a verdict depends on, so that a schedule repeats no refusal."""
    tables = {model: table.sha256 for model, table in data.tables.items()}
    return digest(public_policy(policy), version, state.head, tables)
