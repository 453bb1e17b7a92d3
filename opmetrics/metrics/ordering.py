"""Sorting that keeps each row's position, several times faster than `np.argsort`, and searching.

numpy sorts plain integers with vector instructions. So a row's position is packed into the low bits
of its key, and only the few rows whose keys then tie need more work.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opmetrics.metrics.arrays import Floats, Ints

Keys = NDArray[np.uint64]

_FEW = 1 << 12
_KEYS_AT_ONCE = 1 << 10
_SIGN = np.uint64(1 << 63)


def sort_by_leading_bits(keys: Keys, dropped: int) -> tuple[Keys, Ints]:
    """The keys without their lowest `dropped` bits, ascending, and the position of each.

    `keys` is used up, and may have at most `2 ** dropped` entries. Ties keep their order.
    """
    low = np.uint64((1 << dropped) - 1)
    keys &= ~low
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    positions = (keys & low).view(np.int64)
    keys &= ~low
    return keys, positions


def count_below(values: NDArray[Any], keys: NDArray[Any]) -> Ints:
    """How many of the values are less than each key, where both are ascending.

    This is `np.searchsorted`, but each block of keys searches only the values that it spans.

    >>> count_below(np.array([1, 2, 2, 5]), np.array([2, 3, 9]))
    array([1, 3, 4])
    """
    counts = np.empty(len(keys), dtype=np.intp)
    edges = [*values.searchsorted(keys[::_KEYS_AT_ONCE]), len(values)]
    for number, (low, high) in enumerate(pairwise(edges)):
        block = slice(number * _KEYS_AT_ONCE, (number + 1) * _KEYS_AT_ONCE)
        counts[block] = low + values[low:high].searchsorted(keys[block])
    return counts


def sort_with_order(values: Floats) -> tuple[Floats, Ints]:
    """Finite values in ascending order, and the position that each had.

    >>> sort_with_order(np.array([0.5, -2.0, 0.25]))
    (array([-2.  ,  0.25,  0.5 ]), array([1, 2, 0]))
    """
    if len(values) < _FEW:
        return np.sort(values), np.argsort(values)
    bits = np.ascontiguousarray(values, dtype=np.float64).view(np.int64)
    keys = (bits >> 63).view(np.uint64)  # so that the integers ascend as the floats do
    keys |= _SIGN
    keys ^= bits.view(np.uint64)
    keys, order = sort_by_leading_bits(keys, len(values).bit_length())
    ordered = values.take(order)
    if (ordered[1:] < ordered[:-1]).any():
        ties = keys[1:] == keys[:-1]
        tied = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
        mended = tied[np.argsort(ordered[tied])]
        ordered[tied], order[tied] = ordered[mended], order[mended]
    return ordered, order
