"""A user's folder, with a policy and prediction files, and an MLflow to go with it."""

import json
import os
import subprocess
import uuid
from collections import OrderedDict

import pytest
import yaml

from opmetrics import adopt, gate, history, load_decision, rethreshold, rollback
from tests.support.data import simulated
from tests.support.servers import BIN, eventually

POLICY = {
    "predictions": "v{version}.parquet",
    "costs": {"false_positive": 1, "false_negative": 9},
    "calibration": "none",
}
COPIES = {"accept": ["same_scores", "wrong_table"]}
"""Safeguards under which a copy of the champion's table is always promoted."""


class Project:
    through_flows = False
    """Whether it gates and re-thresholds through the flows, as the tests of tests/flows do."""

    def __init__(self, folder):
        from mlflow import MlflowClient

        self.folder, self.path = folder, folder / "policy.yaml"
        self.model = uuid.uuid4().hex[:12]
        self.uri = f"models:/{self.model}@champion"
        self.client = MlflowClient()
        self.keys = {"model": self.model, **POLICY}
        self.set()

    def set(self, **keys):
        """Change keys of the policy; None removes one."""
        self.keys = {key: value for key, value in (self.keys | keys).items() if value is not None}
        self.path.write_text(yaml.safe_dump(self.keys))

    def write(self, version, predictions):
        """Store a table, or simulate one of the given separation."""
        if isinstance(predictions, int | float):
            predictions = simulated(predictions)
        predictions.to_parquet(self.folder / f"v{version}.parquet")

    def gate(self, version, **options):
        return self._run("gate", version=version, **options)

    def rethreshold(self, **options):
        return self._run("rethreshold", **options)

    def _run(self, name, **options):
        """The result of an operation, whether it refuses or not."""
        if not self.through_flows:
            return {"gate": gate, "rethreshold": rethreshold}[name](self.path, **options)
        from opmetrics import flows

        try:
            return getattr(flows, name)(policy=str(self.path), **options)
        except flows.RefusalError as refusal:
            return refusal.result

    def adopt(self, *thresholds, version=None):
        """Add an entry for each threshold, which takes no flow. Returns the entries."""
        return [adopt(self.path, threshold, version) for threshold in thresholds]

    def add_version(self):
        """Register a version that holds no model."""
        source = "opmetrics://stand-in/predictions"
        return self.client.create_model_version(self.model, source).version

    def switch_by_hand(self):
        """Point the alias at a new version."""
        self.client.set_registered_model_alias(self.model, "champion", self.add_version())

    def rename(self, name):
        """Rename the model in MLflow and in the policy."""
        self.client.rename_registered_model(self.model, name)
        self.model, self.uri = name, f"models:/{name}@champion"
        self.set(model=name)

    def history(self):
        return history(self.path).entries

    def rollback(self, to=None):
        return rollback(self.path, to)

    @property
    def live(self):
        """The version and threshold that production would load."""
        decision = load_decision(self.uri)
        return decision.version, decision.threshold

    def price_miss(self, cost):
        self.set(costs={"false_positive": 1, "false_negative": cost})

    def promote(self, version, predictions):
        self.write(version, predictions)
        result = self.gate(version)
        assert result.action == "promoted", result.reason
        return result

    @property
    def champion(self):
        models = self.client.search_registered_models(f"name = '{self.model}'")
        version = models[0].aliases.get("champion") if models else None
        return version and int(version)

    def runs(self):
        experiment = self.client.get_experiment_by_name(f"opmetrics/{self.model}")
        return self.client.search_runs([experiment.experiment_id]) if experiment else []

    def artifact(self, run_id, name):
        import mlflow.artifacts

        text = mlflow.artifacts.load_text(f"{self.client.get_run(run_id).info.artifact_uri}/{name}")
        return json.loads(text) if name.endswith(".json") else text

    def events(self, count):
        """The model's Prefect events, oldest first, once there are so many."""
        from prefect import get_client

        def found():
            query = {"resource": {"id": [f"opmetrics.model.{self.model}"]}, "order": "ASC"}
            with get_client(sync_client=True) as client:
                answer = client.request("POST", "/events/filter", json={"filter": query}).json()
            return len(answer["events"]) >= count and answer["events"]

        return eventually(found, f"{count} events")

    def command(self, name, *arguments, **options):
        return opmetrics(name, self.path, *arguments, cwd=self.folder, **options)


def opmetrics(*arguments, env=None, **options):
    """Run the installed command."""
    return subprocess.run(
        [BIN / "opmetrics", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=400,
        **options,
    )


def purge(store_uri, *run_ids):
    """Delete runs, and remove them for good with `mlflow gc`."""
    import mlflow.cli

    for run_id in run_ids:
        mlflow.MlflowClient().delete_run(run_id)
    options = ["--backend-store-uri", store_uri, "--run-ids", ",".join(run_ids)]
    options += ["--tracking-uri", mlflow.get_tracking_uri()]  # its default is fixed on import
    with pytest.MonkeyPatch.context() as patch:  # it sets the tracking URI of the whole process
        patch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
        mlflow.cli.gc.main(options, standalone_mode=False)


def forget_artifact_stores(monkeypatch):
    """MLflow remembers where a run's files are by its id, which every copy of a store shares."""
    cache = "mlflow.tracking._tracking_service.utils._artifact_repos_cache"
    monkeypatch.setattr(cache, OrderedDict())


def rewrite_record(project, record, change):
    """Leave a record in its `record.json` alone, as release 0.1 did, with `change` made to it."""
    stored = project.artifact(record.id, "record.json")
    del stored["summary"], stored["number"]
    change(stored)
    project.client.log_text(record.id, json.dumps(stored), "record.json")
    client, version = project.client, str(record.version)
    for key in client.get_model_version(project.model, version).tags:
        if key.startswith("opmetrics.copy."):
            client.delete_model_version_tag(project.model, version, key)
    for key in client.get_run(record.id).data.tags:
        if key.startswith(("opmetrics.copy.", "opmetrics.history")):
            client.delete_tag(record.id, key)


@pytest.fixture(scope="session")
def sqlite_mlflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    uri = f"sqlite:///{folder}/mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        from mlflow import MlflowClient

        patch.chdir(folder)  # artifacts go where the store is first opened
        MlflowClient(uri).search_experiments()
    return uri


def project_on(uri, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    return Project(folder)


@pytest.fixture
def project(tmp_path, monkeypatch, sqlite_mlflow, prefect_api):
    return project_on(sqlite_mlflow, tmp_path, monkeypatch)


@pytest.fixture
def served_flowless(tmp_path, monkeypatch, mlflow_server):
    return project_on(mlflow_server, tmp_path, monkeypatch)


@pytest.fixture
def served_project(tmp_path, monkeypatch, mlflow_server, prefect_api):
    return project_on(mlflow_server, tmp_path, monkeypatch)
