"""The charts of a result. Each function returns None if the result has no data for its chart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from opmetrics.decision.rules import RowCostRule
from opmetrics.metrics.episodes import AT_ONCE
from opmetrics.metrics.reliability import Reliability
from opmetrics.names import CHALLENGER, CHAMPION
from opmetrics.report import summary, tables
from opmetrics.report.plot import BLUE, GREY, INK, ORANGE, Axis, Chart, Series
from opmetrics.results.catalog import METRICS
from opmetrics.results.phrases import duration, number
from opmetrics.results.report_data import CostCurve, Curves, Sensitivity
from opmetrics.results.result import ModelResult, Result

_MARKERS = {"half": "s", "best_f1": "^"}
_MOST_REGIONS = 12
_HELD = "Both decisions are kept as they are, and this is the estimate, without its bounds."


@dataclass(frozen=True)
class _Model:
    role: str
    name: str
    short_name: str
    result: ModelResult
    curves: Curves

    @property
    def colour(self) -> str:
        return BLUE if self.role == CHALLENGER else ORANGE

    def line(self, x: Iterable[float], y: Iterable[float], marker: str = "") -> Series:
        dashes = "-" if self.role == CHALLENGER else "--"
        return Series(self.name, tuple(x), tuple(y), self.colour, dashes, marker)

    def mark(self, label: str, x: float | None, y: float | None, marker: str) -> Iterator[Series]:
        if x is not None and y is not None:
            yield Series(label, (x,), (y,), self.colour, "", marker)

    def chosen(self, x: float | None, y: float | None) -> Iterator[Series]:
        marker = "o" if self.role == CHALLENGER else "D"
        return self.mark("chosen", x, y, marker)


def _models(result: Result, only: str | None = None) -> list[_Model]:
    curves = result.exhibits.curves if result.exhibits else {}
    found = zip(
        (CHALLENGER, CHAMPION),
        summary.names(result),
        summary.roles(result),
        (result.challenger, result.champion),
        strict=True,
    )
    return [
        _Model(role, name, short_name, model, curves.get(role, Curves()))
        for role, name, short_name, model in found
        if model is not None and only in (None, role)
    ]


def cost_curve(result: Result, only: str | None = None) -> Chart | None:
    """Cost against threshold. `only` names the one role to draw, on the same axes."""
    models, scale = _models(result), result.rows_per_week or 1
    curves = {m.role: m.curves.cost for m in models if m.curves.cost and m.curves.cost.thresholds}
    if CHALLENGER not in curves:
        return None
    money = summary.money_of(result)
    marks = [o for m in models for o in m.result.alternatives if o.code in _MARKERS]
    marked = [o.threshold for o in marks] + [m.result.threshold for m in models]
    x = _score_axis(result, [t for c in curves.values() for t in c.thresholds], marked)

    def cost(metrics: dict[str, float | None]) -> float:
        return (metrics["cost_per_row"] or 0) * scale

    series: list[Series] = []
    for model in _models(result, only):
        own = model.result
        if curve := curves.get(model.role, curves[CHALLENGER] if only else None):
            points = np.array([curve.thresholds, np.multiply(curve.cost_per_row, scale)])
            inside = (x.low <= points[0]) & (points[0] <= x.high) | (points[0] == own.threshold)
            series.append(model.line(*points[:, inside].tolist()))
        series += model.chosen(own.threshold, cost(own.metrics))
        if own.threshold is None:
            level = (cost(own.metrics),) * 2
            name = f"{model.short_name}, as chosen"
            series.append(Series(name, (x.low, x.high), level, model.colour, ":"))
    for model in _models(result, only or CHALLENGER):
        for other in model.result.alternatives:
            if marker := _MARKERS.get(other.code):
                series += model.mark(other.name, other.threshold, cost(other.metrics), marker)

    drawn = [c * scale for curve in curves.values() for c in curve.cost_per_row]
    shown = [cost(m.result.metrics) for m in models] + [cost(o.metrics) for o in marks]
    y = _cost_axis(f"Cost ({money.per})", drawn, shown)
    note, ruled_out = _cost_note(result, models), _ruled_out(curves.get(only or CHALLENGER), x)
    label = "misses a limit"
    if ruled_out:
        note += f" In the shade, {_models(result, only or CHALLENGER)[0].name} misses a limit."
    return Chart("Cost against threshold", x, y, tuple(series), note, ruled_out, label)


def _ruled_out(curve: CostCurve | None, x: Axis) -> tuple[tuple[float, float], ...]:
    """The ranges of thresholds that break a limit. Each ends halfway between two priced points."""
    if curve is None or not curve.within_limits:
        return ()
    middles = np.convolve(curve.thresholds, [0.5, 0.5], "valid").tolist()[
        : len(curve.thresholds) - 1
    ]
    edges = np.clip([x.low, *middles, x.high], x.low, x.high)
    turns = np.flatnonzero(np.diff([True, *curve.within_limits, True]))
    return tuple((low, high) for low, high in edges[turns].reshape(-1, 2).tolist() if low < high)


def _cost_axis(label: str, drawn: list[float], marked: list[float]) -> Axis:
    """A log or cut-off axis, so that the cost of always alarming does not flatten the rest."""
    least, top = min(drawn + marked), max(marked)
    if 0 < 10 * least < top:
        return Axis(label, least / 1.5, max(drawn + marked), "log")
    low = min(0, least)
    high = max(top, min(max(drawn), low + 2.5 * (top - low))) if top > low else max(drawn)
    return Axis(label, low, low + 1 + abs(low) if np.isclose(low, high, atol=0) else high)


def _cost_note(result: Result, models: list[_Model]) -> str:
    if isinstance(result.challenger.decision.decision_rule, RowCostRule):
        return (
            "The curves use one threshold for all rows. The dotted levels are what the decisions "
            "cost, which give each row a threshold from its own costs."
        )
    if (segments := result.challenger.decision.segments) is not None:
        return (
            "The curves use one threshold for all rows. The dotted levels are what the decisions "
            f"cost, which have a threshold for each {segments.column}."
        )
    if any(model.result.decision.persistence != AT_ONCE for model in models):
        return (
            "Each curve keeps its model's persistence rule. The marks at 0.5 and best F1 have no "
            "such rule, so they may lie off it."
        )
    if not result.data.calibration_rows:
        return "There were no calibration rows, so best F1 is chosen with hindsight."
    return "The curves are of the test rows. The marks were chosen without seeing those."


def _score_axis(result: Result, scores: list[float], marked: list[float | None]) -> Axis:
    marks = [mark for mark in marked if mark is not None and abs(mark) < 1e300]
    label, low, high = "Threshold on the raw score", min(scores + marks), max(scores + marks)
    if result.challenger.decision.score_type != "probability":
        return Axis(label, low, high if high > low else low + 1 + abs(low))
    inner = [mark for mark in marks if 0 < mark < 1]
    low = max(min([max(low, 1e-3), 0.1, *(mark / 10 for mark in inner)]), 1e-12)
    high = min(max([min(high, 0.999), 0.9, *inner]), 1 - 1e-12)
    return Axis(label, low, high, "logit")


def precision_recall(result: Result) -> Chart | None:
    if not (series := _ranking(result, "recall", "precision")):
        return None
    x, y = Axis("Recall", 0, 1, percent=True), Axis("Precision", 0, 1, percent=True)
    return Chart("Precision and recall", x, y, series, "On the test rows, at their own base rate.")


def roc(result: Result) -> Chart | None:
    if not (series := _ranking(result, "fpr", "recall")):
        return None
    y = Axis("Recall", 0, 1, percent=True)
    if all((model.result.metrics["fpr"] or 0) > 0.1 for model in _models(result)):
        return Chart("ROC", Axis("False positive rate", 0, 1, percent=True), y, series)
    least = min([0.01, *(x / 2 for one in series for x in one.x if x > 0)])
    x = Axis("False positive rate", least, 1, "log", percent=True)
    note = "The axis is logarithmic, as rare events are decided on its far left. 0 is at its edge."
    return Chart("ROC", x, y, series, note)


def _ranking(result: Result, x: str, y: str) -> tuple[Series, ...]:
    series: list[Series] = []
    for model in _models(result):
        if (ranking := model.curves.ranking) is not None:
            series.append(model.line(getattr(ranking, x), getattr(ranking, y)))
        if series:
            series += model.chosen(model.result.metrics[x], model.result.metrics[y])
    return tuple(series)


def reliability(result: Result, role: str) -> Chart | None:
    for model in _models(result, role):
        if (stages := model.result.calibration) is None or stages.after is None:
            return None
        before, after = stages.before, stages.after
        name = "Raw" if before == after else "Calibrated"
        series = [Series(name, *_said_and_seen(after), model.colour, "-", "o")]
        if before is not None and before != after:
            series.insert(0, Series("Raw", *_said_and_seen(before), GREY, "--", "s"))
        least = max(min([0.01, *(x for one in series for x in one.x)]), 1e-4)
        x, y = (
            Axis(name, least, 1, "log", True)
            for name in ("Predicted probability", "Share of positives seen")
        )
        perfect = Series("Perfect", (least, 1), (least, 1), line=":")
        note = "A bin with no positive is on the bottom edge. The table gives each bin's rows."
        return Chart(f"Reliability: {model.name}", x, y, (*series, perfect), note)
    return None


def _said_and_seen(stage: Reliability) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return tuple(b.predicted for b in stage.bins), tuple(b.observed for b in stage.bins)


def net_benefit(result: Result) -> Chart | None:
    found = [(m, benefit) for m in _models(result) if (benefit := m.curves.net_benefit)]
    if not found:
        return None
    at, always = found[0][1].probabilities, found[0][1].always_alarm
    series = [model.line(at, (1000 * v for v in benefit.model)) for model, benefit in found]
    series.append(Series("Always alarm", at, tuple(1000 * v for v in always), line="-."))
    series.append(Series("Never alarm", at, (0,) * len(at), line=":"))
    top = max(y for one in series for y in one.y) or 1
    return Chart(
        "Net benefit",
        Axis("Probability from which an alarm pays", at[0], at[-1], "logit", percent=True),
        Axis("Net catches per 1,000 rows", -top / 5, top),
        tuple(series),
        "Catches less false alarms, weighed at the odds of each probability. Here each model's "
        "threshold follows the costs. Higher is better.",
    )


def lead_times(result: Result) -> Chart | None:
    models = [model for model in _models(result) if model.result.leads]
    if not models:
        return None
    leads = [lead for model in models for lead in model.result.leads]
    unit, size = "steps", 1.0
    if result.data.dated:
        units = (("days", 86400.0), ("hours", 3600.0), ("minutes", 60.0), ("seconds", 1.0))
        unit, size = next((u for u in units if max(map(abs, leads)) >= 3 * u[1]), units[-1])
    deadline = (_models(result, CHALLENGER)[0].curves.min_lead or 0) / size
    low, high = min(0, *leads) / size, max(deadline, max(leads) / size)
    series, medians = [], []
    for model in models:
        own, metrics = np.array(model.result.leads) / size, model.result.metrics
        warned = np.linspace(metrics["event_recall"] or 0, 0, len(own) + 1)
        steps = [low, *np.repeat(own, 2).tolist()]
        series.append(model.line(steps, np.repeat(warned, 2)[:-1].tolist()))
        medians.append(f"{model.name} {duration(metrics['median_lead'], result.data.dated)}")
    return Chart(
        "Lead time",
        Axis(f"Lead time ({unit})", low, high if high > low else 1),
        Axis("Events warned this early", 0, 1, percent=True),
        tuple(series),
        f"Of all {number(result.challenger.metrics['events'])} events. A negative lead is a "
        f"warning after the fact. Median of those detected: {', '.join(medians)}.",
        ((low, deadline),) if deadline else (),
        "Too late to act",
    )


def by_region(result: Result, key: str, only: str | None = None) -> Chart | None:
    """A regression's metric in each region, or in the costliest of many."""
    if not (regions := result.challenger.regions):
        return None
    by_cost = sorted(range(len(regions)), key=lambda at: -(regions[at].metrics["cost_total"] or 0))
    shown = sorted(by_cost[:_MOST_REGIONS])

    def marks(model: _Model) -> Series:
        values = tuple(model.result.regions[at].metrics[key] or 0 for at in shown)
        places, marker = tuple(range(1, len(shown) + 1)), "o" if model.role == CHALLENGER else "D"
        return Series(model.name, values, places, model.colour, "", marker)

    top = max(value for model in _models(result) for value in marks(model).x)
    name, is_share = tables.label(key, result), METRICS[key].unit == "share"
    x = Axis(name, 0, 1, percent=True) if is_share else Axis(name, 0, top or 1)
    names = tuple(regions[at].value or regions[at].name for at in shown)
    y = Axis("", 0.6, len(shown) + 0.4, names=names)
    note = f"The {len(shown)} costliest of {len(regions):,}." * (len(shown) < len(regions))
    series = tuple(map(marks, _models(result, only)))
    return Chart(f"{name} by {regions[0].column or 'region'}", x, y, series, note)


def break_even(result: Result) -> Chart | None:
    """Which model costs less as the cost of a miss varies, and the base rate if that matters."""
    if (
        (found := summary.sensitivity_of(result)) is None
        or (rival := result.deciding_rival) is None
        or summary.doubts(result)
    ):
        return None
    ours, theirs = summary.roles(result)[0], summary.rival_name(result, rival)
    miss, flip = summary.words_of(result).one_miss, found.flips_at_factor
    today, label = 1.0, f"Cost of {miss}, as a multiple of today's"
    if found.price and (today := found.price - found.price_of_a_catch):
        beyond, unit = (
            " beyond a catch" * bool(found.price_of_a_catch),
            summary.price_unit(result, found).strip(),
        )
        label = f"Cost of {miss}{beyond}" + f" ({unit})" * bool(unit)
    reach = min(max(10, 2 * (flip or 1), 2 / (flip or 1)), 1e4)
    x = Axis(label, today / reach, today * reach, "log")
    factors = np.geomspace(1 / reach, reach, 61)
    at = tuple((today * factors).tolist())
    if flip is None or (rate := found.base_rate) is None:
        return _extra_cost(result, found, f"{ours} minus {theirs.lower()}", x, at, today)
    odds = flip / factors * rate / (1 - rate)
    edge = tuple((odds / (1 + odds)).tolist())
    y = Axis("Base rate", rate / reach, min(rate * reach, 1), "log", percent=True)
    challengers_side, rivals_side = (y.high, y.low) if found.misses < 0 else (y.low, y.high)
    series = (
        Series(f"{ours} costs less", at, edge, BLUE, fill_to=challengers_side),
        Series(f"{theirs.capitalize()} costs less", at, edge, ORANGE, fill_to=rivals_side),
        Series("Today", (today,), (rate,), INK, "", "o"),
    )
    return Chart("Which costs less, by price and base rate", x, y, series, _HELD)


def _extra_cost(
    result: Result, found: Sensitivity, name: str, x: Axis, at: tuple[float, ...], today: float
) -> Chart:
    scale, rest = result.rows_per_week or 1, found.false_alarms + found.escalations
    extra = tuple(scale * (rest + found.misses * cost / today) for cost in at)
    low, high = min(0, *extra), max(0, *extra)
    y = Axis(f"Extra cost ({summary.money_of(result).per})", low, high if high > low else 1)
    series = (
        Series(name, at, extra, BLUE),
        Series("Equal", (x.low, x.high), (0, 0), GREY, ":"),
        Series("Today", (today,), (scale * (rest + found.misses),), INK, "", "o"),
    )
    return Chart("Which costs less, by price", x, y, series, _HELD)


def own_chart(result: Result, role: str) -> Chart | None:
    """The main chart of one model, which MLflow shows beside the other model's."""
    return (
        cost_curve(result, role)
        or by_region(result, tables.region_key(result), role)
        or reliability(result, role)
    )
