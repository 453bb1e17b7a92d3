"""What would settle an inconclusive comparison."""

import math
from bisect import bisect_left

from opmetrics.evaluation.contest import Contest
from opmetrics.evaluation.phrases import number, percent
from opmetrics.evaluation.result import Advice

_MARGINS = [step / 100 for step in (*range(1, 100), *range(100, 1001, 10))]
_GROWTH = [1.02**step for step in range(1, 350)]  # up to about a thousand times the data


def advise(contest: Contest, margin: float, confidence: float, *, any_margin: bool) -> Advice:
    """The smallest margin, in whole percent, that passes, and the data that would decide."""
    plain, granted = contest.mean(0.0), contest.mean(margin)

    def passes(wider: float) -> bool:
        return contest.mean(wider).upper(confidence) <= 0

    def decides(factor: float) -> bool:
        return (
            granted.with_more_data(factor).upper(confidence) <= 0
            or plain.with_more_data(factor).lower(confidence) > 0
        )

    margins = [wider for wider in _MARGINS if wider > margin and any_margin]
    enough = margins[bisect_left(margins, True, key=passes) :][:1]
    growth = next(filter(decides, _GROWTH), None)
    rows = contest.totals.rows
    events = None if growth is None else _round_up((rows[1] or rows[0]) * (growth - 1))
    return Advice(margin_that_passes=enough[0] if enough else None, more_events=events)


def advice_text(advice: Advice, events: str) -> str:
    """The ways out, as sentences."""
    if advice.more_events is None:
        data = "The two are too close for more test rows to settle it."
    else:
        data = (
            f"About {number(advice.more_events)} more {events} in the test rows would decide it, "
            "if the difference holds."
        )
    if advice.margin_that_passes is None:
        return f"{data} Or record an override."
    return (
        f"{data} Or accept more risk: a margin of {percent(advice.margin_that_passes)} would pass, "
        "as may a lower gate.confidence; or record an override."
    )


def _round_up(count: float) -> int:
    """To two significant digits."""
    step = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return int(math.ceil(count / step) * step)
