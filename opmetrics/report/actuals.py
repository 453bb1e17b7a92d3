"""What every view says about actual costs, as plain text and tables."""

from collections.abc import Iterator, Sequence

from opmetrics.kinds.lookup import KINDS
from opmetrics.monitoring.actuals import Actuals, LiveEntry, Period
from opmetrics.report.summary import Grid
from opmetrics.results.catalog import METRICS
from opmetrics.results.phrases import Money, counted, number, percent
from opmetrics.results.result import Metrics

_CHANGES = {
    "overridden": "v{} promoted by override",
    "rethresholded": "v{} re-thresholded",
    "rolled_back": "rolled back to v{}",
}
_MARKS = {"overrun": "! ", "unproven": "? "}
_NOT_KNOWN = "-"


def headline(actuals: Actuals) -> str:
    return f"{'OVERRUN' if actuals.overruns else 'ACTUALS'}: {actuals.model}@{actuals.alias}"


def overview(actuals: Actuals) -> str:
    """The totals of the periods that have both a promise and a price."""
    if not actuals.entries:
        return "Nothing is on record yet, so no decision was live. Promote or adopt a model first."
    if not actuals.periods:
        return "No row was scored while a recorded decision was live, so nothing is priced."
    if all(period.paid is None for period in actuals.periods):
        return "No row has a final label yet, so nothing is priced."
    compared = [period for period in actuals.periods if period.promised is not None]
    paid = sum(period.paid or 0 for period in compared or actuals.periods)
    opening = " ".join(filter(None, ["Production paid", number(paid), actuals.cost_unit]))
    if not compared:
        return f"{opening}. No test result is on record, so nothing was promised."
    promised = sum(period.promised or 0 for period in compared)
    count = counted(len(compared), "period")
    if len(compared) < len(actuals.periods):
        count = f"the {count} with both labels and a promise"
    names = ", ".join(dict.fromkeys(period.name for period in actuals.overruns)) or "none"
    return (
        f"{opening} against {number(promised)} promised, over {count}. The cost is proven above "
        f"the promise by more than the {percent(actuals.margin)} margin in {names}."
    )


def money_of(actuals: Actuals) -> Money:
    return Money(actuals.cost_unit, actuals.rows_per_week)


def change(entry: LiveEntry) -> str:
    return _CHANGES.get(entry.action, f"v{{}} {entry.action}").format(entry.version)


def title(actuals: Actuals, entry: LiveEntry) -> str:
    has_threshold = KINDS[actuals.kind].words.has_threshold
    threshold = f", with threshold {entry.threshold}" if has_threshold else ""
    return f"{entry.number}. {entry.at:%Y-%m-%d %H:%M} UTC: {change(entry)}{threshold}"


def by_entry(actuals: Actuals, *, brief: bool) -> Iterator[tuple[Grid, list[Period]]]:
    """For each entry, a table of its periods, and those of them whose message is worth reading.

    A brief table fits in 80 columns.
    """
    words = KINDS[actuals.kind].words
    keys = words.task_metrics[: 2 if brief else None]
    figures = ["promised", "paid"]
    figures += ["alerts"] if words.has_threshold else []
    header = ["Period", "Rows", *map(str.capitalize, figures), "Misses"]
    header += [METRICS[key].label for key in keys]
    for entry in actuals.entries:
        periods = [period for period in actuals.periods if period.entry == entry.number]
        rows = [_row(period, [*figures, "misses"], keys) for period in periods]
        promise = "It has no promise."
        if entry.promised_per_row is not None:
            named = zip(header[-len(keys) :], _metrics(entry.promised_metrics, keys), strict=True)
            listed = ", ".join(f"{label} {value}" for label, value in named)
            promise = f"Promised: {money_of(actuals)(entry.promised_per_row)}, {listed}."
        note = promise if periods else f"{promise} No rows are from its time."
        notable = [p for p in periods if p.status == "overrun" or p.labelled < p.rows]
        yield Grid(title(actuals, entry), header, [rows], note), notable


def legend(actuals: Actuals) -> str:
    """What the marks in the tables mean, if there are any."""
    meanings = {"overrun": "proven beyond the margin", "unproven": "beyond the margin, not proven"}
    found = {period.status for period in actuals.periods}
    return "   ".join(f"{_MARKS[key]}{text}" for key, text in meanings.items() if key in found)


def _row(period: Period, figures: Sequence[str], keys: Sequence[str]) -> list[str]:
    cells = {
        key: _NOT_KNOWN if (value := getattr(period, key)) is None else number(value)
        for key in figures
    }
    cells["paid"] = _MARKS.get(period.status, "") + cells["paid"]
    if period.status == "no_labels":
        cells["paid"] = "no labels"
    return [period.name, f"{period.rows:,}", *cells.values(), *_metrics(period.metrics, keys)]


def _metrics(metrics: Metrics, keys: Sequence[str]) -> list[str]:
    return [_NOT_KNOWN if metrics.get(k) is None else METRICS[k].text(metrics[k]) for k in keys]
