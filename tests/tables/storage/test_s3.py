import traceback

import fsspec
import pytest

from opmetrics import InputError, Policy, ServiceError
from opmetrics.tables.storage.locator import Locator
from tests.support.data import fixed, simulated
from tests.support.reading import located, problems, typed
from tests.support.relay import dropping
from tests.support.servers import free_port

ROWS = simulated(1, rows=20_000)


@pytest.fixture(scope="module")
def store(s3):
    store = fsspec.filesystem("s3", **s3)
    store.pipe("preds/v7.parquet", ROWS.to_parquet())
    store.pipe("preds/v7.csv", ROWS.to_csv().encode())
    for split, rows in ROWS.groupby("split"):
        store.pipe(f"preds/b1/v7/split={split}/0.parquet", rows.drop(columns="split").to_parquet())
    return store


@pytest.fixture
def environment(s3, store, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3["key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3["secret"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3["endpoint_url"])
    return monkeypatch


@pytest.mark.parametrize("path", ["v7.parquet", "v7.csv", "b1/v7", "b1/v7/*/*.parquet"])
def test_files_folders_and_globs(environment, path):
    found = typed(f"s3://preds/{path}").frame.sort_values("id", ignore_index=True)
    assert found.equals(typed(ROWS).frame)


def test_a_batch_written_since_the_last_look_is_seen(environment, store):
    policy = Policy.model_validate(fixed(0.5, predictions="s3://preds/{batch}/v{version}"))
    assert Locator(policy).choose_batch(7, None) == "b1"
    store.pipe("preds/b2/v7/0.parquet", ROWS.to_parquet())
    assert Locator(policy).choose_batch(7, None) == "b2"


def test_a_delta_table_and_one_of_its_partitions(environment, store, tmp_path):
    from deltalake import write_deltalake

    write_deltalake(tmp_path, ROWS.assign(score=0.5), partition_by=["split"])
    write_deltalake(tmp_path, ROWS, partition_by=["split"], mode="overwrite")
    store.put(f"{tmp_path}/", "preds/delta", recursive=True)
    for path, rows in (("delta", ROWS), ("delta/split=test", ROWS[1::2])):
        found = typed(f"s3://preds/{path}").frame.sort_values("id", ignore_index=True)
        assert found.equals(typed(rows).frame)


def test_a_missing_file_and_a_wrong_key_are_bad_input(environment):
    assert problems("s3://preds/v9.csv")[0].startswith("s3://preds/v9.csv: no such file")
    environment.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "access was refused" in problems("s3://preds/v7.csv")[0]


@pytest.mark.parametrize("path", ["v7.parquet", "v7.csv"])
def test_a_dropped_connection_is_an_error_and_never_a_shorter_table(environment, s3, path):
    with dropping(int(s3["endpoint_url"].rpartition(":")[2]), after=100_000) as port:
        environment.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        with pytest.raises(ServiceError, match=f"Storage failed while reading s3://preds/{path}"):
            typed(f"s3://preds/{path}")


def test_an_unreachable_store_is_named_without_its_token(environment):
    closed = f"http://127.0.0.1:{free_port()}"
    environment.setenv("AWS_ENDPOINT_URL", closed)
    with pytest.raises(ServiceError, match=r"s3://preds/v7\.csv"):
        typed("s3://preds/v7.csv")
    uri = f"{closed}/v7.csv?token=hunter2"
    with pytest.raises(ServiceError, match=r"v7\.csv\?token=\*\*\*") as error:
        typed(uri)
    assert "hunter2" not in "".join(traceback.format_exception(error.value))


def test_credentials_from_prefect_blocks(s3, store, postgres, prefect_api):
    from prefect.blocks.core import Block
    from prefect.blocks.system import Secret
    from pydantic import SecretStr

    class AwsCredentials(Block):
        """The fields of the block in prefect-aws."""

        _block_type_name = "AWS Credentials"
        aws_access_key_id: str
        aws_secret_access_key: SecretStr
        aws_client_parameters: dict

    AwsCredentials(
        aws_access_key_id=s3["key"],
        aws_secret_access_key=s3["secret"],
        aws_client_parameters={"endpoint_url": s3["endpoint_url"]},
    ).save("line")
    Secret(value=s3).save("options")
    Secret(value=postgres("blocks")).save("warehouse")
    uri = "s3://preds/v{version}.parquet"
    for block in ("aws-credentials/line", "secret/options"):
        assert located({"uri": uri, "block": block}).sha256 == typed(ROWS).sha256
    query = "SELECT 1 AS label, :version / 10.0 AS score"
    found = located({"block": "secret/warehouse", "query": query})
    assert (found.name, found.frame["score"][0]) == ("secret/warehouse (query for version 7)", 0.7)
    with pytest.raises(InputError, match='"secret/absent" does not exist'):
        located({"uri": uri, "block": "secret/absent"})
