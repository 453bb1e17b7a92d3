"""What would reverse the order of the two models, and where they disagree."""

import numpy as np

from opmetrics.report import summary
from opmetrics.report.chart import BLUE, GREY, ORANGE, Axis, Chart, Series
from opmetrics.report.summary import Grid
from opmetrics.results.phrases import Money, counted, duration, number, percent, rival_title
from opmetrics.results.report_data import Sensitivity
from opmetrics.results.result import Result

_HELD = "Both decisions are held as they are, and this is the estimate, without its bounds."


def sentences(result: Result) -> str | None:
    """How far the costs or the base rate may move before the sign flips."""
    if (found := _of(result)) is None or (rival := result.deciding_rival) is None:
        return None
    money, words = summary.money_of(result), summary.words_of(result)
    alarms, misses, miss = words.false_alarms, words.misses, words.one_miss
    parts = {alarms: found.false_alarms, misses: found.misses}
    parts |= {"escalations": found.escalations} if found.escalations else {}
    listed = ", ".join(f"{name} {money.signed(part)}" for name, part in parts.items())
    opening = f"Against {rival_title(rival)}, the difference ({money.per}) is made of: {listed}."
    if (factor := found.flips_at_factor) is None:
        return f"{opening} No cost of {miss}, and no rate of them, changes its sign."
    moved = "rose" if factor > 1 else "fell"
    flips = f"Its sign would flip if the cost of {miss} {moved} to {number(factor)} times today's"
    if found.cost_ratio:
        ratios = number(found.cost_ratio), number(factor * found.cost_ratio)
        flips += f" (from {ratios[0]} {alarms} to {ratios[1]})"
    if found.flips_at_base_rate is not None:
        rates = percent(found.base_rate), percent(found.flips_at_base_rate)
        flips += f", or if the base rate {moved} from {rates[0]} to {rates[1]}"
    elif words.rate_of_misses and not found.escalations:
        flips += f", or if {words.rate_of_misses} did"
    return f"{opening} {flips}."


def chart(result: Result) -> Chart | None:
    """A map over costs and base rates where the sign can flip in both, and otherwise a line."""
    if (found := _of(result)) is None:
        return None
    words = summary.words_of(result)
    alarms, miss = words.false_alarms, words.one_miss
    today, flip = found.cost_ratio or 1.0, found.flips_at_factor
    label = f"Cost of {miss}, " + (
        f"in {alarms}" if found.cost_ratio else "as a multiple of today's"
    )
    reach = min(max(10, 2 * (flip or 1), 2 / (flip or 1)), 1e4)
    x = Axis(label, today / reach, today * reach, "log")
    factors = np.geomspace(1 / reach, reach, 61)
    at = tuple((today * factors).tolist())
    if flip is None or (rate := found.base_rate) is None:
        return _line(result, found, x, at, today)
    odds = flip / factors * rate / (1 - rate)
    edge = tuple((odds / (1 + odds)).tolist())
    y = Axis("Base rate", rate / reach, min(rate * reach, 1), "log", percent=True)
    challengers_side, rivals_side = (y.high, y.low) if found.misses < 0 else (y.low, y.high)
    above, below = ("above", "below") if found.misses < 0 else ("below", "above")
    series = (
        Series(
            f"{_challenger(result)} cheaper ({above})", at, edge, BLUE, fill_to=challengers_side
        ),
        Series(f"{_rival(result)} cheaper ({below})", at, edge, ORANGE, fill_to=rivals_side),
        Series("Today", (today,), (rate,), "black", "", "o"),
    )
    return Chart("Which is cheaper, by cost and base rate", x, y, series, _HELD)


def _line(
    result: Result, found: Sensitivity, x: Axis, at: tuple[float, ...], today: float
) -> Chart:
    scale, rest = result.rows_per_week or 1, found.false_alarms + found.escalations
    extra = tuple(scale * (rest + found.misses * cost / today) for cost in at)
    low, high = min(0, *extra), max(0, *extra)
    y = Axis(f"Extra cost ({summary.money_of(result).per})", low, high if high > low else 1)
    series = (
        Series(f"{_challenger(result)} minus {_rival(result).lower()}", at, extra, BLUE),
        Series("Equal", (x.low, x.high), (0, 0), GREY, ":"),
        Series("Today", (today,), (scale * (rest + found.misses),), "black", "", "o"),
    )
    return Chart("Which is cheaper, by cost", x, y, series, _HELD)


def disagreements(result: Result) -> Grid | None:
    if result.exhibits is None or not result.exhibits.disputes:
        return None
    words, money = summary.words_of(result), Money(result.cost_unit, None)
    has_truth = any(each.truth is not None for each in result.exhibits.disputes)

    def said(value: float | None) -> str:
        if not words.outputs_are_times:
            return number(value, 4)
        return "no alarm" if value is None else duration(value, result.data.dated)

    groups = [
        [
            [
                d.name,
                *(
                    d.words
                    or [*[number(d.truth, 4)] * has_truth, said(d.challenger), said(d.rival)]
                ),
                money.signed(d.extra_cost),
            ]
            for d in result.exhibits.disputes
            if (d.extra_cost > 0) == worse
        ]
        for worse in (True, False)
    ]
    noun, value = words.item, words.output
    extra = f"Extra cost ({result.cost_unit})" if result.cost_unit else "Extra cost"
    sides = [f"{name} {value}" for name in (_challenger(result), _rival(result))]
    return Grid(
        f"The costliest {noun}s on which they disagree",
        [noun.capitalize(), *(["Truth"] if has_truth else []), *sides, extra],
        groups,
        f"Of {counted(result.exhibits.disagreements or 0, noun)} in all. An extra cost above 0 "
        f"counts against the {'new threshold' if result.is_rethreshold else 'challenger'}.",
    )


def _of(result: Result) -> Sensitivity | None:
    """The result's sensitivity. None if it has none, or the models cost the same in every part."""
    found = result.exhibits.sensitivity if result.exhibits else None
    return found if found and (found.false_alarms or found.misses or found.escalations) else None


def _challenger(result: Result) -> str:
    return summary.roles(result)[0]


def _rival(result: Result) -> str:
    return (result.decided_by or "rival").capitalize()
