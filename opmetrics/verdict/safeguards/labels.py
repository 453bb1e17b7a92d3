"""Safeguards on the labels: whether the labelled rows, or the listed events, represent all rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from opmetrics.decision.decision import Decision
from opmetrics.kinds.base import Kind
from opmetrics.kinds.events.series import SeriesRows
from opmetrics.kinds.skill import PROOF
from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.names import CHALLENGER
from opmetrics.policy.quantities import DAY
from opmetrics.results.phrases import counted, percent
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.verdict.comparison import RivalDecision
from opmetrics.verdict.safeguards.codes import Observation
from opmetrics.verdict.safeguards.sampling import positive_share

_OUTNUMBER = 1.5
_BIAS = 1.25
_BALANCED, _UNBALANCED = 0.04, 0.15  # how far the share of positives is from an even one
_SCORE_CUTS = (0.1, 0.5, 0.8, 0.95, 0.99)
_LEAST_EVENTS = 10
_LATE_ROWS = 0.25
_BY_CHANCE = 1e-4


@dataclass(frozen=True, eq=False)
class LabelledShare:
    """Every row of the predictions: the labelled ones first, then those that have no label."""

    parts: Mapping[str, Sequence[Rows]]
    """Each model's rows, in that order."""
    stands_for: Floats
    """How many rows of the whole each labelled row stands for."""
    is_stated: bool = False
    """Whether that follows from `labelling.probability`."""

    @classmethod
    def of(cls, data: Dataset) -> "LabelledShare | None":
        """Gather the rows, once for each dataset. It is None if every row has a label.

        Where the probability of a label is stated, only the test rows are taken, because they
        were sampled separately.
        """
        return data.test_sample(CHALLENGER).remembered(cls.of, lambda: cls._gather(data))

    @classmethod
    def _gather(cls, data: Dataset) -> "LabelledShare | None":
        is_stated = data.test.unlabelled and data.test.excerpt(CHALLENGER).chance is not None
        splits = [data.test, *([data.calibration] if not is_stated else [])]
        if not (waiting := [split.unlabelled for split in splits if split.unlabelled]):
            return None
        parts = {
            model: [*(split.excerpt(model) for split in splits), *(each[model] for each in waiting)]
            for model in data.models
        }
        parts = {model: [rows for rows in each if len(rows)] for model, each in parts.items()}
        labelled = parts[CHALLENGER][: -len(waiting)]
        if (chance := labelled[0].chance) is not None and is_stated:
            return cls(parts, 1 / chance, is_stated=True)
        weights = np.concatenate([rows.weights for rows in labelled])
        return cls(parts, weights * sum(map(len, parts[CHALLENGER])) / weights.sum())

    def counts(self, chosen: Bools) -> tuple[int, int]:
        """How many rows are chosen, and how many of those have a label."""
        labelled = chosen[: len(self.stands_for)]
        return int(np.count_nonzero(chosen)), int(np.count_nonzero(labelled))

    def stood_for(self, chosen: Bools) -> tuple[float, float]:
        """A Poisson interval on how many rows the labelled ones among `chosen` represent."""
        weights = self.stands_for[chosen[: len(self.stands_for)]]
        if not weights.any():
            return 0.0, float(gammaincinv(1, PROOF) * self.stands_for.max())
        each = float(weights @ weights / weights.sum())
        count = float(weights.sum()) / each  # Kish's effective number
        return float(gammaincinv(count, 1 - PROOF) * each), float(
            gammaincinv(count + 1, PROOF) * each
        )


def check_disagreements(
    kind: Kind,
    share: LabelledShare,
    challenger: Decision,
    rivals: Sequence[RivalDecision],
    names: Mapping[str, str],
) -> Iterator[Observation]:
    """Detect rows on which two decisions differ, and of which too few have a label.

    Each direction is counted separately, as labels may cover all of one and none of the other.
    """

    def choices(model: str, decision: Decision) -> np.typing.NDArray[np.int8] | None:
        each = [kind.row_choices(rows, decision) for rows in share.parts[model]]
        return None if each[0] is None else np.concatenate(each).astype(np.int8)  # type: ignore[arg-type]

    if (own := choices(CHALLENGER, challenger)) is None:
        return
    for rival in rivals:
        other = choices(rival.model, rival.decision)
        assert other is not None
        for pair in np.unique(np.stack([own, other])[:, own != other], axis=1).T:
            chosen = (own == pair[0]) & (other == pair[1])
            rows, labelled = share.counts(chosen)
            if rows > _OUTNUMBER * share.stood_for(chosen)[1]:
                expected = f"though {percent(len(share.stands_for) / len(own))} of all rows do"
                if share.is_stated:
                    expected = "which is too few for their stated probabilities"
                against = names[rival.model] if rival.is_model else f'"{rival.name}"'
                yield Observation(
                    "unlabelled_disagreements",
                    f"Of {rows:,} rows on which {names[CHALLENGER]} differs from {against} in the "
                    f"same way, only {labelled:,} have a label, {expected}.",
                )
                return


def check_answers(data: Dataset) -> Iterator[Observation]:
    if data.unanswered:
        seen = f"{counted(data.unanswered, 'row')} that had been picked came back with no label."
        yield Observation("unanswered_rows", seen)


def check_probabilities(data: Dataset, share: LabelledShare | None) -> Iterator[Observation]:
    """Check that the labelled test rows, by their stated probabilities, add up to all rows."""
    if share is not None and share.is_stated:
        everyone = np.ones(sum(map(len, share.parts[CHALLENGER])), dtype=bool)
        least, most = share.stood_for(everyone)
        if not least / _BIAS <= len(everyone) <= most * _BIAS:
            seen = (
                f"By their probabilities, the labelled test rows stand for "
                f"{share.stands_for.sum():,.0f} rows, but there are {len(everyone):,}."
            )
            yield Observation("wrong_probabilities", seen, holds=True)
    elif (stood_for := data.test_sample(CHALLENGER).sum(_stood_for)) > _BIAS * data.test_rows:
        seen = (
            f"All {data.test_rows:,} test rows have a label, yet by their probabilities they were "
            f"picked from about {stood_for:,.0f}."
        )
        yield Observation("wrong_probabilities", seen)


def _stood_for(rows: Rows) -> float:
    return len(rows) if rows.chance is None else float((1 / rows.chance).sum())


def check_weights(kind: Kind, data: Dataset) -> Iterator[Observation]:
    policy = kind.policy
    if not policy.columns.weight or policy.base_rate or policy.labelling.probability:
        return
    positives = data.test_sample(CHALLENGER).sum(lambda rows: int(np.count_nonzero(rows.label)))
    plain, weighted = positives / data.test_rows, positive_share(data)
    even = 1 - 1 / len(kind.class_names)  # all classes but the first count as positive
    if abs(weighted - even) < _BALANCED < _UNBALANCED < abs(plain - even):
        seen = f"The weights move the base rate from {percent(plain)} to {percent(weighted)}."
        yield Observation("balanced_weights", seen)


def check_selection(share: LabelledShare, names: Mapping[str, str]) -> Iterator[Observation]:
    """Detect that rows with high or low scores are labelled more or less often than the rest."""
    for model in reversed(list(names)):  # the champion's alarms are the likelier cause
        score = np.concatenate([rows.score for rows in share.parts[model]])
        for cut in np.unique(np.quantile(score, _SCORE_CUTS, method="lower")):
            for side, chosen in (("highest", score > cut), ("lowest", score <= cut)):
                (rows, labelled), (least, most) = share.counts(chosen), share.stood_for(chosen)
                if rows > _BIAS * most or _BIAS * rows < least:
                    yield Observation(
                        "selective_labels",
                        f"Of the {rows:,} rows that {names[model]} scores {side}, "
                        f"{percent(labelled / rows)} have a label, against "
                        f"{percent(len(share.stands_for) / len(score))} of all rows.",
                    )
                    return


def check_events(kind: Kind, data: Dataset) -> Iterator[Observation]:
    """Detect a table of events that has only dates, or that ends long before the rows do."""
    if kind.policy.events.table and (seen := _gap_in_events(data.samples(CHALLENGER))):
        yield Observation("incomplete_events", seen)


def _gap_in_events(samples: Sequence[Sample]) -> str | None:
    parts = [part for sample in samples for part in sample.map(_event_times) if part is not None]
    if not parts:
        return None
    (starts, ends), steps = np.hstack([each for each, _ in parts]), [step for _, step in parts]
    if len(ends) < _LEAST_EVENTS:
        return None
    # In any time zone, dates alone give every start and end one time of day.
    if max(steps) <= DAY / 4 and len(np.unique(np.append(starts, ends) % DAY)) == 1:
        return f"All {len(ends):,} events begin and end at one time of day, but the rows are finer."
    last = ends.max()

    def rows_and_late_ones(rows: Rows) -> Floats:
        assert rows.time is not None
        return np.array([len(rows), np.count_nonzero(rows.time > last)], dtype=np.float64)

    rows, late = np.sum([sample.sum(rows_and_late_ones) for sample in samples], axis=0)
    if late / rows > _LATE_ROWS and (1 - late / rows) ** len(ends) < _BY_CHANCE:
        return f"{percent(late / rows)} of the rows come after the last of {len(ends):,} events."
    return None


def _event_times(rows: Rows) -> tuple[Floats, float] | None:
    """The events' starts and ends, and the usual step between rows. None unless time is dates."""
    assert isinstance(rows, SeriesRows) and rows.time is not None
    if not rows.dated or len(rows) < 2:
        return None
    step = float(np.median(np.abs(np.diff(rows.time[:10_000]))))
    return np.array([rows.windows.start, rows.windows.end]), step
