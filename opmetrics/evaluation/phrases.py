"""Numbers as a sentence says them."""

import math
from dataclasses import dataclass

from opmetrics.evaluation.decision import Decision
from opmetrics.metrics.calibrator import LOWEST
from opmetrics.policy import Policy
from opmetrics.policy.quantities import DAY, WEEK


def number(value: float | None, digits: int = 3) -> str:
    """At least `digits` significant digits, and every digit before the point.

    >>> number(18600.4), number(0.0196078), number(2), number(None)
    ('18,600', '0.0196', '2', 'n/a')
    """
    if value is None or not math.isfinite(value):
        return "n/a"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def percent(share: float | None) -> str:
    return "n/a" if share is None or not math.isfinite(share) else f"{number(100 * share)}%"


def counted(count: float, noun: str, plural: str | None = None) -> str:
    return f"{number(count)} {noun if count == 1 else plural or noun + 's'}"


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
    """The threshold, or the words that stand in for one."""
    if decision.kind == "regression":
        return "none"
    if decision.alarm in ("by_row_costs", "never"):
        return "per row" if decision.alarm == "by_row_costs" else "never"
    text = cut_text(decision.threshold)
    if (stages := decision.cascade) is not None:
        text = f"{cut_text(stages.escalate_at)} then {cut_text(stages.alarm_at)}"
    k, n = decision.persistence
    return text if n == 1 else f"{text} on {k} of {n}"


def cut_text(threshold: float | None) -> str:
    return (
        "never"
        if threshold is None
        else "always"
        if threshold <= LOWEST / 2
        else number(threshold, 4)
    )


@dataclass(frozen=True)
class Money:
    """Says a cost per row in the user's unit: per week, if the volume is known."""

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
        return number(None if per_row is None else per_row * (self.rows_per_week or 1))

    def signed(self, per_row: float | None) -> str:
        return f"{'+' if per_row and per_row > 0 else ''}{self.bare(per_row)}"

    def __call__(self, per_row: float | None) -> str:
        return f"{self.bare(per_row)} {self.per}"
