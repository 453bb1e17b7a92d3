"""How high each segment's negatives score, shrunk toward the common level (empirical Bayes)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import logit

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.calibrators import ScoreType
from opmetrics.names import fold
from opmetrics.policy import Policy
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Groups, Rows

MAX_SEGMENTS = 10_000
LEAST_NEGATIVES = 20
"""A segment with fewer calibration negatives is thin, and gets the common threshold."""

_CLIP = 1e-9


@dataclass(frozen=True)
class Segmentation:
    """How rows fall into segments, and the scale on which a segment's scores are shifted."""

    column: str
    score_type: ScoreType
    is_entity: bool

    @classmethod
    def of(cls, column: str, policy: Policy) -> Self:
        return cls(column, policy.score_type, fold(column) == fold(policy.columns.entity or ""))

    def groups(self, rows: Rows) -> Groups:
        return rows.entity if self.is_entity and rows.entity else rows.groups[self.column]

    def scaled(self, score: Floats) -> Floats:
        return logit(score.clip(_CLIP, 1 - _CLIP)) if self.score_type == "probability" else score

    def halves(self, rows: Rows) -> Ints:
        """Two halves of each segment, whose difference shows how much a segment varies by chance.

        Rows that share an entity or a time move together, so they are kept together.
        """
        if rows.entity is not None and not self.is_entity and len(rows.entity.names) > 1:
            return ((rows.entity.units.keys >> 40) & 1).astype(np.intp)[rows.entity.codes]
        if rows.time is None:
            return np.zeros(len(rows), dtype=np.intp)
        codes = self.groups(rows).codes
        middle = np.bincount(codes, rows.time) / np.bincount(codes).clip(min=1)
        return np.asarray(rows.time > middle[codes], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Levels:
    names: "pd.Index[str]"
    """Of the segments that are not thin."""
    offsets: Floats
    """How far above the common level each one is expected to score."""
    observed: Floats
    """How far above it each one did score, before that was shrunk."""
    sizes: Floats
    """The weight of each one's negatives."""
    thin: tuple[str, ...]
    common: float
    spread: float
    """The standard deviation of the negatives within a segment."""


def measure_levels(sample: Sample, segmentation: Segmentation) -> Levels:
    """Raises `InputError` if there are too many segments."""
    # Squares are taken about some score of the sample, so that a large level costs no precision.
    centre = float(segmentation.scaled(sample.curve().positives.values[:1]).sum())
    sums = _summed(sample, segmentation, lambda rows: segmentation.scaled(rows.score) - centre)
    count, weight, squared_weight, total, squares = sums.to_numpy().T.reshape(5, 2, -1)
    is_ample = count.sum(axis=0) >= LEAST_NEGATIVES
    names, thin = sums.index[is_ample], tuple(sums.index[~is_ample])
    weight, squared_weight, total = (each[:, is_ample] for each in (weight, squared_weight, total))
    sizes = weight.sum(axis=0)
    if len(names) < 2:
        return Levels(names, np.zeros(len(names)), np.zeros(len(names)), sizes, thin, centre, 0.0)
    means = total.sum(axis=0) / sizes
    within = max(float((squares[:, is_ample].sum() - sizes @ means**2) / sizes.sum()), 0.0)
    of_one_row = max(within, _between_halves(weight, squared_weight, total))
    per_row = squared_weight.sum(axis=0) / sizes**2
    # Where a segment holds only a few spells, its halves resemble each other, and so understate
    # its noise. This makes up for that if the noise is autoregressive.
    spell = of_one_row / within - 1 if within else 0.0
    common, offsets = _shrunk(means, of_one_row * per_row * (1 + 3 * spell * per_row))
    return Levels(names, offsets, means - common, sizes, thin, centre + common, within**0.5)


def _summed(
    sample: Sample, segmentation: Segmentation, values_of: Callable[[Rows], Floats]
) -> pd.DataFrame:
    """For each segment, five sums over the negatives of its first half and of its second."""

    def of_partition(rows: Rows) -> pd.DataFrame:
        groups, weight = segmentation.groups(rows), rows.weights * ~rows.label
        size, values = len(groups.names), values_of(rows)
        cells = groups.codes + size * segmentation.halves(rows)
        terms = (weight > 0, weight, weight**2, weight * values, weight * values**2)
        sums = np.array([np.bincount(cells, term, 2 * size) for term in terms], dtype=np.float64)
        frame = pd.DataFrame(sums.reshape(10, size).T, index=groups.names)
        return frame[np.bincount(groups.codes, minlength=size) > 0]

    whole: pd.DataFrame | None = None
    for part in sample.map(of_partition):
        whole = part if whole is None else whole.add(part, fill_value=0)
        if len(whole) > MAX_SEGMENTS:
            raise InputError(
                f'threshold.by: "{segmentation.column}" has at least {len(whole):,} values, and '
                f"the limit is {MAX_SEGMENTS:,} segments. Group its values, or name another column."
            )
    assert whole is not None
    return whole.sort_index()


def _between_halves(weight: Floats, squared_weight: Floats, total: Floats) -> float:
    """The variance that independent rows would need for the halves to differ as they do."""
    both = (weight > 0).all(axis=0)
    if not both.any():
        return 0.0
    means, noise = total[:, both] / weight[:, both], squared_weight[:, both] / weight[:, both] ** 2
    return float(np.mean((means[0] - means[1]) ** 2 / noise.sum(axis=0)))


def _shrunk(means: Floats, noise: Floats) -> tuple[float, Floats]:
    """The common mean, and each mean's offset from it times the share that is not noise.

    The variance between segments is that of DerSimonian and Laird (1986), less the standard
    error that it has where segments are alike.
    """
    if not noise.all():
        return float(means.mean()), means - means.mean()
    precision = 1 / noise
    excess = precision @ (means - np.average(means, weights=precision)) ** 2 - (len(means) - 1)
    excess -= 2 * (len(means) - 1) ** 0.5
    between = max(excess, 0) / (precision.sum() - precision @ precision / precision.sum())
    common = float(np.average(means, weights=1 / (noise + between)))
    return common, between / (between + noise) * (means - common)
