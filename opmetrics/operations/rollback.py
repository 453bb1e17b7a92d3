"""Rolling back to an earlier entry of the history."""

from opmetrics.clients.mlflow_search import find_version
from opmetrics.errors import InputError
from opmetrics.operations.announcements import announce
from opmetrics.operations.current import Current, attempted
from opmetrics.operations.proposals import Proposal, publish, require_stated
from opmetrics.policy import PolicyLike
from opmetrics.registry import runs
from opmetrics.registry.history import CHOOSE_ANOTHER, History, read_history
from opmetrics.registry.live import Live
from opmetrics.registry.records import Record
from opmetrics.uris import redact


def rollback(
    policy: PolicyLike,
    to: int | str | None = None,
    reason: str | None = None,
    *,
    by: str | None = None,
) -> Record:
    """Undo the last change to what is live: the version and its decision together.

    Repeated, it goes further back. What it restores stays until an input changes again, and the
    schedule never picks up a version that was rolled back.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`.
        to: The `number` or the `id` of the entry to restore, in place of the one before.
        reason: Why, for the history.
        by: Who asks, for the history. Default: the account that runs this.

    Returns:
        The entry that is now live, as in `history`. None is added if `to` is live already.

    Raises:
        InputError: There is nothing to undo, the entry is lost, its version was deleted, or the
            alias was moved by hand.
        ServiceError: MLflow failed.

    Example:
        >>> from opmetrics import adopt
        >>> for threshold in (0.37, 0.5):
        ...     _ = adopt("policy.yaml", threshold, version=6)
        >>> entry = rollback("policy.yaml", reason="Too many misses.")
        >>> entry.decision.threshold, entry.reason
        (0.37, 'Restored entry 1. Too many misses.')
    """
    require_stated(by)
    entry = None if to is None else str(to)
    return attempted(policy, lambda current: _roll_back(current, entry, reason, by))


def _roll_back(current: Current, to: str | None, reason: str | None, by: str | None) -> Record:
    live, state = current.live, current.state
    live.require_recorded(state)
    if (last := state.record) is None:
        raise InputError(f"MLflow at {live.connection.name} has no {live} to roll back.")
    was_cut_short = last.action == "rolled_back" and runs.take_unreported(live.connection, last)
    if was_cut_short and to is None:
        done = "That rollback had been cut short, and is now complete. Run it again to go further."
        return last.model_copy(update={"reason": f"{last.reason} {done}"})
    past = read_history(live, state)
    latest = past.origin(past.entries[-1])
    target = past.origin(_before(live, past, latest) if to is None else past.entry(to))
    if target == latest:
        return last
    if find_version(live.connection, live.model, target.version) is None:
        raise InputError(f"{live.model} v{target.version} was deleted. {CHOOSE_ANOTHER}")

    proposal = Proposal(
        parent=state.head,
        action="rolled_back",
        version=target.version,
        decision=target.decision,
        reason=f"Restored entry {target.number}. {redact(reason or '')}".strip(),
        # Today's inputs, not the restored entry's, or the watch would at once undo the rollback.
        inputs=last.inputs,
        restores=target.id,
        by=by,
        scores=tuple(sample for sample in target.scores if sample.version == target.version),
    )
    record = publish(current, proposal)
    announce(record)
    return record


def _before(live: Live, past: History, latest: Record) -> Record:
    """The entry that `latest` replaced. A lost one is never passed over for an older one."""
    if latest.parent is None:
        raise InputError(f"{live} is at its first entry, so there is nothing left to undo.")
    if latest.restores is not None or (before := past.find(latest.parent)) is None:
        raise InputError(f"The entry that {live} would go back to is lost. {CHOOSE_ANOTHER}")
    return before
