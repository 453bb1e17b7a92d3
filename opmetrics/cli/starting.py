"""The commands to start with: `demo` and `adopt`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from opmetrics.cli.output import AsJson, PolicyFile, working
from opmetrics.cli.records import show_record


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A new or empty folder. Default: opmetrics-demo."),
    ] = None,
) -> None:
    """Run the whole story on a simulated inspection line."""
    from opmetrics.cli.demo.workspace import enter_workspace

    workspace = enter_workspace(folder)  # before Prefect is imported, which reads its settings
    with working("Loading Prefect and MLflow"):
        from opmetrics.cli.demo.story import tell
    tell(workspace)


def adopt(
    policy: PolicyFile,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="T", help="The raw-score threshold that production uses."),
    ] = None,
    version: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="The live version, if it has no alias. Default: the one in the Production stage.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Record a champion that is already live, as it is."""
    with working("Adopting"):
        from opmetrics import api
        from opmetrics.policy import Policy

        loaded = Policy.load(policy)
        with ExitStack() as stack:
            if loaded.costs_variable is not None:
                from opmetrics.clients.prefect_server import prefect_server

                stack.enter_context(prefect_server())
            record = api.adopt(loaded, threshold, version)
    show_record(record, as_json=as_json)
