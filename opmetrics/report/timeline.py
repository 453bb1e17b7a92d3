"""Actual costs as one HTML page, with no script, that asks for nothing from the network."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from opmetrics.monitoring.actuals import Actuals, Period
from opmetrics.report import actuals as views
from opmetrics.report.chart import Axis
from opmetrics.report.html import template

_WIDTH, _LEFT, _RIGHT = 760, 60, 752
_PLOT_HEIGHT, _LANE_HEIGHT, _LANES = 210, 16, 4
_LETTER_WIDTH = 7.4
_SPACE = 10


def timeline_html(actuals: Actuals) -> str:
    return template("timeline.html").render(
        actuals=actuals,
        headline=views.headline(actuals),
        overview=views.overview(actuals),
        legend=views.legend(actuals),
        per=views.money_of(actuals).per,
        chart=_Timeline(actuals) if actuals.periods else None,
        entries=list(views.by_entry(actuals, brief=False)),
    )


class _Timeline:
    """Where everything is drawn: a bar for each period, and a mark for each change."""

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
        """Some periods' names, each under the middle of its period, and none on top of another."""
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
            x, text = self._x(max(entry.at, self._start)), f"{entry.number}. {views.change(entry)}"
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
                "title": views.title(self._actuals, entry),
            }

    def _x(self, moment: datetime) -> float:
        share = (moment - self._start).total_seconds() / self._length
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def _y(self, per_row: float) -> float:
        share = (per_row * self._scale - self._axis.low) / (self._axis.high - self._axis.low)
        return round(float(self.bottom - share * _PLOT_HEIGHT), 1)
