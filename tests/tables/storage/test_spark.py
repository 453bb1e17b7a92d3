"""The sink of a Spark stream, and Spark's DataFrames."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from opmetrics import Policy, evaluate
from opmetrics.tables.storage.locator import Locator
from tests.support.data import fixed, simulated
from tests.support.reading import problems, typed
from tests.support.stacks import spark_session

ROWS = simulated(1, rows=4_000)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_id(source):
    return typed(source).frame.sort_values("id").to_dict("list")


@pytest.fixture
def sink():
    """Three batches that were copied here from S3, and a fourth that was never committed."""
    log, entries = Path("out/version=7/_spark_metadata"), []
    log.mkdir(parents=True)
    for day in range(4):
        (file := log.parent / f"day={day}/part 0.parquet").parent.mkdir()
        ROWS[day * 1000 : (day + 1) * 1000].to_parquet(file)
        shutil.copy(file, file.with_name("failed.parquet"))
        path = f"s3a://lake/version=7/day={day}/part%200.parquet"
        entries.append(json.dumps({"path": path, "size": file.stat().st_size, "action": "add"}))
    for name, listed in {"0": [0], "1.compact": [0, 1], "2": [2], ".3.tmp": [3]}.items():
        (log / name).write_text("\n".join(["v1", *(entries[at] for at in listed)]))
    return log


@pytest.mark.parametrize(
    ("path", "rows"),
    [("", ROWS[:3000]), ("/**/*.parquet", ROWS[:3000]), ("/day=2", ROWS[2000:3000])],
)
def test_only_the_committed_files_of_a_sink_are_read(sink, path, rows):
    assert by_id(f"out/version=7{path}") == by_id(rows)


def test_the_last_batch_of_a_sink_is_a_committed_one(sink):
    policy = Policy.model_validate(fixed(0.5, predictions="out/version={version}/day={batch}"))
    assert Locator(policy).choose_batch(7, None) == "2"
    assert "has no files" in problems("out/version=7/day=3")[0]


def test_a_folder_above_a_sink_is_refused(sink):
    assert "out/version=7: is the sink of a Spark stream" in problems("out")[0]


def test_a_committed_file_is_never_done_without(sink):
    Path("out/version=7/day=1/part 0.parquet").unlink()
    assert "no such file" in problems("out/version=7")[0]


@pytest.mark.parametrize("text", ["", "v2", 'v1\n{"path": "a', "v1\n[]"])
def test_a_damaged_log_is_refused(sink, text):
    (sink / "2").write_text(text)
    assert "_spark_metadata/2 is damaged" in problems("out/version=7")[0]


def test_a_log_with_a_gap_is_refused(sink):
    (sink / "1.compact").unlink()
    assert "_spark_metadata/1 is missing" in problems("out/version=7")[0]


@pytest.fixture(scope="module")
def spark():
    with spark_session() as session:
        yield session


@pytest.mark.stack
@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_a_real_sink_is_read_as_spark_reads_it(spark, tmp_path, kind):
    rows, out = ROWS.assign(site=["a b", "x[1]:%"] * 2000), str(tmp_path / "the sink")
    Path("in").mkdir()
    for batch in range(4):
        rows[batch * 1000 : (batch + 1) * 1000].to_parquet(f"in/{batch}.parquet", index=False)
    spark.conf.set("spark.sql.streaming.fileSink.log.compactInterval", "3")
    source = spark.readStream.schema(spark.createDataFrame(rows).schema)
    stream = source.option("maxFilesPerTrigger", 1).parquet(str(tmp_path / "in")).writeStream
    stream = stream.option("checkpointLocation", str(tmp_path / "state")).partitionBy("site")
    stream.format(kind).trigger(availableNow=True).start(out).awaitTermination()
    assert Path(out, "_spark_metadata/2.compact").exists()
    for file in list(Path(out).glob("site=*/part-*")):
        shutil.copy(file, file.with_name(file.name.replace("part-0", "part-9")))
    assert by_id(out) == by_id(spark.read.format(kind).load(out).toPandas()) == by_id(ROWS)
    assert by_id(f"{out}/site=x%5B1%5D%3A%25") == by_id(ROWS[1::2])


@pytest.mark.stack
def test_a_dataframe_with_timestamps_is_read_whether_they_are_used_or_not(spark):
    times = pd.date_range("2026-03-04", periods=len(ROWS), freq="h", tz="Asia/Tokyo")
    rows = ROWS.assign(at=times, **{"a.`b`": ROWS.score})
    frame = spark.createDataFrame(rows).repartition(3)
    assert by_id(frame) == by_id(ROWS)
    found = typed(frame, columns={"time": "at", "score": "a.`b`"}).frame.sort_values("id")
    right = typed(rows, columns={"time": "at"}).frame
    assert found.to_dict("list") == right.to_dict("list")
    assert evaluate(fixed(0.5), frame).data.tables["challenger"].rows == len(ROWS)


@pytest.mark.stack
def test_the_vectors_of_spark_ml_in_a_dataframe_and_in_parquet(spark, tmp_path):
    from pyspark.ml.linalg import Vectors

    scores = [Vectors.dense(0.75, 0.25), Vectors.sparse(2, {1: 1}), Vectors.sparse(2, {0: 1})]
    frame = spark.createDataFrame(zip(range(3), [0, 1, 0], scores, strict=True), list(ROWS)[:3])
    frame.write.parquet(str(tmp_path / "out"))
    assert by_id(frame)["score"] == by_id("out")["score"] == [0.25, 1, 0]


@pytest.mark.stack
def test_a_query_of_spark_that_fails_is_bad_input(spark):
    frame = spark.range(3).selectExpr("id", "1 AS label", "raise_error('no score') AS score")
    assert "cannot be read as a table" in problems(frame)[0]


@pytest.mark.stack
def test_pyspark_without_grpc_does_not_end_a_run_as_a_success():
    ROWS.to_parquet("v7.parquet")
    script = "import sys; sys.modules['grpc'] = None; import opmetrics\n"
    script += f"opmetrics.evaluate({fixed(0.5)}, 'v7.parquet'); print('judged')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "judged" in done.stdout or (done.returncode and "pyspark[connect]" in done.stderr)
