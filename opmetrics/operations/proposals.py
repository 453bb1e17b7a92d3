"""The one path by which anything goes live: a proposal is stored, and then published.

The gate, the re-threshold and the watch judge first, and pass their proposal to `carry_out`.
`adopt` and `rollback` have no verdict to obey, and call `publish` directly. So does `approve`,
with a proposal that `carry_out` stored.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from opmetrics.clients.mlflow_connection import RaceLostError
from opmetrics.clients.mlflow_search import find_version
from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.operations.current import Current
from opmetrics.operations.inputs import InForce
from opmetrics.operations.steps import step
from opmetrics.policy import Policy
from opmetrics.policy.policy import hashed_policy
from opmetrics.registry import runs
from opmetrics.registry.candidates import version_at
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.live import Live
from opmetrics.registry.pages import describe_refused
from opmetrics.registry.records import Change, Record, current_user
from opmetrics.registry.waiting import Pointer, Sort, Status
from opmetrics.results.result import Answer, Override, Result, ScoreSample
from opmetrics.stored import Data, Stored
from opmetrics.tables.dataset import Dataset
from opmetrics.uris import public_uri

_FILE = "proposal.json"
_NO_SAY = ("model", "cost_unit", "costs_variable", "scale", "watch")
"""The keys of a policy that may change while a proposal waits."""


@dataclass(frozen=True)
class Request:
    """How a change was asked for."""

    dry_run: bool = False
    override: str | None = None
    """A reason to go ahead whatever the verdict."""
    by: str | None = None
    """The name of who asks, if it is stated."""
    scheduled: bool = False
    """Whether a schedule asks, with no person there."""

    def __post_init__(self) -> None:
        if self.override is not None and not self.override.strip():
            raise InputError("An override needs a reason, which the history keeps.")
        require_stated(self.by)

    @property
    def asker(self) -> str:
        return self.by or ("the schedule" if self.scheduled else current_user())


def require_stated(by: str | None) -> None:
    if by is not None and not by.strip():
        raise InputError("by is empty. Give the name for the history, or leave it out.")


class Grounds(Data):
    """What a verdict rested on, beside its tables."""

    live_version: int | None
    policy: dict[str, Any]
    """Its keys that have a say in a verdict, with the Variable's costs."""
    baseline: int | None
    """The version that `gate.baseline` stood for."""

    @classmethod
    def of(cls, current: Current) -> Self:
        policy = current.in_force.written
        keys = {key: value for key, value in hashed_policy(policy).items() if key not in _NO_SAY}
        baseline = policy.gate.baseline and version_at(current.live, policy.gate.baseline)
        return cls(live_version=current.state.version, policy=keys, baseline=baseline)


class Proposal(Stored):
    """A change to what is live, complete but for when it is made."""

    action: Change
    parent: str | None
    """The id of the record that it would follow."""
    version: int
    decision: Decision
    reason: str
    inputs: Inputs
    scores: tuple[ScoreSample, ...]
    restores: str | None = None
    unattended: bool = False
    by: str | None = None
    """Who asks. By default, the account."""
    override: str | None = None
    result: Result | None = None
    """The verdict and its evidence. An adoption or a rollback has none."""
    grounds: Grounds | None = None
    """Set while it waits for approval."""

    @classmethod
    def of(
        cls,
        current: Current,
        result: Result,
        data: Dataset,
        scores: tuple[ScoreSample, ...],
        *,
        unattended: bool,
    ) -> Self:
        """The proposal to make a result's challenger live, with its decision."""
        assert result.challenger.version is not None
        method = current.method_of(result.challenger.version, data)
        return cls(
            action="rethresholded" if result.is_rethreshold else "promoted",
            parent=current.state.head,
            version=result.challenger.version,
            decision=result.challenger.decision,
            reason=result.reason,
            inputs=Inputs.of(current.policy, current.in_force.measured, method, result),
            scores=scores,
            unattended=unattended,
            result=result,
        )

    @classmethod
    def load(cls, current: Current, pointer: Pointer) -> Self | None:
        """The stored proposal, or None if its run was purged."""
        text = current.live.reader.text(pointer.id, _FILE)
        return None if text is None else cls.from_json(text, f"{_FILE} of run {pointer.id}")

    @property
    def sort(self) -> Sort:
        return "threshold" if self.action == "rethresholded" else "promotion"

    def outdated_by(self, current: Current) -> str | None:
        """What has changed since this stored proposal was judged, if anything that matters has."""
        live, state, then = current.live, current.state, self.grounds
        assert then is not None
        if (self.parent, then.live_version) != (state.head, state.version):
            return f"What is live under {live} has changed."
        if find_version(live.connection, live.model, self.version) is None:
            return f"v{self.version} was deleted."
        if (now := Grounds.of(current)).policy != then.policy:
            keys = [k for k in now.policy | then.policy if now.policy.get(k) != then.policy.get(k)]
            written = current.in_force.written
            moves = self.inputs.changes(InForce(written, self.inputs.measured_for(written)).policy)
            return f"Changed: {'; '.join(moves or keys)}."
        return None if now.baseline == then.baseline else "gate.baseline points to another version."


def standing_proposal(current: Current, sort: Sort) -> Proposal | None:
    """The proposal that waits or was rejected, while it still holds. A schedule repeats neither."""
    pointer = current.state.proposal(sort)
    if pointer is None or pointer.parent != current.state.head:
        return None
    if not (pointer.is_open or pointer.status == "rejected"):
        return None
    proposal = Proposal.load(current, pointer)
    return None if proposal is None or proposal.outdated_by(current) else proposal


def carry_out(
    current: Current, proposal: Proposal, request: Request, refusal_tags: Mapping[str, str]
) -> Result:
    """Log a judged proposal, and publish it unless it is refused, needs approval or is a dry run.

    A schedule finds a refusal again by its `refusal_tags`, so that it does not repeat it.
    """
    live, policy, result = current.live, current.policy, proposal.result
    assert result is not None
    text = None if request.override is None else public_uri(request.override)
    if result.is_refused and text is not None:
        result = result.model_copy(update={"override": Override(by=request.asker, reason=text)})
    needs_approval = policy.gate.approval == "required" and not result.is_refused
    result = result.model_copy(update={"needs_approval": needs_approval})
    if request.dry_run:
        return log_dry_run(live, policy, result)
    result = result.model_copy(update={"by": request.asker})
    proposal = proposal.model_copy(update={"by": request.asker, "override": text})
    is_held = result.is_refused and result.is_rethreshold and result.verdict == "inconclusive"
    if needs_approval or is_held:
        return _leave_waiting(current, proposal, result, refusal_tags if is_held else {})
    if result.is_refused:
        _withdraw(current, proposal, result)
        return log_refusal(live, policy, result, refusal_tags)
    logged = log_pending(live, policy, result)
    record = publish(current, proposal.model_copy(update={"result": logged}))
    return runs.acted_on(logged, record)


def _leave_waiting(
    current: Current, proposal: Proposal, result: Result, tags: Mapping[str, str]
) -> Result:
    """Store a proposal, in place of any of its sort."""
    live, earlier = current.live, current.state.proposal(proposal.sort)
    stored = proposal.model_copy(update={"grounds": Grounds.of(current)})
    logged = log_proposal(live, current.policy, result, stored)
    assert logged.proposal is not None
    was_unanswered = earlier is not None and earlier.status not in ("approved", "rejected")
    status: Status = "superseding" if was_unanswered else "waiting"
    try:
        with live.unchanged_from(current.state) as point:
            point(
                Pointer(proposal.sort, logged.proposal, proposal.parent, proposal.version, status)
            )
    except RaceLostError:
        runs.abandon(live.connection, logged.proposal, proposal.version)
        raise
    return _close_unpublished(live, logged, tags)


def _close_unpublished(live: Live, logged: Result, tags: Mapping[str, str]) -> Result:
    """End the run of a verdict that changed nothing, and show it on the version that it judged."""
    if not logged.is_rethreshold:
        runs.tag_version(live.connection, logged)
        describe_refused(live.connection, logged)
    runs.close(live.connection, logged, tags)
    return logged


def _withdraw(current: Current, refused: Proposal, result: Result) -> None:
    """End a waiting proposal of the same change, if newer evidence says that it is wrong."""
    pointer = current.state.proposal(refused.sort)
    is_same = pointer is not None and pointer.is_open and pointer.version == refused.version
    if pointer is not None and is_same and (result.verdict == "block" or result.is_held):
        with current.live.unchanged_from(current.state) as point:
            point(replace(pointer, status="withdrawn"))


def publish(
    current: Current,
    proposal: Proposal,
    *,
    approval: Answer | None = None,
    closing: Pointer | None = None,
) -> Record:
    """Make a proposal live. This is the only way to a new record.

    It is not a step, or a lost race would show in Prefect as a failed task.

    Raises:
        RaceLostError: What is live has changed since `current` was read.
    """
    live, result = current.live, proposal.result
    assert proposal.parent == current.state.head
    change = {key: value for key, value in proposal if key not in ("result", "grounds", "format")}
    if result is None:
        name = f"v{proposal.version} {proposal.action.replace('_', ' ')} (pending)"
        run = runs.start_run(live.connection, live.model, name, {})
    else:
        assert result.run is not None and (approval or not result.is_refused)
        assert approval or not result.needs_approval
        run = result.run
        change |= {"findings": result.findings, "basis": result.basis}
        if result.override is not None and proposal.action == "promoted":
            change |= {"action": "overridden", "reason": proposal.override, "override": None}
            change |= {"unattended": False}
    account = current_user()
    change |= {"by": proposal.by or account, "account": account, "approval": approval}
    record = Record(id=run.id, model=live.model, alias=live.alias, **change)
    return live.commit(record, current.state, closing)


@step
def log_dry_run(live: Live, policy: Policy, result: Result) -> Result:
    result = result.model_copy(update={"dry_run": True})
    logged = runs.log_result(live.connection, result, policy, runs.run_name(result, "(dry run)"))
    runs.close(live.connection, logged)
    return logged


@step
def log_refusal(live: Live, policy: Policy, result: Result, tags: Mapping[str, str]) -> Result:
    """Log a refusal of a version or of a new threshold, with tags by which schedules know it."""
    name = runs.run_name(result, "(re-threshold)" if result.is_rethreshold else "")
    return _close_unpublished(live, runs.log_result(live.connection, result, policy, name), tags)


@step
def log_proposal(live: Live, policy: Policy, result: Result, proposal: Proposal) -> Result:
    """Log a result with its proposal, whose id is that of the run."""
    name = runs.run_name(result, "(re-threshold)")
    if result.needs_approval:
        result = result.model_copy(update={"action": "proposed"})
        name = f"v{proposal.version} {proposal.sort} proposed"
    logged = runs.log_result(live.connection, result, policy, name, is_proposal=True)
    assert logged.proposal is not None
    text = proposal.model_copy(update={"result": logged}).to_json()
    runs.log_texts(live.connection, logged.proposal, {_FILE: text})
    return logged


@step
def log_pending(live: Live, policy: Policy, result: Result) -> Result:
    return runs.log_result(live.connection, result, policy, runs.run_name(result, "(pending)"))


@step
def log_result(policy: Policy, result: Result) -> Result:
    """Log a result to the MLflow experiment of the policy's model. No alias moves.

    Args:
        policy: A policy that names its `model`.
        result: What `judge_models` or `evaluate_predictions` returned.

    Returns:
        A copy of the result, whose `run` says where it was logged.

    Raises:
        InputError: The policy names no model.
        ServiceError: MLflow failed.

    Example:
        >>> import mlflow
        >>> from opmetrics.operations.evaluate import evaluate_predictions
        >>> policy = Policy.load("policy.yaml")
        >>> logged = log_result(policy, evaluate_predictions(policy, "preds/v7.csv"))
        >>> mlflow.get_run(logged.run.id).info.status
        'FINISHED'
    """
    connection = Live.of(policy).connection
    named = result.model_copy(update={"model": policy.model})
    logged = runs.log_result(connection, named, policy, runs.run_name(result))
    runs.close(connection, logged)
    return logged
