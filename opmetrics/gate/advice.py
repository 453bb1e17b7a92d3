"""What would settle an inconclusive comparison."""

import math
from bisect import bisect_left

from opmetrics.gate.comparison import CostComparison
from opmetrics.results.result import Advice

_MARGINS = [step / 100 for step in (*range(1, 100), *range(100, 1001, 10))]
_GROWTH = [1.02**step for step in range(1, 350)]  # up to about a thousand times the data


def advise(comparison: CostComparison, margin: float, confidence: float) -> Advice:
    """The smallest margin, in whole percent, that passes, and how many more events would decide."""
    plain, granted = comparison.mean(0.0), comparison.mean(margin)

    def passes(wider: float) -> bool:
        return comparison.mean(wider).upper(confidence) <= 0

    def decides(factor: float) -> bool:
        return (
            granted.with_more_data(factor).upper(confidence) <= 0
            or plain.with_more_data(factor).lower(confidence) > 0
        )

    margins = [wider for wider in _MARGINS if wider > margin and comparison.rival.is_model]
    enough = margins[bisect_left(margins, True, key=passes) :][:1]
    growth = next(filter(decides, _GROWTH), None)
    events = None if growth is None else _round_up(comparison.totals.rows[-1] * (growth - 1))
    return Advice(margin_that_passes=enough[0] if enough else None, more_events=events)


def _round_up(count: float) -> int:
    """To two significant digits."""
    step = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return int(math.ceil(count / step) * step)
