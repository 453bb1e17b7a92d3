"""The confusion matrix, its rates, and what each of its four outcomes costs."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Self

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools, Floats, ratio

ERROR_AND_CORRECT = (("false_positive", "true_negative"), ("false_negative", "true_positive"))


@dataclass(frozen=True)
class Counts:
    """The confusion matrix at one threshold, as rows or sums of weights. An undefined rate is NaN.

    Attributes:
        tp: Positives that alarm.
        fp: Negatives that alarm: the false alarms.
        fn: Positives that do not alarm: the misses.
        tn: Negatives that do not alarm.

    Example:
        >>> counts = Counts(tp=0, fp=0, fn=2, tn=98)
        >>> counts.accuracy, counts.recall, counts.precision
        (0.98, 0.0, nan)
    """

    tp: float
    fp: float
    fn: float
    tn: float

    @property
    def total(self) -> float:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def precision(self) -> float:
        """The share of alarms that are true: `tp / (tp + fp)`.

        Example:
            >>> Counts(tp=3, fp=2, fn=1, tn=14).precision
            0.6
        """
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float:
        """The share of positives that alarm: `tp / (tp + fn)`.

        Example:
            >>> Counts(tp=3, fp=2, fn=1, tn=14).recall
            0.75
        """
        return ratio(self.tp, self.tp + self.fn)

    @property
    def fpr(self) -> float:
        """The false positive rate, or share of negatives that alarm: `fp / (fp + tn)`.

        Example:
            >>> Counts(tp=3, fp=2, fn=1, tn=14).fpr
            0.125
        """
        return ratio(self.fp, self.fp + self.tn)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall: `2 tp / (2 tp + fp + fn)`.

        Example:
            >>> round(Counts(tp=3, fp=2, fn=1, tn=14).f1, 3)
            0.667
        """
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def accuracy(self) -> float:
        """The share of rows decided rightly: `(tp + tn) / (tp + fp + fn + tn)`.

        Example:
            >>> Counts(tp=3, fp=2, fn=1, tn=14).accuracy
            0.85
        """
        return ratio(self.tp + self.tn, self.total)

    def per_row(self, base_rate: float | None = None) -> "Counts":
        """The cells as shares of all rows, where `base_rate` of them are positive.

        >>> round(Counts(tp=90, fp=10, fn=10, tn=90).per_row(0.01).precision, 4)
        0.0833
        """
        w0, w1 = class_weights(self.fp + self.tn, self.tp + self.fn, base_rate)
        return Counts(self.tp * w1, self.fp * w0, self.fn * w1, self.tn * w0)


def class_weights(
    negatives: float, positives: float, base_rate: float | None
) -> tuple[float, float]:
    """The weights of one negative and one positive row in a mean per deployed row."""
    if base_rate is None:
        each = ratio(1, negatives + positives)
        return each, each
    return ratio(1 - base_rate, negatives), ratio(base_rate, positives)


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


Cost = float | Floats
"""One number for all rows, or one for each."""


@dataclass(frozen=True, eq=False)
class RowCosts:
    """The costs of the four outcomes, which may differ from row to row."""

    false_positive: Cost
    false_negative: Cost
    true_positive: Cost
    true_negative: Cost

    @classmethod
    def of(cls, costs: Iterable[tuple[str, float | str]], numbers: Mapping[str, Floats]) -> Self:
        """Look up each cost that is the name of a column in `numbers`."""
        return cls(**{cell: numbers[c] if isinstance(c, str) else c for cell, c in costs})

    @property
    def false_alarm(self) -> Cost:
        """What a false alarm costs beyond the right decision."""
        return self.false_positive - self.true_negative

    @property
    def miss(self) -> Cost:
        """What a miss costs beyond the right decision."""
        return self.false_negative - self.true_positive

    def of_outcome(self, *, positive: bool, alarm: bool) -> Cost:
        """The cost of one cell of the confusion matrix."""
        if positive:
            return self.true_positive if alarm else self.false_negative
        return self.false_positive if alarm else self.true_negative

    def of_error(self, label: Bools) -> Floats:
        """For each row, the cost of the wrong decision minus the cost of the right one."""
        return np.where(label, self.miss, self.false_alarm)

    def expected_saving(self, probability: Floats) -> Floats:
        """The expected saving of an alarm. It is negative exactly below `Costs.probability_cut`."""
        both = self.false_alarm + self.miss
        with np.errstate(invalid="ignore", divide="ignore"):
            saving = (probability - np.divide(self.false_alarm, both)) * both
        # Where neither error costs anything, there is no reason to alarm.
        return np.where(both > 0, saving, -np.finfo(np.float64).tiny)
