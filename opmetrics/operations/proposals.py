"""The one path by which anything goes live: a proposal is stored, and then published.

The gate, the re-threshold and the watch judge first, and pass their proposal to `carry_out`.
`adopt` and `rollback` have no verdict to obey, and call `publish` directly.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.operations.current import Current
from opmetrics.operations.steps import step
from opmetrics.policy import Policy
from opmetrics.registry import runs
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.live import Live
from opmetrics.registry.pages import describe_refused
from opmetrics.registry.records import Change, Record, current_user
from opmetrics.results.result import Override, Result, ScoreSample
from opmetrics.stored import Data
from opmetrics.tables.dataset import Dataset
from opmetrics.uris import public_uri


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
        if self.by is not None and not self.by.strip():
            raise InputError("by is empty. Give the name for the history, or leave it out.")


class Proposal(Data):
    """A change to what is live, complete but for who makes it and when."""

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
    result: Result | None = None
    """The verdict and its evidence. An adoption or a rollback has none."""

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


def carry_out(
    current: Current, proposal: Proposal, request: Request, refusal_tags: Mapping[str, str]
) -> Result:
    """Log a judged proposal, and publish it unless it is refused or this is a dry run.

    A schedule finds a refusal again by its `refusal_tags`, so that it does not repeat it.
    """
    live, policy, result = current.live, current.policy, proposal.result
    assert result is not None
    override = None
    if result.is_refused and request.override is not None:
        override = Override(by=request.by or current_user(), reason=public_uri(request.override))
    if request.dry_run:
        return log_dry_run(live, policy, result.model_copy(update={"override": override}))
    if result.is_refused and override is None:
        return log_refusal(live, policy, result, refusal_tags)
    logged = log_pending(live, policy, result)
    stored = proposal.model_copy(update={"result": logged})
    record = publish(current, stored, by=request.by, override=override.reason if override else None)
    return runs.acted_on(logged, record)


def publish(
    current: Current, proposal: Proposal, *, by: str | None = None, override: str | None = None
) -> Record:
    """Make a proposal live. This is the only way to a new record.

    It is not a step, or a lost race would show in Prefect as a failed task.

    Raises:
        RaceLostError: What is live has changed since `current` was read.
    """
    live, result = current.live, proposal.result
    assert proposal.parent == current.state.head
    change = {key: value for key, value in proposal if key != "result"}
    if result is None:
        name = f"v{proposal.version} {proposal.action.replace('_', ' ')} (pending)"
        run = runs.start_run(live.connection, live.model, name, {})
    else:
        assert result.run is not None and (override is not None or not result.is_refused)
        run = result.run
        change |= {"findings": result.findings, "basis": result.basis}
    if override is not None and proposal.action == "promoted":
        change |= {"action": "overridden", "reason": override, "unattended": False}
    else:
        change |= {"override": override}
    account = current_user()
    record = Record(
        id=run.id, model=live.model, alias=live.alias, by=by or account, account=account, **change
    )
    return live.commit(record, current.state)


@step
def log_dry_run(live: Live, policy: Policy, result: Result) -> Result:
    result = result.model_copy(update={"dry_run": True})
    logged = runs.log_result(live.connection, result, policy, runs.run_name(result, "(dry run)"))
    runs.close(live.connection, logged)
    return logged


@step
def log_refusal(live: Live, policy: Policy, result: Result, tags: Mapping[str, str]) -> Result:
    """Log a refusal of a version or of a new threshold, with tags by which schedules know it."""
    of_version = not result.is_rethreshold
    name = runs.run_name(result, "" if of_version else "(re-threshold)")
    logged = runs.log_result(live.connection, result, policy, name)
    if of_version:
        runs.tag_version(live.connection, logged)
        describe_refused(live.connection, logged)
    runs.close(live.connection, logged, tags)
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
