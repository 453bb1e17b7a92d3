"""The confusion matrix at every threshold, with the ranking metrics and best thresholds."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import (
    Floats,
    Ints,
    as_finite,
    as_floats,
    as_labels,
    as_weights,
    ratio,
)
from opmetrics.metrics.costs import Costs, Counts, class_weights
from opmetrics.metrics.intervals import AlarmCounts, rows_needed
from opmetrics.metrics.ranked import Ranked, class_of, count_below


class Curve:
    """Ranking metrics, counts and best thresholds, where an alarm is `score >= threshold`.

    The scores are sorted once, and every answer is exact: there is no grid of thresholds. Equal
    scores always share a decision. A threshold of `inf` means never alarm.

    Args:
        y_true: 1 or True for each positive row, and 0 or False for each negative one.
        y_score: One finite score for each row. Higher means more likely positive.
        sample_weight: A weight of at least 0 for each row. Default: 1.

    Raises:
        InputError: The arrays are empty or differ in length, or hold a value that is not allowed.

    Example:
        >>> curve = Curve([1, 1, 0, 0, 0], [0.9, 0.4, 0.4, 0.4, 0.1])
        >>> curve.cheapest_threshold(Costs(false_positive=1, false_negative=4))
        0.4
        >>> curve.counts(0.4)
        Counts(tp=2, fp=2, fn=0, tn=1)
    """

    negatives: Ranked
    positives: Ranked

    def __init__(
        self, y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> None:
        label, score = as_labels(y_true), as_floats(y_score, "y_score")
        weight = None if sample_weight is None else as_weights(sample_weight)
        shapes = [array.shape for array in (label, score, weight) if array is not None]
        if len(set(shapes)) > 1 or label.ndim != 1 or not label.size:
            raise InputError(
                f"y_true, y_score and any sample_weight need one value for each row, but their "
                f"shapes are {', '.join(map(str, shapes))}. Pass the positive class's scores only."
            )
        self.negatives, self.positives = (class_of(rows, score, weight) for rows in (~label, label))
        # NaN and infinity sort to the ends, so unweighted scores need no scan of their own.
        ends = [r.values[[0, -1]] for r in (self.negatives, self.positives) if len(r.values)]
        if weight is not None or not np.isfinite(ends).all():
            as_finite(score, "y_score")

    @classmethod
    def of(cls, negatives: Ranked, positives: Ranked) -> Self:
        """The curve of scores that are already ranked."""
        curve = cls.__new__(cls)
        curve.negatives, curve.positives = negatives, positives
        return curve

    def mapped(self, monotone: Callable[[Floats], Floats]) -> "Curve":
        """The curve of the same rows after a non-decreasing function of the score."""
        return Curve.of(self.negatives.mapped(monotone), self.positives.mapped(monotone))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.negatives.total and self.positives.total)

    @property
    def base_rate(self) -> float:
        return ratio(self.positives.total, self.negatives.total + self.positives.total)

    @cached_property
    def corners(self) -> "Corners":
        """The counts at each distinct score of a positive. Recall changes only at these scores."""
        starts = self.positives.distinct_starts
        thresholds = self.positives.values[starts]
        below = count_below(self.negatives.values, thresholds)
        tp, fp = self.positives.from_index(starts), self.negatives.from_index(below)
        return Corners(thresholds, tp, fp, below)

    @cached_property
    def auroc(self) -> float:
        """The area under the ROC curve. NaN unless there are both classes.

        It is `P(positive's score > negative's) + P(they tie) / 2` (Hanley and McNeil 1982).

        Example:
            >>> Curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).auroc
            0.75
        """
        if not self.has_both_classes:
            return float("nan")
        corners = self.corners
        negatives, beaten = self.negatives, 1 - corners.fp / self.negatives.total
        next_up = negatives.values.take(corners.negatives_below, mode="clip")
        tied = np.flatnonzero(next_up == corners.thresholds)
        outranking = (corners.fp[tied] + negatives.reaching(corners.thresholds[tied], "right")) / 2
        beaten[tied] = 1 - outranking / negatives.total
        return float(corners.gained @ beaten / self.positives.total)

    @cached_property
    def average_precision(self) -> float:
        """Precision averaged over the positives, with no interpolation. NaN without positives.

        It is the sum over thresholds of `precision * gain in recall`, as in scikit-learn.

        Example:
            >>> round(Curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).average_precision, 3)
            0.833
        """
        corners = self.corners
        precision = corners.tp / (corners.tp + corners.fp)
        return ratio(float(corners.gained @ precision), self.positives.total)

    def counts(self, threshold: float) -> Counts:
        """Count the confusion matrix at one threshold.

        Args:
            threshold: A row alarms when its score is at least this.

        Returns:
            The four cells: integers, or sums of weights if there are weights.

        Raises:
            InputError: The threshold is NaN.

        Example:
            >>> Curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).counts(0.4)
            Counts(tp=1, fp=1, fn=1, tn=1)
        """
        if np.isnan(threshold):
            raise InputError("threshold is NaN. Pass a number, or inf for never alarming.")
        number = int if self.negatives.weights is None else float
        tp = number(self.positives.reaching(threshold))
        fp = number(self.negatives.reaching(threshold))
        return Counts(tp, fp, self.positives.total - tp, self.negatives.total - fp)

    def alarm_counts(self, thresholds: ArrayLike) -> AlarmCounts:
        """The alarms of each class at each threshold."""
        classes = (self.negatives, self.positives)
        return AlarmCounts(
            alarms=np.array([ranked.reaching(thresholds) for ranked in classes]),
            size=np.array([ranked.total for ranked in classes], dtype=np.float64),
            squares=np.array([ranked.squares for ranked in classes], dtype=np.float64),
        )

    def cheapest_threshold(self, costs: Costs, *, base_rate: float | None = None) -> float:
        """Find the threshold of least cost on these rows.

        With p the base rate, it minimises `(1 - p) * fpr * a + p * (1 - recall) * m`, where a and m
        are what a false alarm and a miss cost beyond the right decision.

        Args:
            costs: What each outcome costs.
            base_rate: The share of positives in deployment. Default: that of these rows.

        Returns:
            A positive's score, or `inf` if never alarming is cheapest. Of equal costs, the highest.

        Raises:
            InputError: A class is absent, or `base_rate` is not strictly between 0 and 1.

        Example:
            >>> curve = Curve([1, 1, 0, 0, 0], [0.9, 0.4, 0.4, 0.4, 0.1])
            >>> costs = Costs(false_positive=1, false_negative=4)
            >>> curve.cheapest_threshold(costs), curve.cheapest_threshold(costs, base_rate=0.01)
            (0.4, 0.9)
        """
        self.require_both_classes("Choosing a threshold")
        _require_share(base_rate, "base_rate")
        corners = self.corners
        spent, saved = corners.fp * costs.false_alarm, corners.tp * costs.miss
        threshold, saving = self.greatest_saving(corners.thresholds, spent, saved, base_rate)
        return threshold if saving > 0 else float("inf")

    def greatest_saving(
        self, thresholds: Floats, spent: Floats, saved: Floats, base_rate: float | None
    ) -> tuple[float, float]:
        """The threshold that saves most against never alarming, and its saving per row.

        At each of the ascending `thresholds`, `spent` is the cost of the false alarms and `saved`
        that of the misses which it avoids. Of equal savings, the highest threshold wins.
        """
        w0, w1 = class_weights(self.negatives.total, self.positives.total, base_rate)
        saving = saved * (w1 / w0) - spent  # scaled last, so that equal costs tie exactly
        best = len(saving) - 1 - int(np.argmax(saving[::-1]))
        return float(thresholds[best]), float(saving[best] * w0)

    def best_f1_threshold(self) -> float:
        """The threshold of highest F1 on these rows."""
        self.require_both_classes("Choosing a threshold")
        corners = self.corners
        f1 = corners.tp / (corners.tp + corners.fp + self.positives.total)
        return float(corners.thresholds[np.argmax(f1)])

    def budget_threshold(
        self, share: float, *, confidence: float | None = None, base_rate: float | None = None
    ) -> float:
        """Find the lowest threshold at which at most `share` of the rows alarm.

        Args:
            share: The alert budget, true and false alarms together, from 0 to 1.
            confidence: How sure the budget is to hold on fresh independent rows, by the upper limit
                of Clopper and Pearson (1934). Without it, the budget holds on these rows, and on
                fresh ones about half the time.
            base_rate: The share p of positives in deployment, at which the share that alarms is
                `(1 - p) * fpr + p * recall`. Default: that of these rows.

        Returns:
            The threshold, where `inf` is never alarm. With a confidence, it lies just above the
            highest score that breaks the budget, and need not be a score itself.

        Raises:
            InputError: An argument is out of range, the rows are too few for the confidence, or a
                base rate is stated and a class is absent.

        Example:
            >>> score = np.arange(1000)
            >>> curve = Curve(score >= 980, score)
            >>> curve.budget_threshold(0.05)
            950.0
            >>> curve.counts(curve.budget_threshold(0.05, confidence=0.95))
            Counts(tp=20, fp=18, fn=0, tn=962)
        """
        if not 0 <= share <= 1:
            raise InputError(f"share is {share}. Give a share of the rows, from 0 to 1.")
        _require_share(confidence, "confidence")
        _require_share(base_rate, "base_rate")
        if base_rate is not None:
            self.require_both_classes("A stated base rate")

        def fits(threshold: float) -> bool:
            alerts = self.alarm_counts(threshold).interval("alert_share", base_rate, confidence)
            return bool(at_most(alerts.upper, share))

        if confidence is not None and not fits(np.inf):
            raise InputError(
                f"Too few rows to keep alerts under {share:.3g} of them with {confidence:.0%} "
                f"confidence: that takes at least {rows_needed(share, confidence):,.0f} rows. "
                "Add rows, or pass confidence=None."
            )
        return self.lowest_threshold(fits, observed=confidence is None)

    def lowest_threshold(self, holds: Callable[[float], bool], *, observed: bool) -> float:
        """The lowest threshold that passes `holds`, which all higher thresholds pass too.

        With `observed`, it is the lowest score above the highest one that fails. Without, it is
        the next float above that failing score.
        """
        failing = -np.inf
        for ranked in (self.negatives, self.positives):
            if passing := bisect_left(ranked.values, True, key=holds):
                failing = max(failing, float(ranked.values[passing - 1]))
        if not observed and np.isfinite(failing):
            return float(np.nextafter(failing, np.inf))
        above = (
            r.values[np.searchsorted(r.values, failing, "right") :][:1]
            for r in (self.negatives, self.positives)
        )
        return float(np.concatenate(list(above)).min(initial=np.inf))

    def require_both_classes(self, purpose: str) -> None:
        if not self.has_both_classes:
            absent = "negative" if self.positives.total else "positive"
            raise InputError(f"{purpose} needs both classes, but no row is {absent}. Add some.")


@dataclass(frozen=True, eq=False)
class Corners:
    """Ascending thresholds, with the true and false alarms at each."""

    thresholds: Floats
    tp: Floats
    fp: Floats
    negatives_below: Ints
    """How many of the ranked negatives score less than each threshold."""

    @cached_property
    def gained(self) -> Floats:
        """The weight of the positives that score exactly each threshold."""
        gained = self.tp.copy()
        gained[:-1] -= self.tp[1:]
        return gained


def at_most(value: ArrayLike, limit: ArrayLike) -> np.typing.NDArray[np.bool_]:
    """`value <= limit`, forgiving the rounding of a share such as 20/200000. NaN never passes."""
    return np.asarray(np.asarray(value) <= np.asarray(limit) * (1 + 1e-12))


def _require_share(value: float | None, name: str) -> None:
    if value is not None and not 0 < value < 1:
        raise InputError(f"{name} is {value}. Give a number between 0 and 1, such as 0.95.")
