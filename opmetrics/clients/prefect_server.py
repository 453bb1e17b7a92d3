"""Reaching Prefect: on the user's server, or on an embedded one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import httpx
from filelock import FileLock
from prefect import get_client
from prefect.context import FlowRunContext
from prefect.settings import (
    PREFECT_API_REQUEST_TIMEOUT,
    PREFECT_API_URL,
    PREFECT_SERVER_ANALYTICS_ENABLED,
    get_current_settings,
    temporary_settings,
)

from opmetrics.clients.prefect_private import embedded_server, flush, variable_value
from opmetrics.errors import InputError, ServiceError
from opmetrics.uris import public_uri, without_secrets_of

_STARTUP_SECONDS = 300  # Prefect's own 20 are too few for a first start on a busy machine
_is_embedded_here: ContextVar[bool] = ContextVar("is_embedded_here", default=False)


@contextmanager
def prefect_server(meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """For a command: make sure that a server answers. On leaving, send it the pending events.

    `meanwhile` is called while an embedded server starts, which takes seconds of another core.
    """
    with ExitStack() as stack:
        if get_current_settings().api.url is None:
            stack.enter_context(_run_embedded(meanwhile))
        url = get_current_settings().api.url
        try:
            with (
                temporary_settings({PREFECT_API_REQUEST_TIMEOUT: 10}),
                get_client(sync_client=True) as client,
            ):
                client.hello()
            stack.callback(flush)
            yield
        except httpx.HTTPError as error:
            raise _failure(url, error) from None


@contextmanager
def patient_start() -> Iterator[None]:
    """For a call from Python: where Prefect would start its embedded server, wait for it longer.

    The server then stays until the process ends, as it would if Prefect had started it.
    """
    settings = get_current_settings()
    is_embedded = settings.api.url is None and settings.server.ephemeral.enabled
    if not is_embedded or FlowRunContext.get() is not None:
        yield
        return
    _start_embedded()
    token = _is_embedded_here.set(True)
    try:
        yield
    finally:
        _is_embedded_here.reset(token)
        flush()


def has_own_server() -> bool:
    """Whether the user's settings name a server."""
    return get_current_settings().api.url is not None


def server_name() -> str:
    """The address of the server in use. Embedded servers share a name, since their ports change."""
    url = get_current_settings().api.url
    return "embedded" if url is None or _is_embedded_here.get() else public_uri(url).rstrip("/")


def read_variable(name: str) -> Any:
    """A Variable's value, or None. No server is started for it: an embedded one would be empty."""
    url = get_current_settings().api.url
    if url is None and FlowRunContext.get() is None and not _is_embedded_here.get():
        raise InputError(
            f'The costs are in the Prefect Variable "{name}", which needs a Prefect server. Set '
            "PREFECT_API_URL, or remove costs_variable from the policy."
        )
    try:
        return variable_value(name)
    except httpx.HTTPError as error:
        raise _failure(url, error) from None


def _failure(url: str | None, error: Exception) -> ServiceError:
    return ServiceError(without_secrets_of(str(url), f"Prefect at {url} failed: {error!r}"))


@contextmanager
def _run_embedded(meanwhile: Callable[[], object]) -> Iterator[None]:
    import prefect.server.api.server  # noqa: F401  # before the thread, which imports it in part

    with ThreadPoolExecutor(1) as pool:
        pool.submit(meanwhile)  # whatever fails there fails again when it is needed
        server = _start_embedded()
    token = _is_embedded_here.set(True)
    try:
        with temporary_settings({PREFECT_API_URL: server.api_url}):
            yield
    finally:
        _is_embedded_here.reset(token)
        server.stop()


def _start_embedded() -> Any:
    """Start the process's one embedded server, unless it is running."""
    settings, server = get_current_settings(), embedded_server()
    settings.home.mkdir(parents=True, exist_ok=True)
    try:
        # Servers that start together would both migrate the same database.
        with (
            FileLock(settings.home / "opmetrics-start.lock"),
            temporary_settings(set_defaults={PREFECT_SERVER_ANALYTICS_ENABLED: False}),
        ):
            server.start(max(_STARTUP_SECONDS, settings.server.ephemeral.startup_timeout_seconds))
    except RuntimeError as error:
        server.stop()
        raise ServiceError(f"Prefect's embedded server did not start: {error}") from None
    return server
