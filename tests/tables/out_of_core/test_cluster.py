"""A real Dask cluster on loopback, each worker a process of its own."""

import os
import threading
from contextlib import ExitStack

import pytest

from opmetrics import ServiceError, evaluate
from tests.support.data import COSTS, simulated
from tests.support.partitioned import CASES, assert_as_in_memory, write_parts
from tests.support.servers import BIN, eventually, free_port, running

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The scheduler's address, a client, and the workers' processes by name."""
    from distributed import Client

    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(
            running([BIN / "dask", "scheduler", "--port", port, *local], folder / "log")
        )
        command = [BIN / "dask", "worker", address, "--no-nanny", "--nthreads", 1, *local]
        workers = {
            name: stack.enter_context(
                running([*command, "--name", name], folder / name, cwd=folder)
            )
            for name in ("first", "second", "third")
        }
        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(3, timeout=120)
        yield address, client, workers


def on(cluster, folder, rows=2500):
    return {"scheduler": cluster[0], "scratch": str(folder / "scratch"), "partition_rows": rows}


@pytest.mark.parametrize("case", CASES)
def test_the_cluster_gives_what_memory_gives(cluster, case, tmp_path):
    assert_as_in_memory(case, tmp_path, on(cluster, tmp_path))


def test_a_worker_that_is_killed_midway_changes_nothing(cluster, tmp_path):
    _, client, workers = cluster

    def busy_worker():
        running_on = client.run_on_scheduler(
            lambda dask_scheduler: [w.name for w in dask_scheduler.workers.values() if w.processing]
        )
        return any(tmp_path.glob("scratch/*/champion-*")) and running_on

    killer = threading.Thread(target=lambda: workers[eventually(busy_worker, "work")[0]].kill())
    killer.start()
    assert_as_in_memory("weights", tmp_path, on(cluster, tmp_path, rows=500))
    killer.join()
    assert len(client.nthreads()) == 2


@pytest.mark.stack
def test_the_gate_flow_runs_on_the_cluster(cluster, project):
    project.through_flows = True
    project.set(predictions="v{version}", scale=on(cluster, project.folder, rows=6000))
    for version, separation in ((1, 2), (2, 3)):
        write_parts(simulated(separation), project.folder / f"v{version}", version, seed=version)
        assert project.gate(version).action == "promoted"
    assert project.live == (2, 0.1)


@pytest.mark.usefixtures("cluster")
def test_an_unreachable_scheduler_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("opmetrics.clients.dask_cluster.PATIENCE_SECONDS", 1)
    scale = {"scheduler": f"tcp://127.0.0.1:{free_port()}", "scratch": os.fspath(tmp_path)}
    with pytest.raises(ServiceError, match=f"Dask at {scale['scheduler']} failed"):
        evaluate({"costs": COSTS, "scale": scale}, write_parts(simulated(2), tmp_path / "t", 1))
