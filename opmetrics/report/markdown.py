"""A result as Markdown, for Prefect's artifact and MLflow's run description."""

import re
from collections.abc import Iterator, Sequence

from opmetrics.report import summary, tables
from opmetrics.report.opening import Opening, opening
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


def with_code(text: str) -> str:
    """Like `escape`, but what stands between backticks is set as code."""
    parts = " ".join(text.split()).split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    spaced = [escape(f"x{part}x")[1:-1] for part in parts]
    return "`".join(part if at % 2 else spaced[at] for at, part in enumerate(parts))


def first_paragraphs(said: Opening) -> list[str]:
    """What ships, why, what to do next, and the main figures."""
    paragraphs = [f"**{escape(said.outcome)}**", escape(said.why)]
    paragraphs += [f"**Next:** {with_code(said.next_step)}"] if said.next_step else []
    paragraphs += [f"**{escape(label)}:** {escape(text)}" for label, text in said.findings]
    paragraphs += [f"In the manual: `{page}`" for page in said.references]
    return [*paragraphs, *table_blocks(said.figures), *map(escape, filter(None, [said.terms]))]


def _blocks(result: Result) -> Iterator[str]:
    said = opening(result)
    yield f"# {escape(said.headline)}"
    yield from first_paragraphs(said)
    if linked := links(result):
        yield linked
    yield from list_blocks("Warnings", [escape(warning) for warning in result.warnings])
    checks = summary.other_checks(result, said.why)
    yield from list_blocks("Checks", [f"**{word}**: {escape(text)}" for word, text in checks])
    yield from list_blocks("Diagnosis", [escape(each) for each in summary.diagnosis(result)])
    for grid in tables.details(result):
        yield from table_blocks(grid)


def list_blocks(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield f"## {title}"
        yield "\n".join(f"- {item}" for item in items)


def table_blocks(grid: Grid | None) -> Iterator[str]:
    if grid is None:
        return
    lines = [f"| {' | '.join(map(escape, row))} |" for row in (grid.header, *grid.rows)]
    lines.insert(1, "|:--|" + "--:|" * (len(grid.header) - 1))
    if grid.title:
        yield f"## {escape(grid.title)}"
    yield "\n".join(lines)
    if grid.note:
        yield escape(grid.note)
