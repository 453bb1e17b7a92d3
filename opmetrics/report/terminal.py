"""A result in 80 columns."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

from opmetrics.monitoring.actuals import Actuals
from opmetrics.report import actuals as actuals_views
from opmetrics.report import groups, summary
from opmetrics.report.opening import opening
from opmetrics.report.summary import Grid
from opmetrics.report.text import WIDTH, plain
from opmetrics.results.result import Result

_STYLES = {"promote": "green", "block": "red", "inconclusive": "yellow", "pass": "green"}
_STYLES |= {"fail": "red", "warning": "yellow"}


def show(result: Result, console: Console, *, details: bool = False) -> None:
    """Print the verdict and the paired metrics; with `details`, every metric and table."""
    for part in _parts(result, details):
        console.print(part, width=min(console.width, WIDTH))
    for name, url in _links(result):
        console.print(plain(f"{name}: {url}"), soft_wrap=True)  # a wrapped link cannot be clicked


def show_verdict(result: Result, console: Console) -> None:
    """Print the verdict and the paired metrics alone."""
    for part in (*_verdict(result), *grid_parts(summary.paired(result, brief=True))):
        console.print(part, width=min(console.width, WIDTH))


def show_actuals(actuals: Actuals, console: Console) -> None:
    """Print each entry of the history, with what was promised and paid in each of its periods."""
    style = "bold red" if actuals.overruns else "bold"
    parts: list[RenderableType] = [plain(actuals_views.headline(actuals), style)]
    parts.append(plain(actuals_views.overview(actuals)))
    for grid, notable in actuals_views.by_entry(actuals, brief=True):
        parts += (
            grid_parts(grid) if grid.rows else ("", plain(grid.title, "bold"), plain(grid.note))
        )
        parts += [plain(f"{period.name}: {period.message}") for period in notable]
    if legend := actuals_views.legend(actuals):
        parts += ["", plain(legend, "dim")]
    for warning in actuals.warnings:
        parts += ["", plain("warning ", "yellow") + plain(warning)]
    for part in parts:
        console.print(part, width=min(console.width, WIDTH))


def _verdict(result: Result) -> Iterator[RenderableType]:
    said = opening(result)
    yield plain(said.headline, f"bold {_STYLES.get(result.verdict or '', '')}")
    if said.outcome:
        yield from (plain(said.outcome, "bold"), "")
    for label, message in said.findings:
        yield from (plain(f"{label}: ", "bold yellow") + plain(message), "")
    yield from map(plain, filter(None, [said.reason, said.causes, said.next_step]))
    if said.terms:
        yield plain(said.terms, "dim")


def _parts(result: Result, details: bool) -> Iterator[RenderableType]:
    yield from _verdict(result)
    if result.diagnosis:
        yield from ("", plain(" ".join(result.diagnosis)))
    grids = [
        summary.rivals(result),
        summary.paired(result, brief=not details),
        groups.actions(result),
        summary.alternatives(result),
        groups.segments(result) if details else groups.segments(result, most=6),
        groups.regions(result),
        *(
            groups.breakdown(result, entities=each, most=10 if details else 3)
            for each in (False, True)
        ),
        groups.slices(result) if details else groups.slices(result, most=3),
        summary.reliability(result.challenger) if details else None,
    ]
    for grid in filter(None, grids):
        yield from grid_parts(grid)
    notes = summary.other_checks(result) + [("warning", text) for text in result.warnings]
    if notes:
        listing = Table.grid(padding=(0, 1))
        listing.add_column(no_wrap=True)
        listing.add_column(overflow="fold")
        for word, text in notes:
            listing.add_row(plain(word, _STYLES.get(word, "")), plain(text))
        yield from ("", listing)


def grid_parts(grid: Grid) -> Iterator[RenderableType]:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, head in enumerate(grid.header):
        table.add_column(plain(head), justify="right" if position else "left", overflow="fold")
    for group in filter(None, grid.groups):
        for row in group:
            table.add_row(*map(plain, row))
        table.add_section()
    yield from ("", plain(grid.title, "bold"), table)
    if grid.note:
        yield plain(grid.note, "dim")


def _links(result: Result) -> Iterator[tuple[str, str]]:
    if (run := result.run) is not None:
        yield ("Report", run.url) if run.url else ("MLflow run", run.id)
        if run.compare_url:
            yield "Compare", run.compare_url
