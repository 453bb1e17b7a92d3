"""What each outcome of a decision costs."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Real

from opmetrics.errors import InputError
from opmetrics.metrics.counts import Counts


@dataclass(frozen=True, kw_only=True)
class Costs:
    """The price of each cell. A correct cell may be negative, which is a gain.

    >>> Costs(false_positive=50, false_negative=450).probability_cut
    0.1
    """

    false_positive: float
    false_negative: float
    true_positive: float = 0.0
    true_negative: float = 0.0

    def __post_init__(self) -> None:
        cells = asdict(self)
        for name, value in cells.items():
            if not isinstance(value, Real) or not math.isfinite(value):
                raise InputError(f"{name} is {value!r}. A cost must be a finite number.")
        if problems := senseless_costs(cells):
            raise InputError(*problems)

    @property
    def false_alarm(self) -> float:
        """What a false alarm costs beyond the right decision."""
        return self.false_positive - self.true_negative

    @property
    def miss(self) -> float:
        """What a miss costs beyond the right decision."""
        return self.false_negative - self.true_positive

    @property
    def probability_cut(self) -> float:
        """The calibrated probability from which an alarm pays (Elkan 2001)."""
        return self.false_alarm / (self.false_alarm + self.miss)

    def total(self, counts: Counts) -> float:
        """The cost of all the rows in `counts`."""
        return (
            counts.tp * self.true_positive
            + counts.fp * self.false_positive
            + counts.fn * self.false_negative
            + counts.tn * self.true_negative
        )


ERROR_AND_CORRECT = (("false_positive", "true_negative"), ("false_negative", "true_positive"))


def senseless_costs(costs: Mapping[str, float | str]) -> list[str]:
    """The ways in which the costs make an error pay. A column's name is not judged."""
    cells = {name: cost for name, cost in costs.items() if not isinstance(cost, str)}
    problems = []
    for error, correct in ERROR_AND_CORRECT:
        if cells.get(error, 0) < 0:
            problems.append(f"{error} is {cells[error]:g}. Give costs as positive amounts.")
        elif error in cells and correct in cells and cells[error] <= cells[correct]:
            problems.append(
                f"{error} ({cells[error]:g}) must be more than {correct} ({cells[correct]:g}), "
                "or the error would cost nothing. State what it really costs."
            )
    return problems
