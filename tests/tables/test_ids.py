import numpy as np
import pandas as pd
import pytest

from opmetrics.tables.hashing import LastHashes, stable_hash
from opmetrics.tables.ids import positions


def texts(numbers):
    return pd.Series([f"part-{number}" for number in numbers], dtype="string[pyarrow]")


@pytest.mark.parametrize("bits", [64, 12, 0])
def test_many_text_ids_are_paired_rightly_however_often_their_hashes_collide(bits):
    rng = np.random.default_rng(0)
    ids, among = texts(rng.permutation(110_000)), texts(5000 + rng.permutation(120_000))
    mask = np.uint64(2**64 - 2 ** (64 - bits))
    found = positions(ids, among, [lambda values: stable_hash(values) & mask] * 2)
    place = {text: row for row, text in enumerate(among)}
    assert found.tolist() == [place.get(text, -1) for text in ids]


def test_remembered_hashes_are_never_those_of_other_ids():
    remembering, ids = LastHashes(), texts(range(10))
    for each in (ids, ids, ids[::-1], ids[:5], texts(range(1, 6))):
        assert np.array_equal(remembering(each), stable_hash(each))
