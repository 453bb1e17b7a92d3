"""The `gate` command."""

from typing import Annotated

import typer

from opmetrics.cli.output import (
    AsJson,
    Details,
    DryRun,
    NoPrefect,
    PolicyFile,
    Report,
    finish,
)
from opmetrics.cli.runner import run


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
    no_prefect: NoPrefect = False,
) -> None:
    """Judge a version, and promote it if it passes."""
    options = {"batch": batch, "override": override, "dry_run": dry_run, "first": first}
    result = run("gate", f"Judging v{version}", policy, no_prefect, version=version, **options)
    finish(result, as_json=as_json, details=details, report=report)
