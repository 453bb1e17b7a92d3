"""The four cells of a confusion matrix, and every rate that follows from them."""

from dataclasses import dataclass

from opmetrics.metrics.arrays import ratio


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
    """What one negative and one positive row of a sample count for in a per-row mean."""
    if base_rate is None:
        each = ratio(1, negatives + positives)
        return each, each
    return ratio(1 - base_rate, negatives), ratio(base_rate, positives)
