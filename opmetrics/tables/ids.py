"""Hashes ids, finds repeated ids, and looks up the ids of one table in another.

The hash must never change, since it decides which rows are test rows.
An integer, or text that spells one, hashes as SplitMix64 of its value. Other text hashes as
SplitMix64 of its FNV-1a. So 7 in Parquet and "7" in a CSV fall in the same half.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opmetrics.metrics.arrays import ROWS_AT_ONCE, Bools, Floats, Ints, blocks
from opmetrics.metrics.ranked import count_below, sort_by_leading_bits
from opmetrics.tables.parsing.cells import whole_numbers

Hashes = NDArray[np.uint64]
Hash = Callable[["pd.Series[Any]"], Hashes]

_MANY = 100_000
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # as a fraction of 2 ** 64


def stable_hash(values: "pd.Series[Any]") -> Hashes:
    """64 bits for each integer, text or category."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return stable_hash(pd.Series(values.cat.categories))[values.cat.codes.to_numpy()]
    if values.dtype.kind == "i":
        return _mix(values.to_numpy().astype(np.uint64))
    seeds = text_hash(values)
    whole = whole_numbers(values)
    seeds[whole] = values[whole].astype("int64[pyarrow]").to_numpy(np.int64).astype(np.uint64)
    return _mix(seeds)


class LastHashes:
    """`stable_hash`, which remembers its last answer. A table's ids are hashed for three checks."""

    def __init__(self) -> None:
        self._last: tuple[pd.Series[Any], Hashes] | None = None

    def __call__(self, values: "pd.Series[Any]") -> Hashes:
        if self._last is None or not self._last[0].equals(values):
            self._last = values, stable_hash(values)
        return self._last[1]


def text_hash(values: "pd.Series[str]") -> Hashes:
    """FNV-1a of each text's UTF-8 bytes."""
    hashes = np.full(len(values), 0xCBF29CE484222325, dtype=np.uint64)
    done = 0
    for chunk in pa.chunked_array(pa.array(values, pa.large_string())).chunks:
        _, offset_buffer, byte_buffer = chunk.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64)[chunk.offset :][: len(chunk) + 1]
        data = np.frombuffer(byte_buffer or b"", np.uint8)
        for start in range(0, len(chunk), ROWS_AT_ONCE):
            edges = offsets[start : start + ROWS_AT_ONCE + 1]
            _absorb(hashes[done + start :][: len(edges) - 1], data, edges[:-1], np.diff(edges))
        done += len(chunk)
    return hashes


def _absorb(
    hashes: Hashes, data: NDArray[np.uint8], starts: NDArray[np.int64], lengths: NDArray[np.int64]
) -> None:
    shortest, longer = lengths.min(), np.arange(len(lengths))
    for position in range(shortest):
        hashes ^= data[position:].take(starts)
        hashes *= _FNV_PRIME
    for position in range(shortest, lengths.max()):
        # One long text must not cost a pass over all rows for each byte.
        longer = longer[lengths[longer] > position]
        hashes[longer] = (hashes[longer] ^ data[starts[longer] + position]) * _FNV_PRIME


def _mix(states: Hashes) -> Hashes:
    """SplitMix64 of each state, in place."""
    for rows in blocks(len(states)):
        state = states[rows]
        state += _GOLDEN_RATIO
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return states


def value_hash(values: Floats) -> Hashes:
    """64 bits for each float."""
    return _mix(np.array(values, dtype=np.float64).view(np.uint64))


def share_by_value(values: Floats, share: float) -> Bools:
    """Choose about `share` of the distinct values, with all the rows that have each."""
    chosen = np.ones(len(values), dtype=bool)
    if share >= 1:
        return chosen
    bits, limit = np.ascontiguousarray(values).view(np.uint64), np.uint64(share * 2.0**64)
    for rows in blocks(len(bits)):
        # One multiplication spreads the bits well enough for a sample, and is far quicker.
        chosen[rows] = bits[rows] * _GOLDEN_RATIO - np.uint64(1) < limit
    return chosen


def repeated_rows(ids: "pd.Series[Any]", hashed: Hash = stable_hash) -> Ints:
    """The rows whose id is also on another row."""
    keys = ids.to_numpy() if ids.dtype.kind == "i" else hashed(ids)
    if (keys[1:] > keys[:-1]).all():
        return np.array([], dtype=np.intp)
    ordered = np.sort(keys)
    suspects = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    return suspects[ids.iloc[suspects].duplicated(keep=False).to_numpy()]


def positions(
    ids: "pd.Series[Any]",
    among: "pd.Series[Any]",
    hashed: tuple[Hash, Hash] = (stable_hash, stable_hash),
) -> Ints:
    """Where each of `ids` is in `among`, or -1."""
    if ids.dtype != among.dtype:
        ids, among = ids.astype("str"), among.astype("str")
    if ids.dtype.kind == "i" or min(len(ids), len(among)) < _MANY:
        return _joined(ids, among)
    return _merged_by_hash(ids, among, (hashed[0](ids), hashed[1](among)))


def _joined(ids: "pd.Series[Any]", among: "pd.Series[Any]") -> Ints:
    if not (len(ids) and len(among)):  # in pandas 2, an empty column of text has no type for Arrow
        return np.full(len(ids), -1)
    found = pc.index_in(pa.array(ids), value_set=pa.array(among))
    return np.asarray(pc.fill_null(found, -1))


def _merged_by_hash(
    ids: "pd.Series[str]", among: "pd.Series[str]", hashes: tuple[Hashes, Hashes]
) -> Ints:
    """`positions` for many text ids. Sorting by hash is quicker than a large hash table.

    Each match is then checked on the texts themselves, since two may share a hash.
    """
    dropped = max(len(ids), len(among)).bit_length()
    (keys, rows), (among_keys, among_rows) = (
        sort_by_leading_bits(each.copy(), dropped) for each in hashes
    )
    at = count_below(among_keys, keys).clip(max=len(among) - 1)
    found = np.empty(len(ids), dtype=np.intp)
    found[rows] = among_rows[at]
    texts, among_texts = (pa.array(each, pa.large_string()) for each in (ids, among))
    wrong = np.flatnonzero(pc.not_equal(texts, among_texts.take(found)))
    if len(wrong):
        shared = among_keys[1:] == among_keys[:-1]
        suspects = np.sort(among_rows[np.append(shared, False) | np.append(False, shared)])
        found[wrong] = np.append(suspects, -1)[_joined(ids.iloc[wrong], among.iloc[suspects])]
    return found


def examples(values: "pd.Series[Any]") -> str:
    """The first few distinct values, for a message."""
    distinct = values.head(1000).drop_duplicates()
    return ", ".join(f'"{value}"' for value in distinct.head(3)) + (
        ", ..." if len(distinct) > 3 else ""
    )
