"""How a call of an operation becomes a Prefect flow, with tasks, events and a final state."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import httpx
from prefect import Flow, get_client
from prefect.context import FlowRunContext
from prefect.exceptions import PrefectException
from prefect.runtime import deployment
from prefect.states import Completed, Failed

from opmetrics.clients.prefect_private import completed_with_none, hiding_secrets
from opmetrics.clients.prefect_server import patient_start
from opmetrics.errors import InputError, ServiceError
from opmetrics.flows.announcer import Announcer, announce_failure
from opmetrics.flows.refusals import (
    AwaitingApprovalError,
    BlockedError,
    InconclusiveError,
    RefusalError,
)
from opmetrics.monitoring.base_rate import Watch
from opmetrics.operations.announcements import heard_by
from opmetrics.operations.steps import steps_wrapped_by
from opmetrics.policy import Policy
from opmetrics.report import summary
from opmetrics.report.opening import opening
from opmetrics.results.result import Result
from opmetrics.tasks import as_task

P = ParamSpec("P")
T = TypeVar("T")


def policy_flow(function: Callable[P, T]) -> Flow[P, T]:
    """A flow that runs its operation's steps as tasks, and announces what the operation did.

    It ends as Skipped if there was nothing to do, which automations can tell from Completed. A
    refusal ends it in a failed state, whose data Prefect raises to the caller. It is never retried,
    whatever Prefect's default is, since that would repeat a refusal.
    """

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with steps_wrapped_by(as_task), heard_by(announcer := Announcer()):
            try:
                outcome = function(*args, **kwargs)
            except (InputError, ServiceError) as error:
                announce_failure(args[0] if args else kwargs["policy"], error)
                raise
        result = outcome.result if isinstance(outcome, Watch) else outcome
        if isinstance(result, Result):
            _name_run(result)
        if result is None and (earlier := _refusal_before_retry()) is not None:
            return earlier
        if outcome is None:
            return completed_with_none("Skipped", announcer.why_skipped or "Nothing new to judge.")
        if result is None and announcer.why_skipped:
            return Completed(name="Skipped", message=announcer.why_skipped, data=outcome)
        if not isinstance(result, Result) or result.action == "rejected":
            return outcome
        if result.needs_approval:
            return _refusal("Proposed", AwaitingApprovalError(result))
        if isinstance(outcome, Watch) and not outcome.is_blocked:
            return outcome
        if result.is_refused and result.verdict == "block":
            return _refusal("Blocked", BlockedError(result))
        return _refusal("Inconclusive", InconclusiveError(result)) if result.is_refused else outcome

    name = f"opmetrics-{function.__name__}"
    return hiding_secrets(_PolicyFlow[P, T](run, name=name, retries=0, persist_result=False))


def _refusal(name: str, error: RefusalError) -> Any:
    result = error.result
    link = f"Report: {result.run.url}" if result.run and result.run.url else None
    said = opening(result)
    parts = [f"{said.headline}.", said.outcome, said.why, said.next_step, link]
    return Failed(name=name, message=" ".join(filter(None, parts)), data=error)


def _name_run(result: Result) -> None:
    """Name the run for its model, version and verdict, unless the flow was given a name."""
    context = FlowRunContext.get()
    if context is None or context.flow_run is None or getattr(context.flow, "flow_run_name", None):
        return
    name = f"{result.model} v{result.challenger.version}: {summary.status(result)}"
    with suppress(httpx.HTTPError, PrefectException), get_client(sync_client=True) as client:
        client.update_flow_run(context.flow_run.id, name=name)  # the verdict stands without it


def _is_no_crash(record: logging.LogRecord) -> bool:
    """Drop the traceback that Prefect's engine logs when a deployment's run raises a refusal."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, RefusalError) and str(record.msg).startswith("Engine execution"))


logging.getLogger("prefect.flow_runs").addFilter(_is_no_crash)


def _refusal_before_retry() -> Any:
    """The state in which this run ended before, if it was refused and someone pressed Retry.

    A schedule repeats no refusal, so the run would otherwise end as Skipped.
    """
    if (context := FlowRunContext.get()) is None or (run := context.flow_run) is None:
        return None
    if run.run_count <= 1:
        return None
    with get_client(sync_client=True) as client:
        states = client.read_flow_run_states(run.id)
    refused = [each for each in states if each.name in ("Blocked", "Inconclusive", "Proposed")]
    return Failed(name=refused[-1].name, message=refused[-1].message) if refused else None


def signer(by: str | None) -> str | None:
    """Who signs a run. The account of a deployment's worker is not the person who started it."""
    if by is not None or deployment.id is None:
        return by
    run = context.flow_run if (context := FlowRunContext.get()) else None
    logged_in = run and run.created_by and run.created_by.display_value  # Prefect Cloud knows
    return logged_in or "someone in Prefect who gave no name"


class _PolicyFlow(Flow[P, T]):
    """A flow that checks for a policy's path, and waits for a server, before its run is created."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = args[0] if args else kwargs.get("policy")
        if isinstance(given, Policy | Mapping):
            raise InputError(
                f"{self.name} takes the path of a policy file, not a {type(given).__name__}: "
                "Prefect stores a flow's parameters, and each run reads the file afresh. Write "
                "the policy to a YAML file, and pass its path."
            )
        with patient_start():
            return super().__call__(*args, **kwargs)
