"""All that this package needs of Prefect beyond its public API. Check it after an upgrade."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from prefect import Flow
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.results import ResultRecord, ResultRecordMetadata  # type: ignore[attr-defined]
from prefect.states import Completed
from prefect.variables import Variable

from opmetrics.uris import public_values

F = TypeVar("F", bound=Flow[..., Any])

_FLUSH_SECONDS = 20


def hiding_secrets(flow: F) -> F:
    """Make a flow, and each copy from `with_options`, store its parameters without secrets.

    The run itself still gets them as they were passed. Prefect hides only parameters of a secret
    type, and a policy's path or an override is plain text.
    """
    serialize, with_options = flow.serialize_parameters, flow.with_options
    vars(flow).update(
        serialize_parameters=lambda parameters: public_values(serialize(parameters)),
        with_options=lambda **options: hiding_secrets(with_options(**options)),
    )
    return flow


def completed_with_none(name: str, message: str) -> Any:
    """A named, completed state whose result is None. With `data=None` it would have no result."""
    nothing: Any = ResultRecord(result=None, metadata=ResultRecordMetadata())
    return Completed(name=name, message=message, data=nothing)


def embedded_server() -> Any:
    """The process's one embedded server, whether it has been started or not."""
    from prefect.server.api.server import SubprocessASGIServer

    return SubprocessASGIServer()


def flush() -> None:
    """Send the pending logs and events now, while the server still runs."""
    # In a thread with a running event loop, as in Jupyter, Prefect would only return a coroutine.
    with ThreadPoolExecutor(1) as pool:
        for worker in (APILogWorker, EventsWorker):
            pool.submit(worker.drain_all, timeout=_FLUSH_SECONDS).result()


def variable_value(name: str) -> Any:
    """A Variable's value, or None. It is never a coroutine, even in a running event loop."""
    get: Any = Variable.get
    return get(name, _sync=True)


def insisting_on(deployment: Any, *parameters: str) -> Any:
    """Make a deployment's form insist on some parameters, which a program may leave out."""
    schema = deployment._parameter_openapi_schema
    schema.required = [*dict.fromkeys([*schema.required, *parameters])]
    return deployment
