"""The watch as a flow. Stored deployments name this module, so it never moves."""

from pathlib import Path

from opmetrics.flows.policy_flow import policy_flow
from opmetrics.monitoring.base_rate import Watch
from opmetrics.operations.watch import watch as plain_watch


@policy_flow
def watch(policy: str | Path, *, dry_run: bool = False) -> Watch:
    """Measure the base rate of recent predictions, and re-threshold if any input has changed.

    A refused re-threshold ends the run as Blocked, once, and raises `BlockedError` to the caller.
    One that a safeguard stops is only proposed: it is logged, and emits `opmetrics.proposed`.

    Args:
        policy: The path of the policy file. A `Policy` or a mapping is refused.
        dry_run: Report what would change, but change nothing.

    Returns:
        An object with `reading`, the measured base rate, and `result`, the re-threshold that was
        made or proposed. `reading` is None without `watch.recent`, `result` is None if nothing
        has changed, and both are None while there is no champion.

    Raises:
        BlockedError: The new decision was refused, so the old one stays live.
        InputError: The policy or a table is wrong. If it is the table of recent predictions, a
            change of costs is still applied first.
        ServiceError: MLflow or a store failed.
    """
    return plain_watch(policy, dry_run=dry_run)
