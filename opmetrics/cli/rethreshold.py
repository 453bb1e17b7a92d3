"""The commands that keep a threshold fresh: `rethreshold` and `watch`."""

from typing import Annotated

import typer

from opmetrics.cli.output import (
    BLOCK,
    INCONCLUSIVE,
    PROPOSED,
    AsJson,
    By,
    Details,
    DryRun,
    NoPrefect,
    PolicyFile,
    Report,
    finish,
    say,
    show_result,
)
from opmetrics.cli.runner import run


def rethreshold(
    policy: PolicyFile,
    force: Annotated[bool, typer.Option("--force", help="Even if no input has changed.")] = False,
    base_rate: Annotated[
        float | None, typer.Option(metavar="SHARE", help="A rate that the watch suggested.")
    ] = None,
    override: Annotated[
        str | None, typer.Option(metavar="REASON", help="Publish anyway, and record who and why.")
    ] = None,
    by: By = None,
    dry_run: DryRun = False,
    report: Report = None,
    details: Details = False,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
) -> None:
    """Re-derive the threshold if its inputs have changed."""
    options = {"force": force, "base_rate": base_rate, "override": override, "dry_run": dry_run}
    result = run("rethreshold", "Re-deriving the threshold", policy, no_prefect, by=by, **options)
    finish(result, policy, as_json=as_json, details=details, report=report)


def watch(
    policy: PolicyFile,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
) -> None:
    """Measure the base rate; re-threshold if needed."""
    from opmetrics.monitoring.base_rate import Watch

    found = run("watch", "Measuring the base rate", policy, no_prefect, dry_run=dry_run)
    if not isinstance(found, Watch):  # a flow that refuses raises the result alone
        found = Watch(reading=None, result=found)
    if as_json:
        print(found.to_json())
    else:
        if found.reading is not None:
            say(found.reading.message + "\n", wrap=True)
        for warning in found.warnings:
            say(f"Warning: {warning}\n", "yellow", wrap=True)
        if found.result is None:
            say("The live threshold stays.")
        else:
            show_result(found.result, policy, details=False)
    if found.result is not None and found.result.needs_approval:
        raise typer.Exit(PROPOSED)
    is_held = found.result is not None and found.result.verdict == "inconclusive"
    raise typer.Exit(BLOCK if found.is_blocked else INCONCLUSIVE if is_held else 0)
