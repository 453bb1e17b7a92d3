"""A threshold for each segment: one common threshold, on scores that are shifted by segment."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opmetrics.decision.decision import Decision, with_rule
from opmetrics.decision.rules import SegmentRule
from opmetrics.decision.segments import Segments, shifted
from opmetrics.errors import InputError
from opmetrics.kinds.alarms.segment_shifts import (
    Levels,
    Segmentation,
    measure_levels,
    shifts_of_equal_risk,
)
from opmetrics.kinds.base import Kind, Remedy
from opmetrics.kinds.core import FittedDecision
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibrators import lowest_float, score_range
from opmetrics.metrics.curve import Curve
from opmetrics.policy import Policy
from opmetrics.results.phrases import listed
from opmetrics.results.result import ModelResult
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_LEAST_TESTED = 0.1  # of the segments that have a threshold of their own
_WORTH_TRYING = 0.1  # the spread of the shifts, in standard deviations of the negatives
_MOST_NAMES = 1_000

FitThreshold = Callable[[Policy, Sample], FittedDecision]
"""Fits one threshold to some rows, under a policy."""


def fit_segments(
    calibration: Sample, policy: Policy, fit: FitThreshold, rows_per_positive: float
) -> FittedDecision:
    """Fit one threshold with `fit`, or with `threshold.by` a threshold for each segment.

    Each segment's scores are shifted, one threshold is fitted on them, and that is shifted back.
    """
    plain = fit(policy, calibration)
    if policy.threshold.by is None:
        return plain
    segmentation = Segmentation.of(policy.threshold.by, policy)
    levels = measure_levels(calibration, segmentation)
    found = shifts_of_equal_risk(calibration, segmentation, levels, rows_per_positive)
    shifts = _Shifts.of(segmentation, levels, found)
    levelled = shifts.applied_to(calibration)
    fitted = plain if levelled is calibration else fit(policy, levelled)
    segments = _with_thresholds(shifts, levels.thin, fitted.decision.threshold)
    decision = with_rule(fitted.decision, SegmentRule(segments=segments))
    if policy.entities_are_segments:
        columns = decision.columns | {"entity": segmentation.column}
        decision = decision.model_copy(update={"columns": columns})
    one_threshold = None if plain.unmet else plain.decision
    return replace(fitted, decision=decision, best_f1=plain.best_f1, one_threshold=one_threshold)


def calibrated_curve(test: Sample, decision: Decision) -> Curve:
    """The curve of the scores that the calibrator receives, which is after the segments' shifts."""
    if (segments := decision.segments) is None or not segments.has_shifts:
        return test.curve()

    def shift(rows: Rows) -> Rows:
        groups = rows.groups[segments.column]
        shifts = segments.shifts_of(groups.names.tolist())[groups.codes]
        return replace(rows, score=shifted(rows.score, shifts, decision.score_type))

    key = (test.model, segments.column, *segments.shifts.items())
    return test.remembered(key, lambda: test.transformed(shift).curve())


def unseen_segments(test: Sample, decision: Decision) -> tuple[str, ...]:
    """The segments that have test rows, but had no calibration rows."""
    if (segments := decision.segments) is None:
        return ()
    unseen = (name for name in _tested(test, segments) if segments.known_as(name) is None)
    return tuple(sorted(unseen)[:_MOST_NAMES])


def check_segments(test: Sample, model: ModelResult) -> Iterator[str]:
    """Warn of the segments that get the common threshold.

    Raises:
        InputError: Nearly all of the segments' own thresholds have no test rows to judge them.
    """
    if (segments := model.decision.segments) is None:
        return
    own, name = segments.thresholds.keys() - set(segments.thin), segments.column
    tested = own & set(map(segments.known_as, _tested(test, segments)))
    if len(tested) < _LEAST_TESTED * len(own):
        raise InputError(
            f'threshold.by: of {len(own):,} values of "{name}" that got a threshold, only '
            f"{len(tested):,} have test rows, so those thresholds cannot be judged. Give each "
            "value rows in both splits, such as its early and its later ones."
        )
    for names, why in ((segments.thin, "too few"), (model.unseen_segments, "no")):
        if names:
            yield (
                f"The common threshold applies where {name} is {listed(names)}, for which there "
                f"were {why} calibration rows."
            )


def segment_remedies(
    kind: Kind, calibration: Sample, test: Sample, fit: FitThreshold, rows_per_positive: float
) -> Iterator[Remedy]:
    """What the test rows would cost with a threshold for each slice, or for each entity."""
    policy, stated = kind.policy, kind.policy.to_dict().get("threshold", {})
    columns = dict.fromkeys([*policy.gate.slices, *filter(None, [policy.columns.entity])])
    if not columns or policy.threshold.by is not None or policy.threshold.value is not None:
        return
    has_calibration_rows = policy.fits_anything and calibration.sum(len) > 0
    fitted_on = calibration if has_calibration_rows else test
    for column in columns if fitted_on.curve().has_both_classes else ():
        try:
            segmented = policy.changed(threshold=stated | {"by": column})
            segmentation = Segmentation.of(column, policy)
            levels = measure_levels(fitted_on, segmentation)
            found = levels.offsets
            # The test rows are of other entities, and only their negatives may be looked at.
            if not segmentation.is_entity:
                found = shifts_of_equal_risk(fitted_on, segmentation, levels, rows_per_positive)
            if not found.any() or (
                np.average(found**2, weights=levels.sizes) < (_WORTH_TRYING * levels.spread) ** 2
            ):
                continue
            shifts = _Shifts.of(segmentation, levels, found)
            fitted = fit(segmented, shifts.applied_to(fitted_on))
            if segmentation.is_entity:
                own = measure_levels(test, segmentation)
                shifts = _Shifts.of(segmentation, own, own.offsets + own.common - levels.common)
        except InputError:  # this policy, or these rows, cannot have a threshold for each
            continue
        if not fitted.unmet:
            cost = kind.metrics(shifts.applied_to(test), fitted.decision)["cost_per_row"]
            change = f"A threshold for each {column} (threshold.by: {column})"
            in_hindsight = segmentation.is_entity or not has_calibration_rows
            yield Remedy(change, cost or 0.0, in_hindsight, segments=column)


@dataclass(frozen=True, eq=False)
class _Shifts:
    """The amount to subtract from each segment's scores. An unlisted segment is not shifted."""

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


def _with_thresholds(shifts: _Shifts, thin: tuple[str, ...], common: float | None) -> Segments:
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


def _tested(test: Sample, segments: Segments) -> set[str]:
    def names(rows: Rows) -> list[str]:
        groups = rows.groups[segments.column]
        return list(groups.names[np.bincount(groups.codes, minlength=len(groups.names)) > 0])

    return test.remembered((_tested, segments.column), lambda: set(test.sum(names)))
