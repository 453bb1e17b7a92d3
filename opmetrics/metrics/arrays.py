"""The array types of the package, and the checks that turn a caller's input into them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opmetrics.errors import InputError

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]

ROWS_AT_ONCE = 1 << 15


def blocks(count: int) -> Iterator[slice]:
    """Slices of a long array. Work on each stays in the processor's cache, and needs no memory."""
    return (slice(start, start + ROWS_AT_ONCE) for start in range(0, count, ROWS_AT_ONCE))


def as_floats(values: ArrayLike, name: str) -> Floats:
    """`values` as float64, in which every comparison with a threshold is made."""
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None


def as_finite(values: ArrayLike, name: str) -> Floats:
    """`values` as float64, refusing NaN and infinity."""
    array = as_floats(values, name)
    refuse_where(~np.isfinite(array), array, name, "is not a finite number")
    return array


def as_labels(y_true: ArrayLike) -> Bools:
    """Labels as booleans, refusing anything but 0 and 1."""
    array = np.asarray(y_true)
    if array.dtype == np.bool_:
        return array
    if array.dtype.kind not in "iuf":
        array = as_floats(array, "y_true")
    positive: Bools = array == 1
    if np.count_nonzero(array) != np.count_nonzero(positive):
        refuse_where(~positive & (array != 0), array, "y_true", "is neither 0 nor 1")
    return positive


def as_weights(sample_weight: ArrayLike) -> Floats:
    """Weights as float64, refusing negative ones and a total of zero."""
    weight = as_finite(sample_weight, "sample_weight")
    refuse_where(weight < 0, weight, "sample_weight", "is negative")
    if not weight.any():
        raise InputError("sample_weight is 0 everywhere. Give at least one row a weight.")
    return weight


def refuse_where(bad: Bools, values: NDArray[Any], name: str, rule: str) -> None:
    """Raise an `InputError` that names the first bad element, if there is one."""
    if bad.any():
        first = int(np.argmax(bad))
        raise InputError(
            f"{name}[{first}]: {values.flat[first]} {rule} "
            f"({np.count_nonzero(bad):,} of {bad.size:,} values). Correct it at its source."
        )


def ratio(numerator: float, denominator: float) -> float:
    """The quotient, or NaN where it is undefined."""
    return numerator / denominator if denominator else float("nan")
