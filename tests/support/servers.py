"""Real servers on loopback, one of each for a test run."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

BIN = Path(sys.executable).parent
SERVER_FIXTURES = {"prefect_api", "postgres", "s3", "browser"}
_UNUSED_SERVICES = (
    "CANCELLATION_CLEANUP",
    "CLEANUP_RECONCILER",
    "FOREMAN",
    "LATE_RUNS",
    "PAUSE_EXPIRATIONS",
    "REPOSSESSOR",
)
"""Prefect's background loops that no test needs. They would poll for the whole run."""


def pytest_collection_modifyitems(config, items):
    if not os.getenv("OPMETRICS_STACKS"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("stack")])
        items[:] = [item for item in items if not item.get_closest_marker("stack")]
    for item in items:
        if SERVER_FIXTURES & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.server)


def missing(what):
    """Skip for want of a program, except in CI, where every test must run."""
    (pytest.fail if os.getenv("CI") else pytest.skip)(f"{what} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, what, seconds=180):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return value


def answers(url):
    try:
        return httpx.get(url).status_code < 500
    except httpx.TransportError:
        return False


@contextmanager
def running(command, log, *, ready=None, env=None, **options):
    """A process in a group of its own, which is ended with all that it started."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | (env or {}),
            start_new_session=True,
            **options,
        )
    try:
        if ready is not None:
            eventually(lambda: process.poll() is not None or ready(), command[0])
            assert process.poll() is None, log.read_text()
        yield process
    finally:
        for stop in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, stop)
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """`prefect server start`, which this process and those it starts then use."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    home, port = tmp_path_factory.mktemp("prefect"), free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = [BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", port]
    env = {"PREFECT_HOME": str(home), "PREFECT_SERVER_UI_ENABLED": "false"}
    env |= {f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _UNUSED_SERVICES}
    with (
        running(command, home / "log", env=env, ready=lambda: answers(f"{url}/health")),
        temporary_settings({PREFECT_API_URL: url}),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PREFECT_API_URL", url)
        yield url
        APILogWorker.drain_all(timeout=20)
        EventsWorker.drain_all(timeout=20)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """SeaweedFS with the bucket `preds`, as the options that fsspec needs to reach it."""
    if (weed := shutil.which("weed")) is None:
        missing("SeaweedFS (weed)")
    import s3fs

    folder, ports = tmp_path_factory.mktemp("s3"), set()
    while len(ports) < 8:
        ports.add(free_port())
    names = [f"{p}.port{g}" for p in ("s3", "master", "volume", "filer") for g in ("", ".grpc")]
    port = dict(zip(names, ports, strict=True))
    url = f"http://127.0.0.1:{port['s3.port']}"
    options = {"key": "tester", "secret": "s3-s3cret", "endpoint_url": url}
    keys = {"accessKey": options["key"], "secretKey": options["secret"]}
    identity = {"name": "tester", "credentials": [keys], "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [weed, "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=16"]
    command += ["-volume.max=32", *(f"-{name}={number}" for name, number in port.items())]
    with (
        running(command, folder / "log", cwd=folder, ready=lambda: answers(url)),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        s3fs.S3FileSystem(**options).mkdir("preds")
        yield options


@pytest.fixture(scope="session")
def postgres():
    """PostgreSQL, as a function that makes a new database and returns its SQLAlchemy URI."""
    initdb = max(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)
    if (initdb := initdb or shutil.which("initdb")) is None:
        missing("PostgreSQL")
    programs, port = Path(initdb).parent, free_port()
    user = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}  # it refuses root
    address = ["-h", "127.0.0.1", "-p", str(port), "-U", "tester"]

    def run(program, *arguments, check=True):
        command = [programs / program, *arguments]
        return subprocess.run(command, capture_output=True, check=check, **user).returncode == 0

    def database(name):
        run("createdb", *address, name)
        return f"postgresql+psycopg://tester:pg-s3cret@127.0.0.1:{port}/{name}"

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "postgres")
        data = Path(folder, "data")
        run("initdb", "-D", data, "-U", "tester", "--auth=trust", "--no-sync", "-E", "UTF8")
        command = [programs / "postgres", "-D", data, *address[:4], "-k", folder, "-F"]
        with running(
            command,
            Path(folder, "log"),
            ready=lambda: run("pg_isready", *address, check=False),
            **user,
        ):
            yield database


@contextmanager
def serving_mlflow(folder, *options, prefix="", env=None):
    """`mlflow server`, as its URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}{prefix}"
    command = [BIN / "mlflow", "server", "--host", "127.0.0.1", "--port", port, *options]
    command += ["--static-prefix", prefix] if prefix else []
    own = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": f"{BIN}:{os.environ['PATH']}"}
    probe = f"{url}/api/2.0/mlflow/experiments/get?experiment_id=0"
    with running(
        command, folder / "log", env=own | (env or {}), cwd=folder, ready=lambda: answers(probe)
    ):
        yield url


@pytest.fixture(scope="session")
def mlflow_server(postgres, tmp_path_factory):
    """`mlflow server` with several workers, on PostgreSQL."""
    folder = tmp_path_factory.mktemp("mlflow-server")
    stores = ["--backend-store-uri", postgres("mlflow"), "--artifacts-destination", folder]
    with serving_mlflow(folder, "--workers", 3, *stores) as url:
        yield url
