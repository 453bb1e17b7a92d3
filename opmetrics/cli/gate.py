"""The `gate` command."""

from typing import Annotated

import typer

from opmetrics.cli.output import (
    AsJson,
    By,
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
    version: Annotated[
        str,
        typer.Option(
            metavar="N", help="The challenger: 7 or @alias. Or candidates: 12-31 or 12,14."
        ),
    ],
    batch: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The value of {batch} in the policy. Default: the last."),
    ] = None,
    override: Annotated[
        str | None, typer.Option(metavar="REASON", help="Promote anyway, and record who and why.")
    ] = None,
    by: By = None,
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
    named = int(version) if version.isdecimal() else version
    doing = f"Judging {'v' * version[:1].isdecimal()}{version}"
    result = run("gate", doing, policy, no_prefect, version=named, by=by, **options)
    finish(result, policy, as_json=as_json, details=details, report=report)
