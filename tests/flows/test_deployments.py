"""The schedules and triggers, on `prefect server start` and `mlflow server`."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from prefect import get_client
from prefect.automations import Automation
from prefect.client.schemas.filters import DeploymentFilter
from prefect.deployments import run_deployment
from prefect.variables import Variable

from opmetrics import load_decision
from tests.support.data import ROOT
from tests.support.servers import BIN, eventually, running


def deployed(name):
    with get_client(sync_client=True) as client:
        return client.read_deployments(deployment_filter=DeploymentFilter(name={"any_": [name]}))


def automated(deployments):
    """Whether one of them has its trigger yet."""
    with get_client(sync_client=True) as client:
        targets = {a.deployment_id for rule in client.read_automations() for a in rule.actions}
    return targets & {deployment.id for deployment in deployments}


@contextmanager
def chat():
    """A webhook on loopback, and the text of each message that it gets."""
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
            )
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", messages
        server.shutdown()


def test_a_cost_edit_is_proposed_announced_and_signed_with_no_terminal(served_project):
    project, variable = served_project, f"costs_{served_project.model}"
    project.promote(1, 2)
    project.set(costs_variable=variable, gate={"approval": "required"})
    name, crons = f"{project.model}-champion", ["--gate-cron", "0 0 1 7 *", "--watch-cron", "off"]
    command = [BIN / "opmetrics", "schedule", project.path, *crons]

    def run(flow, **form):
        """Fill in only what the deployment's form insists on."""
        with get_client(sync_client=True) as client:
            schema = client.read_deployment_by_name(f"opmetrics-{flow}/{name}")
        assert set(schema.parameter_openapi_schema["required"]) == {"policy", *form}
        done = run_deployment(schema.id, parameters=form, timeout=240, poll_interval=0.5)
        assert done.state.name == "Completed", done.state.message

    env = {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}

    def is_ready():
        return len(found := deployed(name)) == 6 and automated(found)

    with (
        running(command, project.folder / "log", env=env, ready=is_ready),
        chat() as (url, messages),
    ):
        assert sorted(len(each.schedules) for each in deployed(name)) == [0, 0, 0, 0, 0, 1]
        subprocess.run([sys.executable, ROOT / "deployments" / "notify.py", url], check=True)
        assert Variable.get(variable) == {"false_positive": 1, "false_negative": 9}
        Variable.set(variable, {"false_positive": 1, "false_negative": 39}, overwrite=True)
        [message] = eventually(lambda: [m for m in messages if "Proposal:" in m], "a notification")
        assert "0.025" in message and "report.html" in message and project.live == (1, 0.1)
        run("approve", reason="Finance agrees.", by="Risk")
        assert (project.live, project.history()[-1].approval.by) == ((1, 0.025), "Risk")
        run("rollback", reason="Too many alarms.", by="Night shift")
        assert (project.live, project.history()[-1].by) == ((1, 0.1), "Night shift")
        project.write(2, 3)
        assert project.gate(2).action == "proposed"
        run("reject", reason="Not this week.", by="Risk")
        Automation.read(name="opmetrics").delete()
    events = [event["event"].removeprefix("opmetrics.") for event in project.events(6)[1:]]
    assert events == ["proposed", "rethresholded", "rolled-back", "proposed", "rejected"]


@pytest.mark.usefixtures("served_project")
@pytest.mark.stack
def test_a_worker_runs_the_shipped_project(tmp_path):
    for folder in ("flows", "tasks", "deployments"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    env = {"PATH": f"{BIN}:{os.environ['PATH']}", "PREFECT_WORKER_QUERY_SECONDS": "1"}

    def call(*command):
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    call(sys.executable, "-m", "flows.simulate")
    Variable.set("inspection_costs", {"false_positive": 50, "false_negative": 450})
    call("prefect", "work-pool", "create", "opmetrics", "--type", "process")
    call("prefect", "--no-prompt", "deploy", "--all", "--prefect-file", "deployments/prefect.yaml")
    assert [len(deployment.schedules) for deployment in deployed("inspection")].count(1) == 4
    with get_client(sync_client=True) as client:
        for deployment in deployed("inspection"):  # so that the hour does not strike mid-test
            for schedule in deployment.schedules:
                client.delete_deployment_schedule(deployment.id, schedule.id)

    def run(flow):
        return run_deployment(f"{flow}/inspection", timeout=240, poll_interval=0.5).state.name

    def live():
        return load_decision("models:/inspection@champion")

    with running(
        [BIN / "prefect", "worker", "start", "--pool", "opmetrics"], tmp_path / "log", env=env
    ):
        assert [run("retrain"), run("retrain")] == ["Completed", "Completed"]
        before = live()
        assert before.version == 2  # trained on the same rows, it decides every one alike
        assert [path.parent.name for path in sorted(tmp_path.glob("data/exports/*/MLmodel"))] == [
            "v1",
            "v2",
        ]
        Variable.set("inspection_costs", {"false_negative": 2000}, overwrite=True)
        eventually(lambda: live().threshold < before.threshold, "the re-threshold")
        assert [run("opmetrics-gate"), run("opmetrics-watch")] == ["Skipped", "Completed"]
        assert run("opmetrics-actuals") == "Skipped"
    assert len(deployed("inspection")) == 8
