"""A model version's description, of which this package keeps one block for each alias current.

A block stands between two HTML comments, which MLflow does not show. The rest is the user's.
"""

import re

from opmetrics.clients.mlflow_connection import Connection
from opmetrics.clients.mlflow_search import find_version
from opmetrics.registry.pages.links import linked, report_page, run_page
from opmetrics.registry.pages.run_notes import signed
from opmetrics.registry.records import Record
from opmetrics.report.markdown import escape
from opmetrics.report.summary import headline, outcome
from opmetrics.results.phrases import decision_phrase
from opmetrics.results.result import Result, Run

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
    lead = f"{headline(result).partition(':')[0].capitalize()}: {outcome(result)}"
    paragraphs = [f"**{escape(lead)}**", _link(connection, result.run), _brief(result.reason)]
    _write(connection, result.model, result.challenger.version, result.alias, paragraphs)


def describe_live(
    connection: Connection, record: Record, own: Run | None, judged: Run | None, verdict: str | None
) -> None:
    """`judged` has the report on its decision, and `verdict` is the last on its version."""
    lead = f"Live as @{record.alias}, with {decision_phrase(record.decision)}."
    how = _HOW[record.action]
    if verdict is not None and record.action not in ("promoted", "adopted"):
        how += f" The last verdict on this version was {verdict}."
    why = _brief(record.override or record.reason)
    paragraphs = [f"**{escape(lead)}** {how} {escape(signed(record))}", None, why]
    if judged is not None:
        paragraphs[1] = _link(connection, judged)
    elif own is not None and connection.registry is connection:
        paragraphs[1] = f"[Open its run]({run_page(own)})"
    _write(connection, record.model, record.version, record.alias, paragraphs)


def describe_replaced(
    connection: Connection, replaced: Record, by: Record, judged: Run | None
) -> None:
    how = "A rollback to" if by.action == "rolled_back" else "The change to"
    rest = (
        f"{how} v{by.version} ended that on {by.at:%Y-%m-%d}. Until then it ran with "
        f"{decision_phrase(replaced.decision)}."
    )
    lead = f"**{escape(f'No longer @{by.alias}.')}** {escape(rest)}"
    paragraphs = [lead, _link(connection, judged) if judged else None]
    _write(connection, by.model, replaced.version, by.alias, paragraphs)


def with_block(description: str, alias: str, paragraphs: list[str]) -> str:
    """The description with an alias's block replaced, or added at the end.

    Where the user's text leaves too little room, the block loses its last paragraphs.

    >>> print(with_block(with_block("Mine.", "a", ["Old."]) + " More.", "a", ["New."]))
    Mine.
    <BLANKLINE>
    <!-- opmetrics @a -->
    <BLANKLINE>
    New.
    <BLANKLINE>
    <!-- /opmetrics @a --> More.
    """
    start, end = f"<!-- opmetrics @{alias} -->", f"<!-- /opmetrics @{alias} -->"
    inside = rf"(?:(?!{re.escape(start)}).)*?"  # a stray start must not swallow the user's text
    found = re.search(re.escape(start) + inside + re.escape(end), description, re.DOTALL)
    before, after = description + "\n\n" * bool(description), ""
    if found:
        before, after = description[: found.start()], description[found.end() :]
    for count in range(len(paragraphs), 0, -1):
        whole = before + "\n\n".join([start, *paragraphs[:count], end]) + after
        if len(whole) <= _MAX_DESCRIPTION:
            return whole
    return before + after if found else description


def _brief(reason: str) -> str:
    return escape(reason if len(reason) <= _MAX_REASON else f"{reason[:_MAX_REASON]}…")


def _link(connection: Connection, run: Run) -> str | None:
    """The pages of a registry that is apart do not have the run, so there it takes a host."""
    is_apart = connection.registry is not connection
    address = linked(run, connection.ui).url if is_apart else report_page(run)
    return address and f"[Open the report]({address})"


def _write(
    connection: Connection, model: str, version: int, alias: str, paragraphs: list[str | None]
) -> None:
    if (found := find_version(connection, model, version)) is None:
        return
    text = with_block(found.description or "", alias, list(filter(None, paragraphs)))
    if text != (found.description or ""):
        connection.registry.call(lambda c: c.update_model_version(model, str(version), text))
