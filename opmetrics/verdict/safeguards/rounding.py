"""Telling scores that were merely rounded, as a CSV file does, from scores that differ."""

import numpy as np

from opmetrics.metrics.arrays import Bools, Floats

_SINGLE_PRECISION = 1e-6
_DECIMALS = range(2, 13)
_LOOKED_AT = 1_000


def agree(one: Floats, other: Floats, relative: float = _SINGLE_PRECISION) -> Bools:
    """Whether each pair differs by no more than a `relative` error and the coarser's rounding."""
    steps = _rounding_step(one), _rounding_step(other)
    # Scores that were rounded alike would be equal, so neighbouring steps are a real difference.
    rounding = 0.0 if steps[0] == steps[1] else max(steps) * 0.5001
    return np.abs(one - other) <= rounding + relative * np.maximum(np.abs(one), np.abs(other))


def _rounding_step(values: Floats) -> float:
    """0.001 for values with three decimals. Fewer than two decimals count as no rounding."""
    head = values[:_LOOKED_AT]
    head = head[np.abs(head) < 1e6]
    for decimals in (1, *_DECIMALS):
        if np.array_equal(head, head.round(decimals)):
            return 10.0**-decimals if decimals in _DECIMALS else 0.0
    return 0.0
