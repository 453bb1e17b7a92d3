"""A chart as plain values, and its drawing as SVG or PNG."""

import io
import re
import threading
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from opmetrics.metrics.arrays import Floats
from opmetrics.report.text import printable
from opmetrics.results.phrases import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart under colour blindness. Dashes and shapes differ too.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#555555"

_MOST_TICKS = 7
_LONGEST_NAME = 20
_STYLE = {
    "font.size": 9.5,
    "legend.columnspacing": 1.2,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "opmetrics",
    "text.parse_math": False,
}
_lock = threading.Lock()  # matplotlib's settings are global


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    scale: Literal["linear", "log", "logit"] = "linear"
    percent: bool = False
    names: tuple[str, ...] = ()
    """For a y axis of categories, the labels of the positions 1, 2 and so on."""

    def clip(self, values: ArrayLike) -> Floats:
        """The values to draw. A value outside a log or logit axis, such as 0, goes on its edge."""
        array = np.asarray(values, dtype=np.float64)
        return array if self.scale == "linear" else np.clip(array, self.low, self.high)

    def ticks(self) -> list[float]:
        from matplotlib import ticker

        if self.names:
            return list(range(1, len(self.names) + 1))
        locator: ticker.Locator = ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
        if self.scale == "logit":
            locator = ticker.LogitLocator(nbins=_MOST_TICKS)
        elif self.scale == "log":
            is_short = self.high <= 1000 * self.low
            locator = ticker.LogLocator(subs=(1, 3) if is_short else (1,), numticks=_MOST_TICKS)
        ticks = locator.tick_values(self.low, self.high)
        return [float(tick) for tick in ticks if self.low <= tick <= self.high]

    def text(self, tick: float) -> str:
        if self.names:
            return _shortened(self.names)[int(tick) - 1]
        if self.percent:
            return f"{100 * tick:.6g}%"
        if max(-self.low, self.high) >= 1e5 and abs(tick) >= 1e3:
            return f"{tick / 1e6:,.6g}M" if abs(tick) >= 1e6 else f"{tick / 1e3:.4g}k"
        if self.scale == "logit" and tick > 0.9999:
            return f"1-{1 - tick:.0e}"
        return number(round(tick, 12), 4)


def _shortened(names: tuple[str, ...]) -> list[str]:
    """Labels that fit beside a chart and tell the names apart, by numbers if all else fails."""
    short = [
        name if len(name) <= _LONGEST_NAME else f"{name[:9]}…{name[-10:]}"
        for name in map(printable, names)
    ]
    if len(set(short)) == len(short):
        return short
    return [f"{place}. {name[-17:]}" for place, name in enumerate(short, start=1)]


@dataclass(frozen=True)
class Series:
    """A line, marks, or both. With `fill_to`, the area between the line and that level."""

    label: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    colour: str = GREY
    line: str = "-"
    marker: str = ""
    fill_to: float | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: tuple[Series, ...]
    note: str = ""
    shaded: tuple[tuple[float, float], ...] = ()
    """Stretches of the x axis that the policy rules out."""
    shaded_label: str = ""


@lru_cache(maxsize=32)  # a promotion's report is written again once the alias has moved
def to_svg(chart: Chart) -> str:
    """The chart as an inline SVG element. It has no title, because the page gives one."""
    svg = _draw(chart, "svg").decode()
    svg = re.sub(r"<metadata>.*?</metadata>", "", svg[svg.index("<svg") :], count=1, flags=re.S)
    svg = re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg, count=2)
    return re.sub(r'<g id="[^"]*">', "<g>", re.sub(r">\s+<", "><", svg))  # ids would repeat


def to_png(chart: Chart) -> bytes:
    return _draw(chart, "png")


def _draw(chart: Chart, form: Literal["svg", "png"]) -> bytes:
    import matplotlib.style
    from matplotlib.figure import Figure

    with _lock, matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(5.4, 3.5))
        left = 0.36 if chart.y.names else 0.15
        axes = figure.add_axes((left, 0.135, 0.96 - left, 0.72 if form == "svg" else 0.66))
        if form == "png":
            figure.suptitle(chart.title, fontweight="bold")
        _frame(axes, chart)
        for series in chart.series:
            _plot(axes, chart, series)
        for place, stretch in enumerate(chart.shaded):
            label = None if place else chart.shaded_label
            axes.axvspan(*chart.x.clip(stretch), color=GREY, alpha=0.13, lw=0, label=label)
        columns = 2 if len(chart.series) + bool(chart.shaded) == 4 else 3
        axes.legend(loc="lower center", bbox_to_anchor=(0.44, 1), ncols=columns)
        image = io.BytesIO()
        with warnings.catch_warnings():  # a browser has the glyphs that matplotlib's font lacks
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(image, format=form, dpi=130)
    return image.getvalue()


def _frame(axes: "Axes", chart: Chart) -> None:
    if chart.x.scale != "linear":
        axes.set_xscale(chart.x.scale)
    if chart.y.scale != "linear":
        axes.set_yscale(chart.y.scale)
    axes.minorticks_off()  # they would take longer to draw than all the rest
    axes.update_datalim([(chart.x.low, chart.y.low), (chart.x.high, chart.y.high)])
    axes.margins(1 / 40)
    axes.autoscale_view()
    axes.autoscale(False)
    for axis, side in ((chart.x, axes.xaxis), (chart.y, axes.yaxis)):
        ticks = axis.ticks()
        side.set_ticks(ticks, [axis.text(tick) for tick in ticks])
        side.set_label_text(printable(axis.label))
    if chart.y.names:
        axes.invert_yaxis()
    axes.xaxis.set_label_coords(0.5, -0.11)  # automatic placing takes as long as drawing
    axes.yaxis.set_label_coords(-0.145, 0.5)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.grid(color="#e4e4e4")
    axes.set_axisbelow(True)


def _plot(axes: "Axes", chart: Chart, series: Series) -> None:
    x, y, label = chart.x.clip(series.x), chart.y.clip(series.y), series.label or None
    if series.fill_to is not None:
        level = chart.y.clip(series.fill_to)
        axes.fill_between(x, y, level, color=series.colour, alpha=0.22, lw=0, label=label)
        return
    axes.plot(
        x,
        y,
        color=series.colour,
        linestyle=series.line or "none",
        linewidth=1 if series.colour == GREY else 1.8,
        marker=series.marker,
        markersize=4 if series.line else 9,
        markeredgecolor=series.colour if series.line else "white",
        label=label,
        zorder=2 if series.line else {"o": 5, "D": 4}.get(series.marker, 3),
    )
