"""Every view of the actual costs: for the terminal, in Markdown, and as an HTML timeline."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console, RenderableType

from opmetrics.kinds.lookup import KINDS
from opmetrics.monitoring.actuals import Actuals, LiveEntry, Period
from opmetrics.report.html import template
from opmetrics.report.markdown import escape, list_blocks, table_blocks
from opmetrics.report.opening import Tile
from opmetrics.report.tables import Grid
from opmetrics.report.terminal import grid_parts
from opmetrics.report.text import WIDTH, plain
from opmetrics.results.catalog import METRICS
from opmetrics.results.phrases import Money, amount, counted, joined, number, percent
from opmetrics.results.result import Metrics

_CHANGES = {
    "overridden": "v{} promoted by override",
    "rethresholded": "v{} re-thresholded",
    "rolled_back": "rolled back to v{}",
}
_MARKS = {"overrun": "! ", "unproven": "? "}
_NOT_KNOWN = "-"
_REMARKS = {"overrun": "overrun", "unproven": "uncertain"}


def show_actuals(actuals: Actuals, console: Console) -> None:
    """Print each entry of the history, with what was expected and paid in each of its periods."""
    style = "bold red" if actuals.overruns else "bold"
    parts: list[RenderableType] = [plain(headline(actuals), style)]
    parts.append(plain(overview(actuals)))
    for grid, notable in _by_entry(actuals, brief=True):
        parts += (
            grid_parts(grid) if grid.rows else ("", plain(grid.title, "bold"), plain(grid.note))
        )
        parts += [plain(f"{period.name}: {period.message}") for period in notable]
    if legend := _legend(actuals):
        parts += ["", plain(legend, "dim")]
    for warning in actuals.warnings:
        parts += ["", plain("warning ", "yellow") + plain(warning)]
    for part in parts:
        console.print(part, width=min(console.width, WIDTH))


def actuals_markdown(actuals: Actuals) -> str:
    blocks = [
        f"# {escape(headline(actuals))}",
        escape(overview(actuals)),
    ]
    if actuals.run is not None and actuals.run.url is not None:
        blocks.append(f"[Open the timeline]({actuals.run.url})")
    for grid, notable in _by_entry(actuals, brief=False):
        blocks += [
            *table_blocks(grid),
            *(escape(f"{each.name}: {each.message}") for each in notable),
        ]
    blocks += [escape(_legend(actuals))]
    blocks += list_blocks("Warnings", [escape(warning) for warning in actuals.warnings])
    return "\n\n".join(filter(None, blocks)) + "\n"


def timeline_html(actuals: Actuals) -> str:
    overruns = actuals.overruns
    outcome = None
    if overruns:
        outcome = f"Production cost clearly more than expected in {_names(overruns)}."
    elif _compared(actuals):
        outcome = "No period cost clearly more than expected."
    return template("timeline.html").render(
        actuals=actuals,
        headline=headline(actuals),
        tone="block" if overruns else "none",
        outcome=outcome,
        figures=_tiles(actuals),
        overview=overview(actuals),
        step=_next_step(actuals),
        legend=_legend(actuals),
        bars=list(_bars(actuals))[::-1],
        entries=list(_by_entry(actuals, brief=False))[::-1],
    )


def headline(actuals: Actuals) -> str:
    return f"{'OVERRUN' if actuals.overruns else 'ACTUALS'}: {actuals.model}@{actuals.alias}"


def overview(actuals: Actuals) -> str:
    """A sentence on the total actual and expected cost, over the periods that have both."""
    if not actuals.entries:
        return "Nothing is on record yet, so no decision was live. Promote or adopt a model first."
    if not actuals.periods:
        return "No row was scored while a recorded decision was live, so nothing is priced."
    if all(period.paid is None for period in actuals.periods):
        return "No row has a final label yet, so nothing is priced."
    compared = _compared(actuals)
    paid, expected = _totals(compared or actuals.periods)
    opening = " ".join(filter(None, ["Production paid", amount(paid), actuals.cost_unit]))
    if not compared:
        return f"{opening}. No test result is on record, so there is no expected cost."
    count = counted(len(compared), "period")
    if len(compared) < len(actuals.periods):
        count = f"the {count} with both labels and an expected cost"
    said = f"{opening} against {amount(expected)} expected, over {count}."
    beyond = f"more than {percent(actuals.margin)} above its expected cost"
    if not actuals.overruns:
        return f"{said} No period is clearly {beyond}."
    return f"{said} It is clearly {beyond} in {_names(actuals.overruns)}."


def _compared(actuals: Actuals) -> list[Period]:
    return [period for period in actuals.periods if period.promised is not None]


def _totals(periods: Sequence[Period]) -> tuple[float, float]:
    return sum(p.paid or 0 for p in periods), sum(p.promised or 0 for p in periods)


def _names(periods: Sequence[Period], most: int = 4) -> str:
    """The names of the latest periods, and how many earlier ones there are."""
    names = list(dict.fromkeys(period.name for period in periods))
    return joined([*names[-most:], *[f"{len(names) - most} earlier"] * (len(names) > most)])


def _excess(paid: float | None, expected: float | None) -> str:
    if paid is None or expected is None:
        return _NOT_KNOWN
    return "+" * (paid > expected) + amount(paid - expected)


def _tiles(actuals: Actuals) -> list[Tile]:
    """The costs of the overruns or, if there is none, of all the periods that can be compared."""
    if not (periods := actuals.overruns or _compared(actuals)):
        return []
    unit = f" ({actuals.cost_unit})" if actuals.cost_unit else ""
    (paid, expected), is_over = _totals(periods), bool(actuals.overruns)
    when = _names(periods, 2) if is_over else counted(len(periods), "period")
    share = f"{percent(abs(paid / expected - 1))} of the expected cost" if expected > 0 else ""
    return [
        Tile(f"Paid{unit}", amount(paid), f"in {when}"),
        Tile(f"Expected{unit}", amount(expected), "for the same rows"),
        Tile(f"Excess{unit}", _excess(paid, expected), share, mark="worse" * is_over),
    ]


def _next_step(actuals: Actuals) -> str | None:
    if not actuals.overruns:
        return None
    last = actuals.overruns[-1]
    if last.entry != actuals.entries[-1].number:
        return f"The decision of {last.name} is no longer live. Check that its cause is gone too."
    return (
        f"Find what changed in {last.name}. `opmetrics watch POLICY --dry-run` says whether the "
        "base rate moved. If it did not, retrain on recent rows."
    )


def _bars(actuals: Actuals) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """For each entry that has rows, its title and a bar for each period, newest first."""
    longest = max((abs(x or 0) for p in actuals.periods for x in (p.paid, p.promised)), default=0)

    def length(cost: float | None) -> float | None:
        return None if cost is None else round(99 * abs(cost) / (longest or 1), 1)

    def bar(period: Period) -> dict[str, Any]:
        remarks = [_REMARKS.get(period.status)]
        if period.promised is not None:
            remarks.insert(0, _excess(period.paid, period.promised))
        said = ", ".join(filter(None, remarks))
        return {
            "name": period.name,
            "status": period.status,
            "paid": length(period.paid),
            "expected": length(period.promised),
            "amount": "" if period.paid is None else amount(period.paid),
            "remark": "no labels yet" if period.paid is None else said and f"({said})",
        }

    for entry in actuals.entries:
        if periods := [period for period in actuals.periods if period.entry == entry.number]:
            yield _title(actuals, entry), [*map(bar, reversed(periods))]


def _money_of(actuals: Actuals) -> Money:
    return Money(actuals.cost_unit, actuals.rows_per_week)


def _change(entry: LiveEntry) -> str:
    return _CHANGES.get(entry.action, f"v{{}} {entry.action}").format(entry.version)


def _title(actuals: Actuals, entry: LiveEntry) -> str:
    has_threshold = KINDS[actuals.kind].words.has_threshold
    threshold = f", with threshold {entry.threshold}" if has_threshold else ""
    return f"{entry.number}. {entry.at:%Y-%m-%d %H:%M} UTC: {_change(entry)}{threshold}"


def _by_entry(actuals: Actuals, *, brief: bool) -> Iterator[tuple[Grid, list[Period]]]:
    """For each history entry, a table of its periods, and the periods that need a remark.

    A brief table fits in 80 columns.
    """
    words = KINDS[actuals.kind].words
    keys = words.task_metrics[: 2 if brief else None]
    figures = ["alerts"] * words.has_threshold + ["misses"]
    keys = keys[:1] if brief and words.has_threshold else keys
    header = ["Period", "Rows", "Expected", "Paid", "Excess", *map(str.capitalize, figures)]
    header += [METRICS[key].label for key in keys]
    for entry in actuals.entries:
        periods = [period for period in actuals.periods if period.entry == entry.number]
        rows = [_row(period, figures, keys) for period in periods]
        note = "No test result is on record, so it has no expected cost."
        if entry.promised_per_row is not None:
            named = zip(header[-len(keys) :], _metrics(entry.promised_metrics, keys), strict=True)
            listed = ", ".join(f"{label} {value}" for label, value in named)
            note = f"Expected: {_money_of(actuals)(entry.promised_per_row)}, {listed}."
        note += f" Prices: {'; '.join(entry.prices)}." * bool(entry.prices)
        note += " No rows are from its time." * (not periods)
        notable = [
            p for p in periods if p.status == "overrun" or p.alerts_allowed or p.labelled < p.rows
        ]
        yield Grid(_title(actuals, entry), header, [rows], note), notable


def _legend(actuals: Actuals) -> str:
    """What the marks in the tables mean, if there are any."""
    meanings = {"overrun": "clearly over the margin", "unproven": "over the margin, but uncertain"}
    found = {period.status for period in actuals.periods}
    return "   ".join(f"{_MARKS[key]}{text}" for key, text in meanings.items() if key in found)


def _row(period: Period, figures: Sequence[str], keys: Sequence[str]) -> list[str]:
    values = (getattr(period, key) for key in figures)
    paid = "no labels" if period.paid is None else amount(period.paid)
    return [
        period.name,
        f"{period.rows:,}",
        _NOT_KNOWN if period.promised is None else amount(period.promised),
        _MARKS.get(period.status, "") + paid,
        _excess(period.paid, period.promised),
        *(_NOT_KNOWN if value is None else number(value) for value in values),
        *_metrics(period.metrics, keys),
    ]


def _metrics(metrics: Metrics, keys: Sequence[str]) -> list[str]:
    return [_NOT_KNOWN if metrics.get(k) is None else METRICS[k].text(metrics[k]) for k in keys]
