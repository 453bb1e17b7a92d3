"""Running an operation from a command, as a flow or as a plain function."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import opmetrics
from opmetrics.cli.output import working


def run(name: str, message: str, policy: Path, no_prefect: bool, **parameters: Any) -> Any:
    """Run an operation, as a flow unless `no_prefect`. A refusal is returned either way."""
    with working(message), ExitStack() as stack:
        with without_garbage_collection():
            if no_prefect:
                operation, refusals = getattr(opmetrics, name), tuple[Any, ...]()
            else:
                opmetrics.Policy.load(policy)  # a typo should not have to wait for Prefect to start
                from opmetrics.clients.prefect_server import prefect_server

                stack.enter_context(prefect_server(meanwhile=_load_libraries))
                from opmetrics import flows

                operation, refusals = getattr(flows, name), (flows.RefusalError,)
        try:
            return operation(policy, **parameters)
        except refusals as refusal:
            return refusal.result


@contextmanager
def without_garbage_collection() -> Iterator[None]:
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
