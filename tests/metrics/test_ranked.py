import numpy as np
import pytest

from opmetrics.metrics.ranked import count_below, sort_with_order

ROWS = 20_000
VALUES = {
    "spread": lambda rng: rng.normal(size=ROWS) * 10.0 ** rng.integers(-300, 300, ROWS),
    "ties": lambda rng: rng.integers(-3, 4, ROWS) / 3,
    "both zeros": lambda rng: rng.choice([-0.0, 0.0, 5e-324, -5e-324], ROWS),
    "last bits alone": lambda rng: rng.choice([-1, 1], ROWS) + rng.integers(0, 99, ROWS) * 2.0**-52,
    "every other row": lambda rng: rng.random(2 * ROWS)[::2],
}


@pytest.mark.parametrize("name", VALUES)
def test_it_sorts_as_numpy_does_and_says_where_each_value_was(name):
    values = VALUES[name](np.random.default_rng(0))
    before = values.copy()
    ordered, order = sort_with_order(values)
    assert np.array_equal(ordered, np.sort(before)) and np.array_equal(before[order], ordered)
    assert np.array_equal(np.sort(order), np.arange(ROWS)) and np.array_equal(values, before)


@pytest.mark.parametrize("sizes", [(0, 5), (5, 0), (10, 5000), (5000, 2048), (5000, 2049)])
@pytest.mark.parametrize("distinct", [3, 10_000])
def test_the_count_below_each_key_is_numpys(sizes, distinct):
    rng = np.random.default_rng(0)
    values, keys = (np.sort(rng.integers(distinct, size=size)) for size in sizes)
    assert np.array_equal(count_below(values, keys), np.searchsorted(values, keys))
