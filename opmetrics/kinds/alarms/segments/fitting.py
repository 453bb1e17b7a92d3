"""Shifting each segment's scores, fitting one threshold on them, and shifting that back."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opmetrics.decision.decision import with_rule
from opmetrics.decision.rules import SegmentRule
from opmetrics.decision.segments import Segments, shifted
from opmetrics.kinds.alarms.segments.levels import Levels, Segmentation, measure_levels
from opmetrics.kinds.alarms.segments.risks import shifts_of_equal_risk
from opmetrics.kinds.base import FittedDecision
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibrators import lowest_float, score_range
from opmetrics.policy import Policy
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

FitOneThreshold = Callable[[Sample], FittedDecision]


@dataclass(frozen=True, eq=False)
class Shifts:
    """What is taken from each segment's scores. One that is not listed keeps them."""

    segmentation: Segmentation
    by_name: Mapping[str, float]

    @classmethod
    def of(cls, segmentation: Segmentation, levels: Levels, shifts: Floats) -> Self:
        rounded = (float(f"{shift:.4g}") for shift in shifts)
        own = dict(zip(levels.names, rounded, strict=True))
        return cls(segmentation, own | dict.fromkeys(levels.thin, 0.0))

    def applied_to(self, sample: Sample) -> Sample:
        def shift(rows: Rows) -> Rows:
            groups = self.segmentation.groups(rows)
            each = np.array([self.by_name.get(name, 0.0) for name in groups.names])[groups.codes]
            return replace(rows, score=shifted(rows.score, each, self.segmentation.score_type))

        return sample.transformed(shift) if any(self.by_name.values()) else sample


def fit_segments(
    calibration: Sample, policy: Policy, fit: FitOneThreshold, rows_per_positive: float = 1.0
) -> FittedDecision:
    """The decision that `fit` gives, or with `threshold.by` a threshold for each segment."""
    plain = fit(calibration)
    if policy.threshold.by is None:
        return plain
    segmentation = Segmentation.of(policy.threshold.by, policy)
    levels = measure_levels(calibration, segmentation)
    found = shifts_of_equal_risk(calibration, segmentation, levels, rows_per_positive)
    shifts = Shifts.of(segmentation, levels, found)
    levelled = shifts.applied_to(calibration)
    fitted = plain if levelled is calibration else fit(levelled)
    segments = _with_thresholds(shifts, levels.thin, fitted.decision.threshold)
    decision = with_rule(fitted.decision, SegmentRule(segments=segments))
    if policy.entities_are_segments:
        columns = decision.columns | {"entity": segmentation.column}
        decision = decision.model_copy(update={"columns": columns})
    one_threshold = None if plain.unmet else plain.decision
    return replace(fitted, decision=decision, best_f1=plain.best_f1, one_threshold=one_threshold)


def _with_thresholds(shifts: Shifts, thin: tuple[str, ...], common: float | None) -> Segments:
    """For each segment, the lowest raw score that reaches the common threshold once shifted."""
    score_type, each = shifts.segmentation.score_type, np.array([*shifts.by_name.values()])
    level, (low, high) = math.inf if common is None else common, score_range(score_type)
    with np.errstate(over="ignore"):
        cuts = lowest_float(
            lambda score: shifted(score, each, score_type) >= level,
            np.full(len(each), low),
            np.full(len(each), high),
        )
    thresholds = (None if cut == math.inf else cut for cut in cuts.tolist())
    return Segments(
        column=shifts.segmentation.column,
        common=common,
        thresholds=dict(zip(shifts.by_name, thresholds, strict=True)),
        thin=thin,
        shifts=dict(shifts.by_name),
    )
