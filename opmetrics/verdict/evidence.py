"""Whether there are enough test rows, and what would settle an inconclusive comparison."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from opmetrics.errors import NoLabelsYetError
from opmetrics.kinds.base import Kind
from opmetrics.metrics.unit_losses import LossTotals, UnitLosses
from opmetrics.names import CHALLENGER
from opmetrics.policy.keys import TimeBlocks
from opmetrics.results.phrases import joined
from opmetrics.results.result import Advice, Check, Result, Rival
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.units import unit_name
from opmetrics.verdict.comparison import CostComparison

MIN_ROWS, MIN_UNITS = 20, 10
"""The least that each stratum needs. With fewer, the bound may not keep its confidence."""
AMPLE_RARE_ROWS, AMPLE_UNITS = 100, 60
DISPUTED_SHARE = 0.8
"""The share of a budget of labels that goes to the rows on which two decisions differ."""
LEAST_BUDGET = 2 * MIN_ROWS
_MARGINS = [step / 100 for step in (*range(1, 100), *range(100, 1000, 10))]
_GROWTH = [1.02**step for step in range(1, 350)]  # up to about a thousand times the data


def check_evidence(kind: Kind, totals: LossTotals, *, advises: bool = True) -> Check:
    """Check that each stratum has enough rows and units for the bound to be valid.

    If `advises` is false, the message leaves it to another check to say how many rows to add.
    """
    units, by_unit = unit_name(kind.policy), kind.policy.unit != "row"
    have, lacking = [], []
    for stratum, name in enumerate(kind.words.strata):
        rows, spread = int(totals.rows[stratum]), int(totals.units[stratum])
        have.append(f"{rows:,} {name}" + (f" on {spread:,} {units}" if by_unit else ""))
        if rows < MIN_ROWS:
            lacking.append(f"{MIN_ROWS - rows} more {name}")
        if by_unit and spread < MIN_UNITS:
            lacking.append(f"{name} on {MIN_UNITS - spread} more {units}")
    message = f"The test rows have {joined(have)}"
    if not lacking:
        return Check(name="evidence", outcome="pass", message=f"{message}.")
    message += ", too few to promote on."
    message += f" Add {joined(lacking)}, or record an override." * advises
    return Check(name="evidence", outcome="inconclusive", message=message)


def least_growth(kind: Kind, totals: LossTotals) -> float:
    """The factor by which the test rows must grow to be enough for a promotion."""
    by_unit = MIN_UNITS / totals.units.min() if kind.policy.unit != "row" else 0
    return float(max(MIN_ROWS / totals.rows.min(), by_unit))


def has_enough_rows(result: Result) -> bool:
    return all(check.outcome == "pass" for check in result.checks if check.name == "evidence")


def require_every_class(kind: Kind, data: Dataset) -> None:
    """Raise `NoLabelsYetError` if a split has no labelled row of some class so far."""
    for sample in data.samples(CHALLENGER):
        counts = sample.sum(lambda rows: UnitLosses.of_one(kind.exposure(rows)).rows)
        for name in (name for name, n in zip(kind.words.strata, counts, strict=True) if not n):
            raise NoLabelsYetError(f"{data.name}: a split has no {name} with a final label yet.")


def thin_evidence(kind: Kind, totals: LossTotals) -> Iterator[str]:
    """Warnings where the rows are enough to promote on, but only just."""
    for name, rows in zip(kind.words.strata[1:], totals.rows[1:], strict=True):
        if MIN_ROWS <= rows < AMPLE_RARE_ROWS:
            yield (
                f"With only {rows:.0f} {name} in the test rows, an equally good model will seldom "
                "pass the statistical test. That takes a few hundred."
            )
    is_found = isinstance(kind.policy.unit, TimeBlocks)  # more rows would not add such blocks
    if kind.policy.unit != "row" and not is_found and totals.units.max() < AMPLE_UNITS:
        yield (
            f"With only {totals.units.max():.0f} {unit_name(kind.policy)} in the test rows, harm "
            f"that is confined to a few of them can go unseen. Seeing it takes about {AMPLE_UNITS}."
        )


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
    """What would settle the comparison with every rival, and give enough rows for a promotion.

    `least_growth` is the factor by which the test rows must grow for that. `margin_is_enough` is
    false if another check is unsettled too, so that no margin would promote the model.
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
    """Round up to two significant digits."""
    step = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return int(math.ceil(count / step) * step)
