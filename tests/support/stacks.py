"""Spark, MySQL and Azurite on loopback, for the tests that `.ci/stacks` runs."""

import base64
import getpass
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.servers import answers, free_port, running, serving_mlflow

AZURE_KEY = base64.b64encode(b"the key of the tests' account").decode()


@contextmanager
def spark_session():
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    for key in ("spark.driver.bindAddress", "spark.driver.host"):
        builder = builder.config(key, "127.0.0.1")
    with builder.config("spark.sql.shuffle.partitions", "1").getOrCreate() as session:
        yield session


@pytest.fixture
def spark():
    with spark_session() as session:
        yield session


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    """Azure Blob with the container `preds`, as the connection string that reaches it."""
    from azure.storage.blob import BlobServiceClient

    folder, port = tmp_path_factory.mktemp("azurite"), free_port()
    url = f"http://127.0.0.1:{port}/tester"
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port, "--silent"]
    command += ["--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence"]
    accounts = {"AZURITE_ACCOUNTS": f"tester:{AZURE_KEY}"}
    with running(command, folder / "log", env=accounts, cwd=folder, ready=lambda: answers(url)):
        login = f"AccountName=tester;AccountKey={AZURE_KEY}"
        connection = f"DefaultEndpointsProtocol=http;{login};BlobEndpoint={url};"
        with BlobServiceClient.from_connection_string(connection) as client:
            client.create_container("preds")
        yield connection


@pytest.fixture(scope="session")
def mysql():
    """MySQL, as a function that makes a new database and returns its SQLAlchemy URI."""
    import pymysql

    port = free_port()

    def database(name):
        with pymysql.connect(host="127.0.0.1", port=port, user="root") as connection:
            connection.query(f"CREATE DATABASE {name}")
        return f"mysql+pymysql://root@127.0.0.1:{port}/{name}"

    with tempfile.TemporaryDirectory() as folder:  # short enough a path for its socket
        log = Path(folder, "log")
        server = ["mysqld", "--no-defaults", f"--user={getpass.getuser()}"]
        server += [f"--datadir={folder}/data"]
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        server += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        server += ["--mysqlx=OFF", "--skip-log-bin", "--performance-schema=OFF"]
        with running(server, log, ready=lambda: "ready for connections" in log.read_text()):
            yield database


@pytest.fixture(scope="session")
def mlflow_on_mysql(mysql, tmp_path_factory):
    """`mlflow server` with several workers, on MySQL."""
    folder = tmp_path_factory.mktemp("mlflow-mysql")
    stores = ["--backend-store-uri", mysql("mlflow"), "--artifacts-destination", folder]
    with serving_mlflow(folder, "--workers", 3, *stores) as url:
        yield url
