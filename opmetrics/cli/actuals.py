"""The `actuals` command."""

from typing import Annotated

import typer

from opmetrics.cli.output import AsJson, NoPrefect, PolicyFile, Report, say
from opmetrics.cli.runner import run


def actuals(
    policy: PolicyFile,
    by: Annotated[
        str, typer.Option(metavar="PERIOD", help="day, week, month, quarter or year, in UTC.")
    ] = "month",
    report: Report = None,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
) -> None:
    """Show what production paid, beside the expected cost."""
    from rich.console import Console

    from opmetrics.monitoring.actuals import period_length
    from opmetrics.monitoring.pricing import require_production_keys
    from opmetrics.policy import Policy
    from opmetrics.report.actuals import show_actuals, timeline_html
    from opmetrics.report.html import write_page

    length = period_length(by)  # these faults should not have to wait for Prefect to start
    require_production_keys(Policy.load(policy))
    found = run("actuals", "Pricing production's rows", policy, no_prefect, by=length)
    if report is not None:
        write_page(timeline_html(found), report)
    if as_json:
        print(found.to_json())
        return
    show_actuals(found, Console())
    if found.run is not None:
        say(f"\nTimeline: {found.run.url}" if found.run.url else f"\nMLflow run: {found.run.id}")
    if report is not None:
        say(f"Report file: {report.absolute()}")
