"""The re-threshold as a flow. Stored deployments name this module, so it never moves."""

from pathlib import Path

from opmetrics.flows.policy_flow import policy_flow, signer
from opmetrics.operations.rethreshold import rethreshold as plain_rethreshold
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
    by: str | None = None,
) -> Result | None:
    """Re-derive the champion's threshold if costs, base rate, volume or limits have changed.

    A refusal ends the run as Blocked, and raises `BlockedError` to the caller. A new threshold
    that a safeguard stops is only proposed: the run ends as Inconclusive, and the result's reason
    names the command that applies it.

    Args:
        policy: The path of the policy file. A `Policy` or a mapping is refused.
        dry_run: Log the new decision beside the old, but change nothing.
        force: Re-derive even if nothing has changed, such as on a newer batch.
        scheduled: For unattended runs: repeat no refusal, keep an adopted threshold until an
            input changes, only propose what a person should see first, and return None where there
            is nothing to do.
        base_rate: A rate to put in force as if the watch had measured it, such as one it proposed.
        override: A reason to publish whatever the verdict. The history keeps it.
        by: Your name, for the history. Give it with an override.

    Returns:
        The result, with the new decision as `challenger` and the old as `champion`. If no input
        has changed, it describes the live decision alone, or is None on a scheduled run.

    Raises:
        BlockedError: The new decision was refused, so the old one stays live.
        InconclusiveError: A safeguard stops it, likewise.
        AwaitingApprovalError: It passed, and `gate.approval` is `required`.
        InputError: The policy or a table is wrong, or an unscheduled run finds no champion.
        ServiceError: MLflow or a store failed.
    """
    by = by if scheduled and override is None else signer(by)
    return plain_rethreshold(
        policy,
        dry_run=dry_run,
        force=force,
        scheduled=scheduled,
        base_rate=base_rate,
        override=override,
        by=by,
    )
