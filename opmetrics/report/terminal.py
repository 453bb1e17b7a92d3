"""A result for the terminal, in 80 columns."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

from opmetrics.report import summary, tables
from opmetrics.report.opening import opening
from opmetrics.report.tables import Grid
from opmetrics.report.text import WIDTH, plain
from opmetrics.results.phrases import counted
from opmetrics.results.result import Result

_STYLES = {"promote": "green", "block": "red", "inconclusive": "yellow", "pass": "green"}
_STYLES |= {
    "fail": "red",
    "warning": "yellow",
    "waiting": "blue",
    "better": "green",
    "worse": "red",
}
_MOST_NOTES, _MOST_CANDIDATES = 3, 3


def show(
    result: Result, console: Console, *, details: bool = False, policy: str = "POLICY"
) -> None:
    """Print the summary, which fits one screen. With `details`, print every table too.

    `policy` is the path to put into the next step's command.
    """
    for part in (*_summary(result, policy), *_rest(result, details)):
        console.print(part, width=min(console.width, WIDTH))
    for name, url in _links(result):
        console.print(plain(f"{name}: {url}"), soft_wrap=True)  # a wrapped link cannot be clicked


def show_verdict(result: Result, console: Console) -> None:
    """Print the summary alone."""
    for part in _summary(result):
        console.print(part, width=min(console.width, WIDTH))


def _summary(result: Result, policy: str = "POLICY") -> Iterator[RenderableType]:
    said = opening(result)
    yield plain(said.headline, f"bold {_STYLES.get(said.tone, '')}")
    yield from (plain(said.outcome, "bold"), "", plain(said.why))
    yield from grid_parts(said.figures)
    if said.next_step:
        yield from (
            "",
            plain("Next: ", "bold") + plain(said.next_step.replace(" POLICY", f" {policy}")),
        )
    for label, message in said.findings:
        yield from ("", plain(f"{label}: ", "bold yellow") + plain(message))
    for page in said.references:
        yield plain(f"In the manual: {page}", "dim")
    if said.terms:
        yield from ("", plain(said.terms, "dim"))


def _rest(result: Result, details: bool) -> Iterator[RenderableType]:
    checks = summary.other_checks(result, opening(result).why)
    warnings = [("warning", text) for text in result.warnings]
    if details:
        if sentences := summary.diagnosis(result):
            yield from ("", plain(" ".join(sentences)))
        for grid in tables.details(result):
            yield from grid_parts(grid)
        yield from _listed([*checks, *warnings])
        return
    if leaders := tables.leaderboard(result, _MOST_CANDIDATES):
        yield from grid_parts(leaders)
    notes = [*(check for check in checks if check[0] == "fail"), *warnings]
    yield from _listed(notes[:_MOST_NOTES])
    hidden = len(notes[_MOST_NOTES:])
    more = f"{counted(hidden, 'more warning')} and " if hidden else ""
    yield plain(f"Add --details for {more}every table, or --report FILE for a page.", "dim")


def _listed(notes: list[tuple[str, str]]) -> Iterator[RenderableType]:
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
            table.add_row(*map(plain, row[:-1]), plain(row[-1], _STYLES.get(row[-1], "")))
        table.add_section()
    yield from ("", plain(grid.title, "bold"), table) if grid.title else ("", table)
    if grid.note:
        yield plain(grid.note, "dim")


def _links(result: Result) -> Iterator[tuple[str, str]]:
    if (run := result.run) is not None:
        yield ("Report", run.url) if run.url else ("MLflow run", run.id)
        if run.compare_url:
            yield "Compare", run.compare_url
