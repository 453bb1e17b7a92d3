"""Running a flow from a command."""

from pathlib import Path
from typing import Any

from opmetrics.cli.output import working


def run_flow(name: str, message: str, policy: Path, **parameters: Any) -> Any:
    """Run a flow and return its result, which for a refusal is that of its `RefusalError`."""
    with working(message):
        from opmetrics.policy import Policy

        Policy.load(policy)  # a typo should not have to wait for Prefect to start

        from opmetrics import flows
        from opmetrics.tasks.server import prefect_server

        with prefect_server():
            try:
                return getattr(flows, name)(policy, **parameters)
            except flows.RefusalError as refusal:
                return refusal.result
