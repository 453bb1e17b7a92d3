"""The four cells of a confusion matrix, and every rate that follows from them."""

from dataclasses import dataclass

from opmetrics.metrics.arrays import ratio


@dataclass(frozen=True)
class Counts:
    """Rows, or their weights, by outcome at one threshold. An undefined rate is NaN."""

    tp: float
    fp: float
    fn: float
    tn: float

    @property
    def total(self) -> float:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def precision(self) -> float:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def fpr(self) -> float:
        return ratio(self.fp, self.fp + self.tn)

    @property
    def f1(self) -> float:
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def accuracy(self) -> float:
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
    """What one negative and one positive row of a sample count for in a per-row mean."""
    if base_rate is None:
        each = ratio(1, negatives + positives)
        return each, each
    return ratio(1 - base_rate, negatives), ratio(base_rate, positives)
