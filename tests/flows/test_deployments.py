"""The schedules and triggers, on `prefect server start` and `mlflow server`."""

import os
import shutil
import subprocess
import sys

import pytest
from prefect import get_client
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


def test_editing_the_cost_variable_changes_the_live_threshold(served_project):
    project, variable = served_project, f"costs_{served_project.model}"
    project.promote(1, 2)
    project.set(costs_variable=variable)
    name, yearly = f"{project.model}-champion", "0 0 1 7 *"
    command = [
        BIN / "opmetrics",
        "schedule",
        project.path,
        "--gate-cron",
        yearly,
        "--watch-cron",
        yearly,
    ]
    with running(
        command,
        project.folder / "log",
        env={"PREFECT_RUNNER_POLL_FREQUENCY": "1"},
        ready=lambda: automated(deployed(name)),
    ):
        assert sorted(len(deployment.schedules) for deployment in deployed(name)) == [0, 1, 1]
        assert Variable.get(variable) == {"false_positive": 1, "false_negative": 9}
        Variable.set(variable, {"false_positive": 1, "false_negative": 39}, overwrite=True)
        eventually(lambda: project.live != (1, 0.1), "the re-threshold")
    assert project.live == (1, 0.025)


@pytest.mark.usefixtures("served_project")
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
