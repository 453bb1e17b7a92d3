"""Minimising a cost over more candidates than there is time to try."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from opmetrics.metrics.arrays import Floats


def cheapest(
    candidates: Floats, cost: Callable[[list[float]], Iterable[float]], tries: int
) -> float | None:
    """The ascending candidate of least finite cost, and of equals the highest.

    Up to `tries` candidates are all tried. Of more, that many are tried at even steps, then as
    many again around the best, and so on. `cost` is given one round at a time, ascending.
    """
    costs: dict[int, float] = {}
    low, high = 0, len(candidates) - 1
    while True:
        tried = np.unique(np.linspace(low, high, tries).round().astype(int)).tolist()
        if tried := [i for i in tried if i not in costs]:
            costs.update(zip(tried, cost(candidates[tried].tolist()), strict=True))
        best = min(costs, key=lambda i: (costs[i], -i))
        if high - low < tries or costs[best] == math.inf:
            return None if costs[best] == math.inf else float(candidates[best])
        step = math.ceil((high - low) / (tries - 1))
        low, high = max(best - step, 0), min(best + step, len(candidates) - 1)
