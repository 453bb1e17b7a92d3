"""The gate as a flow. Stored deployments name this module, so it never moves."""

from pathlib import Path

from opmetrics.flows.policy_flow import policy_flow, signer
from opmetrics.operations.gate import gate as plain_gate
from opmetrics.results.result import Result


@policy_flow
def gate(
    policy: str | Path,
    version: int | str | list[int] | None = None,
    *,
    batch: str | None = None,
    override: str | None = None,
    dry_run: bool = False,
    first: bool = False,
    by: str | None = None,
) -> Result | None:
    """Judge a model version on cost, and promote it if it passes.

    A refusal ends the run as Blocked or Inconclusive, and raises `BlockedError` or
    `InconclusiveError` to the caller.

    Args:
        policy: The path of the policy file. A `Policy` or a mapping is refused.
        version: The challenger, as a number or an @alias. Of several, such as 12-31 or 12,14, the
            cheapest on the calibration rows is judged. Leave it out on a schedule, which judges
            what `gate.candidates` says. A block is then final, and an inconclusive version is
            judged again only on new rows.
        batch: The held-out rows to use. Default: the last that the version has.
        override: A reason to promote whatever the verdict. The history keeps it.
        dry_run: Log the verdict, but change nothing.
        first: Confirm that there is no champion yet, where that looks like a typo.
        by: Your name, for the history. Give it with an override.

    Returns:
        The result, whose `action` says what was done. None if no version was given and there
        was nothing new to judge.

    Raises:
        BlockedError: The verdict is `block`, and there is no override. Also in a dry run.
        InconclusiveError: The verdict is `inconclusive`, likewise.
        AwaitingApprovalError: It passed, and `gate.approval` is `required`.
        InputError: The policy, a table or an argument is wrong.
        ServiceError: MLflow or a store failed.

    Example:
        >>> gate("policy.yaml", version=6).action
        'promoted'
        >>> result = gate("policy.yaml", version=7)
        >>> result.verdict, result.champion.version, result.challenger.version
        ('promote', 6, 7)
    """
    by = by if version is None else signer(by)
    return plain_gate(
        policy, version, batch=batch, override=override, dry_run=dry_run, first=first, by=by
    )
