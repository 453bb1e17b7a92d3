"""A curve of more rows than fit in memory.

Every positive is kept. The negatives between two neighbouring cuts become one weighted score,
their mean. Each positive's score is a cut, so AUROC, average precision and the cheapest
threshold are exact; further cuts, finest among the top negatives, keep the rest close.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from opmetrics.metrics.arrays import Bools, Floats, Ints
from opmetrics.metrics.ranked import Ranked, class_of

_CUTS = 1_000  # from each partition: this many evenly in rank, and as many by ratio from the top


@dataclass(frozen=True, eq=False)
class PartitionScores:
    """What the first pass keeps of a partition: its positives, and cuts among its negatives."""

    positives: Ranked
    cuts: Floats

    @classmethod
    def of(cls, label: Bools, score: Floats, weight: Floats | None) -> Self:
        negatives = np.sort(score[~label])
        count = len(negatives)
        ranks = np.union1d(
            *(space(1, count or 1, _CUTS).astype(int) for space in (np.linspace, np.geomspace))
        )
        return cls(class_of(label, score, weight), negatives[-ranks] if count else negatives)


def merge_scores(parts: list[PartitionScores]) -> tuple[Ranked, Floats]:
    """All the positives, and all the cuts."""
    weights = [s.positives.weights for s in parts if s.positives.weights is not None]
    values = np.concatenate([part.positives.values for part in parts])
    positives = Ranked.sort(values, np.concatenate(weights) if weights else None)
    return positives, np.unique(np.concatenate([values, *(part.cuts for part in parts)]))


@dataclass(frozen=True, eq=False)
class Pools:
    """A partition's negatives. Pool 2i + 1 is at cut i, and pool 2i lies just below it."""

    pool: Ints
    weight: Floats
    mass: Floats
    squares: float

    @classmethod
    def of(cls, negatives: Ranked, cuts: Floats) -> Self:
        values = negatives.values
        above = np.searchsorted(cuts, values)
        pool = 2 * above + (np.append(cuts, np.nan)[above] == values)
        starts = np.flatnonzero(np.diff(pool, prepend=-1))
        sums = negatives.run_weights(starts), negatives.run_sums(values, starts)
        return cls(pool[starts], *sums, negatives.squares)


def merge_pools(partitions: Iterable[Pools], cuts: Floats) -> Ranked:
    (weight, mass), squares = np.zeros((2, 2 * len(cuts) + 1)), 0.0
    for pools in partitions:
        weight[pools.pool] += pools.weight
        mass[pools.pool] += pools.mass
        squares += pools.squares
    pool = np.flatnonzero(weight)
    edges = np.concatenate([[-np.inf], cuts, [np.inf]])
    low, high = edges[pool // 2], edges[pool // 2 + 1]
    # Rounding must not carry a mean onto a cut, where it would tie with a positive.
    between = np.clip(mass[pool] / weight[pool], np.nextafter(low, high), np.nextafter(high, low))
    return Ranked(np.where(pool % 2, high, between), weight[pool], squares)
