"""Finding the exact float at which a rising function reaches a level."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opmetrics.metrics.arrays import Bools, Floats


def lowest_float(holds: Callable[[Floats], Bools], low: ArrayLike, high: ArrayLike) -> Floats:
    """For each pair of ends, the lowest float that passes `holds`; `inf` if even `high` fails.

    Every float between that one and `high` must pass too.

    >>> lowest_float(lambda x: x >= [0.3, -1, 9], [0, 0, 0], [1, 1, 1]).tolist()
    [0.3, 0.0, inf]
    """
    low, high = np.array(low, np.float64, ndmin=1), np.array(high, np.float64, ndmin=1)
    below, above = _ordinals(low), _ordinals(high)
    while (is_open := above - 1 > below).any():
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        passes = holds(_floats(middle))
        below = np.where(is_open & ~passes, middle, below)
        above = np.where(is_open & passes, middle, above)
    return np.where(holds(low), low, np.where(holds(high), _floats(above), np.inf))


def _ordinals(values: Floats) -> NDArray[np.int64]:
    """The position of each float among all floats, so that neighbours differ by 1."""
    magnitudes = np.abs(values).view(np.int64)
    return np.where(values < 0, -magnitudes, magnitudes)


def _floats(ordinals: NDArray[np.int64]) -> Floats:
    return np.copysign(np.abs(ordinals).view(np.float64), ordinals)
