"""What each outcome of a decision costs."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Real

from opmetrics.errors import InputError
from opmetrics.metrics.counts import Counts


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What each outcome of a decision costs, in any one unit.

    Args:
        false_positive: The cost of a false alarm.
        false_negative: The cost of a miss.
        true_positive: The cost of a true alarm. Negative for a gain.
        true_negative: The cost of a row rightly left alone. Negative for a gain.

    Raises:
        InputError: A cost is not a finite number, or an error's cost is negative or no more than
            that of the right decision.

    Example:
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
        """The calibrated probability from which alarming costs no more than staying quiet.

        It is `a / (a + m)`, with `a = false_positive - true_negative` and
        `m = false_negative - true_positive` (Elkan 2001, "The Foundations of Cost-Sensitive
        Learning").

        Example:
            >>> Costs(false_positive=50, false_negative=450, true_positive=300).probability_cut
            0.25
        """
        return self.false_alarm / (self.false_alarm + self.miss)

    def total(self, counts: Counts) -> float:
        """Add up the cost of a confusion matrix.

        Args:
            counts: The rows, or their weights, in each cell.

        Returns:
            The sum over the four cells of the count times its cost.

        Example:
            >>> Costs(false_positive=50, false_negative=450).total(Counts(tp=3, fp=2, fn=1, tn=14))
            550.0
        """
        return (
            counts.tp * self.true_positive
            + counts.fp * self.false_positive
            + counts.fn * self.false_negative
            + counts.tn * self.true_negative
        )


ERROR_AND_CORRECT = (("false_positive", "true_negative"), ("false_negative", "true_positive"))


def senseless_costs(costs: Mapping[str, float | str]) -> list[str]:
    """A message for each error whose cost is negative or too low. Column names are skipped."""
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
