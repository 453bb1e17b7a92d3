"""Every view of the actual costs: for the terminal, in Markdown, and as an HTML timeline."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console, RenderableType

from opmetrics.kinds.lookup import KINDS
from opmetrics.monitoring.actuals import Actuals, LiveEntry, Period
from opmetrics.report.html import template
from opmetrics.report.markdown import escape, list_blocks, table_blocks
from opmetrics.report.plot import Axis
from opmetrics.report.tables import Grid
from opmetrics.report.terminal import grid_parts
from opmetrics.report.text import WIDTH, plain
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

# The timeline's measures, in pixels.
_WIDTH, _LEFT, _RIGHT = 760, 60, 752
_PLOT_HEIGHT, _LANE_HEIGHT, _LANES = 210, 16, 4
_LETTER_WIDTH = 7.4
_SPACE = 10


def show_actuals(actuals: Actuals, console: Console) -> None:
    """Print each entry of the history, with what was promised and paid in each of its periods."""
    style = "bold red" if actuals.overruns else "bold"
    parts: list[RenderableType] = [plain(headline(actuals), style)]
    parts.append(plain(_overview(actuals)))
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
        escape(_overview(actuals)),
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
    return template("timeline.html").render(
        actuals=actuals,
        headline=headline(actuals),
        overview=_overview(actuals),
        legend=_legend(actuals),
        per=_money_of(actuals).per,
        chart=_Timeline(actuals) if actuals.periods else None,
        entries=list(_by_entry(actuals, brief=False)),
    )


def headline(actuals: Actuals) -> str:
    return f"{'OVERRUN' if actuals.overruns else 'ACTUALS'}: {actuals.model}@{actuals.alias}"


def _overview(actuals: Actuals) -> str:
    """A sentence on the total actual and expected cost, over the periods that have both."""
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
            promise = f"Promised: {_money_of(actuals)(entry.promised_per_row)}, {listed}."
        note = promise if periods else f"{promise} No rows are from its time."
        notable = [
            p for p in periods if p.status == "overrun" or p.alerts_allowed or p.labelled < p.rows
        ]
        yield Grid(_title(actuals, entry), header, [rows], note), notable


def _legend(actuals: Actuals) -> str:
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


class _Timeline:
    """The coordinates of the timeline: a bar for each period, and a mark for each change."""

    width, left, right = _WIDTH, _LEFT, _RIGHT

    def __init__(self, actuals: Actuals) -> None:
        self._actuals, periods = actuals, actuals.periods
        self._scale = actuals.rows_per_week or 1
        self._start = periods[0].start
        self._length = (max(periods[-1].end, actuals.entries[-1].at) - self._start).total_seconds()
        costs = [cost for p in periods for cost in (p.paid_per_row, p.promised_per_row) if cost]
        low, high = (pick([0.0, *costs]) * self._scale * 1.08 for pick in (min, max))
        self._axis = Axis("", low, high if high > low else 1.0)
        self.marks = list(self._marks())
        self.top = max((mark["y"] for mark in self.marks), default=0) + 12
        self.bottom = self.top + _PLOT_HEIGHT

    def ticks(self) -> list[tuple[float, str]]:
        return [(self._y(tick / self._scale), self._axis.text(tick)) for tick in self._axis.ticks()]

    def names(self) -> list[tuple[float, str]]:
        """The position and the name of each period whose label fits on the axis."""
        spans: dict[str, list[float]] = {}
        for period in self._actuals.periods:
            spans.setdefault(period.name, []).extend(map(self._x, (period.start, period.end)))
        shown, free = [], -math.inf
        for name, edges in spans.items():
            half = len(name) * _LETTER_WIDTH / 2
            if (middle := min((edges[0] + edges[-1]) / 2, _WIDTH - half)) - half >= free:
                shown.append((round(middle, 1), name))
                free = middle + half + _SPACE
        return shown

    def bars(self) -> list[dict[str, Any]]:
        return [self._bar(period) for period in self._actuals.periods]

    def _bar(self, period: Period) -> dict[str, Any]:
        start, end = self._x(period.start), self._x(period.end)
        gap, promised = min((end - start) / 10, 3), period.promised_per_row
        edges = [self.top, self.bottom]
        if period.paid_per_row is not None:
            edges = sorted([self._y(0), self._y(period.paid_per_row)])
        return {
            "period": period,
            "start": start,
            "end": end,
            "x": round(start + gap, 1),
            "width": round(max(end - start - 2 * gap, 1), 1),
            "y": edges[0],
            "height": round(max(edges[1] - edges[0], 1), 1),
            "promise": None if promised is None else self._y(promised),
        }

    def _marks(self) -> Iterator[dict[str, Any]]:
        """Each change's line and label. Labels that would overlap go on separate lanes."""
        free = [-math.inf] * _LANES
        first = self._actuals.periods[0].entry
        for entry in (each for each in self._actuals.entries if each.number >= first):
            x, text = self._x(max(entry.at, self._start)), f"{entry.number}. {_change(entry)}"
            if entry.at < self._start:
                text += " earlier"
            length = len(text) * _LETTER_WIDTH
            is_flipped = x + length > _WIDTH
            begins = x - length if is_flipped else x
            lane = next((at for at, edge in enumerate(free) if edge <= begins), None)
            if lane is not None:  # with no room left, the line's tooltip and the tables name it
                free[lane] = begins + length
            yield {
                "x": x,
                "y": _LANE_HEIGHT * (_LANES if lane is None else lane + 1),
                "text": "" if lane is None else text,
                "is_flipped": is_flipped,
                "title": _title(self._actuals, entry),
            }

    def _x(self, moment: datetime) -> float:
        share = (moment - self._start).total_seconds() / self._length
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def _y(self, per_row: float) -> float:
        share = (per_row * self._scale - self._axis.low) / (self._axis.high - self._axis.low)
        return round(float(self.bottom - share * _PLOT_HEIGHT), 1)
