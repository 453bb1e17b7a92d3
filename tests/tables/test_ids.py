import numpy as np
import pandas as pd
import pytest

from opmetrics.tables.ids import LastHashes, positions, share_by_value, stable_hash

MANY = 70_000  # more rows than are hashed at once


def splitmix64(state):
    state = (state + 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def fnv1a(text):
    state = 0xCBF29CE484222325
    for byte in text.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state


def test_many_integers_hash_as_splitmix64():
    ids = range(-5, MANY)
    assert stable_hash(pd.Series(ids)).tolist() == [*map(splitmix64, ids)]


def test_many_texts_of_unequal_length_hash_as_splitmix64_of_fnv1a():
    ids = [*(f"pièce-{number}" for number in range(MANY)), "", "x" * 300]
    assert stable_hash(pd.Series(ids)).tolist() == [splitmix64(fnv1a(text)) for text in ids]


def test_a_share_by_value_keeps_equal_values_together():
    values = np.random.default_rng(0).random(MANY)
    first, second = share_by_value(np.tile(values, 2), 0.1).reshape(2, -1)
    assert np.array_equal(first, second)
    assert first.mean() == pytest.approx(0.1, abs=0.005)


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
