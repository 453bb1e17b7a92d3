"""A store that release 0.2 wrote must be read, extended and rolled back by every later one.

Its tables are simulated, and its archive's `expected.json` has what the release itself answered.

- `sites` has a threshold for each site. v1 was adopted, v2 promoted and re-thresholded, and v3
  blocked, then promoted by override, then rolled back.
- `grades` chooses among actions, and is scored from features. v1 and v2 were promoted, and the
  schedule blocked v3. Like `sites`, it has actuals and a logged serving model.
- `claims` has late labels and strict safeguards. v2 shipped on the estimate, the watch applied a
  measured base rate, and a scheduled re-threshold after a large change is only proposed.
- `life` is a regression that is priced for each unit. v1 was promoted, and v2 was inconclusive.
"""

import json
from pathlib import Path

import pytest

import opmetrics
from tests.release.store import command, tracking_uri
from tests.release.test_names import lacks
from tests.release.test_store import runs
from tests.release.v0_2 import store
from tests.release.v0_2.answers import assert_agrees, pinned

pytestmark = pytest.mark.locked

ACTIONS = {
    "sites": ["adopted", "promoted", "rethresholded", "overridden", "rolled_back"],
    "grades": ["promoted", "promoted"],
    "claims": ["promoted", "promoted", "rethresholded"],
    "life": ["promoted"],
}
HISTORY = "model alias live_version moved_by_hand entries missing purged"
ENTRY = "number id action version decision reason by at"
ACTUALS = {
    "entries": "number id action version at promised_per_row promised_metrics",
    "periods": """name start end entry version rows labelled paid promised paid_per_row
        promised_per_row lower alerts misses metrics message status""",
}


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Unpacks the store in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(tmp_path))
    monkeypatch.setenv("OPMETRICS_USER", store.LATER_USER)
    store.unpack(tmp_path)
    return json.loads(Path("expected.json").read_text())


def assert_live(expected, model, number):
    """Production gets the version and the decision of one of the release's entries."""
    entry = expected["history"][model]["entries"][number - 1]
    assert_agrees({"decision": entry["decision"]}, {"decision": store.live_decision(model)})
    if model in store.SERVED:
        assert_agrees(expected["predictions"][model][number - 1], store.live_predictions(model))


def served(expected, model):
    import mlflow.pyfunc

    return store.predictions(mlflow.pyfunc.load_model(expected["serving"][model]), model)


def follow(sequel, expected):
    found = sequel(expected)
    # Release 0.2 signed a scheduled change with the account of its worker, which was wrong.
    as_signed_then = json.loads(json.dumps(found).replace('"the schedule"', '"later-user"'))
    assert_agrees(expected["sequels"][sequel.__name__], as_signed_then)
    return found


def added(found, model):
    """The action, version and restored entry of each change after the release's own."""
    entries = found["changes"][len(ACTIONS[model]) :]
    assert {entry["by"] for entry in entries} <= {store.LATER_USER, "the schedule"}
    return [(entry["action"], entry["version"], entry["restores"]) for entry in entries]


def codes(result):
    return {finding["code"] for finding in result["findings"] if finding["holds"]}


def test_the_histories_and_what_is_live_are_read(expected):
    for model, actions in ACTIONS.items():
        history = opmetrics.history(f"{model}.yaml")
        assert [entry.action for entry in history.entries] == actions
        assert lacks(history, HISTORY) == lacks(history.entries[0], ENTRY) == []
        printed = command("history", f"{model}.yaml")
        assert_agrees(expected["history"][model], printed)
        assert history.to_dict() == json.loads(history.to_json()) == printed
        assert_live(expected, model, len(actions))
    override, rollback = opmetrics.history("sites.yaml").entries[3:]
    assert "camera" in override.reason and "misses" in rollback.reason
    for model in store.SERVED:
        assert_agrees(expected["predictions"][model][-1], served(expected, model))


def test_each_version_and_each_runs_documents_are_read(expected):
    for model, version, number in (("sites", 1, 1), ("sites", 3, 4), ("grades", 1, 1)):
        uri = f"models:/{model}/{version}"
        loaded = opmetrics.load_model(uri)
        assert (loaded.version, loaded.decision) == (version, opmetrics.load_decision(uri))
        assert_agrees(expected["predictions"][model][number - 1], store.predictions(loaded, model))
    with pytest.raises(opmetrics.InputError):
        opmetrics.load_decision("models:/grades/3")

    outcomes = set()
    for path in Path().glob("mlruns/*/*/artifacts/result.json"):
        result = opmetrics.Result.from_json(path.read_text("utf-8"))
        assert_agrees(pinned(json.loads(path.read_text("utf-8"))), result.to_dict())
        assert (
            opmetrics.load_decision(path.with_name("decision.json")) == result.challenger.decision
        )
        outcomes.add((result.verdict, result.action))
    assert outcomes == {
        ("promote", "promoted"),
        ("promote", "rethresholded"),
        ("block", "overridden"),
        ("block", "none"),
        ("inconclusive", "none"),
    }


def test_an_upgrade_alone_gives_the_schedules_nothing_to_do(expected, prefect_api):
    from opmetrics import flows

    before = runs()
    for model in store.MODELS:
        policy = f"{model}.yaml"
        assert flows.gate(policy) is None
        assert flows.rethreshold(policy, scheduled=True) is None
        then, now = expected["watch"][model], command("watch", policy)
        if store.live_decision(model).get("segments") and then["reading"]:
            # Release 0.2 measured the rate without the segments' shifts, which was wrong.
            assert then["reading"]["lower"] < now["reading"]["estimate"] < then["reading"]["upper"]
            then = then | {"reading": {"finding": then["reading"]["finding"]}}
        assert_agrees(then, now)
        assert expected["watch"][model]["result"] is None
        actuals = flows.actuals(policy, scheduled=True)
        if model in store.SERVED:
            assert_agrees(expected["actuals"][model], actuals.to_dict())
            assert json.loads(actuals.to_json()) == actuals.to_dict()
            assert lacks(actuals, "periods entries warnings") == []
            for key, names in ACTUALS.items():
                assert lacks(getattr(actuals, key)[0], names) == []
                assert set(names.split()) <= actuals.to_dict()[key][0].keys()
        else:
            assert actuals is None
        assert_agrees(expected["history"][model], command("history", policy))
    assert runs() == before


def test_new_periods_are_added_to_the_run_of_the_actuals(expected, prefect_api):
    from mlflow import MlflowClient

    found, then = follow(store.add_a_month, expected), expected["actuals"]["sites"]
    assert len(found["month"]["periods"]) == len(then["periods"]) + 1
    points = MlflowClient().get_metric_history(then["run"]["id"], "paid")
    paid = [point.value for point in sorted(points, key=lambda point: point.step)]
    assert paid == [period["paid"] for period in found["month"]["periods"] if period["labelled"]]
    assert found["month"]["run"]["id"] == then["run"]["id"]


def test_the_segments_are_extended_as_the_release_would_and_rolled_back(expected, prefect_api):
    assert added(follow(store.extend_segments, expected), "sites") == [
        ("rethresholded", 2, None),
        ("promoted", 4, None),
        ("rolled_back", 2, 6),
        ("rolled_back", 2, 3),
    ]
    assert_live(expected, "sites", 3)


def test_the_actions_follow_a_new_capacity_and_are_rolled_back(expected, prefect_api):
    found = follow(store.extend_actions, expected)
    assert added(found, "grades") == [("rethresholded", 2, None), ("rolled_back", 2, 2)]
    assert_live(expected, "grades", 2)


def test_the_proposal_is_confirmed_at_the_measured_base_rate(expected, prefect_api):
    found = follow(store.confirm_the_proposal, expected)
    assert codes(found["dry_run"]) == {"large_change"}
    assert added(found, "claims") == [("rethresholded", 2, None)]


def test_the_schedule_counts_the_look_that_the_release_took(expected, prefect_api):
    found = follow(store.look_again, expected)
    assert found["gate"]["confidence"] == pytest.approx(1 - 0.05 / 20)
    assert added(found, "life") == [("promoted", 2, None)]


def test_the_records_still_know_their_tables(expected, prefect_api):
    assert "wrong_table" in codes(follow(store.swap_the_tables, expected)["gate"])


def test_a_new_threshold_is_doubted_for_the_same_reasons(expected, prefect_api):
    for code, result in follow(store.doubt_new_thresholds, expected).items():
        assert code in [finding["code"] for finding in result["findings"]]
        assert (result["action"], result["dry_run"]) == ("none", True)


def test_it_is_rolled_back_to_each_of_its_entries(expected):
    entries = expected["history"]["sites"]["entries"]
    for number, to in ((2, None), (1, None), (4, entries[3]["id"]), (3, 5)):
        entry = opmetrics.rollback("sites.yaml", to=to)
        assert (entry.action, entry.version) == ("rolled_back", entries[number - 1]["version"])
        assert_live(expected, "sites", number)
    assert_agrees(entries, command("history", "sites.yaml")["entries"][: len(entries)])

    for model, number in (("grades", 1), ("claims", 2)):
        command("rollback", f"{model}.yaml")
        assert_live(expected, model, number)
    assert_agrees(expected["predictions"]["grades"][0], served(expected, "grades"))
    adopted = opmetrics.adopt("claims.yaml", threshold=0.4)
    assert (adopted.action, adopted.version, adopted.decision.threshold) == ("adopted", 2, 0.4)
