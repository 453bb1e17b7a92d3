"""The commands that judge a model: `evaluate` and `gate`."""

from typing import Annotated

import typer

from opmetrics.cli.output import AsJson, Details, DryRun, PolicyFile, Report, finish, working
from opmetrics.cli.running import run_flow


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
        from opmetrics import api

        result = api.evaluate(policy, table, champion)
    finish(result, as_json=as_json, details=details, report=report)


def gate(
    policy: PolicyFile,
    version: Annotated[int, typer.Option(min=1, metavar="N", help="The challenger's version.")],
    batch: Annotated[
        str | None, typer.Option(metavar="NAME", help="The held-out rows. Default: the last.")
    ] = None,
    override: Annotated[
        str | None, typer.Option(metavar="REASON", help="Promote anyway, and record who and why.")
    ] = None,
    dry_run: DryRun = False,
    first: Annotated[
        bool, typer.Option("--first", help="Confirm that there is no champion yet.")
    ] = False,
    report: Report = None,
    details: Details = False,
    as_json: AsJson = False,
) -> None:
    """Judge a version, and promote it if it passes."""
    options = {"batch": batch, "override": override, "dry_run": dry_run, "first": first}
    result = run_flow("gate", f"Judging v{version}", policy, version=version, **options)
    finish(result, as_json=as_json, details=details, report=report)
