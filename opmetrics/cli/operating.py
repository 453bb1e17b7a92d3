"""The commands that keep a threshold fresh: `rethreshold`, `watch` and `schedule`."""

import os
from typing import Annotated

import typer

from opmetrics.cli.output import (
    BLOCK,
    INCONCLUSIVE,
    AsJson,
    Details,
    DryRun,
    PolicyFile,
    Report,
    finish,
    say,
    show_result,
    working,
)
from opmetrics.cli.running import run_flow
from opmetrics.errors import InputError


def rethreshold(
    policy: PolicyFile,
    force: Annotated[bool, typer.Option("--force", help="Even if no input has changed.")] = False,
    base_rate: Annotated[
        float | None, typer.Option(metavar="SHARE", help="A rate that the watch proposed.")
    ] = None,
    override: Annotated[
        str | None, typer.Option(metavar="REASON", help="Publish anyway, and record who and why.")
    ] = None,
    dry_run: DryRun = False,
    report: Report = None,
    details: Details = False,
    as_json: AsJson = False,
) -> None:
    """Re-derive the threshold if its inputs have changed."""
    options = {"force": force, "base_rate": base_rate, "override": override, "dry_run": dry_run}
    result = run_flow("rethreshold", "Re-deriving the threshold", policy, **options)
    finish(result, as_json=as_json, details=details, report=report)


def watch(policy: PolicyFile, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Measure the base rate; re-threshold if needed."""
    from opmetrics.monitoring.base_rate import Watch

    found = run_flow("watch", "Measuring the base rate", policy, dry_run=dry_run)
    refused = not isinstance(found, Watch)
    found = Watch(reading=None, result=found) if refused else found
    if as_json:
        print(found.to_json())
    else:
        if found.reading is not None:
            say(found.reading.message + "\n", wrap=True)
        if found.result is None:
            say("The live threshold stays.")
        else:
            show_result(found.result, details=False)
    is_held = found.result is not None and found.result.verdict == "inconclusive"
    raise typer.Exit(BLOCK if refused else INCONCLUSIVE if is_held else 0)


def schedule(
    policy: PolicyFile,
    gate_cron: Annotated[
        str, typer.Option(metavar="CRON", help="When to gate the newest version, in UTC.")
    ] = "0 * * * *",
    watch_cron: Annotated[
        str, typer.Option(metavar="CRON", help="When to run the watch, in UTC.")
    ] = "30 * * * *",
    actuals_cron: Annotated[
        str, typer.Option(metavar="CRON", help="When to price production's rows, in UTC.")
    ] = "45 5 * * *",
) -> None:
    """Serve the scheduled gate, watch and actuals, and the cost trigger."""
    os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "INFO"  # here the runs are the output
    with working("Connecting to Prefect"):
        import mlflow
        from prefect import serve
        from prefect.settings import get_current_settings

        from opmetrics.clients.prefect_server import prefect_server
        from opmetrics.flows import schedules
        from opmetrics.monitoring.pricing import has_production_keys
        from opmetrics.policy import Policy

        deployments = schedules.deployments(policy, gate_cron, watch_cron, actuals_cron)
    if get_current_settings().api.url is None:
        raise InputError(
            "Schedules need a Prefect server. Run `prefect server start`, and set PREFECT_API_URL."
        )
    os.environ["MLFLOW_TRACKING_URI"] = mlflow.get_tracking_uri()  # the default is relative
    with prefect_server():
        loaded = Policy.load(policy)
        schedules.ensure_variable(loaded)
        say(f'Gating at "{gate_cron}" and watching at "{watch_cron}". Stop with Ctrl-C.')
        if has_production_keys(loaded):
            say(f'Pricing what production paid at "{actuals_cron}".')
        else:
            say("To schedule the actuals too, set watch.recent and columns.time, and start again.")
        if loaded.costs_variable is not None:
            say(f'Editing the Prefect Variable "{loaded.costs_variable}" re-thresholds at once.')
        serve(*deployments, print_starting_message=False)
