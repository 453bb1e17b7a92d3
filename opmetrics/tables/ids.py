"""Finding repeated ids, and one table's ids in another's."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from opmetrics.metrics.arrays import Ints
from opmetrics.tables.hashing import text_hash


def repeated_rows(ids: "pd.Series[Any]") -> Ints:
    """The rows whose id is also on another row."""
    keys = ids.to_numpy() if ids.dtype.kind == "i" else text_hash(ids)
    if (keys[1:] > keys[:-1]).all():
        return np.array([], dtype=np.intp)
    ordered = np.sort(keys)
    suspects = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    return suspects[ids.iloc[suspects].duplicated(keep=False).to_numpy()]


def positions(ids: "pd.Series[Any]", among: "pd.Series[Any]") -> Ints:
    """Where each of `ids` is in `among`, or -1."""
    if ids.dtype != among.dtype:
        ids, among = ids.astype("str"), among.astype("str")
    found = pc.index_in(pa.array(ids), value_set=pa.array(among))
    return np.asarray(pc.fill_null(found, -1))


def examples(values: "pd.Series[Any]") -> str:
    """The first few distinct values, for a message."""
    distinct = values.head(1000).drop_duplicates()
    return ", ".join(f'"{value}"' for value in distinct.head(3)) + (
        ", ..." if len(distinct) > 3 else ""
    )
