"""The re-threshold: the champion's decision follows its inputs, without retraining."""

from pathlib import Path

from prefect import flow

from opmetrics.errors import InputError
from opmetrics.flows.ending import begin, end, skip
from opmetrics.flows.judging import inputs_hash, load_champion, report_live, stamped
from opmetrics.kinds.lookup import KINDS
from opmetrics.policy import Policy
from opmetrics.registry import runs
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.live import Live, State, until_committed
from opmetrics.registry.records import Record
from opmetrics.results.result import Result
from opmetrics.tables.dataset import CHALLENGER
from opmetrics.tasks import derive_decision, registry
from opmetrics.tasks.inputs import InForce, resolve_inputs
from opmetrics.tasks.stages import judge_threshold


@flow(name="opmetrics-rethreshold", persist_result=False)
def rethreshold(
    policy: str | Path, *, dry_run: bool = False, force: bool = False, scheduled: bool = False
) -> Result | None:
    """Re-derive the champion's threshold if costs, base rate, volume or limits have changed.

    A refusal ends the run as Blocked, and raises `BlockedError` to the caller.

    Args:
        policy: The policy file.
        dry_run: Log the new decision beside the old, but change nothing.
        force: Re-derive even if nothing has changed, such as on a newer batch.
        scheduled: For unattended runs: repeat no refusal, keep an adopted threshold until an
            input changes, and return None where there is nothing to do.

    Returns:
        The result, with the new decision as `challenger` and the old as `champion`. If no input
        has changed, it describes the live decision alone, or is None on a scheduled run.

    Raises:
        BlockedError: The new decision was refused, so the old one stays live.
        InputError: The policy or a table is wrong, or an unscheduled run finds no champion.
        ServiceError: MLflow or a store failed.

    Example:
        When a miss costs twice as much, the threshold falls.

        >>> from opmetrics.flows import gate
        >>> before = gate("policy.yaml", version=7).challenger.threshold
        >>> policy = Path("policy.yaml")
        >>> _ = policy.write_text(policy.read_text().replace("450", "900"))
        >>> result = rethreshold(policy)
        >>> result.action, result.challenger.threshold < before
        ('rethresholded', True)
    """

    def attempt() -> Result | None:
        written = Policy.load(policy)
        live = Live.of(written)
        state = begin(live, dry_run=dry_run)
        live.require_recorded(state)
        if state.record is None:
            if scheduled:
                return None
            raise no_champion(live)
        in_force = resolve_inputs(written, state)
        cause = what_changed(state, in_force)
        if force:
            cause = cause or "A re-threshold was forced."
        elif not scheduled and _is_hand_set(state.record, in_force.policy):
            cause = cause or "The live threshold was set by hand."
        if cause:
            return rederive(live, state, in_force, cause, dry_run=dry_run, scheduled=scheduled)
        return None if scheduled else report_live(in_force, state, None, "No input has changed.")

    result = until_committed(attempt)
    return skip() if result is None else end(result, dry_run=dry_run)


def no_champion(live: Live) -> InputError:
    return InputError(
        f"MLflow at {live.connection.name} has no {live}. Promote a first model with "
        "`opmetrics gate`, or record a live one with `opmetrics adopt`."
    )


def what_changed(state: State, in_force: InForce) -> str | None:
    """A sentence on the inputs that differ from those of the live record."""
    assert state.record is not None
    kind = in_force.policy.kind
    if state.record.decision.kind == kind and not KINDS[kind].fits_decisions:
        return None
    changes = state.record.inputs.changes(in_force.policy)
    return f"Changed: {'; '.join(changes)}." if changes else None


def rederive(
    live: Live,
    state: State,
    in_force: InForce,
    cause: str,
    *,
    dry_run: bool,
    scheduled: bool,
    propose: bool = False,
) -> Result | None:
    """Derive, confirm and publish a decision. None if scheduled and already refused."""
    assert state.version is not None
    policy = in_force.policy
    data, context = load_champion(policy, state, None)
    seen = inputs_hash(policy, state.version, state, data)
    if scheduled and runs.already_refused(live.connection, live.model, seen):
        return None
    fitted = derive_decision(policy, data, CHALLENGER)
    result = stamped(judge_threshold(policy, data, fitted, context, cause), in_force)
    if propose:
        return result
    if dry_run:
        return registry.log_dry_run(live, policy, result)
    if result.verdict != "promote":
        return registry.log_refusal(live, policy, result, seen, of_version=False)
    logged = registry.log_pending(live, policy, result)
    inputs = Inputs.of(policy, in_force.measured, result)
    return registry.publish(live, state, logged, "rethresholded", result.reason, inputs)


def _is_hand_set(record: Record, policy: Policy) -> bool:
    adopted = record.action == "adopted" and record.decision.rule == "fixed"
    return adopted and record.decision.threshold != policy.threshold.value
