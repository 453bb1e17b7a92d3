"""A result as Markdown, for Prefect's artifact and MLflow's run description."""

import re
from collections.abc import Iterator, Sequence

from opmetrics.report import summary, tables
from opmetrics.report.summary import headline, opening
from opmetrics.report.tables import Grid
from opmetrics.results.result import Result

_SPECIAL = re.compile(
    r"[\\`*\[\]|~$]|(?<!\w)_|_(?!\w)|(?<=:)/(?=/)|(?<=www)\."
    r"|(?<= )@(?=[a-zA-Z\d])"  # MLflow would link an alias to the GitHub user of that name
)


def escape(text: str) -> str:
    """`text` on one line, with nothing in it that Markdown or HTML would act on."""
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _SPECIAL.sub(lambda match: f"\\{match[0]}", text)


def to_markdown(result: Result) -> str:
    return "\n\n".join(_blocks(result)) + "\n"


def links(result: Result) -> str | None:
    """Links to the report and the compare page, if MLflow has a web interface."""
    if result.run is None or result.run.url is None:
        return None
    compare = result.run.compare_url
    also = f" · [Compare in MLflow]({compare})" if compare else ""
    return f"[Open the report]({result.run.url}){also}"


def first_paragraphs(result: Result) -> list[str]:
    """What ships, why, and what to do next."""
    said = opening(result)
    paragraphs = [f"**{escape(said.outcome)}**"] if said.outcome else []
    paragraphs += [f"**{escape(label)}:** {escape(text)}" for label, text in said.findings]
    rest = filter(None, [said.reason, said.causes, said.next_step, said.terms])
    return [*paragraphs, *map(escape, rest)]


def _blocks(result: Result) -> Iterator[str]:
    yield f"# {escape(headline(result))}"
    yield from first_paragraphs(result)
    if linked := links(result):
        yield linked
    if result.diagnosis:
        yield escape(" ".join(result.diagnosis))
    for make in (tables.rivals, tables.corners, tables.paired, tables.leaderboard):
        yield from table_blocks(make(result))
    checks = [f"**{outcome}**: {escape(text)}" for outcome, text in summary.other_checks(result)]
    yield from list_blocks("Checks", checks)
    yield from list_blocks("Warnings", [escape(warning) for warning in result.warnings])
    for grid in (
        tables.actions(result),
        tables.alternatives(result),
        tables.segments(result),
        tables.parity(result),
        tables.groups(result),
        tables.regions(result),
        tables.slices(result),
        tables.breakdown(result, entities=False),
        tables.breakdown(result, entities=True),
    ):
        yield from table_blocks(grid)
    yield from table_blocks(tables.reliability(result.challenger))


def list_blocks(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield f"## {title}"
        yield "\n".join(f"- {item}" for item in items)


def table_blocks(grid: Grid | None) -> Iterator[str]:
    if grid is None:
        return
    lines = [f"| {' | '.join(map(escape, row))} |" for row in (grid.header, *grid.rows)]
    lines.insert(1, "|:--|" + "--:|" * (len(grid.header) - 1))
    yield f"## {escape(grid.title)}"
    yield "\n".join(lines)
    if grid.note:
        yield escape(grid.note)
