"""Models that are renamed, copied or deleted, and runs that are purged."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

from opmetrics import (
    InputError,
    adopt,
    history,
    load_decision,
    load_model,
    log_serving_model,
    rollback,
)
from opmetrics.cli.app import app
from tests.release import store
from tests.release.answers import assert_agrees
from tests.support.models import register
from tests.support.projects import forget_artifact_stores, project_on, purge, rewrite_record

pytestmark = [pytest.mark.server, pytest.mark.filterwarnings("ignore::UserWarning")]

ROWS = pd.DataFrame({"x": [0.0, 1.0, 2.0, 3.0]})


def shown(policy):
    return " ".join(CliRunner().invoke(app, ["history", str(policy)]).stdout.split())


def test_all_carries_on_under_a_new_name(flowless):
    project, old = flowless, flowless.model
    for labels in ([0, 0, 1, 1], [1, 1, 0, 0]):
        version = register(project, LogisticRegression().fit(ROWS, labels))
        project.client.set_registered_model_alias(old, "champion", str(version))
        project.adopt(version / 10)
    pointer, before = log_serving_model(project.path), load_model(project.uri).predict(ROWS)
    project.rename(new := f"it's {old}")

    assert load_model(project.uri).predict(ROWS).equals(before)
    assert mlflow.pyfunc.load_model(pointer).predict(ROWS).equals(before)
    assert load_decision(f"models:/{new}/1").model_uri == f"models:/{new}/1"
    with pytest.raises(InputError, match="if the model was renamed"):
        load_decision(f"models:/{old}@champion")
    assert project.adopt(None)[0].number == 2
    assert project.rollback().decision.model_uri == f"models:/{new}/1"
    assert set(mlflow.pyfunc.load_model(pointer).predict(ROWS)["version"]) == {1}

    adopt(project.keys | {"model": old}, 0.9, version=1)  # another model takes the old name
    assert [entry.decision.model_uri for entry in project.history()] == [
        f"models:/{new}/{version}" for version in (1, 2, 1)
    ]
    assert len(history(project.keys | {"model": old}).entries) == 1


def test_a_policy_with_the_old_name_promotes_no_first_model(project):
    project.adopt(0.1, version=1)
    project.client.rename_registered_model(project.model, project.model[::-1])
    project.write(1, 2)
    with pytest.raises(InputError, match=r"renamed or deleted.*--first"):
        project.gate(1)


def test_a_copied_version_brings_no_decision_along(flowless):
    flowless.adopt(0.3, version=1)
    other = flowless.keys | {"model": flowless.model[::-1]}
    flowless.client.copy_model_version(f"models:/{flowless.model}/1", other["model"])
    flowless.client.set_registered_model_alias(other["model"], "champion", "1")
    for suffix in ("@champion", "/1"):
        with pytest.raises(InputError, match="has no decision"):
            load_decision(f"models:/{other['model']}{suffix}")
    assert adopt(other, 0.6).number == 1
    assert (load_decision(f"models:/{other['model']}/1").threshold, flowless.live[1]) == (0.6, 0.3)


def test_a_registry_that_ignores_case_gives_its_own_spelling(
    tmp_path, monkeypatch, sqlite_mlflow, prefect_api
):
    """SQLite is told to compare names as MySQL does."""
    with (
        closing(sqlite3.connect(sqlite_mlflow.removeprefix("sqlite:///"))) as source,
        closing(sqlite3.connect(tmp_path / "nocase.db")) as database,
    ):
        lines = [
            line.replace("name VARCHAR(256)", "name VARCHAR(256) COLLATE NOCASE")
            for line in source.iterdump()
            if not line.startswith("INSERT") or "alembic_version" in line or "workspaces" in line
        ]
        database.executescript("\n".join(lines))
    project = project_on(f"sqlite:///{tmp_path}/nocase.db", tmp_path, monkeypatch)
    project.client.create_registered_model("fraud")
    project.client.create_model_version("fraud", "opmetrics://stand-in/predictions")
    project.set(model="Fraud")
    assert project.promote(1, 2).challenger.decision.model_uri == "models:/fraud/1"
    for uri in ("models:/fraud@champion", "models:/FRAUD@champion", "models:/Fraud/1"):
        assert load_decision(uri).model_uri == "models:/fraud/1"

    project.client.create_model_version("Fraud", "opmetrics://stand-in/predictions")
    project.write(2, 3)
    assert project.gate(None).challenger.version == 2
    assert load_decision("models:/Fraud/2").model_uri == "models:/fraud/2"


def test_models_with_like_names_are_kept_apart(project):
    project.adopt(0.1, version=1)
    project.rename(f"{project.model}_eu")
    for name in (project.model.upper(), project.model.replace("_", "-")):
        adopt(project.keys | {"model": name}, 0.5, version=2)
    assert project.gate(None) is None


def test_history_and_rollback_go_past_purged_runs(flowless, sqlite_mlflow):
    project = flowless
    entries = project.adopt(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, version=1)
    project.switch_by_hand()
    entries += project.adopt(0.7)
    adopt(project.keys | {"alias": "shadow"}, 0.99, version=1)
    purge(sqlite_mlflow, *(entries[number - 1].id for number in (1, 3, 4, 6, 7)))

    past = history(project.path)
    assert [entry.number for entry in past.entries] == [2, 5, 6, 7]
    assert (past.missing, past.purged, project.live) == ((1, 3, 4), (6, 7), (2, 0.7))
    assert "3 to 4 missing" in shown(project.path) and "run was purged" in shown(project.path)
    assert [project.rollback().decision.threshold for _ in range(2)] == [0.6, 0.5]
    for to in (None, 3):
        with pytest.raises(InputError, match=r"is lost.*--to"):
            project.rollback(to)
    assert (project.rollback(2).number, project.live) == (10, (1, 0.2))


def test_a_gap_is_not_filled_from_a_deleted_model_of_the_same_name(flowless, sqlite_mlflow):
    flowless.adopt(0.9, version=1)
    flowless.client.delete_registered_model(flowless.model)
    purge(sqlite_mlflow, flowless.adopt(0.1, 0.2, 0.3, version=1)[0].id)
    assert [entry.decision.threshold for entry in flowless.history()] == [0.2, 0.3]


def test_the_schedule_needs_none_of_the_runs(project, sqlite_mlflow):
    project.promote(1, 2)
    project.promote(2, 3)
    project.rollback()
    purge(sqlite_mlflow, *(run.info.run_id for run in project.runs()))
    assert project.gate(None) is None  # v2 was rolled back
    project.add_version()
    project.write(3, 3)  # the scores that are on record for v2
    assert "wrong_table" in {finding.code for finding in project.gate(None).findings}
    project.write(3, 4)
    assert project.gate(None).action == "promoted"
    assert [entry.version for entry in project.history()] == [1, 2, 1, 3]


def test_a_rolled_back_version_stays_out_though_the_first_release_left_no_copy(project):
    project.adopt(0.1, version=1)
    project.switch_by_hand()
    project.adopt(0.1)
    project.rollback()
    entries = project.history()
    for entry in entries:
        rewrite_record(project, entry, lambda stored: None)
    project.write(1, 2)
    project.write(2, 3)
    folder = project.client.get_run(entries[1].id).info.artifact_uri.removeprefix("file://")
    Path(folder, "record.json").rename(Path(folder, "away.json"))
    assert (project.gate(None), history(project.path).missing) == (None, (2,))
    Path(folder, "away.json").rename(Path(folder, "record.json"))
    assert (project.gate(None), history(project.path).missing) == (None, ())


class TestAStoreOfTheFirstRelease:
    """Its entries are v1 promoted, v2 promoted, and v2 re-thresholded."""

    POLICY, LIVE = "inspection.yaml", "models:/inspection@champion"

    @pytest.fixture(autouse=True)
    def _unpacked(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        self.uri = store.tracking_uri(tmp_path)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", self.uri)
        forget_artifact_stores(monkeypatch)
        store.unpack(tmp_path)
        self.expected = json.loads(Path("expected.json").read_text())
        self.entries = history(self.POLICY).entries

    def test_it_is_in_the_registry_after_any_command_that_may_write(self):
        assert adopt(self.POLICY).id == self.entries[2].id  # which changes nothing
        purge(self.uri, self.entries[2].id, self.entries[0].id)
        assert load_decision(self.LIVE) == self.entries[2].decision
        assert_agrees(
            self.expected["served"][2], store.served(self.expected["serving_uri"], Path())
        )
        past = history(self.POLICY)
        assert (past.entries, past.missing, past.purged) == (self.entries[1:], (1,), (3,))
        assert rollback(self.POLICY).restores == self.entries[1].id

    def test_it_follows_a_new_name_and_shows_a_gap(self):
        purge(self.uri, self.entries[1].id)
        mlflow.MlflowClient().rename_registered_model("inspection", "parts")
        policy = Path(self.POLICY)
        policy.write_text(policy.read_text().replace("model: inspection", "model: parts"))
        assert_agrees(
            self.expected["served"][2], store.served(self.expected["serving_uri"], Path())
        )
        assert load_decision("models:/parts/1").model_uri == "models:/parts/1"
        assert history(policy).missing == (2,)
        assert rollback(policy, to=1).decision.model_uri == "models:/parts/1"
        assert [entry.number for entry in history(policy).entries] == [1, 3, 4]

    def test_records_that_come_back_are_listed_again(self):
        Path("mlruns").rename("away")
        assert adopt(self.POLICY, 0.3).parent == self.entries[2].id
        shutil.copytree("away", "mlruns", dirs_exist_ok=True)
        past = history(self.POLICY)
        assert ([entry.number for entry in past.entries], past.missing) == ([1, 2, 3, 4], ())

    def test_adopt_recovers_from_the_loss_of_its_live_record(self):
        shutil.rmtree(next(Path("mlruns").glob(f"*/{self.entries[2].id}")))
        with pytest.raises(InputError, match=r"v2, whose record is gone.*opmetrics adopt"):
            load_decision(self.LIVE)
        assert "3 missing" in shown(self.POLICY)
        assert adopt(self.POLICY, 0.3).number == 4
        assert rollback(self.POLICY, to=2).decision == self.entries[1].decision
