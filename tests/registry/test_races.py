"""Writers that race, on a server with several workers."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from opmetrics import InputError, approve, reject
from opmetrics.clients.mlflow_connection import Connection, RaceLostError
from opmetrics.registry.claims import Claim
from tests.support.projects import COPIES
from tests.support.servers import BIN
from tests.support.writers import writer


def assert_each_change_saw_the_one_before(project):
    entries = project.history()
    for parent, record in itertools.pairwise(entries):
        assert record.parent == parent.id
        if record.action in ("promoted", "rethresholded"):
            result = project.artifact(record.id, "result.json")
            live = next(rival for rival in result["rivals"] if rival["name"] == "live")
            assert (live["version"], live["threshold"]) == (
                parent.version,
                parent.decision.threshold,
            )
    assert project.live == (entries[-1].version, entries[-1].decision.threshold)
    return entries


def test_a_claim_has_one_holder_at_a_time(served_flowless):
    together, holders, seen = threading.Barrier(8), set(), []

    def contend(name):
        connection = Connection()
        for record in range(3):
            together.wait()
            claim = Claim(connection, served_flowless.model, "champion", str(record))
            claim.take()
            holders.add(name)
            connection.call(lambda client: client.search_experiments(max_results=1))
            seen.append(len(holders))
            holders.remove(name)
            claim.release()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(contend, range(8)))
    assert seen == [1] * 24


@pytest.mark.parametrize("rival", [approve, reject])
def test_two_who_answer_one_proposal_at_once_give_it_one_answer(served_flowless, rival):
    project, together = served_flowless, threading.Barrier(2)
    project.set(gate={"approval": "required"})
    project.write(1, 2)
    project.gate(1)

    def answer(act, name):
        together.wait()
        with suppress(InputError):
            return name, act(project.path, reason="Read.", by=name).action

    with ThreadPoolExecutor(2) as pool:
        [(name, action)] = filter(None, pool.map(answer, (approve, rival), ("one", "other")))
    assert [entry.approval.by for entry in project.history()] == [name] * (action == "promoted")


def test_a_renewed_claim_is_not_taken_for_dead(flowless, monkeypatch):
    first, second = (Claim(Connection(), flowless.model, "champion", None) for _ in range(2))
    first.take()
    monkeypatch.setattr(first, "_started", first._started - 20)  # past half of its lease
    with pytest.raises(RaceLostError):
        first.require_time()
    first.renew()
    first.require_time()
    assert second.is_held()
    first.release()
    second.take()
    assert not second.found_dead
    monkeypatch.setattr(first, "_started", first._started - 20)
    with pytest.raises(RaceLostError):
        first.renew()


@pytest.mark.stack
def test_four_gates_with_no_prefect_server_in_common(served_project, monkeypatch):
    project = served_project
    monkeypatch.delenv("PREFECT_API_URL")
    for version in range(1, 5):
        project.write(version, 1 + 0.8 * version)

    # One home is set up and then copied, which spares three migrations of Prefect's database.
    first = {"PREFECT_HOME": str(project.folder / "prefect")}
    upgrade = [BIN / "prefect", "server", "database", "upgrade", "-y"]
    subprocess.run(upgrade, env=os.environ | first, check=True, capture_output=True)

    def gate(version):
        shutil.copytree(first["PREFECT_HOME"], project.folder / f"prefect-{version}")
        home = {"PREFECT_HOME": str(project.folder / f"prefect-{version}")}
        if version < 4:
            return project.command("gate", "--version", version, "--json", env=home)
        # No server starts within a second, so this one passes only if the flow waits for longer.
        env = os.environ | home | {"PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "1"}
        script = "from opmetrics import flows; print(flows.gate('policy.yaml', 4).to_json())"
        return subprocess.run(
            [sys.executable, "-c", script], env=env, capture_output=True, text=True, timeout=400
        )

    with ThreadPoolExecutor(4) as pool:
        finished = list(pool.map(gate, range(1, 5)))
    assert "Traceback" not in finished[-1].stderr
    assert {done.returncode for done in finished} <= {0, 3, 4}, [done.stderr for done in finished]
    promoted = [
        json.loads(done.stdout)["challenger"]["version"] for done in finished if not done.returncode
    ]
    entries = assert_each_change_saw_the_one_before(project)
    assert [record.version for record in entries] == promoted
    assert project.champion == 4


def test_gates_rethresholds_and_rollbacks_are_serialised(served_project):
    project = served_project
    project.set(safeguards=COPIES)
    project.promote(1, 2)
    project.promote(2, 2)
    project.price_miss(19)
    for version in (3, 4, 5):
        project.write(version, 2)  # alike, so that each wins whenever it gets its turn
    processes = [writer("gate", project, version) for version in (3, 4, 5)]
    processes += [writer(action, project) for action in ("rethreshold", "rethreshold", "rollback")]
    for process in processes:
        process.start()
    for process in processes:
        process.join(300)
    assert [process.exitcode for process in processes] == [0] * 6
    entries = assert_each_change_saw_the_one_before(project)
    assert sorted(r.version for r in entries if r.action == "promoted") == [1, 2, 3, 4, 5]
    assert [record.action for record in entries].count("rolled_back") == 1
