"""A store that release 0.1 wrote must be read, extended and rolled back by every later one.

Its tables are simulated. For `inspection`, v1 and v2 were promoted, v2 was re-thresholded, v3 was
blocked and v4 is waiting. For `pumps`, whose kind is events, a stand-in v1 was promoted. The
archive's `expected.json` has what the release read from the store, and what it did next.
"""

import json

import pytest

from opmetrics import InputError, Result, load_decision
from tests.release import store
from tests.release.answers import assert_agrees, pinned
from tests.release.store import command

pytestmark = pytest.mark.locked

POLICY = "inspection.yaml"
LIVE = "models:/inspection@champion"


class Released:
    def __init__(self, folder):
        self.folder = folder
        self.expected = json.loads((folder / "expected.json").read_text())
        self.entries = self.expected["history"]["inspection"]["entries"]

    def served(self):
        return store.served(self.expected["serving_uri"], self.folder)

    def assert_live(self, number):
        """Production gets the version and the decision of one of the release's entries."""
        decision = json.loads(load_decision(LIVE).to_json())
        assert_agrees(self.entries[number - 1]["decision"], decision)
        assert_agrees(self.expected["served"][number - 1], self.served())

    def added_entries(self):
        """The entries after the release's own, which must be as they were."""
        entries = command("history", POLICY)["entries"]
        assert_agrees(self.entries, entries[: len(self.entries)])
        assert [entry["parent"] for entry in entries[1:]] == [entry["id"] for entry in entries[:-1]]
        return entries[len(self.entries) :]


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri(tmp_path))
    monkeypatch.setenv("OPMETRICS_USER", "later-user")
    store.unpack(tmp_path)
    return Released(tmp_path)


def runs():
    from mlflow import MlflowClient

    client = MlflowClient()
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return {run.info.run_id for run in client.search_runs(experiments)}


def test_the_history_and_the_live_decisions_are_read(released):
    assert [(entry["action"], entry["version"]) for entry in released.entries] == [
        ("promoted", 1),
        ("promoted", 2),
        ("rethresholded", 2),
    ]
    for model, history in released.expected["history"].items():
        assert_agrees(history, command("history", f"{model}.yaml"))
        decision = load_decision(f"models:/{model}@champion")
        assert_agrees(history["entries"][-1]["decision"], json.loads(decision.to_json()))
        assert decision.model_uri == f"models:/{model}/{history['live_version']}"
    released.assert_live(3)


def test_each_versions_decision_and_each_runs_documents_are_read(released):
    for version, entry in ((1, released.entries[0]), (2, released.entries[2])):
        decision = load_decision(f"models:/inspection/{version}")
        assert_agrees(entry["decision"], json.loads(decision.to_json()))
    with pytest.raises(InputError):
        load_decision("models:/inspection/3")

    verdicts = []
    for path in released.folder.glob("mlruns/*/*/artifacts/result.json"):
        result = Result.from_json(path.read_text("utf-8"))
        assert_agrees(pinned(json.loads(path.read_text("utf-8"))), result.to_dict())
        assert load_decision(path.with_name("decision.json")) == result.challenger.decision
        verdicts.append(result.verdict)
    assert sorted(verdicts) == ["block", "promote", "promote", "promote", "promote"]


def test_an_upgrade_alone_gives_the_schedules_nothing_to_do(released, prefect_api):
    from opmetrics import flows

    before = runs()
    for model, history in released.expected["history"].items():
        assert flows.rethreshold(f"{model}.yaml", scheduled=True) is None
        assert flows.watch(f"{model}.yaml").result is None
        assert_agrees(history, command("history", f"{model}.yaml"))
    assert_agrees(released.expected["next"]["watch"], command("watch", POLICY))
    assert runs() == before


def test_the_blocked_version_is_still_blocked(released, prefect_api):
    result = command("gate", POLICY, "--version", 3, status=3)
    assert (result["verdict"], result["action"]) == ("block", "none")
    assert released.added_entries() == []
    released.assert_live(3)


def test_it_is_extended_as_the_release_would_and_rolled_back(released, prefect_api):
    expected = released.expected["next"]
    store.price_miss(released.folder / POLICY, store.DEARER_MISS)
    assert_agrees(expected["rethreshold"], command("rethreshold", POLICY))
    assert_agrees(expected["gate"], command("gate", POLICY, "--version", 4))
    assert_agrees(expected["served"], released.served())

    command("rollback", POLICY)
    assert load_decision(LIVE).threshold == pytest.approx(
        expected["rethreshold"]["challenger"]["threshold"], rel=1e-9
    )
    assert command("rollback", POLICY)["restores"] == released.entries[2]["id"]
    released.assert_live(3)
    assert [(e["action"], e["version"], e["by"]) for e in released.added_entries()] == [
        ("rethresholded", 2, "later-user"),
        ("promoted", 4, "later-user"),
        ("rolled_back", 2, "later-user"),
        ("rolled_back", 2, "later-user"),
    ]


def test_it_is_rolled_back_to_each_of_its_entries(released):
    first, second, third = (entry["id"] for entry in released.entries)
    for number, options in ((2, []), (1, []), (3, ["--to", third]), (1, ["--to", 1])):
        command("rollback", POLICY, *options)
        released.assert_live(number)
    restored = [entry["restores"] for entry in released.added_entries()]
    assert restored == [second, first, third, first]
