"""Formats numbers, durations, thresholds and costs for sentences and tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from opmetrics.decision.decision import Decision
from opmetrics.decision.rules import (
    ActionRule,
    CascadeRule,
    NeverRule,
    QueueRule,
    RowCostRule,
    SegmentRule,
    ThresholdRule,
)
from opmetrics.metrics.calibrators import LOWEST
from opmetrics.policy import Policy
from opmetrics.policy.costs import CostRange
from opmetrics.policy.quantities import DAY, WEEK
from opmetrics.results.result import Rival


def number(value: float | None, digits: int = 3) -> str:
    """At least `digits` significant digits, and every digit before the point.

    >>> number(18600.4), number(0.0196078), number(2), number(None)
    ('18,600', '0.0196', '2', 'n/a')
    """
    if value is None or not math.isfinite(value):
        return "n/a"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def amount(cost: float | None) -> str:
    """A cost to three significant digits, since the test rows seldom settle more.

    >>> amount(34328.4), amount(-999.6), amount(0.01234), amount(None)
    ('34,300', '-1,000', '0.0123', 'n/a')
    """
    return number(None if cost is None else float(f"{settled(cost):.3g}"))


def settled(value: float) -> float:
    """A value less its last digits, so that two ways of adding it up are rounded alike."""
    return float(f"{value:.10g}")


def percent(share: float | None) -> str:
    return "n/a" if share is None or not math.isfinite(share) else f"{number(100 * share)}%"


def counted(count: float, noun: str, plural: str | None = None) -> str:
    return f"{number(count)} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first few names in quotes, and how many more there are.

    >>> listed(["a"]), listed(["a", "b", "c"], most=2)
    ('"a"', '"a", "b" or 1 more')
    """
    more = [f"{len(names) - most:,} more"] * (len(names) > most)
    return joined([*(f'"{name}"' for name in names[:most]), *more], "or")


def joined(parts: Sequence[str], word: str = "and") -> str:
    *first, last = parts
    return f"{', '.join(first)} {word} {last}" if first else last


def duration(length: float | None, dated: bool = True, digits: int = 3) -> str:
    """Seconds in the largest unit that suits them, or steps of numeric time as they are.

    >>> duration(0.2), duration(-5400), duration(31, dated=False)
    ('200ms', '-90min', '31')
    """
    if length is None or not dated or not length:
        return number(length, digits)
    units = (("d", DAY), ("h", 3600), ("min", 60), ("s", 1))
    name, size = next(((n, s) for n, s in units if abs(length) >= min(2 * s, s * s)), ("ms", 1e-3))
    return f"{number(length / size, digits)}{name}"


def threshold_text(decision: Decision) -> str:
    """The threshold for a table's cell, or a few words if the decision has no single threshold."""
    match decision.decision_rule:
        case ThresholdRule(threshold=threshold):
            text = cut_text(threshold)
        case CascadeRule(cascade=stages):
            text = f"{cut_text(stages.escalate_at)} then {cut_text(stages.alarm_at)}"
        case SegmentRule(segments=segments):
            text = f"by {segments.column}"
        case QueueRule(queue=queue, at_random=at_random):
            return f"{'any' if at_random else 'top'} {queue}"
        case RowCostRule():
            return "per row"
        case ActionRule():
            return "by expected cost"
        case NeverRule():
            return "never"
        case _:
            return "none"
    k, n = decision.persistence
    return text if n == 1 else f"{text} on {k} of {n}"


def decision_phrase(decision: Decision) -> str:
    """A decision in words, such as `a threshold of 0.26`."""
    match decision.decision_rule:
        case ThresholdRule(threshold=threshold) if _is_always(threshold):
            return "an alarm on every row"
        case ThresholdRule(threshold=threshold):
            text = f"a threshold of {cut_text(threshold)}"
        case CascadeRule(cascade=stages):
            text = (
                f"thresholds of {cut_text(stages.escalate_at)} and then {cut_text(stages.alarm_at)}"
            )
        case SegmentRule(segments=segments):
            text = f"a threshold for each {segments.column}"
        case QueueRule(queue=queue):
            return f"a queue of {queue}"
        case RowCostRule():
            return "a threshold from each row's own costs"
        case ActionRule():
            return "the cheapest action for each row"
        case NeverRule():
            return "no alarms at all"
        case _:
            return "its predictions as they are"
    return text + _on_rows(decision)


def threshold_move(old: Decision, new: Decision) -> str:
    """The words that follow "changes", such as `its threshold from 0.1 to 0.05`."""
    before, after = decision_phrase(old), decision_phrase(new)
    if before == after:  # "from X to X" would say nothing
        return "its actions" if new.actions else "its alarms"
    if all(each.threshold is not None and not _is_always(each.threshold) for each in (old, new)):
        before, after = (cut_text(each.threshold) + _on_rows(each) for each in (old, new))
        return f"its threshold from {before} to {after}"
    return f"from {before} to {after}"


def _on_rows(decision: Decision) -> str:
    k, n = decision.persistence
    return "" if n == 1 else f" on {k} of {n} rows"


def _is_always(threshold: float) -> bool:
    return threshold <= LOWEST / 2


def cut_text(threshold: float | None, digits: int = 4) -> str:
    if threshold is None:
        return "never"
    return "always" if _is_always(threshold) else number(threshold, digits)


def rival_title(rival: Rival) -> str:
    """The name of a rival in a sentence, such as `the champion (v6)`."""
    titles = {
        "champion": "the champion",
        "live": "the champion as it runs today",
        "baseline": "the pinned baseline",
    }
    return versioned(titles.get(rival.name, f'"{rival.name}"'), rival.version)


def versioned(name: str, version: int | None) -> str:
    return name if version is None else f"{name} (v{version})"


def price_text(price: float | str) -> str:
    """A price, or the column that holds one for each row."""
    if isinstance(price, CostRange):
        return f"{number(price.low, 6)} to {number(price.high, 6)}, taken as {number(price)}"
    return f'as in the column "{price}"' if isinstance(price, str) else number(price, 6)


@dataclass(frozen=True)
class Money:
    """Formats a cost per row in the user's unit: per week, if the volume is known."""

    unit: str | None
    rows_per_week: float | None

    @classmethod
    def of(cls, policy: Policy) -> "Money":
        return cls(policy.cost_unit, policy.volume.frequency * WEEK if policy.volume else None)

    @property
    def per(self) -> str:
        period = "a week" if self.rows_per_week else "per row"
        return f"{self.unit} {period}" if self.unit else period

    def bare(self, per_row: float | None) -> str:
        return amount(None if per_row is None else per_row * (self.rows_per_week or 1))

    def signed(self, per_row: float | None) -> str:
        return f"{'+' if per_row and per_row > 0 else ''}{self.bare(per_row)}"

    def __call__(self, per_row: float | None) -> str:
        return f"{self.bare(per_row)} {self.per}"
