"""What people read in the pages of MLflow: the descriptions of runs and versions, and their links.

A block is a few words in bold, and what stands between the two HTML comments that follow them.
The rest is the user's. The words come first because MLflow's tables show only how a text begins.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import quote

from opmetrics.clients.mlflow_connection import Connection
from opmetrics.clients.mlflow_private import active_workspace
from opmetrics.clients.mlflow_search import find_model, find_version
from opmetrics.errors import InputError
from opmetrics.monitoring.actuals import Actuals
from opmetrics.names import CHALLENGER
from opmetrics.registry.records import Record
from opmetrics.report.actuals import headline, overview
from opmetrics.report.markdown import escape, first_paragraphs, with_code
from opmetrics.report.opening import opening
from opmetrics.report.summary import money_of, status
from opmetrics.results.phrases import decision_phrase, percent
from opmetrics.results.result import Result, Run


def _query() -> str:
    """What each link needs, or MLflow opens its GenAI menus, or asks for a workspace.

    A server with workspaces needs even the default one named, and any other ignores it.
    """
    return f"workflowType=machine_learning&workspace={quote(active_workspace() or 'default')}"


def run_page(run: Run) -> str:
    return f"#/experiments/{run.experiment_id}/runs/{run.id}?{_query()}"


def report_page(run: Run) -> str:
    return f"#/experiments/{run.experiment_id}/runs/{run.id}/artifacts/report.html?{_query()}"


def compare_page(run: Run) -> str | None:
    if run.champion_id is None:
        return None
    ids, experiments = (
        quote(json.dumps(values, separators=(",", ":")))
        for values in ([run.id, run.champion_id], [run.experiment_id])
    )
    return f"#/compare-runs?runs={ids}&experiments={experiments}&{_query()}"


def linked(run: Run, ui: str | None) -> Run:
    """The run with full URLs to its pages, if MLflow has a server at the address `ui`."""
    if ui is None:
        return run
    compare = compare_page(run)
    urls = {"url": f"{ui}/{report_page(run)}", "compare_url": compare and f"{ui}/{compare}"}
    return run.model_copy(update=urls)


NOTE_TAG = "mlflow.note.content"
MAX_TAG = 5_000


def result_tags(result: Result) -> dict[str, str]:
    """The tags and the description of the challenger's run."""
    assert result.run is not None
    codes = dict.fromkeys(each.code for each in result.findings)
    override = result.override
    tags = {
        "verdict": result.verdict,
        "basis": result.basis,
        "findings": ", ".join(codes) or None,
        "alias": result.alias,
        "override": override and f"{override.by}: {override.reason}",
        **_bounds(result),
    }
    named = {f"opmetrics.{key}": str(value) for key, value in tags.items() if value is not None}
    named |= {"opmetrics.role": CHALLENGER}
    named[NOTE_TAG] = "\n\n".join([_links(result.run), *first_paragraphs(opening(result))])
    return {key: value[:MAX_TAG] for key, value in named.items()}


def champion_name(result: Result) -> str:
    """The name of the child run."""
    assert result.champion is not None
    role = "champion"
    if result.is_rethreshold:
        role = f"{'previous' if result.went_live else 'live'} threshold"
    return f"v{result.champion.version} {role}" if result.champion.version else role


def champion_note(result: Result) -> str:
    assert result.champion is not None and result.run is not None
    champion, money = result.champion, money_of(result)
    version = f"v{champion.version}" if champion.version else "the champion"
    subject, other = f"This run measures {version}", "the new threshold"
    if not result.is_rethreshold:
        subject += ", which was the champion," * bool(champion.version)
        other = f"v{result.challenger.version}" if result.challenger.version else "the challenger"
    said = (
        f"{subject} on the same test rows as {other}. With {decision_phrase(champion.decision)}, "
        f"it costs {money(champion.metrics['cost_per_row'])}. The verdict is on the parent run."
    )
    return f"{escape(said)}\n\n{_links(result.run)}"


def note_without_result(record: Record, replaced: Record | None, judged: Run | None) -> str:
    """The description of a rollback's or an adoption's run. `judged` measured its decision."""
    undone = f", in place of v{replaced.version}" if replaced else ""
    if replaced is not None and replaced.version == record.version:
        undone = f", in place of {decision_phrase(replaced.decision)}"
    did = "went back to" if record.action == "rolled_back" else "was recorded as"
    said = (
        f"@{record.alias} {did} v{record.version} with {decision_phrase(record.decision)}{undone}."
    )
    parts = [f"**{escape(said)}**", escape(f"{signed(record)} {record.reason}")]
    if judged is not None:
        parts.append(
            "The metrics below were measured when this decision first went live, at the prices of "
            f"that day. [Open that report]({report_page(judged)})"
        )
    return "\n\n".join(parts)[:MAX_TAG]


def signed(record: Record) -> str:
    if record.approval is not None:
        return f"{record.approval.by} approved this on {record.at:%Y-%m-%d}."
    return f"This was done by {record.by} on {record.at:%Y-%m-%d}."


def _links(run: Run) -> str:
    compare = compare_page(run)
    also = f" · [Compare the two runs]({compare})" if compare else ""
    return f"[Open the report]({report_page(run)}){also}"


def _bounds(result: Result) -> dict[str, object]:
    """The cost difference as numbers for a program, with their unit, and in words."""
    if (found := result.comparison) is None:
        return {}
    money = money_of(result)
    words = (
        f"{money.signed(found.difference)} {money.per}: at least {money.signed(found.lower)} and "
        f"at most {money.signed(found.upper)}, each with {percent(result.confidence)} confidence"
    )
    return found.to_dict() | {
        "unit": f"{result.cost_unit or 'cost'} per row",
        "cost_difference": None if None in (found.lower, found.upper) else words,
    }


_MAX_DESCRIPTION = 5_000  # the width of MLflow's column
_MAX_REASON = 600
_HOW = {
    "promoted": "The gate's verdict was promote.",
    "overridden": "It shipped by override, and not by the gate's verdict.",
    "rethresholded": "Its threshold was derived again.",
    "adopted": "It was adopted, with no verdict.",
    "rolled_back": "A rollback restored it.",
}


def describe_refused(connection: Connection, result: Result) -> None:
    assert result.model and result.alias and result.run and result.challenger.version
    said, date = opening(result), f"{datetime.now(UTC):%Y-%m-%d}"
    word = "stopped" if result.is_held and result.verdict == "inconclusive" else status(result)
    lead = f"{'Blocked' if word == 'block' else word.capitalize()}, {date}"
    paragraphs = [
        escape(f"As of that day: {said.outcome}"),
        _link(connection, result.run),
        _brief(said.why),
        said.next_step and f"Next: {with_code(said.next_step)}",
    ]
    _write(connection, result.model, result.challenger.version, result.alias, lead, paragraphs)


def describe_live(
    connection: Connection, record: Record, own: Run | None, judged: Run | None
) -> None:
    """Say on a version, and on its model, that it is live, why, and where its report is.

    `own` is the record's run, and `judged` is the run with the report on its decision.
    """
    lead = f"Live as of {record.at:%Y-%m-%d}"
    live = f"v{record.version} is @{record.alias}, with {decision_phrase(record.decision)}."
    link = _link(connection, judged, "Open the live report")
    if judged is None and own is not None and connection.registry is connection:
        link = f"[Open its run]({run_page(own)})"
    how = escape(f"{live} {_HOW[record.action]} {signed(record)}")
    paragraphs = [how, link, _brief(record.override or record.reason)]
    if record.action in ("rethresholded", "rolled_back"):
        found = find_version(connection, record.model, record.version)
        paragraphs.append(_last_verdict(found.tags if found else {}))
    _write(connection, record.model, record.version, record.alias, lead, paragraphs)
    _write_on_model(connection, record.model, record.alias, lead, [escape(live), link])


def _last_verdict(tags: Mapping[str, str]) -> str | None:
    """Why a version shipped, from the tags that the gate left on it."""
    if (verdict := tags.get("opmetrics.verdict")) is None:
        return None
    said = (
        f"The gate's last verdict on this version was {verdict}. {tags.get('opmetrics.reason', '')}"
    )
    if override := tags.get("opmetrics.override"):
        said = f"It shipped by override ({override}). {said}"
    url = tags.get("opmetrics.report")
    return _brief(said) + (f" [Open that report]({url})" if url else "")


def actuals_note(actuals: Actuals) -> str:
    """The description of the actuals' run."""
    assert actuals.run is not None
    priced = [period.name for period in actuals.periods if period.paid is not None]
    latest = (
        f"The metrics below show each one's latest value, which is of {actuals.periods[-1].name}."
    )
    if priced and actuals.periods[-1].paid is None:
        latest += f" That period has no labels yet, so the costs are of {priced[-1]}."
    link = f"[Open the timeline]({report_page(actuals.run)})"
    said = f"**{escape(headline(actuals))}**", link, escape(overview(actuals)), escape(latest)
    return "\n\n".join(said)[:MAX_TAG]


def describe_actuals(connection: Connection, actuals: Actuals) -> None:
    """Say on the model what production paid, with a link to the timeline."""
    assert actuals.run is not None
    lead = f"Actual costs up to {actuals.periods[-1].name}"
    link = _link(connection, actuals.run, "Open the actuals")
    paragraphs = [escape(f"These are for @{actuals.alias}. {overview(actuals)}"), link]
    with suppress(InputError):  # pricing needs no grant to edit the model
        _write_on_model(connection, actuals.model, f"{actuals.alias} actuals", lead, paragraphs)


def describe_replaced(
    connection: Connection, replaced: Record, by: Record, judged: Run | None
) -> None:
    how = "A rollback to" if by.action == "rolled_back" else "The change to"
    said = (
        f"It is no longer @{by.alias}. {how} v{by.version} ended that. Until then it ran with "
        f"{decision_phrase(replaced.decision)}."
    )
    lead, link = f"Replaced on {by.at:%Y-%m-%d}", _link(connection, judged)
    _write(connection, by.model, replaced.version, by.alias, lead, [escape(said), link])


def with_block(description: str, alias: str, lead: str, paragraphs: list[str | None]) -> str:
    """The description with an alias's block replaced, or added at the end.

    Where the user's text leaves too little room, the block loses its last paragraphs.

    >>> old = with_block("Mine.", "a", "Live", ["Old."])
    >>> print(with_block(f"{old} More.", "a", "Replaced", ["New."]))
    Mine.
    <BLANKLINE>
    **Replaced** <!-- opmetrics @a -->
    <BLANKLINE>
    New.
    <BLANKLINE>
    <!-- /opmetrics @a --> More.
    """
    start, end = f"<!-- opmetrics @{alias} -->", f"<!-- /opmetrics @{alias} -->"
    opens, kept = rf"(?:\*\*[^*\n]+\*\* )?{re.escape(start)}", list(filter(None, paragraphs))
    inside = rf"(?:(?!{re.escape(start)}).)*?"  # a stray start must not swallow the user's text
    found = re.search(opens + inside + re.escape(end), description, re.DOTALL)
    before, after = description + "\n\n" * bool(description), ""
    if found:
        before, after = description[: found.start()], description[found.end() :]
    for count in range(len(kept), -1, -1):
        whole = before + "\n\n".join([f"**{lead}** {start}", *kept[:count], end]) + after
        if len(whole) <= _MAX_DESCRIPTION:
            return whole
    return before + after if found else description


def _brief(reason: str) -> str:
    return escape(reason if len(reason) <= _MAX_REASON else f"{reason[:_MAX_REASON]}…")


def _link(connection: Connection, run: Run | None, text: str = "Open the report") -> str | None:
    """A link to a run's report. It names the host if the registry is on another server."""
    if run is None:
        return None
    is_apart = connection.registry is not connection
    address = linked(run, connection.ui).url if is_apart else report_page(run)
    return address and f"[{text}]({address})"


def _write(
    connection: Connection,
    model: str,
    version: int,
    alias: str,
    lead: str,
    paragraphs: list[str | None],
) -> None:
    if (found := find_version(connection, model, version)) is None:
        return
    text = with_block(found.description or "", alias, lead, paragraphs)
    if text != (found.description or ""):
        connection.registry.call(lambda c: c.update_model_version(model, str(version), text))


def _write_on_model(
    connection: Connection, model: str, block: str, lead: str, paragraphs: list[str | None]
) -> None:
    if (found := find_model(connection, model)) is None:
        return
    text = with_block(found.description or "", block, lead, paragraphs)
    if text != (found.description or ""):
        connection.registry.call(lambda client: client.update_registered_model(model, text))
