"""Measuring the base rate from what the champion scored lately, with labels or without."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.decision.segments import shifted
from opmetrics.errors import InputError
from opmetrics.kinds.lookup import layout_of
from opmetrics.metrics.base_rate import (
    FOLD,
    RateEstimate,
    has_drifted,
    labelled_rate,
    unlabelled_rate,
)
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked
from opmetrics.monitoring.production import as_in_production, with_own_labels
from opmetrics.policy import Policy
from opmetrics.results.phrases import percent
from opmetrics.results.result import Result
from opmetrics.stored import Data, Figure, Stored
from opmetrics.tables.checks.validation import validate
from opmetrics.tables.columns import CHANCE, GROUP, Column, column_at, live_column, names_of
from opmetrics.tables.predictions import pull
from opmetrics.tables.reader import Source, read_raw_tables
from opmetrics.tables.rows import Groups, Rows
from opmetrics.tables.storage.locator import Locator
from opmetrics.tables.table import Table


@dataclass(frozen=True, eq=False)
class Recent:
    scores: Ranked
    """Of the rows that `labelled` stands for, or without it of all rows."""
    labelled: Curve | None
    """None unless every mature row has a label, or had a stated chance of one.

    Rows that are labelled early are seldom a fair sample.
    """
    rows: int
    rows_with_label: int
    missing_segment: str | None = None
    """The column of the live decision's segments, if it shifts scores and these rows lack it."""


def read_recent(source: Source, locator: Locator, live: Decision | None = None) -> Recent:
    """Read the scores, with labels from the policy's `labels` if the rows have ids to join by.

    They are shifted as `live` shifts each segment's. Otherwise the growth of a segment that
    scores high would look like a rise in the base rate.
    """
    policy, name = as_in_production(locator.policy), "the recent predictions"
    if policy.labels is not None and not _has(source, policy, name):
        policy = with_own_labels(policy)
    by = live.segments.column if live and live.segments and live.segments.has_shifts else None
    read = [GROUP + by] if by and _has(source, policy, name, live_column(GROUP + by)) else []
    layout, locator = layout_of(policy), Locator(policy)
    pulled = pull({None: source}, layout, locator, name=name, numbers=read, labels_optional=True)
    needed = {"score", "label", "weight", CHANCE, *read} | ({"id"} if policy.labels else set())
    columns = [
        replace(column, required=column.key != "weight")
        for column in pulled.columns
        if column.key in needed
    ]
    table = validate(replace(pulled, columns=columns), layout, expectations=False)

    with_label = len(table.frame)
    is_whole = not table.unanswered if policy.labelling.probability else table.unlabelled is None
    labelled = Rows.of(table.frame).curve() if with_label and is_whole else None
    parts = [table, table.unlabelled, table.immature if labelled is None else None]
    counted = [part for part in parts if part is not None and len(part.frame)]
    scores, rows = _scores(counted, live if read else None), sum(len(t.frame) for t in counted)
    return Recent(scores, labelled, rows, with_label, None if read else by)


def _has(source: Source, policy: Policy, name: str, column: Column | None = None) -> bool:
    """Whether the table has a column, which by default is that of the ids."""
    columns = layout_of(policy).columns(champion=False)
    column, score = column or column_at(columns, "id"), column_at(columns, "score")
    raw_tables = read_raw_tables(source, names_of([column, score]), name, policy)
    return any(all(part.header_in(raw) for part in column.parts) for raw in raw_tables)


def _scores(tables: Sequence[Table], shifted_by: Decision | None) -> Ranked:
    """The scores, weighted only if every row has a weight, and not just the labelled rows."""
    frames = [table.frame for table in tables]
    score, weight = np.concatenate([frame["score"] for frame in frames]), None
    if shifted_by is not None and (segments := shifted_by.segments) is not None:
        each = (Groups.of(frame[GROUP + segments.column]) for frame in frames)
        shifts = [segments.shifts_of(groups.names.tolist())[groups.codes] for groups in each]
        score = shifted(score, np.concatenate(shifts), shifted_by.score_type)
    if all("weight" in frame and frame["weight"].notna().all() for frame in frames):
        weight = np.concatenate([frame["weight"] for frame in frames])
        if not weight.any():
            raise InputError(f"{tables[0].name}: every weight is 0. Give some rows a weight.")
    return Ranked.sort(score, weight)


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

    def has_moved_from(self, rate: float) -> bool:
        assert self.lower is not None and self.estimate is not None and self.upper is not None
        return RateEstimate(self.lower, self.estimate, self.upper).moved_from(rate)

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
    warnings: tuple[str, ...] = ()

    @property
    def is_blocked(self) -> bool:
        """Whether a new threshold was refused, and not just suggested."""
        result = self.result
        return result is not None and result.run is not None and result.verdict == "block"


def read_base_rate(calibration: Curve, recent: Recent, in_force: float | None) -> RateReading:
    """Compare recent rows with the champion's calibration rows."""
    calibration.require_both_classes("Watching the base rate")
    old = calibration.base_rate if in_force is None else in_force
    drifted, labelled = has_drifted(calibration, recent.scores), recent.labelled is not None
    rate: RateEstimate | None
    if recent.labelled is not None:
        rate = labelled_rate(recent.labelled)
    elif recent.missing_segment is not None:
        rate, drifted = None, False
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
    """A sentence, if the labels and the scores give base rates that lie well apart.

    On many rows a little drift already separates the two intervals, so that alone is not enough.
    """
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
        moved = "not clearly moved" if rate.lower <= old <= rate.upper else "moved"
        if moved == "moved" and finding != "moved":
            moved += f", by less than the factor of {FOLD:g} that changes the threshold"
        sentences.append(
            f"The base rate has {moved}: the "
            f"{how} of {recent.rows:,} recent rows put it at {percent(rate.value)} "
            f"({percent(rate.lower)} to {percent(rate.upper)}), against {percent(old)} in force."
        )
    if drifted:
        sentences.append(
            "The scores have drifted in a way that no base rate explains. A new threshold will "
            "not mend that: recalibrate on fresh labels, or retrain."
        )
    if finding == "unknown" and recent.missing_segment is not None:
        sentences.append(
            f'The recent rows need the column "{recent.missing_segment}" or labels. Otherwise a '
            "change in the mix of segments looks like a change in the base rate."
        )
    elif finding == "unknown":
        sentences.append("The scores tell the classes apart too little to measure it unlabelled.")
    if 0 < recent.rows_with_label < recent.rows:
        few = f"{recent.rows_with_label:,} rows have a label"
        sentences.append(
            f"Only {few}, so labels were not used."
            if recent.labelled is None
            else f"Of these, {few}, and each was weighted by its chance of being picked."
        )
    return sentences
