"""Safeguards on whether the labelled rows, as they are weighted, can stand for all rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from opmetrics.decision.decision import Decision
from opmetrics.kinds.base import Kind
from opmetrics.kinds.skill import PROOF
from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.results.phrases import counted, percent
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.rows import Rows
from opmetrics.verdict.comparison import RivalDecision
from opmetrics.verdict.safeguards.codes import Observation
from opmetrics.verdict.safeguards.sampling import positive_share

_OUTNUMBER = 1.5
_BIAS = 1.25
_BALANCED, _UNBALANCED = 0.04, 0.15  # how far the share of positives is from an even one
_SCORE_CUTS = (0.1, 0.5, 0.8, 0.95, 0.99)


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
        """Where the chance of a label is stated, the test rows alone; their design is their own."""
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
        """Poisson limits on how many rows the labelled ones among the chosen stand for."""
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
    """Each direction is counted alone, since labels may cover all of one and none of the other."""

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
    """The labelled test rows must stand for as many rows as there are."""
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
    """Whether the labelled rows stand for too many, or too few, of those above or below a score."""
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
