"""What people sign in Prefect. Stored deployments name this module, so it never moves."""

from pathlib import Path

from opmetrics.flows.policy_flow import policy_flow, signer
from opmetrics.operations import approval
from opmetrics.operations.rollback import rollback as plain_rollback
from opmetrics.registry.records import Record
from opmetrics.results.result import Result


@policy_flow
def approve(
    policy: str | Path, *, reason: str, by: str | None = None, proposal: str | None = None
) -> Result:
    """Put the waiting promotion or threshold into production, exactly as its report shows it.

    Args:
        policy: The path of the policy file. Leave it as it is.
        reason: Why you approve. The history keeps it.
        by: Your name. The history keeps it.
        proposal: The proposal's id, from its notification or its report. You may leave it out if
            only one waits, and it replaced no earlier one.

    Returns:
        The proposal's result, whose `action` says what was done.

    Raises:
        InputError: Nothing waits, or the proposal is unknown, stale or answered already.
        ServiceError: MLflow failed.
    """
    return approval.approve(policy, reason=reason, by=signer(by), proposal=proposal)


@policy_flow
def reject(
    policy: str | Path, *, reason: str, by: str | None = None, proposal: str | None = None
) -> Result:
    """Turn down the waiting promotion or threshold. Production stays as it is.

    Args:
        policy: The path of the policy file. Leave it as it is.
        reason: Why you reject it. It stays on record.
        by: Your name. It stays on record.
        proposal: The proposal's id, from its notification or its report. You may leave it out if
            only one waits, and it replaced no earlier one.

    Returns:
        The proposal's result, with the `action` `rejected`.

    Raises:
        InputError: Nothing waits, or the proposal is unknown, stale or answered already.
        ServiceError: MLflow failed.
    """
    return approval.reject(policy, reason=reason, by=signer(by), proposal=proposal)


@policy_flow
def rollback(
    policy: str | Path,
    to: int | str | None = None,
    reason: str | None = None,
    *,
    by: str | None = None,
) -> Record:
    """Undo the last change to production: the model and its threshold together.

    Args:
        policy: The path of the policy file. Leave it as it is.
        to: To go further back, the number of an entry in the history.
        reason: Why you roll back. The history keeps it.
        by: Your name. The history keeps it.

    Returns:
        The entry that is now live.

    Raises:
        InputError: There is nothing to undo, or that entry or its version is gone.
        ServiceError: MLflow failed.
    """
    return plain_rollback(policy, to, reason, by=signer(by))
