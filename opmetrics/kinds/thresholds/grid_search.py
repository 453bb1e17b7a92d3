"""Minimising a cost over more candidates than there is time to try."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from opmetrics.metrics.arrays import Floats


def cheapest(
    candidates: Floats, cost: Callable[[list[float]], Iterable[float]], tries: int
) -> float | None:
    """The cheapest of the ascending candidates, the highest on a tie; None if no cost is finite.

    If there are more than `tries`, that many are tried at even steps, then as many again around
    the best, and so on. `cost` is given the candidates of one round at a time, ascending.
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
