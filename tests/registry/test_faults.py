"""Killed writers, lost services, and secrets."""

import itertools
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from prefect import get_client
from sqlalchemy.exc import DataError, IntegrityError, InterfaceError, ProgrammingError

from opmetrics import InputError, ServiceError, approve, flows, load_decision
from opmetrics.clients import mlflow_connection
from tests.support.data import simulated
from tests.support.projects import COPIES, rewrite_record
from tests.support.proxy import proxy
from tests.support.servers import free_port
from tests.support.writers import writer


def kill_after_write(count, upstream, action, project, *arguments):
    """Run a writer until MLflow has taken `count` of its writes. Returns their paths.

    They are counted from that of its record. Those before it only log a result to a new run.
    """
    written = []

    def intercept(is_write, path, forward):
        if len(written) == count:
            return None
        answer = forward()
        written.extend([path] if is_write and (written or "record.json" in path) else [])
        if len(written) == count:
            process.kill()
        return answer

    with proxy(upstream, intercept) as url:
        process = writer(action, project, *arguments, MLFLOW_TRACKING_URI=url)
        process.start()
        process.join(200)
    assert process.exitcode == (-9 if len(written) == count else 0)
    # Its claim is left to expire, but sooner, so that the rerun need not sit out a whole lease.
    for claim in project.client.search_experiments(
        filter_string=f"name LIKE '%claim/{project.model}@%'"
    ):
        project.client.set_experiment_tag(claim.experiment_id, "lease", "0.1")
    return written


@pytest.mark.stack
@pytest.mark.parametrize("action", ["gate", "rethreshold", "rollback"])
def test_a_kill_at_each_write_leaves_a_whole_pair_and_a_rerun_finishes(
    served_project, mlflow_server, action
):
    project, turns = served_project, itertools.count(2)
    project.set(safeguards=COPIES)
    project.promote(1, 2)

    def prepare():
        """Set up one change. Returns the writer's arguments, and the pair it should leave."""
        turn, before = next(turns), project.live
        if action == "rethreshold":
            project.price_miss(19 if before[1] == 0.1 else 9)
            return (), (1, 0.05 if before[1] == 0.1 else 0.1)
        if action == "gate":
            project.write(turn, 2)
            project.client.copy_model_version(f"models:/{project.model}/1", project.model)
            return (turn,), (turn, 0.1)
        if turn == 2:
            project.promote(2, 2)
        project.rollback(to="2")
        return (), (1, 0.1)

    arguments, new = prepare()
    for count in itertools.count(1):
        old, entries = project.live, len(project.history())
        written = kill_after_write(count, mlflow_server, action, project, *arguments)
        assert (project.live, len(project.history())) in ((old, entries), (new, entries + 1))
        if not any("experiments/create" in path for path in written):
            continue  # it had claimed nothing, so the next writer is its rerun
        done = written[-1].endswith("experiments/delete")
        if not done:
            getattr(project, action)(*arguments)
        assert (project.live, len(project.history())) == (new, entries + 1)
        run = project.client.get_run(project.history()[-1].id)
        assert (run.info.status, "pending" in run.info.run_name) == ("FINISHED", False)
        if done:
            break
        arguments, new = prepare()
    assert count >= 9


@pytest.mark.stack
def test_a_killed_approval_leaves_the_old_pair_or_the_new_one(served_flowless, mlflow_server):
    project = served_flowless
    project.promote(1, 2)
    project.set(gate={"approval": "required"})
    project.write(2, 3)
    project.price_miss(19)
    project.gate(2)
    for count in itertools.count(1):
        kill_after_write(count, mlflow_server, "approve", project)
        assert (project.live, len(project.history())) in (((1, 0.1), 1), ((2, 0.05), 2))
        if project.champion == 2:
            break
    with pytest.raises(InputError, match="approved already"):
        approve(project.path, reason="Again.")
    assert count > 3 and project.history()[-1].approval.reason == "Read."


def test_a_killed_rollback_that_the_watch_finished_is_not_taken_further_by_its_rerun(
    served_project, mlflow_server
):
    project = served_project
    project.promote(1, 2)
    for cost in (19, 39):
        project.price_miss(cost)
        project.rethreshold()
    for count in itertools.count(4):
        kill_after_write(count, mlflow_server, "rollback", project)
        if project.live == (1, 0.05):
            break
    flows.watch(project.path)
    assert "Run it again to go further" in project.rollback().reason
    assert project.live == (1, 0.05)
    project.rollback()
    assert project.live == (1, 0.1)


def test_lost_requests_and_lost_answers_are_retried_and_make_one_stand_in(
    served_project, mlflow_server, monkeypatch
):
    project, calls = served_project, itertools.count()
    project.promote(1, 2)
    project.write(2, 3)
    lost = set()

    def flaky(is_write, path, forward):
        if is_write and path not in lost:
            lost.add(path)
            forward()
            return None
        return None if next(calls) in (0, 1, 5) else forward()

    with proxy(mlflow_server, flaky) as url, monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", url)
        assert project.gate(2).action == "promoted"
    assert [record.version for record in project.history()] == [1, 2]
    assert "/api/2.0/mlflow/model-versions/create" in lost
    assert len(project.client.search_model_versions(f"name = '{project.model}'")) == 2


@pytest.mark.parametrize(
    ("status", "code", "message", "is_retried"),
    [
        (400, "BAD_REQUEST", "That is no name.", False),
        (501, "NOT_IMPLEMENTED", "Not here.", False),
        (400, "BAD_REQUEST", DataError("INSERT", {}, Exception("too long")), False),
        (400, "BAD_REQUEST", IntegrityError("INSERT", {}, Exception("duplicate key")), True),
        (400, "BAD_REQUEST", InterfaceError("SELECT", {}, Exception("network error")), True),
        (400, "BAD_REQUEST", ProgrammingError("UPDATE", {}, Exception({"C": "40P01"})), True),
    ],
)
def test_a_bad_request_is_bad_input_unless_mlflows_database_only_stumbled(
    monkeypatch, status, code, message, is_retried
):
    answers = [
        httpx.Response(404, json={"error_code": "RESOURCE_DOES_NOT_EXIST"}),
        httpx.Response(status, json={"error_code": code, "message": str(message)}),
    ]
    with proxy("http://127.0.0.1", lambda *request: answers.pop()) as url:  # it forwards nothing
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        with pytest.raises(InputError, match="has no m@champion" if is_retried else code):
            load_decision("models:/m@champion")
    assert len(answers) == (0 if is_retried else 1)


@pytest.mark.parametrize("lost_at", ["registered-models/get", "registered-models/alias"])
def test_losing_mlflow_is_never_read_as_no_champion(
    served_project, mlflow_server, monkeypatch, lost_at
):
    project, down = served_project, []
    project.promote(1, 2)
    project.write(2, 3)

    def failing(is_write, path, forward):
        is_probe = "alias" in path and not is_write
        down.extend([path] if lost_at in path and not is_probe else [])
        return None if down else forward()

    with proxy(mlflow_server, failing) as url, monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", url)
        patch.setenv("OPMETRICS_CLAIM_SECONDS", "6")
        patch.setattr(mlflow_connection, "PATIENCE_SECONDS", 1)
        with pytest.raises(ServiceError, match=f"MLflow at {url} failed"):
            project.gate(2, first=True)
    assert project.live == (1, 0.1)
    assert (project.gate(2).champion.version, project.champion) == (1, 2)


@pytest.mark.parametrize(
    ("setting", "name"), [("MLFLOW_TRACKING_URI", "MLflow"), ("PREFECT_API_URL", "Prefect")]
)
def test_an_unreachable_service_exits_1_with_its_name(project, setting, name):
    project.write(1, 2)
    address = f"127.0.0.1:{free_port()}"
    done = project.command("gate", "--version", 1, env={setting: f"http://me:hunter2@{address}"})
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"Error: {name} at http://me:***@{address}")
    assert "hunter2" not in done.stderr and "Traceback" not in done.stderr


def test_an_unreachable_database_is_named_without_its_password(postgres, monkeypatch):
    monkeypatch.setenv(
        "MLFLOW_TRACKING_URI", f"postgresql+psycopg://me:hunter2@127.0.0.1:{free_port()}/x"
    )
    monkeypatch.setattr(mlflow_connection, "PATIENCE_SECONDS", 1)
    with pytest.raises(ServiceError, match=r"MLflow at postgresql\+psycopg://me:\*\*\*@"):
        load_decision("models:/m@champion")


def test_secrets_in_uris_are_stored_nowhere(served_project, mlflow_server, monkeypatch):
    project = served_project
    project.through_flows = True
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.replace("//", "//me:hunter2@"))
    files = partial(SimpleHTTPRequestHandler, directory=project.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as store:
        threading.Thread(target=store.serve_forever, daemon=True).start()
        host = f"me:hunter2@127.0.0.1:{store.server_port}"
        project.set(predictions=f"http://{host}/v{{version}}.csv?token=hunter2")
        simulated(2).to_csv(project.folder / "v1.csv")
        try:
            result = project.gate(1)
        finally:
            store.shutdown()
    names = [artifact.path for artifact in project.client.list_artifacts(result.run.id)]
    stored = [
        project.artifact(result.run.id, name) for name in names if name.endswith(("json", "html"))
    ]
    with get_client(sync_client=True) as client:
        stored += [client.read_artifacts(), client.read_logs(limit=200)]
    stored += [project.runs(), project.client.get_model_version(project.model, "1"), result]
    assert "me:***@" in repr(stored)
    assert "hunter2" not in repr(stored)


def test_a_record_of_an_unknown_format_is_refused(flowless):
    project = flowless
    rewrite_record(project, *project.adopt(0.5, version=1), lambda stored: stored.update(format=2))
    with pytest.raises(InputError, match=r"a record of format 2.*Upgrade opmetrics"):
        load_decision(project.uri)


def test_a_change_is_finished_though_its_dead_writers_run_was_deleted(
    served_project, mlflow_server
):
    project = served_project
    project.adopt(0.3, 0.4, version=1)
    for count in itertools.count(4):
        kill_after_write(count, mlflow_server, "rollback", project)
        if project.live == (1, 0.3):
            break
    project.client.delete_run(project.history()[-1].id)
    project.adopt(0.5)
    assert [entry.decision.threshold for entry in project.history()] == [0.3, 0.4, 0.3, 0.5]
