"""A result for the terminal, in 80 columns."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

from opmetrics.report import summary, tables
from opmetrics.report.summary import opening
from opmetrics.report.tables import Grid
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
    for part in (*_verdict(result), *grid_parts(tables.paired(result, brief=True))):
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
        tables.rivals(result),
        tables.corners(result),
        tables.paired(result, brief=not details),
        tables.leaderboard(result, None if details else 5),
        tables.actions(result),
        tables.alternatives(result),
        tables.segments(result) if details else tables.segments(result, most=6),
        tables.parity(result),
        tables.groups(result) if details else None,
        tables.regions(result),
        *(
            tables.breakdown(result, entities=each, most=10 if details else 3)
            for each in (False, True)
        ),
        tables.slices(result) if details else tables.slices(result, most=3),
        tables.reliability(result.challenger) if details else None,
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
