"""The first screen of every view: what ships, the main figures, why, and what to do next."""

from dataclasses import dataclass

from opmetrics.report import summary, tables
from opmetrics.report.next_step import next_step
from opmetrics.report.tables import Grid
from opmetrics.results.catalog import metric_of
from opmetrics.results.phrases import decision_phrase, number, percent
from opmetrics.results.result import Result
from opmetrics.verdict.safeguards.codes import MANUAL_PAGE


@dataclass(frozen=True)
class Tile:
    """One main figure, beside that of the decision which it was compared with."""

    label: str
    value: str
    other: str = ""
    change: str = ""
    mark: str = ""
    """Such as `better`, `worse`, `uncertain` or `in doubt`. Empty if it makes no claim."""


@dataclass(frozen=True)
class Opening:
    headline: str
    tone: str
    """`promote`, `block`, `inconclusive`, `waiting` or `none`."""
    outcome: str
    why: str
    next_step: str | None
    names: tuple[str, ...]
    """Whose figures the tiles have."""
    tiles: list[Tile]
    caveat: str | None
    """Why the tiles make no claim."""
    today: str | None
    """What production gets today, if the tiles show the champion at another threshold."""
    findings: list[tuple[str, str]]
    """The label and the message of each finding that `why` does not give."""
    references: list[str]
    """Where the manual explains each safeguard that has a doubt."""
    terms: str | None
    """The prices, the volume and the date."""

    @property
    def figures(self) -> Grid:
        """The tiles as a table, for a view that has no tiles."""
        columns = [
            ["", *(tile.label for tile in self.tiles)],
            [self.names[0], *(tile.value for tile in self.tiles)],
            [self.names[-1], *(tile.other for tile in self.tiles)],
            ["Change", *(tile.change for tile in self.tiles)],
            ["", *(tile.mark for tile in self.tiles)],
        ]
        header, *rows = zip(*(column for column in columns if any(column[1:])), strict=True)
        return Grid("", header, [rows], " ".join(filter(None, [self.today, self.caveat])))


def opening(result: Result) -> Opening:
    why, step = _why(result), next_step(result)
    others = [
        (summary.finding_label(each), each.message)
        for each in result.findings
        if summary.split_finding(each)[0] not in why
    ]
    names = tuple(name for name, *_ in tables.compared(result)[:2])
    return Opening(
        summary.headline(result),
        _tone(result),
        summary.outcome(result),
        why,
        step,
        names,
        [_tile(result, key) for key in _keys(result)],
        summary.caveat(result),
        _today(result),
        others,
        [*dict.fromkeys(f"{MANUAL_PAGE}#{each.code}" for each in summary.doubts(result))],
        _terms(result),
    )


def _tone(result: Result) -> str:
    if result.action == "rejected":
        return "block"
    if result.needs_approval:
        return "waiting"
    return "inconclusive" if result.override else result.verdict or "none"


def _why(result: Result) -> str:
    """The one thing that decided. A doubt about the tables comes before all that rests on them."""
    if (found := summary.doubts(result)) and (result.verdict != "promote"):
        is_comparison = bool(result.rivals) and not result.is_rethreshold
        return "The comparison may be wrong. " * is_comparison + summary.split_finding(found[0])[0]
    rival, check = result.deciding_rival, summary.stopping_check(result)
    if result.is_rethreshold or (rival is None and check is None):
        return result.reason
    if check is not None and check.name != "cost":
        return check.message
    assert rival is not None
    if result.verdict == "promote":
        return next((each.message for each in result.checks if each.name == "cost"), rival.message)
    return rival.message


def _keys(result: Result) -> list[str]:
    """The cost, the kind's two main metrics, and a latency that stops the model."""
    *metrics, cost = tables.main_metrics(result)
    return [cost, *metrics, *_too_slow(result)[:1]]


def _too_slow(result: Result) -> list[str]:
    failed = (check.name.replace(".", "_") for check in result.checks if check.outcome == "fail")
    return [key for key in failed if key in result.challenger.metrics]


def _tile(result: Result, key: str) -> Tile:
    (_, _, ours), *others = tables.compared(result)
    label, value = tables.label(key, result), tables.cell(key, ours, result)
    if not others:
        return Tile(label, value, mark="in doubt" * bool(summary.doubts(result)))
    theirs = others[0][2]
    other, new, old = tables.cell(key, theirs, result), ours.get(key), theirs.get(key)
    if summary.doubts(result):
        return Tile(label, value, other, mark="in doubt")
    if key in _too_slow(result):
        return Tile(label, value, other, mark="over the limit")
    if new is None or old is None or summary.caveat(result):
        return Tile(label, value, other)
    if value == other:
        return Tile(label, value, other, mark="same")
    metric, sign = metric_of(key), "+" * (new > old)
    change = f"{sign}{percent((new - old) / abs(old))}" if old else ""
    if metric.unit == "share":
        change = f"{sign}{number(100 * (new - old))} pt"
    mark = "better" if (new > old) == (metric.better == "higher") else "worse"
    if metric.unit == "cost" and not summary.is_settled(result):
        mark = "within the margin" if result.basis == "proof" else "uncertain"
    return Tile(label, value, other, change, mark)


def _today(result: Result) -> str | None:
    if (live := summary.changed_live_rival(result)) is None or result.decided_by != "champion":
        return None
    figures = " ".join(
        f"{tables.label(key, result)}: {tables.cell(key, live.metrics, result)}."
        for key in _keys(result)
    )
    return (
        f"For a fair comparison, v{live.version} is shown as your policy would set it now. "
        f"Today it runs with {decision_phrase(live.decision)}, and has these figures. {figures}"
    )


def _terms(result: Result) -> str | None:
    if (terms := result.terms) is None:
        return None
    unit = f" in {result.cost_unit}" if result.cost_unit else ""
    volume = "No volume is stated, so costs are for one row"
    if result.rows_per_week:
        volume = f"The volume is {number(result.rows_per_week)} rows a week"
    return f"Prices{unit}: {'; '.join(terms.prices)}. {volume}. Judged on {terms.date}."
