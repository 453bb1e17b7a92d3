"""A person's answer to a proposal: `approve` publishes it, and `reject` ends it."""

from collections.abc import Callable
from dataclasses import replace

from opmetrics.errors import InputError
from opmetrics.operations.announcements import announce
from opmetrics.operations.current import Current, attempted
from opmetrics.operations.proposals import Proposal, log_pending, publish, require_stated
from opmetrics.policy import PolicyLike
from opmetrics.registry import candidates, runs
from opmetrics.registry.completion import log_answer
from opmetrics.registry.records import current_user
from opmetrics.registry.waiting import Pointer
from opmetrics.results.result import Answer, Result
from opmetrics.uris import redact

_SHORTEST_ID = 6


def approve(
    policy: PolicyLike, *, reason: str, by: str | None = None, proposal: str | None = None
) -> Result:
    """Publish the promotion or the threshold that waits for approval, exactly as it was judged.

    No table is read again.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`.
        reason: Why, for the history.
        by: Who approves, for the history. Default: the account that runs this.
        proposal: Its id, or the first six characters of that. It may be left out if only one
            waits, and that one superseded no other.

    Returns:
        The proposal's result, whose `action` says what was done, with the `approval`.

    Raises:
        InputError: Nothing waits, or the proposal is unknown or answered already. Or it is stale:
            what is live, or an input that decides, has changed since it was judged.
        ServiceError: MLflow failed.

    Example:
        >>> from opmetrics import gate
        >>> with open("policy.yaml", "a") as file:
        ...     print("gate: {approval: required}", file=file)
        >>> gate("policy.yaml", version=7).action
        'proposed'
        >>> approve("policy.yaml", reason="Ticket 42.", by="Risk").action
        'promoted'
    """
    return _answer(policy, reason, by, proposal, _approve)


def reject(
    policy: PolicyLike, *, reason: str, by: str | None = None, proposal: str | None = None
) -> Result:
    """End the proposal that waits for approval. The schedule does not bring it back.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`.
        reason: Why, for the audit document.
        by: Who rejects it. Default: the account that runs this.
        proposal: Its id, as for `approve`.

    Returns:
        The proposal's result, with the `action` `rejected`, and the `rejection`.

    Raises:
        InputError: As for `approve`.
        ServiceError: MLflow failed.

    Example:
        >>> from opmetrics import gate
        >>> with open("policy.yaml", "a") as file:
        ...     print("gate: {approval: required}", file=file)
        >>> waiting = gate("policy.yaml", version=7)
        >>> reject("policy.yaml", reason="Not in December.", proposal=waiting.proposal).action
        'rejected'
    """
    return _answer(policy, reason, by, proposal, _reject)


def _answer(
    policy: PolicyLike,
    reason: str,
    by: str | None,
    name: str | None,
    act: Callable[[Current, Pointer, Proposal, Answer], Result],
) -> Result:
    if not (reason or "").strip():
        raise InputError("Give a reason, which stays on record.")
    require_stated(by)

    def attempt(current: Current) -> Result:
        pointer = _chosen(current, name)
        if (proposal := Proposal.load(current, pointer)) is None:
            raise InputError(f"The run of proposal {pointer.id} was deleted. {_again(pointer)}")
        if (change := proposal.outdated_by(current)) is not None:
            raise InputError(f"Proposal {pointer.id} is stale. {change} {_again(pointer)}")
        account = current_user()
        answer = Answer(
            by=by or account, account=account, reason=redact(reason.strip()), proposal=pointer.id
        )
        return act(current, pointer, proposal, answer)

    result = attempted(policy, attempt)
    announce(result)
    return result


def _approve(current: Current, pointer: Pointer, proposal: Proposal, answer: Answer) -> Result:
    """The record gets a run of its own, so that a rival approver cannot write over it."""
    live, judged = current.live, proposal.result
    assert judged is not None
    logged = log_pending(live, current.policy, judged.model_copy(update={"model": live.model}))
    signed = proposal.model_copy(update={"result": logged, "unattended": False})
    record = publish(current, signed, approval=answer, closing=replace(pointer, status="approved"))
    result = runs.acted_on(logged, record)
    log_answer(live.connection, result.model_copy(update={"run": judged.run}), "approved")
    return result


def _reject(current: Current, pointer: Pointer, proposal: Proposal, answer: Answer) -> Result:
    live, judged = current.live, proposal.result
    assert judged is not None
    update = {"model": live.model, "action": "rejected", "rejection": answer}
    result = judged.model_copy(update=update | {"needs_approval": False})
    with live.unchanged_from(current.state) as point:
        if pointer.sort == "promotion":
            candidates.mark_as_rejected(live, pointer.version, pointer.id)
        log_answer(live.connection, result, "rejected")
        point(replace(pointer, status="rejected"))
    return result


def _chosen(current: Current, name: str | None) -> Pointer:
    """The proposal that a person means. None is guessed at that they may not have seen."""
    live, state = current.live, current.state
    signed = state.record and state.record.approval and state.record.approval.proposal
    # An approver may have died before they could mark the proposal.
    known = [replace(p, status="approved") if p.id == signed else p for p in state.proposals]
    is_open = [each for each in known if each.is_open]
    fresh = [each for each in is_open if each.parent == state.head] or is_open
    listed = " and ".join(f"the {p.sort} of v{p.version}, {p.id}" for p in fresh)
    waits = f"What waits is {listed}." if fresh else f"Nothing waits for approval under {live}."
    if name is None:
        if len(fresh) == 1 and fresh[0].status == "waiting":
            return fresh[0]
        if not fresh:
            ended = (f" The {p.sort} of v{p.version} was {p.status} already." for p in known)
            raise InputError(waits + "".join(ended))
        why = "" if len(fresh) > 1 else " It has superseded an earlier proposal."
        raise InputError(f"{waits}{why} Read the report, and name the proposal with --proposal.")
    name = name.strip()
    found = [each for each in known if len(name) >= _SHORTEST_ID and each.id.startswith(name)]
    if len(found) != 1:
        raise InputError(f'The proposal "{name}" is unknown, or was superseded. {waits}')
    if not found[0].is_open:
        raise InputError(f"Proposal {found[0].id} was {found[0].status} already. {waits}")
    return found[0]


def _again(pointer: Pointer) -> str:
    command = f"gate --version {pointer.version}" if pointer.sort == "promotion" else "rethreshold"
    return (
        f"Nothing was changed. For a new one, wait for the schedule or run `opmetrics {command}`."
    )
