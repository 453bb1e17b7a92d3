"""Running a flow from a command."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from opmetrics.cli.output import working


def run_flow(name: str, message: str, policy: Path, **parameters: Any) -> Any:
    """Run a flow and return its result, which for a refusal is that of its `RefusalError`."""
    with working(message), ExitStack() as stack:
        with _without_garbage_collection():
            from opmetrics.policy import Policy

            Policy.load(policy)  # a typo should not have to wait for Prefect to start

            from opmetrics.clients.prefect_server import prefect_server

            stack.enter_context(prefect_server(meanwhile=_load_libraries))

            from opmetrics import flows

        try:
            return getattr(flows, name)(policy, **parameters)
        except flows.RefusalError as refusal:
            return refusal.result


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Imports make a great many objects that stay for good. Searching them costs seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _load_libraries() -> None:
    """Import what every flow needs sooner or later."""
    for name in ("opmetrics.flows", "matplotlib.figure", "matplotlib.backends.backend_svg"):
        import_module(name)

    from opmetrics.tables.checks import gx_engine

    gx_engine.validator_class()
    import_module("mlflow.store.tracking.sqlalchemy_store")  # for a local MLflow
