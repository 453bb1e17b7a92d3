import numpy as np
import pytest

from opmetrics.verdict.safeguards.sampling import evenly_spaced


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.91, 0.999, 1])
@pytest.mark.parametrize("most", [7, 200, 10_000])
def test_evenly_spaced_rows_are_every_nth_of_the_chosen(share, most):
    chosen = np.random.default_rng(0).random(5000) < share
    rows = [row for row, is_chosen in enumerate(chosen) if is_chosen]
    assert evenly_spaced(chosen, most).tolist() == rows[:: len(rows) // most + 1]
