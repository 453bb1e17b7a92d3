"""What would settle an inconclusive comparison."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from opmetrics.kinds.base import Kind
from opmetrics.metrics.unit_losses import LossTotals
from opmetrics.results.result import Advice, Rival
from opmetrics.tables.dataset import Dataset
from opmetrics.verdict.comparison import CostComparison
from opmetrics.verdict.disputes import DISPUTED_SHARE, LEAST_BUDGET

_MARGINS = [step / 100 for step in (*range(1, 100), *range(100, 1000, 10))]
_GROWTH = [1.02**step for step in range(1, 350)]  # up to about a thousand times the data


def advise(kind: Kind, data: Dataset, comparison: CostComparison, confidence: float) -> Advice:
    """The smallest margin, in whole percent, that passes, and how much more data would decide."""

    def passes(wider: float) -> bool:
        return comparison.mean(wider).upper(confidence) <= 0

    margins = [m for m in _MARGINS if m > comparison.margin and comparison.rival.is_model]
    enough = margins[bisect_left(margins, True, key=passes) :][:1]
    growth = _growth_that_decides(comparison, confidence)
    events = None if growth is None else _round_up(comparison.totals.rows[-1] * (growth - 1))
    return Advice(
        margin_that_passes=enough[0] if enough else None,
        more_events=events,
        more_labels=_labels_that_decide(kind, data, comparison, confidence),
    )


def joint_advice(
    rivals: Sequence[Rival], totals: LossTotals, least_growth: float, *, margin_is_enough: bool
) -> Advice:
    """What would settle the comparison with every rival, and bring enough rows to promote on.

    `least_growth` is how many times the test rows that takes. Unless `margin_is_enough`, something
    else is unsettled too, and so no margin would ship the model.
    """
    each = [rival.advice or Advice() for rival in rivals if rival.outcome == "inconclusive"]

    def most(values: list[float | None]) -> float | None:
        return None if None in values else max(value or 0 for value in values)

    events = most([advice.more_events for advice in each])
    if events is not None and least_growth > 1:
        events = max(events, _round_up(totals.rows[-1] * (least_growth - 1)))
    margins = [advice.margin_that_passes if margin_is_enough else None for advice in each]
    labels = [advice.more_labels if least_growth <= 1 else None for advice in each]
    return Advice(margin_that_passes=most(margins), more_events=events, more_labels=most(labels))


def _growth_that_decides(comparison: CostComparison, confidence: float) -> float | None:
    plain, granted = comparison.mean(0.0), comparison.mean(comparison.margin)

    def decides(factor: float) -> bool:
        return (
            granted.with_more_data(factor).upper(confidence) <= 0
            or plain.with_more_data(factor).lower(confidence) > 0
        )

    return next(filter(decides, _GROWTH), None)


def _labels_that_decide(
    kind: Kind, data: Dataset, comparison: CostComparison, confidence: float
) -> int | None:
    """The budget that would give the disputed rows a high enough chance of a label, if any does."""
    if not kind.samples_labels or data.test.unlabelled is None:
        return None
    if comparison.disputes is None:
        pair = comparison.challenger, comparison.rival
        comparison = CostComparison(kind, data, *pair, as_requested=True)
    disputes, growth = comparison.disputes, _growth_that_decides(comparison, confidence)
    if disputes is None or growth is None or not (disputes.labelled and disputes.unlabelled):
        return None
    chance = growth * disputes.labelled / (disputes.labelled + disputes.unlabelled)
    if chance > 1:
        return None
    return _round_up(max(chance * disputes.unlabelled / DISPUTED_SHARE, LEAST_BUDGET))


def _round_up(count: float) -> int:
    """To two significant digits."""
    step = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return int(math.ceil(count / step) * step)
