"""What would reverse the order of the two models, and where they disagree."""

import numpy as np

from opmetrics.report import summary
from opmetrics.report.chart import BLUE, GREY, ORANGE, Axis, Chart, Series
from opmetrics.report.summary import Grid
from opmetrics.results.phrases import Money, counted, duration, number, percent
from opmetrics.results.report_data import Sensitivity
from opmetrics.results.result import Result

_HELD = "Both decisions are held as they are, and this is the estimate, without its bounds."


def sentences(result: Result) -> str | None:
    """How far the price of a miss, or the base rate, must move to reverse the order."""
    if (found := _of(result)) is None or (rival := result.deciding_rival) is None:
        return None
    words, is_dearer = summary.words_of(result), (rival.comparison.difference or 0) > 0
    subject = "the new threshold" if result.is_rethreshold else "the challenger"
    other, miss = summary.against(result, rival), words.one_miss
    if (factor := found.flips_at_factor) is None:
        stays = "dearer" if is_dearer else "no dearer"
        return f"Whatever {miss} costs, {subject} is {stays} than {other}."
    side, flipped = "over" if factor > 1 else "under", "cheaper" if is_dearer else "dearer"
    price = f"{number(factor)} times what it does"
    if (needed := found.price_at(factor)) is not None:
        price = f"{number(needed)}{_unit(result, found)}, and not {number(found.price, 6)},"
    said = (
        f"{miss.capitalize()} would have to cost {side} {price} for {subject} to be {flipped} "
        f"than {other}."
    )
    if found.flips_at_base_rate is not None:
        rates = percent(found.flips_at_base_rate), percent(found.base_rate)
        return f"{said} Or the base rate would have to be {side} {rates[0]}, and not {rates[1]}."
    if words.rate_of_misses and not found.escalations:
        multiple = f"{side} {number(factor)} times today's"
        return f"{said} Or {words.rate_of_misses} would have to be {multiple}."
    return said


def _unit(result: Result, found: Sensitivity) -> str:
    return f" {result.cost_unit}" * bool(result.cost_unit) + " per unit" * found.is_per_unit


def chart(result: Result) -> Chart | None:
    """A map over costs and base rates where the order can turn on both, and otherwise a line."""
    if (found := _of(result)) is None:
        return None
    miss, flip = summary.words_of(result).one_miss, found.flips_at_factor
    today, label = 1.0, f"Cost of {miss}, as a multiple of today's"
    if found.price and (today := found.price - found.price_of_a_catch):
        beyond, unit = (
            " beyond a catch" * bool(found.price_of_a_catch),
            _unit(result, found).strip(),
        )
        label = f"Cost of {miss}{beyond}" + f" ({unit})" * bool(unit)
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
    assert result.deciding_rival is not None
    return summary.rival_name(result, result.deciding_rival).capitalize()
