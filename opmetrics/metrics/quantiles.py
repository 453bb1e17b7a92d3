"""Quantiles of values that arrive in partitions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from opmetrics.metrics.arrays import Floats

_LEVELS = np.arange(10_001) / 10_000


@dataclass(frozen=True, eq=False)
class Sketch:
    """A partition's values at every hundredth of a percent, and its weight."""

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
    """Exact for one partition, and within a hundredth of a percent in rank for several."""
    parts = [sketch for sketch in sketches if sketch.weight]
    if len(parts) == 1:
        return [float(parts[0].values[round(level * (len(_LEVELS) - 1))]) for level in levels]
    values = np.concatenate([part.values for part in parts])
    weights = np.repeat([part.weight for part in parts], len(_LEVELS))
    return list(map(float, _weighted(values, weights, np.array(levels))))


def _weighted(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """The least value with each share of the weight at or below it. numpy 1.26 takes no weights.

    >>> _weighted(np.array([3.0, 1, 2, 0]), np.array([2.0, 1, 1, 0]), np.array([0, 0.5, 0.6, 1]))
    array([1., 2., 3., 3.])
    """
    counted = np.flatnonzero(weights > 0)
    order = counted[np.argsort(values[counted])]
    below = np.cumsum(weights[order], dtype=np.float64)
    return values[order[np.searchsorted(below / below[-1], levels)]]
