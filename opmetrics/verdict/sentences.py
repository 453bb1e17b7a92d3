"""The sentences that explain a verdict. Nothing here decides anything."""

from collections.abc import Sequence

from opmetrics.decision.decision import Decision
from opmetrics.kinds.base import Kind
from opmetrics.metrics.unit_losses import LossTotals
from opmetrics.policy import Policy
from opmetrics.results.phrases import Money, counted, number, percent, rival_title, threshold_move
from opmetrics.results.result import Advice, Rival
from opmetrics.tables.units import unit_name

IF_TAKEN_AT_THEIR_WORD = "Apart from that, the comparison reads as follows."
WIDEST_MARGIN = 0.5
"""A wider margin is never advised, since it would let almost any model through."""


def on_cost(rival: Rival, kind: Kind, confidence: float, *, is_model: bool) -> str:
    """Say what the challenger costs compared with one rival, and how certain that is."""
    money, c, against = Money.of(kind.policy), rival.comparison, rival_title(rival)
    sure = f"with {percent(confidence)} confidence"
    if rival.alike and not is_model:
        return f"The model decides every test row like {against}, so it saves nothing."
    if rival.alike and rival.outcome == "pass":
        return (
            f"The challenger decides every test row exactly as {against} does, so it passes with "
            "no statistical test. The two may still differ on other rows."
        )
    if c.difference is None or c.lower is None or c.upper is None:
        return f"There are too few {unit_name(kind.policy)} to compare its cost with {against}."
    rival_cost = rival.metrics["cost_per_row"] or 0.0
    share = f" ({percent(abs(c.difference) / rival_cost)})" if rival_cost > 0 else ""
    direction = f"{money(abs(c.difference))}{share} {'more' if c.difference > 0 else 'less'} than"
    found = f"The challenger costs {direction if c.difference else 'the same as'} {against}"
    if rival.outcome == "fail":
        return f"{found}, and {sure} at least {money.bare(c.lower)} more."
    if c.upper <= 0:
        return f"{found}, and {sure} saves at least {money.bare(-c.upper)}."
    worst = f"could cost up to {money.bare(c.upper)} more"
    margin = f"the {percent(rival.margin)} margin"
    if rival.on_estimate:
        return (
            f"{found} on the test rows. That is only an estimate: {sure}, it could cost up to "
            f"{money(c.upper)} more. The policy accepts that risk, with gate.when_unproven: ship."
        )
    if rival.outcome == "pass":
        return f"{found}. It {worst}, and {sure} stays within {margin}."
    rule = f". So it is not shown to stay within {margin}, which is {money.bare(rival.allowance)}"
    if not rival.margin:
        rule = ". The policy allows no extra cost"
    if not is_model:
        rule = f". A first model must cost less, {sure}"
    return f"{found} on the test rows, {'and' if c.difference > 0 else 'but'} {worst}{rule}."


def on_advice(advice: Advice, rival: Rival, events: str) -> str:
    """Say what would settle an inconclusive verdict. `rival` was the hardest one to match."""
    ways = ["The two are too close for more test rows to settle it."]
    if advice.more_events is not None:
        others = "" if events == "rows" else ", with other rows in proportion,"
        ways = [
            f"If the difference holds, about {number(advice.more_events)} more {events} in the "
            f"test rows{others} would settle it."
        ]
    if advice.more_labels is not None:
        ways.append(
            f"So would about {number(advice.more_labels)} labels that `opmetrics request-labels` "
            "picks among the unlabelled rows."
        )
    if (margin := advice.margin_that_passes) is not None and margin <= WIDEST_MARGIN:
        extra, cost = rival.comparison.difference or 0, rival.metrics["cost_per_row"] or 0
        risk = "at more risk"
        if extra > 0:
            risk = f"but it seems to cost {f'{percent(extra / cost)} ' if cost > 0 else ''}more"
        ways.append(f"With gate.margin: {percent(margin)} it would ship, {risk}.")
    return " ".join([*ways, "Or record an override."])


def on_slices(rivals: Sequence[Rival], policy: Policy) -> str:
    """The slices in which the challenger is proven worse, or that there are none."""
    per_row = Money(policy.cost_unit, None)
    worse = {
        (s.column, s.value): (
            f'Where {s.column} is "{s.value}", the challenger\'s errors cost '
            f"{per_row(s.challenger_loss)} against {per_row.bare(s.rival_loss)} for "
            f"{rival_title(rival)}, which is clearly beyond the margin."
        )
        for rival in reversed(rivals)
        for s in rival.slices
        if s.blocks
    }
    if not worse:
        count = counted(len(rivals[0].slices), "slice")
        return f"Of {count}, none clearly costs more than the margin allows."
    first, *others = worse
    named = [f'{column} "{value}"' for column, value in others[:3]]
    named += [f"{len(others) - 3:,} more"] if len(others) > 3 else []
    return worse[first] + (f" The same holds for {', '.join(named)}." if others else "")


def on_new_decision(live: Decision, new: Decision, rival: Rival, kind: Kind) -> str:
    return f"Changing {threshold_move(live, new)} {_on_new_cost(rival, Money.of(kind.policy))}."


def _on_new_cost(rival: Rival, money: Money) -> str:
    """What a new threshold does to the cost, as the predicate of a sentence."""
    c = rival.comparison
    if rival.alike or not c.difference:
        return "does not change the cost of the test rows"
    verb, sign = ("costs a further", 1) if c.difference > 0 else ("saves", -1)
    if c.lower is None or c.upper is None:
        return f"{verb} {money(abs(c.difference))}"
    low, high = sorted((sign * c.lower, sign * c.upper))
    return f"{verb} {money(abs(c.difference))} (between {money.bare(low)} and {money.bare(high)})"


def on_time_blocks(totals: LossTotals) -> str:
    return (
        "The differences in cost persist in time, so the bounds take "
        f"{totals.units.max():.0f} blocks of time as independent, and not each row. To choose the "
        "blocks yourself, set gate.unit."
    )
