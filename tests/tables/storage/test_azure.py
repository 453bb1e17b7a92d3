"""Azure Blob, on Azurite."""

import base64
import traceback

import fsspec
import pytest
from deltalake import write_deltalake

from opmetrics import InputError, Policy, evaluate
from opmetrics.tables.storage.locator import Locator
from tests.support.data import fixed, simulated
from tests.support.delta import MAPPING, VECTORS, mark_deleted
from tests.support.reading import problems, typed
from tests.support.stacks import AZURE_KEY

pytestmark = pytest.mark.stack

ROWS = simulated(1, rows=2_000)
SETTING = "AZURE_STORAGE_CONNECTION_STRING"


@pytest.fixture(scope="module")
def store(azurite):
    store = fsspec.filesystem("az", connection_string=azurite, skip_instance_cache=True)
    store.pipe("preds/v7.parquet", ROWS.to_parquet())
    store.pipe("preds/v7.csv", ROWS.to_csv().encode())
    for split, rows in ROWS.groupby("split"):
        store.pipe(f"preds/b1/v7/split={split}/0.parquet", rows.drop(columns="split").to_parquet())
    return store


@pytest.fixture(autouse=True)
def connected(azurite, store, monkeypatch):
    """With no connection string, adlfs would search beyond this machine for credentials."""
    monkeypatch.setenv(SETTING, azurite)


def by_id(source):
    return typed(source).frame.sort_values("id").to_dict("list")


@pytest.mark.parametrize("scheme", ["az", "abfs"])
@pytest.mark.parametrize("path", ["v7.parquet", "v7.csv", "b1/v7", "b1/v7/*/*.parquet"])
def test_files_folders_and_globs(scheme, path):
    assert by_id(f"{scheme}://preds/{path}") == by_id(ROWS)


def test_a_batch_written_since_the_last_look_is_seen(store):
    policy = Policy.model_validate(fixed(0.5, predictions="az://preds/{batch}/v{version}"))
    assert Locator(policy).choose_batch(7, None) == "b1"
    store.pipe("preds/b2/v7/0.parquet", ROWS.to_parquet())
    assert Locator(policy).choose_batch(7, None) == "b2"


def test_a_delta_table_with_deletion_vectors_and_column_mapping(store, tmp_path):
    write_deltalake(tmp_path, ROWS, partition_by=["split"], configuration=VECTORS | MAPPING)
    mark_deleted(tmp_path, set(range(100)))
    store.put(f"{tmp_path}/", "preds/delta", recursive=True)
    assert by_id("az://preds/delta") == by_id(ROWS[100:])
    assert by_id("az://preds/delta/split=test") == by_id(ROWS[101::2])


def test_a_table_is_streamed_through_scratch_storage(store):
    scale = {"partition_rows": 1_000, "scratch": "az://preds/scratch"}
    found = evaluate(fixed(0.5, scale=scale), "az://preds/b1/v7", validate=False)
    right = evaluate(fixed(0.5), ROWS, validate=False)
    assert found.challenger.metrics == pytest.approx(right.challenger.metrics, nan_ok=True)


@pytest.mark.parametrize("path", ["preds/v9.csv", "preds/v9/", "absent/v7.csv"])
def test_a_missing_file_is_bad_input(path):
    assert "no such file" in problems(f"az://{path}")[0]


@pytest.mark.parametrize("key", [base64.b64encode(b"another key").decode(), "s3cret-cut"])
@pytest.mark.parametrize("path", ["v7.csv", "b1/v7/*/*.parquet"])
def test_a_wrong_key_is_bad_input(azurite, monkeypatch, key, path):
    monkeypatch.setenv(SETTING, azurite.replace(AZURE_KEY, key))
    with pytest.raises(InputError, match="access was refused") as error:
        typed(f"az://preds/{path}")
    assert key not in "".join(traceback.format_exception(error.value))
