"""What the test rows say of a threshold for each segment, and of not having one."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.decision.segments import Segments, shifted
from opmetrics.errors import InputError
from opmetrics.kinds.alarms.segments.fitting import Shifts
from opmetrics.kinds.alarms.segments.levels import Segmentation, measure_levels
from opmetrics.kinds.alarms.segments.risks import shifts_of_equal_risk
from opmetrics.kinds.base import FittedDecision, Kind, Remedy
from opmetrics.metrics.curve import Curve
from opmetrics.policy import Policy
from opmetrics.results.phrases import listed
from opmetrics.results.result import ModelResult
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_LEAST_TESTED = 0.1  # of the segments that have a threshold of their own
_WORTH_TRYING = 0.1  # the spread of the shifts, in standard deviations of the negatives
_MOST_NAMES = 1_000

FitUnder = Callable[[Policy, Sample], FittedDecision]
"""Fits one threshold to some rows, under a policy."""


def calibrated_curve(test: Sample, decision: Decision) -> Curve:
    """The curve of the scores as the decision's calibrator gets them."""
    if (segments := decision.segments) is None or not any(segments.shifts.values()):
        return test.curve()

    def shift(rows: Rows) -> Rows:
        groups = rows.groups[segments.column]
        shifts = segments.shifts_of(groups.names.tolist())[groups.codes]
        return replace(rows, score=shifted(rows.score, shifts, decision.score_type))

    key = (test.model, segments.column, *segments.shifts.items())
    return test.remembered(key, lambda: test.transformed(shift).curve())


def unseen_segments(test: Sample, decision: Decision) -> tuple[str, ...]:
    """Those of the test rows that had no calibration rows."""
    if (segments := decision.segments) is None:
        return ()
    unseen = (name for name in _tested(test, segments) if segments.known_as(name) is None)
    return tuple(sorted(unseen)[:_MOST_NAMES])


def check_segments(test: Sample, model: ModelResult) -> Iterator[str]:
    """Raises `InputError` where the segments' own thresholds would go live untried."""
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


def _tested(test: Sample, segments: Segments) -> set[str]:
    def names(rows: Rows) -> list[str]:
        groups = rows.groups[segments.column]
        return list(groups.names[np.bincount(groups.codes, minlength=len(groups.names)) > 0])

    return test.remembered((_tested, segments.column), lambda: set(test.sum(names)))


def segment_remedies(
    kind: Kind, calibration: Sample, test: Sample, fit: FitUnder, rows_per_positive: float = 1.0
) -> Iterator[Remedy]:
    """What the test rows would cost with a threshold for each slice, or for each entity."""
    policy, stated = kind.policy, kind.policy.to_dict().get("threshold", {})
    columns = dict.fromkeys([*policy.gate.slices, *filter(None, [policy.columns.entity])])
    if not columns or policy.threshold.by is not None or policy.threshold.value is not None:
        return
    has_calibration_rows = policy.fits_anything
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
            shifts = Shifts.of(segmentation, levels, found)
            fitted = fit(segmented, shifts.applied_to(fitted_on))
            if segmentation.is_entity:
                own = measure_levels(test, segmentation)
                shifts = Shifts.of(segmentation, own, own.offsets + own.common - levels.common)
        except InputError:  # this policy, or these rows, cannot have a threshold for each
            continue
        if not fitted.unmet:
            cost = kind.metrics(shifts.applied_to(test), fitted.decision)["cost_per_row"]
            change = f"A threshold for each {column} (threshold.by: {column})"
            yield Remedy(change, cost or 0.0, segmentation.is_entity or not has_calibration_rows)
