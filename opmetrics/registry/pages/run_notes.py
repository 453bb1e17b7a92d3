"""The description at the top of a run's page, and the tags beside it."""

from opmetrics.registry.pages.links import compare_page, report_page
from opmetrics.registry.records import Record
from opmetrics.report.markdown import escape, first_paragraphs
from opmetrics.report.summary import money_of
from opmetrics.results.phrases import decision_phrase, percent
from opmetrics.results.result import Result, Run
from opmetrics.tables.dataset import CHALLENGER

NOTE_TAG = "mlflow.note.content"
MAX_TAG = 5_000


def result_tags(result: Result) -> dict[str, str]:
    """Those of the challenger's run."""
    assert result.run is not None
    codes = dict.fromkeys(each.code for each in result.findings)
    override = result.override
    tags = {
        "verdict": result.verdict,
        "basis": result.basis,
        "findings": ", ".join(codes) or None,
        "override": override and f"{override.by}: {override.reason}",
        **_bounds(result),
    }
    named = {f"opmetrics.{key}": str(value) for key, value in tags.items() if value is not None}
    named |= {"opmetrics.role": CHALLENGER}
    named[NOTE_TAG] = "\n\n".join([_links(result.run), *first_paragraphs(result)])
    return {key: value[:MAX_TAG] for key, value in named.items()}


def champion_name(result: Result) -> str:
    """The name of the child run."""
    assert result.champion is not None
    role = "champion"
    if result.is_rethreshold:
        role = f"{'live' if result.action == 'none' else 'previous'} threshold"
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
    """For a rollback or an adoption. `judged` is the run in which its decision was measured."""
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
    return f"{record.by} did this on {record.at:%Y-%m-%d}."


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
