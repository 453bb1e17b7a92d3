"""The re-threshold: the champion's decision follows its inputs, without retraining."""

from pathlib import Path

from opmetrics.errors import InputError
from opmetrics.flows.defining import policy_flow
from opmetrics.flows.ending import begin, end, skip
from opmetrics.flows.judging import checked_override, load_champion, report_live
from opmetrics.flows.threshold_change import ThresholdChange, what_changed
from opmetrics.operations.inputs import resolve_inputs
from opmetrics.policy import Policy
from opmetrics.registry.live import until_committed
from opmetrics.registry.records import Record
from opmetrics.results.result import Result


@policy_flow
def rethreshold(
    policy: str | Path,
    *,
    dry_run: bool = False,
    force: bool = False,
    scheduled: bool = False,
    base_rate: float | None = None,
    override: str | None = None,
) -> Result | None:
    """Re-derive the champion's threshold if costs, base rate, volume or limits have changed.

    A refusal ends the run as Blocked, and raises `BlockedError` to the caller. A new threshold
    that a safeguard holds is only proposed: the run ends as Inconclusive, and the result's reason
    names the command that applies it.

    Args:
        policy: The path of the policy file. A `Policy` or a mapping is refused.
        dry_run: Log the new decision beside the old, but change nothing.
        force: Re-derive even if nothing has changed, such as on a newer batch.
        scheduled: For unattended runs: repeat no refusal, keep an adopted threshold until an
            input changes, only propose what a person should see first, and return None where there
            is nothing to do.
        base_rate: A rate to put in force as if the watch had measured it, such as one it proposed.
        override: A reason to publish whatever the verdict. It is recorded with your name.

    Returns:
        The result, with the new decision as `challenger` and the old as `champion`. If no input
        has changed, it describes the live decision alone, or is None on a scheduled run.

    Raises:
        BlockedError: The new decision was refused, so the old one stays live.
        InconclusiveError: A safeguard holds it, likewise.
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

    why = checked_override(override)

    def attempt() -> Result | None:
        written, live, state = begin(policy, dry_run=dry_run)
        live.require_recorded(state)
        if state.record is None:
            if scheduled:
                return None
            raise InputError(
                f"MLflow at {live.connection.name} has no {live}. Promote a first model with "
                "`opmetrics gate`, or record a live one with `opmetrics adopt`."
            )
        in_force = resolve_inputs(written, state)
        in_force = in_force if base_rate is None else in_force.with_measured(base_rate)
        cause = what_changed(state, in_force)
        if force:
            cause = cause or "A re-threshold was forced."
        elif not scheduled and _is_hand_set(state.record, in_force.policy):
            cause = cause or "The live threshold was set by hand."
        if cause:
            change = ThresholdChange(Path(policy), live, state, in_force, cause, dry_run, scheduled)
            return change.make(*load_champion(live, state, in_force.policy), override=why)
        if scheduled:
            return None
        return report_live(live, state, in_force, None, "No input has changed.")

    result = until_committed(attempt)
    return skip() if result is None else end(result, dry_run=dry_run)


def _is_hand_set(record: Record, policy: Policy) -> bool:
    adopted = record.action == "adopted" and record.decision.rule == "fixed"
    return adopted and record.decision.threshold != policy.threshold.value
