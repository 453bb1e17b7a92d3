import gzip
import json
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from opmetrics import InputError, Policy, evaluate
from opmetrics.tables.limits import needed_bytes
from opmetrics.tables.reader import read_file
from opmetrics.tables.storage.files import list_files
from opmetrics.tables.storage.locator import Locator, address_of
from tests.support.data import fixed, simulated
from tests.support.reading import located, problems, typed

ROWS = simulated(1, rows=200)


@pytest.fixture(autouse=True)
def in_a_folder_named_like_a_glob(tmp_path, monkeypatch):
    (tmp_path / "runs [2026]").mkdir()
    monkeypatch.chdir(tmp_path / "runs [2026]")


def write(path, rows=ROWS):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (rows.to_csv if path.endswith(".csv") else rows.to_parquet)(path, index=False)


def by_id(table):
    return table.frame.sort_values("id").to_dict("list")


@pytest.mark.parametrize("source", ["v7", "v7/", "v7/*/*.parquet", "v7/split=*", "**/*.parquet"])
def test_a_partitioned_folder_gives_its_columns(source):
    ROWS.to_parquet("v7", partition_cols=["split"])
    write("v7/split=test/empty.parquet", ROWS.drop(columns="split")[:0])
    for name in ("_SUCCESS", "Thumbs.db", "desktop.ini"):
        Path("v7", name).write_text("Not a table.")
    Path("v7/split=test/.part.crc").touch()
    assert by_id(located(source)) == by_id(typed(source)) == by_id(typed(ROWS))


def test_an_underscore_does_not_hide_a_table():
    write("v7/a.csv", ROWS[:100])
    write("v7/_late.csv", ROWS[100:])
    assert by_id(typed("v7")) == by_id(typed("v7/*.csv")) == by_id(typed(ROWS))


@pytest.mark.parametrize("suffix", ["csv", "json", "csv.gz"])
def test_empty_parts_and_hadoops_folder_markers_are_skipped(suffix):
    def write_part(name, rows):
        if suffix == "json":
            rows.to_json(f"v7/{name}.json", orient="records", lines=True, double_precision=15)
        else:
            rows.to_csv(f"v7/{name}.{suffix}", index=False)

    rows = ROWS.round(6)
    Path("v7").mkdir()
    Path("v7/site=a_$folder$").touch()
    Path(f"v7/a.{suffix}").write_bytes(gzip.compress(b"") if suffix == "csv.gz" else b"")
    assert "is empty" in problems("v7")[0]
    write_part("b", rows[:0]), write_part("c", rows)
    assert by_id(typed("v7")) == by_id(typed(rows))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.csv", b"200,1,0.5,test\n", "b.csv: has no rows"),
        ("b.csv", b"\n" * 100 + b"id,label,score\n200,1,0.5", "at least in its first 100 rows"),
        ("b.csv.gz", b"", "b.csv.gz: is cut short"),
    ],
    ids=["no header", "far down", "no bytes"],
)
def test_a_part_that_only_looks_empty_is_not_skipped(name, content, message):
    Path("v7").mkdir()
    ROWS.to_csv(f"v7/{name.replace('b', 'a')}", index=False)
    Path("v7", name).write_bytes(content)
    assert message in problems("v7")[0]


def test_a_fault_is_placed_in_its_own_file():
    write("a.csv", ROWS[:100])
    write("b.csv", ROWS[99:])
    assert problems("*.csv")[0].startswith('b.csv, row 1 (line 2), column "id": ids are repeated')


def test_the_suite_sees_many_files_as_one_table():
    for part in range(20):
        write(f"v7/{part:02}.csv", ROWS[part * 10 :][:10])
    count = {"type": "expect_table_row_count_to_equal", "kwargs": {"value": 200}}
    Path("suite.json").write_text(json.dumps({"expectations": [count]}))
    found = evaluate(fixed(0.5, expectations="suite.json"), "v7").data.tables["challenger"]
    assert (found.rows, [entry["success"] for entry in found.validation]) == (200, [True] * 9)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("v7/notes.txt", "holds files of several kinds"),
        ("v7/_delta_log/0.json", "its Delta log cannot be read"),
        ("v7/_temporary/0", "is still being written"),
        ("v7/b.parquet", "v7/b.parquet: is not a whole Parquet file"),
    ],
)
def test_a_folder_that_would_be_misread(other, message):
    write("v7/a.parquet")
    Path(other).parent.mkdir(exist_ok=True)
    Path(other).touch()
    assert message in problems("v7")[0]


def test_a_link_to_a_folder_is_followed_and_a_broken_one_is_not_skipped():
    write("v7/a.parquet", ROWS[:100])
    write("elsewhere/b.parquet", ROWS[100:])
    Path("v7/more").symlink_to(Path("elsewhere").absolute())
    assert len(typed("v7").frame) == 200
    Path("elsewhere").rename("gone")
    assert "no such file" in problems("v7")[0]


def test_nothing_there():
    assert "*.csv: has no files" in problems("*.csv")[0]
    assert '"s4" is no known store' in problems("s4://bucket/t.csv")[0]


@pytest.mark.parametrize(
    ("module", "uri", "command"),
    [
        ("aiohttp", "http://127.0.0.1:1/t.csv", "pip install aiohttp"),
        ("s3fs", "s3://preds/t.csv", 'pip install "opmetrics[s3]"'),
        ("psycopg", "postgresql://127.0.0.1:1/db#t", 'pip install "opmetrics[postgres]"'),
    ],
)
def test_a_missing_driver_names_its_install_command(monkeypatch, module, uri, command):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(import_module("fsspec.registry")._registry, "s3", raising=False)
    assert problems(uri)[0].endswith(command)


def test_row_groups_keep_their_numbers_and_their_partition():
    Path("v7/site=a%2Fb").mkdir(parents=True)
    ROWS.to_parquet("v7/site=a%2Fb/0.parquet", row_group_size=50)
    [file] = list_files(address_of("v7"))
    sheet = read_file(file, ["id", "site"], row_groups=[1, 3])
    assert sheet.frame.to_dict("list") == {
        "id": [*range(50, 100), *range(150, 200)],
        "site": ["a/b"] * 100,
    }
    assert sheet.origin.place(50) == "v7/site=a%2Fb/0.parquet, row 151"


def test_a_table_too_large_for_memory_is_refused_before_it_is_read(monkeypatch):
    rows = pd.DataFrame({"label": [0] * 100_000, "score": 0.5, "unused": 1})
    write("big.parquet", rows)
    Path("big.csv.gz").write_bytes(gzip.compress(rows.to_csv().encode()))
    assert needed_bytes(list_files(address_of("big.parquet")), ["label", "score"]) == 6_400_000
    monkeypatch.setenv("OPMETRICS_MEMORY_MB", "2")
    assert "It needs 6 MB or more, and 2 MB are free" in problems("big.parquet")[0]
    assert "is too large for memory" in problems("big.csv.gz")[0]


@pytest.mark.parametrize(
    "template", ["p/{batch}/v{version}/*.csv", "p/{batch}/v{version}", "p/{batch}/v{version}/a.csv"]
)
def test_the_last_batch_is_the_last_that_the_version_has(template):
    for path in ("p/01/v7/a.csv", "p/02/v7/a.csv", "p/03/v8/a.csv"):
        write(path)
    policy = Policy.model_validate(fixed(0.5, predictions=template))
    assert Locator(policy).choose_batch(7, None) == "02"
    with pytest.raises(InputError, match="version 9 has no batch"):
        Locator(policy).choose_batch(9, None)
    with pytest.raises(InputError, match="cannot name a batch"):
        Locator(policy).choose_batch(7, "../03")
