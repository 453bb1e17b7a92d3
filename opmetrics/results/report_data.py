"""The part of a result that a report draws. Its size does not grow with the rows."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from opmetrics.stored import Data, Figure

Drawn = tuple[Annotated[float, AfterValidator(lambda value: float(f"{value:.6g}"))], ...]
"""Numbers that are only plotted, and so are rounded to six significant digits."""


class Ranking(Data):
    """Points of the ROC and precision-recall curves of the raw score, on the test rows."""

    thresholds: tuple[float, ...]
    recall: Drawn
    fpr: Drawn
    precision: Drawn


class CostCurve(Data):
    """What the test rows would cost at each threshold, under the decision's persistence rule."""

    thresholds: tuple[float, ...]
    cost_per_row: Drawn
    within_limits: tuple[bool, ...] = ()
    """Where the policy has limits, whether the test rows meet them at each threshold."""


class NetBenefit(Data):
    """The net benefit `(tp - fp * p / (1 - p)) / rows` of alarming from each probability p."""

    probabilities: Drawn
    model: Drawn
    always_alarm: Drawn


class WhatIf(Data):
    """What the test rows would give at another threshold, or at another price of a miss."""

    threshold: Figure
    metrics: dict[str, Figure]
    price: Figure = None
    """The price of a miss for which the threshold was derived, in a table of prices."""
    is_chosen: bool = False
    breaks_limits: bool = False


class Curves(Data):
    """One model's curves. Each is None where it would be undefined or misleading."""

    ranking: Ranking | None = None
    cost: CostCurve | None = None
    net_benefit: NetBenefit | None = None
    min_lead: Figure = None
    """For events, the lead time that a warning must give."""
    other_thresholds: tuple[WhatIf, ...] = ()
    other_prices: tuple[WhatIf, ...] = ()


class Sensitivity(Data):
    """The cost difference per row to the deciding rival, in parts, with both decisions held fixed.

    For regression, false alarms are predictions that are too low and misses those too high.
    """

    false_alarms: float
    misses: float
    escalations: float = 0.0
    cost_ratio: Figure = None
    """How many false alarms a miss costs today. None where each row has its own costs."""
    base_rate: Figure = None
    flips_at_factor: Figure = None
    """The multiple of today's cost of a miss at which the sign changes. None: at no multiple."""
    flips_at_base_rate: Figure = None
    price: Figure = None
    """What a miss costs today, as the policy states it. None where each row has its own."""
    price_of_a_catch: float = 0.0
    """The cost of a true alarm. The cost of a miss matters only as far as it exceeds this."""
    is_per_unit: bool = False
    false_alarm_price: Figure = None
    flips_at_false_alarm_price: Figure = None
    """The price of a false alarm at which the sign changes, while a miss keeps its own."""

    def price_at(self, factor: float) -> float | None:
        """The price of a miss at which its cost beyond a true alarm is `factor` times today's."""
        if self.price is None:
            return None
        return self.price_of_a_catch + factor * (self.price - self.price_of_a_catch)


class Disagreement(Data):
    """A row or an event that the challenger and the deciding rival decide differently."""

    name: str
    truth: Figure
    """The label or the true value. None for an event."""
    challenger: Figure
    rival: Figure
    """The two models' scores or, for an event, their lead times."""
    extra_cost: float
    """The challenger's cost minus the rival's, times the row's weight."""
    words: tuple[str, str, str] | None = None
    """For `kind: actions`, the names of the true class and of the two models' actions."""


class MeasuredRemedy(Data):
    """A change that would clearly lower the challenger's cost, with no retraining."""

    step: str
    """What to do, such as `Set calibration: auto in the policy`."""
    settings: dict[str, Any] = {}
    """The new value of each policy key that the step names. None removes the key."""
    cost_per_row: float
    in_hindsight: bool = False


class ReportData(Data):
    remedy: MeasuredRemedy | None = None
    """The cheapest of those that the diagnosis measured."""
    sensitivity: Sensitivity | None = None
    extra_by_stratum: dict[str, float] = {}
    """Without a `sensitivity`, the cost difference per row that arises in each stratum."""
    disagreements: int | None = None
    """The number of rows, or events, on which the two models' costs differ."""
    disputes: tuple[Disagreement, ...] = ()
    """The costliest disagreements, both for and against the challenger."""
    dominant: Literal["challenger", "champion", "both", "neither"] | None = None
    """The model whose ROC curve is nowhere below the other's."""
    curves: dict[str, Curves] = {}
