"""The tasks with which the flows read and change what is live."""

from collections.abc import Mapping

from opmetrics.operations.steps import step
from opmetrics.policy import Policy
from opmetrics.registry import runs
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.live import Live, State
from opmetrics.registry.pages.version_notes import describe_refused
from opmetrics.registry.records import Change, Record
from opmetrics.results.result import Result
from opmetrics.verdict.safeguards.identity import ScoreSample


@step
def resolve_alias(live: Live) -> tuple[State, bool]:
    """What is live, and whether an interrupted change had to be finished first."""
    return live.settle()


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


def publish(
    live: Live,
    state: State,
    logged: Result,
    action: Change,
    reason: str,
    inputs: Inputs,
    scores: tuple[ScoreSample, ...],
    override: str | None = None,
    *,
    unattended: bool = False,
) -> Result:
    """Make the challenger's decision live. Not a task, or a lost race would show as failed."""
    assert logged.run is not None and logged.challenger.version is not None
    record = Record(
        id=logged.run.id,
        parent=state.head,
        action=action,
        model=live.model,
        alias=live.alias,
        version=logged.challenger.version,
        decision=logged.challenger.decision,
        reason=reason,
        inputs=inputs,
        scores=scores,
        findings=logged.findings,
        basis=logged.basis,
        unattended=unattended,
        override=override,
    )
    live.commit(record, state)
    return runs.acted_on(logged, record)
