"""Delta tables with deletion vectors and column mapping."""

import json
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake
from packaging.version import Version

from opmetrics import InputError, Policy, evaluate
from opmetrics.tables.limits import needed_bytes
from opmetrics.tables.reader import read_raw_tables
from opmetrics.tables.storage.address import Address
from opmetrics.tables.storage.files import list_files
from opmetrics.tables.storage.locator import Locator
from tests.support.data import fixed, simulated
from tests.support.delta import MAPPING, VECTORS, actions, commit, mark_deleted, rename_columns
from tests.support.reading import problems, typed

ROWS = simulated(1, rows=400).assign(site=["a b%41"] * 300 + ["c"] * 100)
GONE = {0, 7, 299, *range(50, 100), *range(300, 400)}
"""Some single rows, a whole row group and a whole file."""
LEFT = ROWS[~ROWS.id.isin(GONE)]
IS_OLD = Version(version("deltalake")) < Version("1.7")
recent = pytest.mark.skipif(IS_OLD, reason="needs deltalake 1.7 to write or read it")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(configuration, rows=ROWS):
    options = {"partition_by": ["site"], "configuration": configuration}
    write_deltalake("t", rows, writer_properties=WriterProperties(max_row_group_size=50), **options)


def by_id(source):
    return typed(source, gate={"slices": ["site"]}).frame.sort_values("id").to_dict("list")


@recent
@pytest.mark.parametrize("stored", [{}, {"folder": "ab"}, {"inline": True}])
def test_rows_that_a_deletion_vector_marks_are_left_out(stored):
    write(VECTORS)
    assert by_id("t") == by_id(ROWS)
    mark_deleted("t", GONE, **stored)
    assert set(pa.table(DeltaTable("t").scan())["id"].to_pylist()) == set(LEFT.id)
    assert by_id("t") == by_id(LEFT)
    DeltaTable("t").create_checkpoint()
    assert by_id("t") == by_id(LEFT)
    assert "has no rows" in problems("t/site=c")[0]


@recent
def test_both_features_are_streamed_to_the_same_result():
    write(VECTORS | MAPPING)
    mark_deleted("t", GONE)
    found = evaluate(fixed(0.5, scale={"partition_rows": 100}), "t", validate=False)
    right = evaluate(fixed(0.5), LEFT, validate=False)
    assert found.data.tables["challenger"].rows == len(LEFT)
    assert found.challenger.metrics == pytest.approx(right.challenger.metrics, nan_ok=True)


@recent
@pytest.mark.parametrize("keys", [{}, {"scale": {"partition_rows": 100}}])
def test_a_bad_cell_is_named_by_its_row_in_the_file_unless_it_was_deleted(keys):
    write(VECTORS, ROWS.assign(score=ROWS.score.mask(ROWS.id.isin([7, 120]), 1.7)))
    mark_deleted("t", GONE)
    with pytest.raises(InputError, match=r"row 121, .*1\.7") as error:
        evaluate(fixed(0.5, **keys), "t", validate=False)
    assert "row 8" not in str(error.value)


@recent
@pytest.mark.parametrize("damage", ["missing", "cut", "changed"])
def test_a_damaged_deletion_vector_brings_no_row_back(damage):
    write(VECTORS)
    mark_deleted("t", {3, 9})
    [file] = Path("t").glob("*.bin")
    content = file.read_bytes()
    file.write_bytes(content[:20] if damage == "cut" else content[:-6] + b"\x0a" + content[-5:])
    if damage == "missing":
        file.unlink()
    assert "its deletion vector" in problems("t")[0]


@pytest.mark.skipif(not IS_OLD, reason="needs a deltalake before 1.7")
def test_a_deltalake_that_cannot_tell_the_deleted_rows_is_refused():
    write(VECTORS)
    assert "deltalake>=1.7" in problems("t")[0]


@recent
def test_mapped_columns_have_their_latest_names_and_a_dropped_one_is_gone():
    write(MAPPING, ROWS.assign(score=0.5, better=ROWS.score))
    rename_columns("t", score=None, better="score")
    assert by_id("t") == by_id(ROWS)
    assert set(read_raw_tables("t", None, "t")[0].headers) == set(ROWS)
    assert needed_bytes(list_files(Address("t")), ["score"]) == 32 * len(ROWS)


@recent
def test_the_partitions_of_a_mapped_table_are_found_though_they_have_no_folders():
    write(MAPPING, ROWS.assign(site=["w9"] * 300 + ["w10"] * 100))
    assert not Path("t/site=w10").exists()
    assert sorted(typed("t/site=w10").frame["id"]) == list(range(300, 400))
    assert "has no files" in problems("t/site=w11")[0]
    policy = Policy.model_validate(fixed(0.5, predictions="t/site={batch}"))
    assert Locator(policy).choose_batch(7, None) == "w10"


@recent
def test_the_fields_of_mapped_structs_have_their_names():
    cells = [{"x": 1, "more": [{"y": "a"}]}, None, {"x": 3, "more": []}]
    write_deltalake("t", pa.table({"nested": cells}), configuration=MAPPING)
    [found] = read_raw_tables("t", None, "t")
    assert pa.array(found.frame["nested"]).to_pylist() == cells


@recent
def test_columns_that_are_mapped_by_id_are_found_under_any_name():
    write(MAPPING)
    metadata = actions("t", "metaData")[-1]
    metadata["configuration"]["delta.columnMapping.mode"] = "id"
    commit("t", {"metaData": metadata})
    for add in actions("t", "add"):
        table = pyarrow.parquet.read_table(Path("t", add["path"]))
        swapped = map(pa.Field.with_name, table.schema, reversed(table.column_names))
        renamed = pa.table(table.columns, schema=pa.schema(swapped))
        pyarrow.parquet.write_table(renamed, Path("t", add["path"]))
    assert by_id("t") == by_id(ROWS)


def test_a_table_that_took_up_column_mapping_keeps_its_files():
    """Their columns stay under the names that they had, which others may have since."""
    write({}, ROWS.assign(score=0.5, better=ROWS.score))
    metadata = actions("t", "metaData")[-1]
    schema = json.loads(metadata["schemaString"])
    for number, field in enumerate(schema["fields"], 1):
        keys = {"id": number, "physicalName": field["name"]}
        field["metadata"] = {f"delta.columnMapping.{key}": keys[key] for key in keys}
    metadata |= {"schemaString": json.dumps(schema), "configuration": MAPPING}
    commit(
        "t", {"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}}, {"metaData": metadata}
    )
    rename_columns("t", score="better", better="score")
    assert by_id("t") == by_id(ROWS)
