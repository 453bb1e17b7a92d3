"""How a call of an operation becomes a Prefect flow, with tasks, events and a final state."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.states import Failed

from opmetrics.clients.prefect_private import completed_with_none, hiding_secrets
from opmetrics.clients.prefect_server import patient_start
from opmetrics.errors import InputError
from opmetrics.flows.announcer import Announcer
from opmetrics.flows.refusals import BlockedError, InconclusiveError
from opmetrics.monitoring.base_rate import Watch
from opmetrics.operations.announcements import heard_by
from opmetrics.operations.steps import steps_wrapped_by
from opmetrics.policy import Policy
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
            outcome = function(*args, **kwargs)
        if outcome is None:
            return completed_with_none("Skipped", announcer.why_skipped)
        result = outcome.result if isinstance(outcome, Watch) and outcome.is_blocked else outcome
        if not (isinstance(result, Result) and result.is_refused):
            return outcome
        if result.verdict == "block":
            return Failed(name="Blocked", message=result.reason, data=BlockedError(result))
        return Failed(name="Inconclusive", message=result.reason, data=InconclusiveError(result))

    name = f"opmetrics-{function.__name__}"
    return hiding_secrets(_PolicyFlow[P, T](run, name=name, retries=0, persist_result=False))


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
