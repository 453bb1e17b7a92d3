"""What recent predictions say about the base rate."""

from typing import Literal

from opmetrics.metrics.base_rate import RateEstimate, has_drifted, labelled_rate, unlabelled_rate
from opmetrics.metrics.curve import Curve
from opmetrics.monitoring.recent import Recent
from opmetrics.results.phrases import percent
from opmetrics.results.result import Result
from opmetrics.stored import Data, Figure, Stored

_APART = 1.1


class RateReading(Data):
    """One measurement of the base rate."""

    finding: Literal["steady", "moved", "drift", "unknown"]
    message: str
    rows: int
    labelled: bool
    drifted: bool
    in_force: float
    """The rate that the live threshold assumes."""
    estimate: Figure = None
    lower: Figure = None
    upper: Figure = None
    contradiction: str | None = None
    """Where labels say that the rate has moved, how the same rows' scores rule that rate out."""

    @property
    def new_rate(self) -> float | None:
        """The rate to derive a threshold for, if it has moved."""
        if self.finding != "moved":
            return None
        # At a rate of 0 or 1 scores would not matter, so the interval's other end is used.
        rate = (
            self.upper
            if self.estimate == 0
            else self.lower
            if self.estimate == 1
            else self.estimate
        )
        return min(float(f"{rate:.3g}"), 0.999)


class Watch(Stored):
    """What one run of the watch found and did."""

    reading: RateReading | None
    """None where the policy names no recent predictions."""
    result: Result | None
    """The re-threshold that was made, refused or (with `action` none) only proposed."""


def read_base_rate(calibration: Curve, recent: Recent, in_force: float | None) -> RateReading:
    """Compare recent rows with the champion's calibration rows."""
    calibration.require_both_classes("Watching the base rate")
    old = calibration.base_rate if in_force is None else in_force
    drifted, labelled = has_drifted(calibration, recent.scores), recent.labelled is not None
    rate: RateEstimate | None
    if recent.labelled is not None:
        rate = labelled_rate(recent.labelled)
    else:  # without labels drift looks like a moved rate, so drifted scores get no estimate
        rate = unlabelled_rate(calibration, recent.scores)
        # An interval that lies wholly at 0 or 1 means that no base rate explains the scores.
        drifted |= rate is not None and (rate.upper == 0 or rate.lower == 1)
        rate = None if drifted else rate

    finding: Literal["steady", "moved", "drift", "unknown"] = "drift" if drifted else "steady"
    if rate is not None and rate.moved_from(old):
        finding = "moved"
    elif rate is None and not drifted:
        finding = "unknown"
    contradiction = None
    if rate is not None and labelled and finding == "moved":
        contradiction = _contradiction(rate, unlabelled_rate(calibration, recent.scores))
        if drifted and contradiction is None:
            contradiction = (
                f"The recent labels put the base rate at {percent(rate.value)}, but no base rate "
                "explains the same rows' scores."
            )
    sentences = [*_sentences(finding, rate, old, recent, drifted), contradiction]
    return RateReading(
        finding=finding,
        message=" ".join(filter(None, sentences)),
        contradiction=contradiction,
        rows=recent.rows,
        labelled=labelled,
        drifted=drifted,
        in_force=old,
        **(
            {}
            if rate is None
            else {"estimate": rate.value, "lower": rate.lower, "upper": rate.upper}
        ),
    )


def _contradiction(by_labels: RateEstimate, by_scores: RateEstimate | None) -> str | None:
    """The two intervals must lie well apart, since a little drift parts them on many rows."""
    if by_scores is None:
        return None
    if by_labels.upper * _APART >= by_scores.lower and by_scores.upper * _APART >= by_labels.lower:
        return None
    return (
        f"The recent labels put the base rate at {percent(by_labels.value)}, but the same rows' "
        f"scores put it at {percent(by_scores.value)} ({percent(by_scores.lower)} to "
        f"{percent(by_scores.upper)})."
    )


def _sentences(
    finding: str, rate: RateEstimate | None, old: float, recent: Recent, drifted: bool
) -> list[str]:
    sentences = []
    if rate is not None:
        how = "labels" if recent.labelled else "scores"
        sentences.append(
            f"The base rate has {'moved' if finding == 'moved' else 'not clearly moved'}: the "
            f"{how} of {recent.rows:,} recent rows put it at {percent(rate.value)} "
            f"({percent(rate.lower)} to {percent(rate.upper)}), against {percent(old)} in force."
        )
    if drifted:
        sentences.append(
            "The scores have drifted in a way that no base rate explains. A new threshold will "
            "not mend that: recalibrate on fresh labels, or retrain."
        )
    if finding == "unknown":
        sentences.append("The scores tell the classes apart too little to measure it unlabelled.")
    if 0 < recent.rows_with_label < recent.rows:
        few = f"{recent.rows_with_label:,} rows have a label"
        sentences.append(
            f"Only {few}, so labels were not used."
            if recent.labelled is None
            else f"Of these, {few}, and each was weighted by its chance of being picked."
        )
    return sentences
