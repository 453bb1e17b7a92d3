import numpy as np
import pytest

from opmetrics.metrics.ordering import sort_with_order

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
