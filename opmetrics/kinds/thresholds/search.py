"""Searches for a threshold, or for the two of a cascade, that meets every limit."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from opmetrics.decision.decision import Decision, with_threshold
from opmetrics.errors import InputError
from opmetrics.kinds.thresholds.limits import Limit
from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.metrics.calibrators import LOWEST
from opmetrics.metrics.costs import class_weights
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.intervals import Interval, Quantity, rows_needed, unit_interval
from opmetrics.metrics.unit_losses import Exposure, UnitLosses
from opmetrics.policy import Policy
from opmetrics.results.phrases import percent
from opmetrics.tables.rows import Rows
from opmetrics.threads import stop_if_abandoned

NOT_ESCALATED = LOWEST
"""The second score of a row that was not escalated. No threshold may be this low."""

_UNIT_CANDIDATES = 256  # with entities, each threshold tried for precision costs a pass
_ROW_VISITS = 2e7  # how much work one round of a cascade's first thresholds may take


@dataclass(frozen=True, eq=False)
class Evidence:
    """Confidence intervals on the limited quantities at any threshold, for independent rows."""

    curve: Curve
    base_rate: float | None
    confidence: float | None

    def interval(self, quantity: Quantity, threshold: float | Floats) -> Interval:
        return self.curve.alarm_counts(threshold).interval(
            quantity, self.base_rate, self.confidence
        )

    def meets(self, limit: Limit, threshold: float) -> bool:
        return bool(limit.met(self.interval(limit.quantity, threshold)))

    def assured(self, limit: Limit, thresholds: Floats) -> tuple[Floats, Floats]:
        """The thresholds that were tried, and the value that is assured at each."""
        return thresholds, limit.assured(self.interval(limit.quantity, thresholds))


@dataclass(frozen=True, eq=False)
class UnitEvidence(Evidence):
    """`Evidence` where the rows of one entity or block of time are not independent."""

    score: Floats
    exposure: Exposure

    @cached_property
    def _no_alarms(self) -> UnitLosses:
        return UnitLosses.of_one(self.exposure)

    def interval(self, quantity: Quantity, threshold: float | Floats) -> Interval:
        assert self.confidence is not None
        alarmed = self.exposure.take(np.flatnonzero(self.score >= threshold))
        alarms = UnitLosses.of_one(alarmed).size
        by_unit = replace(self._no_alarms, challenger=alarms)
        return unit_interval(by_unit, quantity, self.base_rate, self.confidence)

    def assured(self, limit: Limit, thresholds: Floats) -> tuple[Floats, Floats]:
        if len(thresholds) > _UNIT_CANDIDATES:
            thresholds = thresholds[
                np.linspace(0, len(thresholds) - 1, _UNIT_CANDIDATES, dtype=int)
            ]
        values = [limit.assured(self.interval(limit.quantity, t)) for t in thresholds]
        return thresholds, np.array(values)


class UnreachableError(Exception):
    """No threshold meets the limits together. The message has the nearest reachable values."""


class LimitSearch:
    """Finds thresholds that meet the limits.

    An alert budget sets the lowest allowed threshold, and a recall floor sets the highest.
    """

    def __init__(
        self, evidence: Evidence, limits: Sequence[Limit], floor: float = -math.inf
    ) -> None:
        self.floor = floor
        self.evidence, self.curve, self.limits = evidence, evidence.curve, limits
        by_quantity = {limit.quantity: limit for limit in limits}
        self.budget = by_quantity.get("alert_share")
        self.recall = by_quantity.get("recall")
        self.precision = by_quantity.get("precision")

    @cached_property
    def lowest(self) -> float:
        """The lowest threshold within the budget."""
        budget, evidence = self.budget, self.evidence
        if budget is None:
            return self.floor
        if not evidence.meets(budget, math.inf):
            raise InputError(_too_few_rows(budget, evidence))
        return max(
            self.floor, self._lowest_that(lambda threshold: evidence.meets(budget, threshold))
        )

    @cached_property
    def highest(self) -> float:
        """The highest threshold that keeps the recall floor."""
        if (recall := self.recall) is None:
            return math.inf
        corners = self.curve.corners.thresholds
        kept = bisect_left(corners, True, key=lambda t: not self.evidence.meets(recall, t))
        if not kept:
            best = float(recall.assured(self.evidence.interval("recall", corners[0])))
            if math.isnan(best):
                raise UnreachableError(f"{recall} cannot be shown on one entity. Add entities.")
            raise UnreachableError(
                f"{recall} cannot be shown on {len(self.curve.positives.values):,} calibration "
                f"positives: catching them all shows only {percent(best)}. Add positives, or lower "
                "the floor or threshold.confidence."
            )
        return float(corners[kept - 1])

    def allows(self, threshold: float) -> bool:
        return all(self.evidence.meets(limit, threshold) for limit in self.limits)

    def nearest(self, start: float) -> float:
        """The allowed threshold that changes the fewest decisions from `start`."""
        if self.lowest <= start <= self.highest and self.allows(start):
            return start
        allowed = self.candidates()
        options = allowed[allowed <= start][-1:].tolist()
        if len(above := allowed[allowed > start]):
            options.append(self._first_allowed(start, float(above[0])))
        alerts = self.curve.alarm_counts([start, *options]).alarms.sum(axis=0)
        return float(options[np.argmin(np.abs(alerts[1:] - alerts[0]))])

    def candidates(self) -> Floats:
        """The allowed thresholds that could be the best, in ascending order."""
        thresholds = np.append(self.curve.corners.thresholds, math.inf)
        within: Bools = (thresholds >= self.lowest) & (thresholds <= self.highest)
        if not within.any():
            raise UnreachableError(self._budget_against_recall())
        if (precision := self.precision) is None:
            return thresholds[within]
        tried, assured = self.evidence.assured(precision, thresholds[within])
        if not (met := precision.admits(assured)).any():
            others = " and ".join(str(limit) for limit in self.limits if limit is not precision)
            best = percent(float(np.nan_to_num(assured).max()))
            raise UnreachableError(
                f"{precision} cannot be met{f' together with {others}' if others else ''}: the "
                f"most that the calibration rows support is {best}. Relax a limit."
            )
        return tried[met]

    def _first_allowed(self, start: float, allowed: float) -> float:
        """The lowest allowed threshold above both `start` and the corner before `allowed`.

        Only negatives lie between two corners, so the limits may already hold below `allowed`.
        """
        corners = self.curve.corners.thresholds
        below = max(start, float(corners[corners < allowed].max(initial=-math.inf)))
        found = self._lowest_that(lambda t: t >= allowed or (t > below and self.allows(t)))
        return found if below < found < allowed else allowed

    def _lowest_that(self, holds: Callable[[float], bool]) -> float:
        return self.curve.lowest_threshold(holds, observed=self.evidence.confidence is None)

    def _budget_against_recall(self) -> str:
        budget, recall, interval = self.budget, self.recall, self.evidence.interval
        assert recall is not None
        if budget is None:
            return f"{recall} needs rows that the first stage does not escalate."
        return (
            f"{budget} and {recall} cannot be met together. Within the budget, recall reaches "
            f"{recall.say(float(interval('recall', self.lowest).lower))}; at the floor, alerts "
            f"are {budget.say(float(interval('alert_share', self.highest).upper))}. Relax one."
        )


@dataclass(frozen=True)
class Choice:
    """A decision that a search found, and its cost per calibration row."""

    decision: Decision
    cost: float


def choose_cascade(rows: Rows, policy: Policy, search: Callable[[Rows], Choice]) -> Decision:
    """Choose a cascade's two thresholds. For each first one, `search` finds the best second one."""
    cascade, second = policy.cascade, rows.second
    assert cascade is not None and second is not None
    weight = rows.weights
    w0, w1 = class_weights(
        float(weight @ ~rows.label), float(weight @ rows.label), policy.positive_rate
    )
    escalation_costs = cascade.escalation_cost * weight * np.where(rows.label, w1, w0)
    found: dict[float, Decision] = {}
    unmet: list[UnreachableError] = []

    def cost(escalate_at: float) -> float:
        stop_if_abandoned()
        escalated = rows.score >= escalate_at
        try:
            choice = search(replace(rows, score=np.where(escalated, second, NOT_ESCALATED)))
        except UnreachableError as error:
            unmet.append(error)
            return math.inf
        alarm_at = choice.decision.threshold
        found[escalate_at] = with_threshold(
            choice.decision, math.inf if alarm_at is None else alarm_at, escalate_at
        )
        return choice.cost + (0.0 if alarm_at is None else float(escalation_costs @ escalated))

    # Only positives' scores are tried: raising the first threshold up to one loses no positive.
    candidates = np.append(np.unique(rows.score[rows.label]), math.inf)
    if cascade.escalate_at is not None:
        candidates = np.array([cascade.escalate_at])
    best = cheapest(candidates, partial(map, cost), int(np.clip(_ROW_VISITS / len(rows), 12, 256)))
    if best is None:
        raise unmet[0]
    return found[best]


def cheapest(
    candidates: Floats, cost: Callable[[list[float]], Iterable[float]], tries: int
) -> float | None:
    """The cheapest of the ascending candidates, the highest on a tie; None if no cost is finite.

    If there are more than `tries`, that many are tried at even steps, then as many again around
    the best, and so on. `cost` is given the candidates of one round at a time, ascending.
    """
    costs: dict[int, float] = {}
    low, high = 0, len(candidates) - 1
    while True:
        stop_if_abandoned()
        tried = np.unique(np.linspace(low, high, tries).round().astype(int)).tolist()
        if tried := [i for i in tried if i not in costs]:
            costs.update(zip(tried, cost(candidates[tried].tolist()), strict=True))
        best = min(costs, key=lambda i: (costs[i], -i))
        if high - low < tries or costs[best] == math.inf:
            return None if costs[best] == math.inf else float(candidates[best])
        step = math.ceil((high - low) / (tries - 1))
        low, high = max(best - step, 0), min(best + step, len(candidates) - 1)


def _too_few_rows(budget: Limit, evidence: Evidence) -> str:
    assert evidence.confidence is not None
    rows = len(evidence.curve.negatives.values) + len(evidence.curve.positives.values)
    needed = rows_needed(budget.value, evidence.confidence)
    if needed <= rows:  # weights, entities or a stated base rate make each row tell less
        needed = rows * float(evidence.interval("alert_share", math.inf).upper) / budget.value
    amount = f"about {needed:,.0f} rows" if math.isfinite(needed) else "more entities"
    return (
        f"{budget}: {rows:,} calibration rows cannot show that it is met with "
        f"{percent(evidence.confidence)} confidence; that takes {amount}. Add rows, or set "
        "threshold.confidence: null to meet it on the sample only."
    )
