"""Running flows from a command: on the user's Prefect server, or on an embedded one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import httpx
from filelock import FileLock
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import (
    PREFECT_API_REQUEST_TIMEOUT,
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

from opmetrics.errors import ServiceError
from opmetrics.uris import without_secrets_of

_STARTUP_SECONDS = 300  # Prefect's own 20 are too few for a first start on a busy machine
_FLUSH_SECONDS = 20


@contextmanager
def prefect_server() -> Iterator[None]:
    """Make sure that a server answers. On leaving, send it the pending logs and events."""
    with ExitStack() as stack:
        if get_current_settings().api.url is None:
            stack.enter_context(_embedded_server())
        url = get_current_settings().api.url
        try:
            with (
                temporary_settings({PREFECT_API_REQUEST_TIMEOUT: 10}),
                get_client(sync_client=True) as client,
            ):
                client.hello()
            stack.callback(_flush)
            yield
        except httpx.HTTPError as error:
            raise ServiceError(
                without_secrets_of(str(url), f"Prefect at {url} failed: {error!r}")
            ) from None


@contextmanager
def _embedded_server() -> Iterator[None]:
    from prefect.server.api.server import SubprocessASGIServer

    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    server = SubprocessASGIServer()
    try:
        # Servers that start together would both migrate the same database.
        with FileLock(home / "opmetrics-start.lock"):
            server.start(_STARTUP_SECONDS)
    except RuntimeError as error:
        server.stop()
        raise ServiceError(f"Prefect's embedded server did not start: {error}") from None
    try:
        with temporary_settings({PREFECT_API_URL: server.api_url}):
            yield
    finally:
        server.stop()


def _flush() -> None:
    for worker in (APILogWorker, EventsWorker):
        worker.drain_all(timeout=_FLUSH_SECONDS)
