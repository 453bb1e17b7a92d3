"""The commands to start with: `demo` and `adopt`."""

from pathlib import Path
from typing import Annotated

import typer

from opmetrics.cli.output import AsJson, PolicyFile, say, working


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A new or empty folder. Default: opmetrics-demo."),
    ] = None,
) -> None:
    """Run the whole story on a simulated inspection line."""
    from opmetrics.demo.workspace import enter_workspace

    workspace = enter_workspace(folder)  # before Prefect is imported, which reads its settings
    with working("Loading Prefect and MLflow"):
        from opmetrics.demo.story import tell
    tell(workspace)


def adopt(
    policy: PolicyFile,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="T", help="The raw-score threshold that production uses."),
    ] = None,
    version: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The live version, if it has no alias.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Record a champion that is already live, as it is."""
    with working("Adopting"):
        from opmetrics.evaluation.phrases import threshold_text
        from opmetrics.policy import Policy
        from opmetrics.registry import adoption

        record = adoption.adopt(Policy.load(policy), threshold, version)
    if as_json:
        print(record.to_json())
    else:
        say(
            f"{record.model}@{record.alias} is on record: v{record.version}, "
            f"threshold {threshold_text(record.decision)}."
        )
