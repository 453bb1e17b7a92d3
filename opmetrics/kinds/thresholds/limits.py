"""The operator's limits: the alert budget and the floors, and their checks on the test rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from opmetrics.metrics.arrays import Bools
from opmetrics.metrics.curve import at_most
from opmetrics.metrics.intervals import Interval, Quantity
from opmetrics.policy import Policy
from opmetrics.policy.quantities import Rate
from opmetrics.results.phrases import number, percent
from opmetrics.results.result import Check

_SUBJECTS = {
    "alert_share": "alerts are",
    "recall": "recall is",
    # The metric called precision is at the sample's base rate, and a floor is at the deployed one.
    "precision": "the share of alerts that are real is",
}


@dataclass(frozen=True)
class Limit:
    """A ceiling on alerts, or a floor under recall or precision."""

    name: str
    """Its key in the policy."""
    quantity: Quantity
    value: float
    scale: float | None = None
    """Multiplies the quantity into the policy's unit, which `per` names. None for a percentage."""
    per: str = ""
    stated: str | None = None
    """The limit as it was written, where `value` is only how it is tested."""

    @property
    def is_ceiling(self) -> bool:
        return self.quantity == "alert_share"

    def assured(self, interval: Interval) -> np.typing.NDArray[np.float64]:
        """The side of the interval that has to meet the limit."""
        return interval.upper if self.is_ceiling else interval.lower

    def admits(self, value: np.typing.ArrayLike) -> Bools:
        return at_most(value, self.value) if self.is_ceiling else at_most(self.value, value)

    def met(self, interval: Interval) -> Bools:
        return self.admits(self.assured(interval))

    def say(self, value: float) -> str:
        """A value of the quantity, in the unit in which the limit was stated."""
        figure = percent(value) if self.scale is None else number(value * self.scale)
        return f"{figure}{self.per}"

    def __str__(self) -> str:
        """The limit with its policy key, for a message that asks the user to change the policy."""
        return f"{self.name} ({self._figure})"

    @property
    def in_words(self) -> str:
        plain = {"alert_budget": "alert budget", "capacity": "capacity"}
        noun = plain.get(self.name.partition(".")[0], "limit") if self.is_ceiling else "floor"
        return f"the {noun} of {self._figure}"

    @property
    def _figure(self) -> str:
        return self.stated or self.say(self.value)


def limits_of(policy: Policy) -> list[Limit]:
    budget = policy.threshold.alert_budget
    return [*([ceiling_of("alert_budget", budget, policy)] if budget else []), *floors_of(policy)]


def ceiling_of(name: str, budget: Rate | float, policy: Policy) -> Limit:
    """A limit on the share of rows, from a rate or a share."""
    if not isinstance(budget, Rate):
        return Limit(name, "alert_share", budget, per=" of rows")
    assert policy.volume is not None
    rows = policy.volume.frequency * budget.period.length
    share = min(budget.frequency / policy.volume.frequency, 1.0)
    return Limit(name, "alert_share", share, rows, f" per {budget.period}")


def floors_of(policy: Policy) -> list[Limit]:
    floors: dict[Quantity, float | None] = {
        "recall": policy.threshold.min_recall,
        "precision": policy.threshold.min_precision,
    }
    return [Limit(f"min_{name}", name, floor) for name, floor in floors.items() if floor]


@dataclass(frozen=True)
class LimitCheck:
    """A limit's check, and whether the test rows suggest a breach that they cannot prove."""

    check: Check
    doubtful: bool = False


def check_limit(limit: Limit, interval: Interval, finding: str | None = None) -> LimitCheck:
    """Check one limit. The check fails only if the test rows prove that the limit is broken."""
    what, figure = _SUBJECTS[limit.quantity], limit.say(float(interval.estimate))
    found, bar = f"On the test rows {finding or f'{what} {figure}'}", limit.in_words
    best_case = interval.lower if limit.is_ceiling else interval.upper
    if np.isnan(interval.estimate):
        message = f"The test rows cannot confirm {bar}: {what} undefined on them."
        return LimitCheck(Check(name=limit.name, outcome="inconclusive", message=message))
    if limit.admits(interval.estimate):
        message = f"{found}, which meets {bar}."
        return LimitCheck(Check(name=limit.name, outcome="pass", message=message))
    if np.isnan(best_case):
        message = f"{found}, against {bar}, and there are too few units to call that chance."
        return LimitCheck(Check(name=limit.name, outcome="inconclusive", message=message))
    if limit.admits(best_case):
        message = f"{found}, which misses {bar}, though these rows cannot rule out chance."
        return LimitCheck(Check(name=limit.name, outcome="pass", message=message), doubtful=True)
    message = f"{found}, which breaks {bar} by more than chance explains."
    return LimitCheck(Check(name=limit.name, outcome="fail", message=message))


def breaches(checks: Iterable[LimitCheck]) -> list[str]:
    """The message of each limit that is proven broken."""
    return [each.check.message for each in checks if each.check.outcome == "fail"]
