"""The `schedule` command."""

import os
from typing import Annotated

import typer

from opmetrics.cli.output import (
    PolicyFile,
    say,
    working,
)
from opmetrics.errors import InputError


def schedule(
    policy: PolicyFile,
    gate_cron: Annotated[
        str, typer.Option(metavar="CRON", help="When to run the gate, in UTC, or off.")
    ] = "0 * * * *",
    watch_cron: Annotated[
        str, typer.Option(metavar="CRON", help="When to run the watch, in UTC, or off.")
    ] = "30 * * * *",
    actuals_cron: Annotated[
        str, typer.Option(metavar="CRON", help="When to price production's rows, in UTC, or off.")
    ] = "45 5 * * *",
) -> None:
    """Run the gate and the watch on a schedule in Prefect, until you stop it."""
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
            say(f'Editing the Prefect Variable "{loaded.costs_variable}" starts a re-threshold.')
        serve(*deployments, print_starting_message=False)
