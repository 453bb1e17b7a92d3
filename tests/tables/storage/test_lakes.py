import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake

from opmetrics import Policy, evaluate
from opmetrics.tables.storage.locator import Locator
from tests.support.data import fixed, simulated
from tests.support.reading import located, problems, typed

ROWS = simulated(1, rows=200).assign(batch=["w9", "w9", "w10", "w10"] * 50, version=7)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A table whose folders also hold overwritten and deleted rows."""
    folder, keys = tmp_path_factory.mktemp("delta"), {"partition_by": ["version", "batch"]}
    write_deltalake(folder, ROWS.assign(score=0.5), **keys)
    others = [ROWS.assign(batch="w11", id=-ROWS.id - 1)]
    write_deltalake(folder, pd.concat([ROWS, *others], ignore_index=True), mode="overwrite", **keys)
    DeltaTable(folder).create_checkpoint()
    DeltaTable(folder).delete("batch = 'w11'")
    return folder


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, written):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(written, "lake/t")


def by_id(table):
    return table.frame.sort_values("id").to_dict("list")


@pytest.mark.parametrize(
    ("path", "rows"),
    [
        ("lake/t", ROWS),
        ("lake/t/**/*.parquet", ROWS),
        ("lake/t/version={version}/", ROWS),
        ("lake/t/version=7/batch=w9", ROWS[ROWS.batch == "w9"]),
        ("lake/t/*/batch=w1*/*.parquet", ROWS[ROWS.batch == "w10"]),
    ],
)
def test_only_the_latest_rows_of_a_delta_table_are_read(path, rows):
    keys = {"gate": {"slices": ["batch"]}}
    assert by_id(located(path, **keys)) == by_id(typed(rows, **keys))


def test_a_delta_table_is_streamed():
    found = evaluate(fixed(0.5, scale={"partition_rows": 100}), "lake/t", validate=False)
    assert found.data.tables["challenger"].rows == 200


def test_the_last_batch_is_not_one_that_was_deleted():
    policy = Policy.model_validate(fixed(0.5, predictions="lake/t/version={version}/batch={batch}"))
    assert Locator(policy).choose_batch(7, None) == "w10"


def test_each_batch_may_be_a_delta_table():
    policy = Policy.model_validate(fixed(0.5, predictions="lake/{batch}/version={version}"))
    assert Locator(policy).choose_batch(7, None) == "t"


def test_a_partition_may_have_any_name():
    write_deltalake("odd", ROWS.assign(site="a b/%41"), partition_by=["site"])
    assert set(typed("odd", columns={"entity": "site"}).frame["entity"]) == {"a b/%41"}


def test_a_file_that_the_log_lists_is_never_done_without():
    for file in Path("lake/t/version=7/batch=w9").iterdir():
        file.unlink()
    assert "no such file" in problems("lake/t")[0]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("lake", "lake/t: is a Delta table, whose files include deleted rows"),
        ("lake/**/*.parquet", "is a Delta table"),
        ("lake/t/*/*/part-00000*", '"part-00000*" is no partition'),
        ("lake/t/version=7/batch=w11", "has no files"),
    ],
)
def test_a_path_that_would_bring_deleted_rows_back(path, message):
    assert message in problems(path)[0]


@pytest.mark.parametrize(
    ("folder", "values"),
    [
        ("k=x%5B1%5D", {"x[1]"}),
        ("k=x[1]", {"x[1]"}),
        ("k=x%2A", {"x*"}),
        ("k=x%5B*", {"x[1]"}),
        ("k=x[12]", {"x1", "x2"}),
        ("k=x*", {"x[1]", "x*", "x1", "x2"}),
    ],
)
def test_a_partition_whose_name_looks_like_a_glob_has_only_its_own_rows(folder, values):
    rows = ROWS.assign(k=["x[1]", "x*", "x1", "x2"] * 50)
    write_deltalake("odd", rows, partition_by=["k"])
    assert set(typed(f"odd/{folder}").frame["id"]) == set(rows.id[rows.k.isin(values)])


def test_delta_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert problems("lake/t")[0].endswith('pip install "opmetrics[delta]"')


@pytest.mark.parametrize("path", ["o", "o/t", "o/t/**/*.parquet", "o/t/data", "o/t/data/day=1/*"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [("metadata/v2.metadata.json", "an Iceberg"), ("data/.hoodie/hoodie.properties", "a Hudi")],
)
def test_other_table_formats_are_refused_from_above_and_from_within(path, log, kind):
    Path("o/t/data/day=1").mkdir(parents=True)
    ROWS.to_parquet("o/t/data/day=1/0.parquet")
    assert len(typed(path).frame) == 200
    Path("o/t", log).parent.mkdir()
    Path("o/t", log).touch()
    assert f"is in {kind} table" in problems(path)[0]
