"""A chart as plain values, and its drawing as SVG or PNG."""

import io
import re
import threading
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from opmetrics.metrics.arrays import Floats
from opmetrics.report.labels import along, place
from opmetrics.report.text import printable
from opmetrics.results.phrases import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart under colour blindness. Dashes and shapes differ too.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#555555"
INK, _GRID, _PAPER = "#1a1f27", "#e4e4e4", "#ffffff"
_ON_THE_PAGE = {
    BLUE: "blue",
    ORANGE: "orange",
    GREY: "soft",
    INK: "ink",
    _GRID: "line",
    _PAPER: "card",
}
"""The page's own variable for each colour, which follows dark mode."""

_MOST_TICKS = 6
_LONGEST_NAME = 16
_LONGEST_LABEL = 36
_FONT = 10
_POINTS = 72  # in an inch
_STYLE = {
    "axes.labelcolor": GREY,
    "font.size": _FONT,
    "xtick.color": GREY,
    "ytick.color": GREY,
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
        name if len(name) <= _LONGEST_NAME else f"{name[:6]}…{name[-9:]}"
        for name in map(printable, names)
    ]
    if len(set(short)) == len(short):
        return short
    return [f"{place}. {name[-12:]}" for place, name in enumerate(short, start=1)]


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
    svg = re.sub(r"<[^>]*>", lambda tag: _in_the_pages_style(tag[0]), svg)
    return re.sub(r'<g id="[^"]*">', "<g>", re.sub(r">\s+<", "><", svg))  # ids would repeat


def _in_the_pages_style(tag: str) -> str:
    """An SVG tag with the page's font and colours in place of its own."""
    tag = re.sub(r"font: ([\d.]+px)[^;\"]*", r"font-size: \1", tag)
    tag = re.sub(r"font-family: [^;\"]*;? ?", "", tag)
    for colour, name in _ON_THE_PAGE.items():
        tag = tag.replace(f": {colour}", f": var(--{name})")
    return tag


def to_png(chart: Chart) -> bytes:
    return _draw(chart, "png")


def _draw(chart: Chart, form: Literal["svg", "png"]) -> bytes:
    import matplotlib.style
    from matplotlib.figure import Figure

    with _lock, matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.8, 3.2), dpi=_POINTS)
        left = 0.33 if chart.y.names else 0.18
        axes = figure.add_axes((left, 0.15, 0.95 - left, 0.83 if form == "svg" else 0.75))
        if form == "png":
            figure.suptitle(chart.title, fontweight="bold")
        _frame(axes, chart)
        for series in chart.series:
            _plot(axes, chart, series)
        for stretch in chart.shaded:
            axes.axvspan(*chart.x.clip(stretch), color=GREY, alpha=0.13, lw=0)
        _label(axes, chart)
        image = io.BytesIO()
        with warnings.catch_warnings():  # a browser has the glyphs that matplotlib's font lacks
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(image, format=form, dpi=150)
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
        side.set_label_text(_cut(axis.label, 48 if axis is chart.x else _LONGEST_LABEL))
    if chart.y.names:
        axes.invert_yaxis()
    axes.xaxis.set_label_coords(0.5, -0.105)  # automatic placing takes as long as drawing
    axes.yaxis.set_label_coords(-0.175, 0.5)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.grid(color=_GRID)
    axes.set_axisbelow(True)


def _cut(text: str, most: int) -> str:
    return text if len(text := printable(text)) <= most else f"{text[: most - 1]}…"


def _label(axes: "Axes", chart: Chart) -> None:
    """Name each series where it is drawn, in place of a legend. Lone marks choose first."""
    frame, named, drawn = axes.bbox.get_points(), [], [np.empty((0, 2))]

    def on_paper(x: ArrayLike, y: ArrayLike) -> Floats:
        return axes.transData.transform(np.column_stack([chart.x.clip(x), chart.y.clip(y)]))

    for series in sorted((s for s in chart.series if s.x), key=lambda s: len(s.x) > 1):
        points = on_paper(series.x, series.y)
        if series.fill_to is not None:
            points = (points + on_paper(series.x, [series.fill_to] * len(points))) / 2
            points = points[np.abs(points - on_paper(series.x, series.y))[:, 1].argsort()[-30:]]
        elif series.line:
            drawn.append(points := along(points))
        else:
            drawn += [points + shift for shift in ((3, 3), (3, -3), (-3, 3), (-3, -3))] * 5
        named.append((series.label, series.colour, points))
    for stretch in chart.shaded[:1]:
        middle = on_paper(stretch, [chart.y.low] * 2).mean(axis=0, keepdims=True)
        named.append((chart.shaded_label, GREY, middle))
    named = [(_cut(text, _LONGEST_LABEL), colour, at) for text, colour, at in named if text]
    sizes = [np.array([0.6 * _FONT * len(text), 1.2 * _FONT]) for text, *_ in named]
    wanted = [(size, points) for size, (*_, points) in zip(sizes, named, strict=True)]
    to_axes = axes.transAxes.inverted().transform
    places = place(wanted, np.vstack(drawn), frame)
    for (text, colour, _), size, (centre, anchor) in zip(named, sizes, places, strict=True):
        style: dict[str, Any] = {"color": colour, "transform": axes.transAxes}
        x, y = to_axes(centre)
        axes.text(x, y, text, ha="center", va="center", zorder=6, **style)
        if anchor is not None:
            edge = np.clip(anchor, centre - size * [0.4, 0.5], centre + size * [0.4, 0.5])
            axes.plot(*to_axes([anchor, edge]).T, linewidth=0.6, zorder=1, **style)


def _plot(axes: "Axes", chart: Chart, series: Series) -> None:
    x, y = chart.x.clip(series.x), chart.y.clip(series.y)
    if series.fill_to is not None:
        level = chart.y.clip(series.fill_to)
        axes.fill_between(x, y, level, color=series.colour, alpha=0.18, lw=0)
        return
    axes.plot(
        x,
        y,
        color=series.colour,
        linestyle=series.line or "none",
        linewidth=1 if series.colour == GREY else 1.8,
        marker=series.marker,
        markersize=4 if series.line else 9,
        markeredgecolor=series.colour if series.line else _PAPER,
        zorder=2 if series.line else {"o": 5, "D": 4}.get(series.marker, 3),
    )
