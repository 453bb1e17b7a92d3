import csv
import gzip
import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from opmetrics import InputError, Policy, evaluate
from opmetrics.metrics.episodes import persist
from opmetrics.tables.formats import workbook
from opmetrics.tables.reader import read_raw_tables
from tests.support.data import fixed, table
from tests.support.reading import problems, typed


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="t.csv"):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("long", ["x" * 200_000, "x;" * 600_000], ids=["200 KB", "1.2 MB"])
def test_a_long_cell_that_is_not_used(long):
    path = saved(f'label,score,note\n1,0.9,{long}\n0,0.1,"two\nlines"\n')
    assert typed(path).frame["score"].tolist() == [0.9, 0.1]
    assert csv.field_size_limit() == 131_072


@pytest.mark.parametrize(
    ("start", "repeated", "times", "message"),
    [
        ("label,score\n", "x", 10_000_001, "line 2: a line has at most 10,000,000 bytes"),
        ('{"label": 1}\n', "x", 10_000_001, "line 2: a line has at most 10,000,000 bytes"),
        ('label,score\n1,"', "x" * 999 + "\n", 10_001, "a cell has at most 10,000,000 characters"),
        ("label,score", ",", 100_000, "a row has at most 100,000 cells"),
    ],
    ids=["line", "line of JSON", "cell", "columns"],
)
def test_text_beyond_a_limit(start, repeated, times, message):
    assert message in problems(saved(start + repeated * times))[0]


@pytest.mark.parametrize("key", ["id", "label", "split", "entity", "time"])
def test_a_cell_that_is_too_long_to_be_a_name(key):
    rows = table([0.1], [0]).assign(**{key: "x" * 10_001})
    problem = problems(rows, columns={key: key})[0]
    assert f'row 1, column "{key}"' in problem and "longer than the 10,000 characters" in problem


def test_a_policys_value_has_a_limit_and_a_query_a_higher_one():
    Policy.model_validate(fixed(0.5, labels={"uri": "sqlite:///p.db", "query": "x" * 100_000}))
    with pytest.raises(InputError, match=r"labels\.query: has 100,001 characters"):
        Policy.model_validate(fixed(0.5, labels={"uri": "sqlite:///p.db", "query": "x" * 100_001}))
    with pytest.raises(InputError, match=r"line 2: volume: has 1,001 characters.*at most 1,000"):
        Policy.load(saved(f"model: m\nvolume: {'1' * 1001}", "p.yaml"))


def test_json_with_a_new_key_on_each_row():
    rows = (json.dumps({"label": n % 2, "score": 0.5, f"key {n}": 1}) for n in range(5_000))
    assert len(typed(saved("\n".join(rows), "t.jsonl")).frame) == 5_000
    with pytest.raises(InputError, match="at most 1,000 keys may be missing from the first row"):
        read_raw_tables("t.jsonl", None, "t")


def with_sheet(old, new):
    table([0.1, 0.9], [0, 1]).to_excel("t.xlsx", index=False)
    with zipfile.ZipFile("t.xlsx") as book, zipfile.ZipFile("u.xlsx", "w") as changed:
        assert old in book.read("xl/worksheets/sheet1.xml")
        for name in book.namelist():
            changed.writestr(name, book.read(name).replace(old, new))
    return "u.xlsx"


def test_cells_that_have_only_a_format_are_never_parsed(monkeypatch):
    shown = []
    monkeypatch.setattr(workbook, "_shown", lambda cell: shown.append(cell) or cell.value)
    path = with_sheet(b"</row>", b'<c r="XFC1" s="0"/><c r="XFD1" s="0" t="n"></c></row>')
    assert typed(path).frame["score"].tolist() == [0.1, 0.9]
    assert max(cell.column for cell in shown) == 2


def test_an_empty_cell_stays_where_the_next_counts_on_it():
    row = b'<row r="4"><c r="A4"/><c><v>1</v></c></row>'
    assert (
        'line 4), column "score": the cell is empty'
        in problems(with_sheet(b"</sheetData>", row + b"</sheetData>"))[0]
    )


def test_a_workbook_beyond_a_limit(monkeypatch):
    path = with_sheet(b"</sheetData>", b'<row r="900"><c r="A900"><v>1</v></c></row></sheetData>')
    monkeypatch.setattr(workbook, "MAX_SHEET_CELLS", 1_000)
    assert "a sheet has at most 1,048,576 rows and 1,000 cells" in problems(path)[0]
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", 1_000)
    assert "MB when it is unpacked" in problems(path)[0]


@pytest.mark.parametrize(
    ("in_lists", "options"),
    [
        (False, {}),
        (False, {"write_statistics": False}),
        (False, {"use_dictionary": False}),
        (False, {"use_dictionary": False, "column_encoding": {"site": "DELTA_BYTE_ARRAY"}}),
        (True, {}),
    ],
    ids=["dictionary", "no statistics", "compressed", "shared starts", "in lists"],
)
def test_a_repeated_text_is_measured_before_it_is_written_out(monkeypatch, in_lists, options):
    site = pa.repeat("a" * 2_000, 20_000)
    site = pa.ListArray.from_arrays(np.arange(20_001), site) if in_lists else site
    rows = pa.table({"label": [0] * 20_000, "score": [0.5] * 20_000, "site": site})
    pyarrow.parquet.write_table(rows, "t.parquet", **options)
    monkeypatch.setenv("OPMETRICS_MEMORY_MB", "20")
    pool, default = pa.proxy_memory_pool(pa.default_memory_pool()), pa.default_memory_pool()
    pa.set_memory_pool(pool)
    try:
        with pytest.raises(InputError, match="is too large for memory"):
            evaluate(fixed(0.5, columns={"entity": "site"}), "t.parquet", validate=False)
        assert 0 < pool.max_memory() < 20e6
        assert len(typed("t.parquet").frame) == 20_000
    finally:
        pa.set_memory_pool(default)
        POOLS.append(pool)


POOLS = []
"""A pool must outlive whatever was allocated from it."""


@pytest.mark.parametrize(
    "text",
    ["label,score\n" + "0,0\n" * 50_000, "Title\nlabel,score\n" + "0,0\n" * 50_000],
    ids=["tidy", "untidy"],
)
def test_short_rows_count_for_more_than_their_bytes(monkeypatch, text):
    Path("t.csv.gz").write_bytes(gzip.compress(text.encode()))
    monkeypatch.setenv("OPMETRICS_MEMORY_MB", "2")
    assert "is too large for memory" in problems("t.csv.gz")[0]


@pytest.mark.parametrize(("k", "n"), [(1, 50), (2, 1000), (9, 30), (30, 30)])
def test_persistence_over_many_short_series_takes_memory_for_their_rows_only(k, n):
    rng = np.random.default_rng(0)
    lengths = np.append(rng.geometric(0.3, 1_000), [31, 64, 200])
    score, series = rng.random(lengths.sum()), np.repeat(np.arange(len(lengths)), lengths)
    tracemalloc.start()
    found = persist(score, np.cumsum(lengths) - lengths, k, n)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    windows = pd.Series(score).groupby(series).rolling(n, min_periods=k)
    expected = windows.apply(lambda window: np.sort(window)[-k], raw=True).fillna(-np.inf)
    assert found.tolist() == expected.tolist()
    assert peak < 50 * score.nbytes


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_a_text_that_polars_keeps_once_counts_for_each_row(monkeypatch, kind):
    one = pl.DataFrame({"label": [0], "score": [0.5], "id": pl.Series(["a" * 2_000], dtype=kind)})
    monkeypatch.setenv("OPMETRICS_MEMORY_MB", "20")
    assert "is too large for memory" in problems(one[[0] * 20_000])[0]


def test_long_text_that_is_read_in_steps_stays_with_its_rows():
    rows = table(np.linspace(0, 1, 2_500), 0, id=[f"{n:x<300}" for n in range(2_500)])
    rows.to_parquet("t.parquet", use_dictionary=False, row_group_size=1_100)
    assert typed("t.parquet").sha256 == typed(rows).sha256
