"""No type of cell, and no header, ends in a traceback."""

import io
import re
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from hypothesis import given, settings
from hypothesis import strategies as st

from opmetrics import InputError, Policy
from opmetrics.cli.init.column_guesser import ColumnGuesser
from opmetrics.kinds.lookup import layout_of
from opmetrics.tables.parsing.typed import type_table
from opmetrics.tables.reader import read_raw_tables
from tests.support.data import fixed

ROWS = 3
KEYS = ["id", "label", "score", "split", "entity", "time", "weight"]
LAYOUT = layout_of(Policy.model_validate(fixed(0.5, columns={key: key for key in KEYS})))


def cells(values, kind):
    filled = st.lists(values, min_size=ROWS, max_size=ROWS)
    gappy = st.lists(values | st.none(), min_size=ROWS, max_size=ROWS)
    return (filled | gappy).map(lambda drawn: pa.array(drawn, kind))


def whole(bits):
    edges = [0, 1, -1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))]
    return cells(st.sampled_from(edges) | st.integers(*sorted(edges[3:])), f"int{bits}")


def viewed(arrays, *kinds):
    return st.builds(lambda array, kind: array.view(kind), arrays, st.sampled_from(kinds))


UNITS = ("s", "ms", "us", "ns")
TEXT = st.text(max_size=4) | st.sampled_from(
    ["1", "0,5", "test", "[1]", "[0.5, 0.5]", "{}", "2026-03-04", "9999-12-31 23:00-05:00", "1e999"]
)
BYTES = cells(st.binary(max_size=3) | st.binary(min_size=16, max_size=16), pa.binary())
LEAVES = st.one_of(
    st.just(pa.nulls(ROWS)),
    cells(st.booleans(), pa.bool_()),
    viewed(whole(8), pa.int8(), pa.uint8()),
    viewed(whole(16), pa.int16(), pa.float16()),
    viewed(whole(32), pa.int32(), pa.float32(), pa.date32(), pa.time32("s")),
    viewed(whole(64), pa.int64(), pa.uint64(), pa.date64(), pa.time64("ns"), pa.binary(8)),
    viewed(whole(64), *map(pa.duration, UNITS)),
    viewed(
        whole(64) | cells(st.sampled_from([0, 253_402_300_799, -62_135_596_800]), pa.int64()),
        *(pa.timestamp(u, zone) for u in UNITS for zone in (None, "Asia/Tokyo", "-05:00", "Mars")),
    ),
    cells(st.floats() | st.sampled_from([0.0, 0.5, 1.0]), pa.float64()),
    cells(st.integers(-(10**37), 10**37).map(Decimal), pa.decimal256(50, 10)),
    cells(st.just((1, 2, 3)), pa.month_day_nano_interval()),
    *(cells(TEXT, kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    viewed(BYTES, pa.binary(), pa.string()),
)
ZEROS, RANGE = pa.array([0] * ROWS, pa.int8()), pa.array(range(ROWS), pa.int32())


NESTINGS = [
    lambda a: pa.ListArray.from_arrays([0, 1, 2, 3], a),
    lambda a: pa.ListArray.from_arrays([0, None, 1, 3], a),
    lambda a: pa.LargeListArray.from_arrays([0, 2, 2, 3], a),
    lambda a: pa.ListViewArray.from_arrays(RANGE, [1] * ROWS, a),
    lambda a: pa.FixedSizeListArray.from_arrays(pa.concat_arrays([a, a]), 2),
    lambda a: pa.StructArray.from_arrays([ZEROS, a], ["type", "values"]),
    lambda a: pa.StructArray.from_arrays(
        [RANGE, RANGE, a, a], ["type", "size", "indices", "values"]
    ),
    lambda a: pa.MapArray.from_arrays([0, 1, 2, 3], ["a", "b", "c"], a),
    lambda a: pa.DictionaryArray.from_arrays(pa.array([2, 0, None]), a),
    lambda a: pa.DictionaryArray.from_arrays(RANGE, a),
    lambda a: pa.RunEndEncodedArray.from_arrays([1, 2, 3], a),
    lambda a: pa.UnionArray.from_dense(ZEROS, RANGE, [a]),
    lambda a: pa.ExtensionArray.from_storage(Own(a.type), a),
]


class Own(pa.ExtensionType):
    def __init__(self, storage):
        super().__init__(storage, "tests.own")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        return cls(storage)


def handed_over(table, way, path):
    """The table by that way if its writer can, and else as it is."""
    if way == "pandas" and re.search("run_end|extension", str(table.schema.types[0])):
        return table  # Arrow aborts the process if these hold an extreme time with a zone
    with suppress(pa.ArrowException, ValueError, TypeError, LookupError, ArithmeticError):
        if way == "parquet":
            pyarrow.parquet.write_table(table, file := io.BytesIO())
            path.write_bytes(file.getvalue())
            return path
        if way != "arrow":
            return table.to_pandas(types_mapper=pd.ArrowDtype if way == "arrow dtypes" else None)
    return table


@settings(max_examples=40)
@given(
    LEAVES,
    st.lists(st.sampled_from(NESTINGS), max_size=2),
    st.sampled_from(["arrow", "parquet", "pandas", "arrow dtypes"]),
    st.sampled_from([KEYS, None]),
)
def test_any_type_is_read_or_refused_in_every_role(tmp_path, column, nestings, way, wanted):
    for nest in nestings:
        with suppress(pa.ArrowException):  # Arrow does not nest every type in every other
            column = nest(column)
    source = handed_over(pa.table(dict.fromkeys(KEYS, column)), way, tmp_path / "t.parquet")
    with suppress(InputError):
        [raw_table] = read_raw_tables(source, wanted, "t")
        assert raw_table.take(np.arange(ROWS) > 0).origin.rows == ROWS - 1
        typed = type_table(raw_table, LAYOUT.columns(champion=False), LAYOUT)
        assert len(typed.table.frame) == ROWS
        for key in set(KEYS) - typed.faulty:
            assert typed.table.frame[key].notna().all()


NAMES = st.sampled_from([*KEYS[:3], "Score", " ", "", None, 0, 1.5, b"id", pd.Timestamp(0), "\0"])


@settings(max_examples=50)
@given(st.lists(NAMES, max_size=4) | st.lists(st.tuples(NAMES, NAMES), min_size=1), NAMES, NAMES)
def test_any_headers_are_read_or_refused(headers, outer, inner):
    index = pd.MultiIndex.from_arrays([[1, 2], [3, 4]], names=[outer, inner])
    frame = pd.DataFrame(0.5, index, pd.Index(headers))
    with suppress(InputError):
        [raw_table] = read_raw_tables(frame, KEYS, "t")
        assert type_table(raw_table, LAYOUT.columns(champion=False), LAYOUT).problems
        guesser = ColumnGuesser.of(frame)
        assert set(guesser.candidates("score")) <= set(guesser.headers)
