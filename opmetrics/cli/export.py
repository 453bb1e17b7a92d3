"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

import opmetrics
from opmetrics.cli.output import say, working


def export(
    uri: Annotated[
        str, typer.Argument(metavar="URI", help="models:/NAME@ALIAS or models:/NAME/N.")
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Write the live version and its decision as one MLflow model."""
    with working("Exporting"):
        written = opmetrics.export_model(uri, folder)
    say(f"Wrote {written}.\n")
    say((written / "README.md").read_text("utf-8").partition("\n\n")[2].rstrip(), wrap=True)
