"""A result as one HTML page, which has no script and needs no network."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from opmetrics.errors import InputError
from opmetrics.names import CHALLENGER, CHAMPION
from opmetrics.report import charts, summary, tables
from opmetrics.report.plot import Chart, to_svg
from opmetrics.report.summary import opening
from opmetrics.report.tables import Grid
from opmetrics.report.text import printable
from opmetrics.results.phrases import percent
from opmetrics.results.result import DataSummary, Result

_EXPECTATIONS_SHOWN = 40
_DOMINANCE = {
    "neither": "The two curves cross, so the costs decide which model is better.",
    "both": "The two scores rank the test rows equally well at every threshold.",
    CHALLENGER: "The challenger ranks better: it reaches any recall with no more false alarms.",
    CHAMPION: "The champion ranks better: it reaches any recall with no more false alarms.",
}


@dataclass(frozen=True)
class _Section:
    """One question, with a sentence that answers it and the charts and tables behind that."""

    title: str
    lead: str | None
    parts: Sequence[Chart | Grid | None]
    folded: Sequence[Grid | None] = ()


def write_report(result: Result, path: str | os.PathLike[str]) -> None:
    """Write a result's report as one HTML file, which has no script and needs no network.

    Args:
        result: From `evaluate`, a flow or `Result.from_json`.
        path: The file to write. Its folder must exist, and a file that is there is replaced.

    Raises:
        InputError: The file cannot be written.

    Example:
        >>> import tempfile
        >>> import opmetrics
        >>> import pandas as pd
        >>> table = pd.DataFrame({"label": [1, 1, 0, 0, 0], "score": [0.9, 0.05, 0.3, 0.02, 0.01]})
        >>> policy = {"costs": {"false_positive": 50, "false_negative": 450}, "calibration": "none"}
        >>> result = opmetrics.evaluate(policy, table, validate=False)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "report.html")
        ...     write_report(result, path)
        ...     "False alarms" in path.read_text("utf-8")
        True
    """
    write_page(to_html(result), path)


def write_page(page: str, path: str | os.PathLike[str]) -> None:
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: cannot write the report ({error.strerror}).") from None


def to_html(result: Result) -> str:
    return template("report.html").render(
        result=result,
        opening=opening(result),
        difference=_difference(result),
        paired=tables.paired(result, brief=True, changes=True),
        checks=summary.other_checks(result),
        sections=[s for s in _sections(result) if s.lead or any(s.parts)],
    )


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("opmetrics.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["svg"] = to_svg
    environment.tests["chart"] = lambda part: isinstance(part, Chart)
    return environment.get_template(name)


def _difference(result: Result) -> dict[str, object] | None:
    """The cost difference and its bounds, as text and as positions on a bar, in percent."""
    if (rival := result.deciding_rival) is None or (c := rival.comparison).difference is None:
        return None
    money, allowance = summary.money_of(result), rival.allowance or 0.0
    values = {"zero": 0.0, "estimate": c.difference, "lower": c.lower, "upper": c.upper}
    is_gated = not result.is_rethreshold and rival.margin > 0
    known = {name: value for name, value in values.items() if value is not None}
    known |= {"margin": allowance} if is_gated else {}
    low, span = min(known.values()), max(known.values()) - min(known.values())
    return {
        "text": {name: money.signed(value) for name, value in known.items()},
        "at": {name: round(18 + 64 * (v - low) / span, 1) for name, v in known.items() if span},
        "outcome": rival.outcome,
        "per": money.per,
        "against": summary.against(result, rival),
        "margin": percent(rival.margin),
        "confidence": percent(result.confidence),
        "has_bounds": None not in values.values() and not rival.alike,
    }


def _sections(result: Result) -> Iterator[_Section]:
    yield _Section("Which candidates were there?", None, [tables.leaderboard(result)])
    by_class = [tables.actions(result, of_champion=each) for each in (False, True)]
    yield _Section("What was done with each class?", None, by_class)
    other = "threshold" if summary.words_of(result).has_threshold else "rule"
    other = "size of queue" if result.challenger.decision.queue else other
    yield _Section(
        f"What would another {other} cost?",
        _no_cost_curve(result),
        [charts.cost_curve(result), tables.alternatives(result), tables.segments(result)],
    )
    yield _Section(
        "How does each group fare?", None, [tables.parity(result), tables.groups(result)]
    )
    yield _Section("How early is the warning?", None, [charts.lead_times(result)])
    regions = [charts.by_region(result, key) for key in (tables.region_key(result), "mae")]
    costliest = [tables.breakdown(result, entities=each) for each in (False, True)]
    yield _Section("Where are the errors?", None, [*regions, tables.regions(result), *costliest])
    yield _Section(
        "What if the costs or the rates change?",
        summary.break_even(result),
        [tables.corners(result), charts.break_even(result), charts.net_benefit(result)],
    )
    yield _Section(
        "Where do they differ?", None, [tables.slices(result), tables.disagreements(result)]
    )
    if len(result.rivals) > 1:
        lead = (
            "It must pass against each. The champion has its threshold derived again under "
            "today's policy; live is the champion exactly as production runs it."
        )
        yield _Section("Who else was it held against?", lead, [tables.rivals(result)])
    ranking = [charts.precision_recall(result), charts.roc(result)]
    yield _Section("How well do the scores rank?", _dominance(result), ranking)
    roles = [CHALLENGER] if result.is_rethreshold else [CHALLENGER, CHAMPION]
    yield _Section(
        "Can the probabilities be believed?",
        None,
        [charts.reliability(result, role) for role in roles],
        [tables.reliability(result.challenger)],
    )
    yield _Section(
        "What was it judged on?",
        _rows(result.data),
        [_tables(result)],
        [_expectations(result), _every_metric(result)],
    )


def _is_cascade(result: Result) -> bool:
    return "escalated_share" in result.challenger.metrics


def _no_cost_curve(result: Result) -> str | None:
    if not _is_cascade(result):
        return None
    return (
        "A cascade has two thresholds on two scores, so no one curve shows its cost. The other "
        "rows of this table use the first score alone."
    )


def _dominance(result: Result) -> str | None:
    if result.exhibits is None or not result.exhibits.curves:
        return None
    sentences = [_DOMINANCE.get(result.exhibits.dominant or "")]
    if _is_cascade(result):
        sentences.append("The curves are of the first score alone, and the marks of both stages.")
    sentences.append(summary.words_of(result).ranking_note)
    return " ".join(filter(None, sentences))


def _rows(data: DataSummary) -> str:
    batch = f" of batch {data.batch}" if data.batch else ""
    apart = (
        f", apart from {data.calibration_rows:,} for calibration" if data.calibration_rows else ""
    )
    return (
        f"{data.test_rows:,} test rows{batch}{apart}. The bounds take {data.unit} as independent."
    )


def _tables(result: Result) -> Grid:
    rows = []
    for role, table in result.data.tables.items():
        passed = sum(bool(entry["success"]) for entry in table.validation)
        checked = f"{passed} of {len(table.validation)}" if table.validation else "not run"
        rows.append([f"{role}: {table.source}", f"{table.rows:,}", table.sha256[:10], checked])
    return Grid("Tables", ["Table", "Rows", "SHA-256", "Expectations met"], [rows])


def _expectations(result: Result) -> Grid | None:
    entries = [entry for table in result.data.tables.values() for entry in table.validation]
    found = dict.fromkeys(
        (
            f"{entry['table']}: {entry['expectation'].removeprefix('expect_').replace('_', ' ')}",
            str(entry["arguments"].get("column", "")),
            "pass" if entry["success"] else f"fail: {entry['found']}",
        )
        for entry in sorted(entries, key=lambda entry: entry["success"])
    )
    rows = list(found)[:_EXPECTATIONS_SHOWN]
    note = f"{len(rows)} of {len(found):,}, failures first." if len(found) > len(rows) else ""
    return Grid("Data checks", ["Expectation", "Column", "Outcome"], [rows], note) if rows else None


def _every_metric(result: Result) -> Grid:
    grid = tables.paired(result, changes=True)
    return Grid("Every metric", grid.header, grid.groups, grid.note)
