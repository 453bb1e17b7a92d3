"""Finding repeated ids, and one table's ids in another's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from opmetrics.metrics.arrays import Ints
from opmetrics.metrics.ranked import count_below, sort_by_leading_bits
from opmetrics.tables.hashing import Hashes, stable_hash

Hash = Callable[["pd.Series[Any]"], Hashes]

_MANY = 100_000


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
    found = pc.index_in(pa.array(ids), value_set=pa.array(among))
    return np.asarray(pc.fill_null(found, -1))


def _merged_by_hash(
    ids: "pd.Series[str]", among: "pd.Series[str]", hashes: tuple[Hashes, Hashes]
) -> Ints:
    """Sorting both by a hash is quicker than a table of millions of texts, which no cache holds.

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
