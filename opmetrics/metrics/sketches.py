"""Small summaries of partitions, which merge into the quantiles or the curve of a whole table.

For a curve, every positive is kept, and the negatives between two neighbouring cuts are pooled
into their weighted mean. Each positive's score is a cut, so AUROC, average precision and the
cheapest threshold are exact. Further cuts, finest among the top negatives, keep the rest close.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from opmetrics.metrics.arrays import Bools, Floats, Ints
from opmetrics.metrics.ranked import Ranked, class_of

_LEVELS = np.arange(10_001) / 10_000
_CUTS = 1_000  # from each partition: this many evenly in rank, and as many by ratio from the top


@dataclass(frozen=True, eq=False)
class Sketch:
    """A partition's quantiles in steps of 0.01%, and its total weight."""

    values: Floats
    weight: float

    @classmethod
    def of(cls, values: Floats, weight: Floats | None) -> Self:
        total = len(values) if weight is None else float(weight.sum())
        if not total:
            return cls(np.array([]), 0.0)
        if weight is None:
            positions = _LEVELS * (len(values) - 1)
            return cls(np.interp(positions, np.arange(len(values)), np.sort(values)), total)
        return cls(_weighted(values, weight, _LEVELS), total)


def quantiles(sketches: Iterable[Sketch], levels: Sequence[float]) -> list[float]:
    """The quantiles at `levels`: exact for one partition, and within 0.01% in rank for several."""
    parts = [sketch for sketch in sketches if sketch.weight]
    if len(parts) == 1:
        return [float(parts[0].values[round(level * (len(_LEVELS) - 1))]) for level in levels]
    values = np.concatenate([part.values for part in parts])
    weights = np.repeat([part.weight for part in parts], len(_LEVELS))
    return list(map(float, _weighted(values, weights, np.array(levels))))


def _weighted(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """Weighted quantiles. `np.quantile` takes no weights in numpy 1.26.

    >>> _weighted(np.array([3.0, 1, 2, 0]), np.array([2.0, 1, 1, 0]), np.array([0, 0.5, 0.6, 1]))
    array([1., 2., 3., 3.])
    """
    counted = np.flatnonzero(weights > 0)
    order = counted[np.argsort(values[counted])]
    below = np.cumsum(weights[order], dtype=np.float64)
    return values[order[np.searchsorted(below / below[-1], levels)]]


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
    """Merge the positives and the cuts of all partitions."""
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
