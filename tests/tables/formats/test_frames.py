"""Tables as pandas, Polars, Arrow and DuckDB hand them over, and as they write them."""

import uuid

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from opmetrics import evaluate
from opmetrics.tables.reader import read_raw_tables
from tests.support.data import fixed, simulated
from tests.support.reading import problems, typed

ROWS = simulated(1, rows=200).assign(id=lambda rows: 10 + 3 * rows.id)
ARROW = pa.Table.from_pandas(ROWS, preserve_index=False)
POLARS = pl.from_arrow(ARROW)
RIGHT = typed(ROWS).sha256


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


FRAMES = {
    "polars": lambda: POLARS,
    "lazy polars": POLARS.lazy,
    "polars' own types": lambda: POLARS.with_columns(
        pl.col("split").cast(pl.Enum(["test", "calibration"])),
        pl.col("label").cast(pl.Boolean),
        pl.Series("id", ROWS["id"].tolist(), pl.Object),
        pl.lit(1).alias("^.*$"),
    ),
    "an unused column that cannot be computed": lambda: POLARS.lazy().with_columns(
        pl.col("split").cast(pl.Int8).alias("unused")
    ),
    "arrow": lambda: ARROW,
    "an arrow stream": lambda: ARROW.to_reader(max_chunksize=64),
    "duckdb": lambda: duckdb.from_arrow(ARROW),
    "pandas with arrow's types": lambda: ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas with nullable types": ROWS.convert_dtypes,
    "ids as arrow floats": lambda: ROWS.astype({"id": "float64[pyarrow]"}),
    "ids as bytes": lambda: ROWS.assign(id=[str(each).encode() for each in ROWS["id"]]),
    "an unused list column": lambda: ROWS.assign(embedding=[[0.5] * 3] * 200),
    "headers of two levels": lambda: ROWS.set_axis(
        pd.MultiIndex.from_product([ROWS.columns, [""]]), axis="columns"
    ),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_any_frame_is_the_same_table(frame):
    assert typed(FRAMES[frame]()).sha256 == RIGHT


def test_two_libraries_frames_are_evaluated_together():
    found = evaluate(fixed(0.5), POLARS.lazy(), ARROW.to_reader(), validate=False)
    assert found.comparison == evaluate(fixed(0.5), ROWS, ROWS, validate=False).comparison


def as_stream(path):
    with pa.ipc.new_stream(path, ARROW.schema) as writer:
        writer.write_table(ARROW, max_chunksize=64)


INDEXED = ROWS.drop(columns="id").set_axis(pd.RangeIndex(10, 610, 3, name="id"))
WRITERS = {
    "polars.parquet": POLARS.write_parquet,
    "polars.csv": POLARS.write_csv,
    "polars.ndjson": POLARS.write_ndjson,
    "polars.json": POLARS.write_json,
    "polars.arrow": lambda path: POLARS.write_ipc(path, compression="zstd"),
    "duckdb.parquet": lambda path: duckdb.from_arrow(ARROW).write_parquet(path),
    "pandas.feather": ROWS.to_feather,
    "stream.arrows": as_stream,
    "index.parquet": INDEXED.to_parquet,
    "index.feather": lambda path: pyarrow.feather.write_feather(INDEXED, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_any_writers_file_is_the_same_table(name):
    WRITERS[name](name)
    assert typed(name).sha256 == RIGHT


def test_an_index_that_pandas_stored_as_a_range_gives_the_same_split_when_streamed():
    INDEXED.drop(columns="split").to_parquet("t.parquet", row_group_size=30)
    assert pyarrow.parquet.read_schema("t.parquet").names == ["label", "score"]
    streamed = evaluate(fixed(0.1, scale={"partition_rows": 70}), "t.parquet", validate=False)
    whole = evaluate(fixed(0.1), ROWS.drop(columns="split"), validate=False)
    assert streamed.challenger.metrics == pytest.approx(whole.challenger.metrics, rel=1e-2)
    assert streamed.data.test_rows == whole.data.test_rows


def test_a_range_that_no_longer_fits_the_rows_gives_no_ids():
    [raw_table] = read_raw_tables(pa.table(INDEXED).slice(5), None, "t")
    assert raw_table.headers == ("label", "score", "split")


@pytest.mark.parametrize("kind", [pa.binary(16), pa.binary()])
def test_a_binary_id_is_the_uuid_that_it_holds(kind):
    ids = [uuid.uuid5(uuid.NAMESPACE_OID, str(each)) for each in range(200)]
    binary = ARROW.set_column(0, "id", pa.array([each.bytes for each in ids], kind))
    assert typed(binary).sha256 == typed(ROWS.assign(id=list(map(str, ids)))).sha256


def test_a_header_of_two_levels_is_named_by_both():
    rows = pd.DataFrame({("label", ""): [0, 1], ("new", "score"): [0.1, 0.9]})
    assert "set columns.score to one of: label, new_score" in problems(rows)[0]
    assert typed(rows, columns={"score": "new_score"}).frame["score"].tolist() == [0.1, 0.9]


def test_a_stream_that_stops_between_two_batches_is_not_a_shorter_table(tmp_path):
    as_stream("t.arrows")
    (tmp_path / "t.arrows").write_bytes((tmp_path / "t.arrows").read_bytes()[:-8])
    assert "is not a whole Arrow file" in problems("t.arrows")[0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([0.1, 0.9], "or a URI, not a builtins.list"),
        (ARROW["score"], "cannot be read as a table"),
        (POLARS.lazy().select("absent"), "cannot be read as a table"),
    ],
)
def test_what_is_no_table(source, message):
    assert message in problems(source)[0]


@pytest.mark.parametrize("source", ["parts", "parts/*.{suffix}"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_each_format_as_a_folder_and_as_a_glob(tmp_path, suffix, source):
    rows = ROWS.round(6)
    (tmp_path / "parts").mkdir()
    for name, part in (("a", rows[:100]), ("b", rows[100:])):
        if suffix == "jsonl":
            part.to_json(f"parts/{name}.jsonl", orient="records", lines=True)
        else:
            write = getattr(part, f"to_{suffix.replace('xlsx', 'excel')}")
            write(f"parts/{name}.{suffix}", index=False)
    assert typed(source.format(suffix=suffix)).sha256 == typed(rows).sha256
