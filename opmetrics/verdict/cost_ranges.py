"""The verdict's rule at each end of the costs that are stated as ranges.

With both decisions fixed, the difference in cost is linear in the prices. A challenger that passes
at every corner therefore passes everywhere between them.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from opmetrics.kinds.base import Kind
from opmetrics.policy.costs import CostRange
from opmetrics.results.phrases import joined, number
from opmetrics.results.result import Check, Corner
from opmetrics.verdict.verdict import Judgement

Prices = Mapping[str, float]

_HALVINGS = 7


def across_ranges(kind: Kind, judge: Callable[[Kind], Judgement]) -> Judgement:
    """Judge at the centre of the costs, and add a check of the corners if any cost is a range."""
    centre, ranges = judge(kind), kind.policy.cost_ranges
    if not ranges:
        return centre

    def judge_at(prices: Prices) -> Judgement:
        return judge(kind.with_prices(prices))

    judged = [(prices, judge_at(prices)) for prices in kind.policy.cell_costs.corners]
    corners = tuple(_corner(kind, *each) for each in judged)
    centre = replace(centre, corners=corners)
    if not _passes(centre):
        return centre
    if failing := [prices for prices, each in judged if not _passes(each)]:
        turns = [_turning_point(ranges, prices, judge_at) for prices in failing]
        where = ", or once ".join(dict.fromkeys(_in_words(kind, prices) for prices in turns))
        message = (
            f"The challenger passes where {_in_words(kind, ranges)}, but not over the whole range: "
            f"it no longer passes once {where}. Narrow the range, or judge on more rows."
        )
        check = Check(name="cost_range", outcome="inconclusive", message=message)
        return replace(centre, checks=(*centre.checks, check))
    unproven = [prices for prices, each in judged if _rests_on_estimate(each)]
    message = "It also passes at each end of the range of costs."
    if unproven and not _rests_on_estimate(centre):
        rivals = tuple(each.model_copy(update={"on_estimate": True}) for each in centre.rivals)
        message += f" Where {_in_words(kind, unproven[0])}, that rests on the estimate."
        centre = replace(centre, rivals=rivals)
    cost, *others = centre.checks
    cost = cost.model_copy(update={"message": f"{cost.message} {message}"})
    return replace(centre, checks=(cost, *others))


def _passes(judgement: Judgement) -> bool:
    return all(check.outcome == "pass" for check in judgement.checks)


def _rests_on_estimate(judgement: Judgement) -> bool:
    return any(rival.on_estimate for rival in judgement.rivals)


def _corner(kind: Kind, prices: Prices, judgement: Judgement) -> Corner:
    [rival] = (each for each in judgement.rivals if each.name == judgement.deciding.rival.name)
    return Corner(
        prices=dict(prices),
        in_words=_in_words(kind, prices),
        passes=_passes(judgement),
        comparison=rival.comparison,
    )


def _turning_point(
    centre: Mapping[str, CostRange], corner: Prices, judge_at: Callable[[Prices], Judgement]
) -> Prices:
    """The first prices that do not pass, on the way from the centre to a corner."""

    def at(share: float) -> Prices:
        return {cell: centre[cell] + share * (corner[cell] - centre[cell]) for cell in centre}

    passing, failing = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (passing + failing) / 2
        passing, failing = (middle, failing) if _passes(judge_at(at(middle))) else (passing, middle)
    return at(failing)


def _in_words(kind: Kind, prices: Prices) -> str:
    names = {
        "false_positive": kind.words.one_false_alarm,
        "false_negative": kind.words.one_miss,
        "true_positive": "a true alarm",
        "true_negative": "a row rightly left alone",
    }
    return joined([f"{names[cell]} costs {number(price)}" for cell, price in prices.items()])
