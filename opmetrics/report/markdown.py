"""A result as Markdown, for Prefect's artifact and MLflow's run description."""

import re
from collections.abc import Iterator, Sequence

from opmetrics.monitoring.actuals import Actuals
from opmetrics.report import actuals as actuals_views
from opmetrics.report import groups, summary
from opmetrics.report.opening import headline, opening
from opmetrics.report.summary import Grid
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


def actuals_markdown(actuals: Actuals) -> str:
    blocks = [
        f"# {escape(actuals_views.headline(actuals))}",
        escape(actuals_views.overview(actuals)),
    ]
    if actuals.run is not None and actuals.run.url is not None:
        blocks.append(f"[Open the timeline]({actuals.run.url})")
    for grid, notable in actuals_views.by_entry(actuals, brief=False):
        blocks += [*_table(grid), *(escape(f"{each.name}: {each.message}") for each in notable)]
    blocks += [escape(actuals_views.legend(actuals))]
    blocks += _list("Warnings", [escape(warning) for warning in actuals.warnings])
    return "\n\n".join(filter(None, blocks)) + "\n"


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
    for grid in (summary.rivals(result), summary.paired(result)):
        yield from _table(grid)
    checks = [f"**{outcome}**: {escape(text)}" for outcome, text in summary.other_checks(result)]
    yield from _list("Checks", checks)
    yield from _list("Warnings", [escape(warning) for warning in result.warnings])
    for grid in (
        groups.actions(result),
        summary.alternatives(result),
        groups.segments(result),
        groups.regions(result),
        groups.slices(result),
        groups.breakdown(result, entities=False),
        groups.breakdown(result, entities=True),
    ):
        yield from _table(grid)
    yield from _table(summary.reliability(result.challenger))


def _list(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield f"## {title}"
        yield "\n".join(f"- {item}" for item in items)


def _table(grid: Grid | None) -> Iterator[str]:
    if grid is None:
        return
    lines = [f"| {' | '.join(map(escape, row))} |" for row in (grid.header, *grid.rows)]
    lines.insert(1, "|:--|" + "--:|" * (len(grid.header) - 1))
    yield f"## {escape(grid.title)}"
    yield "\n".join(lines)
    if grid.note:
        yield escape(grid.note)
