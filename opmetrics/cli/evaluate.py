"""The `evaluate` command."""

from typing import Annotated

import typer

import opmetrics
from opmetrics.cli.output import AsJson, Details, PolicyFile, Report, finish, working


def evaluate(
    policy: PolicyFile,
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A model's predictions.")],
    champion: Annotated[
        str | None, typer.Option(metavar="TABLE", help="The champion's, on the same rows.")
    ] = None,
    report: Report = None,
    details: Details = False,
    as_json: AsJson = False,
) -> None:
    """Report paired metrics, and a verdict if there is a champion."""
    with working("Evaluating"):
        result = opmetrics.evaluate(policy, table, champion)
    finish(result, as_json=as_json, details=details, report=report)
