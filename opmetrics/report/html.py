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
from opmetrics.report.opening import opening
from opmetrics.report.plot import Chart, to_svg
from opmetrics.report.tables import Grid
from opmetrics.report.text import printable
from opmetrics.results.phrases import percent
from opmetrics.results.result import DataSummary, Result
from opmetrics.verdict.safeguards.codes import MANUAL_PAGE, SAFEGUARDS

_EXPECTATIONS_SHOWN = 40
_RANKING = "Ranking: precision, recall and ROC"
_JUDGED_TWICE = (
    "The challenger must pass against the champion twice: with a threshold that is derived again "
    "under today's policy, and exactly as it runs today."
)
_DOMINANCE = {
    "neither": "The two curves cross, so the costs decide which model is better.",
    "both": "The two scores rank the test rows equally well at every threshold.",
    CHALLENGER: "The challenger ranks better: it reaches any recall with no more false alarms.",
    CHAMPION: "The champion ranks better: it reaches any recall with no more false alarms.",
}


@dataclass(frozen=True)
class _Section:
    """One question, with a sentence that answers it and the charts and tables behind that."""

    link: str
    """A word or two for the row of links."""
    title: str
    lead: str | None
    """Each line of it is a paragraph."""
    parts: Sequence[Chart | Grid | None]
    interval: dict[str, object] | None = None

    @property
    def anchor(self) -> str:
        return self.link.lower().replace(" ", "-")

    def __bool__(self) -> bool:
        return bool(self.lead or self.interval or any(self.parts))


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
    said, codes = opening(result), {each.code for each in summary.doubts(result)}
    return template("report.html").render(
        result=result,
        headline=said.headline,
        tone=said.tone,
        outcome=said.outcome,
        opening=said,
        is_doubted=bool(codes),
        safeguards={code: each for code, each in SAFEGUARDS.items() if code in codes},
        manual=MANUAL_PAGE,
        checks=summary.other_checks(result, said.why),
        rows=_rows(result.data),
        sections=list(filter(None, _questions(result))),
        appendix=list(filter(None, _appendix(result))),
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


def _interval(result: Result) -> dict[str, object] | None:
    """The cost difference and its bounds, as a note and as positions on a bar, in percent."""
    if (rival := result.deciding_rival) is None or rival.alike:
        return None
    money, c = summary.money_of(result), rival.comparison
    if c.difference is None or c.lower is None or c.upper is None or c.lower == c.upper:
        return None
    values = {"zero": 0.0, "estimate": c.difference, "lower": c.lower, "upper": c.upper}
    note = (
        f"The dot is the estimate. The extra cost is at least {money.signed(c.lower)} and at most "
        f"{money.signed(c.upper)}, each with {percent(result.confidence)} confidence."
    )
    if not result.is_rethreshold and rival.margin > 0:
        values["margin"] = rival.allowance or 0.0
        note += f" The {percent(rival.margin)} margin allows {money.signed(rival.allowance)}."
    low, span = min(values.values()), max(values.values()) - min(values.values())
    return {
        "title": f"Extra cost against {summary.against(result, rival)}, {money.per}",
        "at": {name: round(12 + 76 * (v - low) / span, 1) for name, v in values.items()},
        "tone": "" if summary.caveat(result) else rival.outcome,
        "note": note,
    }


def _questions(result: Result) -> Iterator[_Section]:
    """What a manager asks after the summary."""
    is_sound, decision = not summary.doubts(result), result.challenger.decision
    yield _Section("Candidates", "Which candidates were there?", None, [tables.leaderboard(result)])
    yield _Section(
        "Costs",
        "Where does the cost come from?",
        "\n".join(summary.diagnosis(result)),
        [
            tables.cost_parts(result),
            *tables.costs_by_group(result),
            *(tables.actions(result, of_champion=each) for each in (False, True)),
            charts.by_region(result, tables.region_key(result)),
            tables.regions(result),
            None if tables.costs_by_group(result) else tables.breakdown(result, entities=False),
            tables.breakdown(result, entities=True),
        ],
    )
    if is_sound:
        lead = _JUDGED_TWICE if {"champion", "live"} <= {r.name for r in result.rivals} else None
        parts = [tables.rivals(result) if len(result.rivals) > 1 else None, tables.corners(result)]
        yield _Section("Certainty", "How sure is the difference?", lead, parts, _interval(result))
    other = "threshold" if summary.words_of(result).has_threshold else "rule"
    nearby = tables.other_thresholds(result)
    yield _Section(
        "Queue" if decision.queue else other.capitalize(),
        f"What would another {'size of queue' if decision.queue else other} give?",
        _no_cost_curve(result),
        [charts.cost_curve(result), nearby or tables.alternatives(result)],
    )
    yield _Section(
        "Prices",
        "What if the prices are different?",
        summary.break_even(result),
        [tables.other_prices(result) or charts.break_even(result)],
    )
    yield _Section("Lead time", "How early is the warning?", None, [charts.lead_times(result)])
    by_group = [tables.parity(result), tables.groups(result), tables.slices(result)]
    yield _Section("Groups", "How does each group fare?", None, by_group)


def _appendix(result: Result) -> Iterator[_Section]:
    """What an engineer looks up."""
    roles = [CHALLENGER] if result.is_rethreshold else [CHALLENGER, CHAMPION]
    probabilities = [
        *(charts.reliability(result, role) for role in roles),
        *(tables.reliability(result.challenger, even=each) for each in (True, False)),
    ]
    parts: dict[str, Sequence[Chart | Grid | None]] = {
        "Every metric": [tables.paired(result), charts.by_region(result, "mae")],
        "Other thresholds": [
            tables.other_thresholds(result) and tables.alternatives(result),
            tables.segments(result),
        ],
        _RANKING: [charts.precision_recall(result), charts.roc(result)],
        "Reliability of the probabilities": probabilities,
        "Net benefit and break-even": [
            charts.net_benefit(result),
            tables.other_prices(result) and charts.break_even(result),
        ],
        "Where the two disagree": [tables.disagreements(result)],
        "Tables, hashes and data checks": [_tables(result), _expectations(result)],
    }
    for title, its in parts.items():
        yield _Section("", title, _dominance(result) if title == _RANKING else None, its)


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
    note = f"The MLflow run is {result.run.id}." if result.run else ""
    return Grid("Tables", ["Table", "Rows", "SHA-256", "Expectations met"], [rows], note)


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
