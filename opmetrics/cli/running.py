"""Running a flow from a command."""

from importlib import import_module
from pathlib import Path
from typing import Any

from opmetrics.cli.output import working


def run_flow(name: str, message: str, policy: Path, **parameters: Any) -> Any:
    """Run a flow and return its result, which for a refusal is that of its `RefusalError`."""
    with working(message):
        from opmetrics.policy import Policy

        Policy.load(policy)  # a typo should not have to wait for Prefect to start

        from opmetrics.prefect_server import prefect_server

        with prefect_server(meanwhile=_load_libraries):
            from opmetrics import flows

            try:
                return getattr(flows, name)(policy, **parameters)
            except flows.RefusalError as refusal:
                return refusal.result


def _load_libraries() -> None:
    """Import what every flow needs sooner or later."""
    for name in ("opmetrics.flows", "matplotlib.figure", "matplotlib.backends.backend_svg"):
        import_module(name)

    from opmetrics.tables.checks import gx_engine

    gx_engine.validator_class()
