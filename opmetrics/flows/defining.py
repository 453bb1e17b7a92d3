"""How a plain function becomes one of this package's flows."""

from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from prefect import Flow

from opmetrics.clients.prefect_server import patient_start
from opmetrics.errors import InputError
from opmetrics.flows.parameters import hiding_secrets
from opmetrics.operations.steps import steps_wrapped_by
from opmetrics.policy import Policy
from opmetrics.tasks.stage import as_task

P = ParamSpec("P")
T = TypeVar("T")


class _PolicyFlow(Flow[P, T]):
    """A flow whose first parameter is a policy's path, with what must come before its run."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = args[0] if args else kwargs.get("policy")
        if isinstance(given, Policy | Mapping):
            raise InputError(
                f"{self.name} takes the path of a policy file, not a {type(given).__name__}: "
                "Prefect stores a flow's parameters, and each run reads the file afresh. Write "
                "the policy to a YAML file, and pass its path."
            )
        with patient_start(), steps_wrapped_by(as_task):
            return super().__call__(*args, **kwargs)


def policy_flow(function: Callable[P, T]) -> Flow[P, T]:
    """A flow that is never retried, whatever Prefect's default is: that would repeat a refusal."""
    name = f"opmetrics-{function.__name__}"
    return hiding_secrets(_PolicyFlow(function, name=name, retries=0, persist_result=False))
