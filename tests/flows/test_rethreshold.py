import json

import pytest
from prefect import get_client
from prefect.flow_engine import run_flow
from prefect.states import Pending
from prefect.variables import Variable

from opmetrics import InputError, Policy, adopt, flows
from opmetrics.report.opening import opening
from opmetrics.report.summary import headline
from tests.support.data import simulated


def test_a_cost_change_moves_the_threshold_and_logs_old_beside_new(project):
    project.promote(1, 2)
    project.price_miss(39)
    result = project.rethreshold()
    assert (result.action, project.live) == ("rethresholded", (1, 0.025))
    rows = simulated(2).query("split == 'test'")
    costs = [((rows.score >= t) != rows.label).mul(1 + 38 * rows.label).sum() for t in (0.1, 0.025)]
    assert [m.metrics["cost_total"] for m in (result.champion, result.challenger)] == costs
    assert result.comparison.difference == pytest.approx((costs[1] - costs[0]) / 3000)
    assert "the cost of a miss from 9 to 39" in result.reason and "saves" in result.reason
    assert {run.info.run_name for run in project.runs()} == {
        "v1 promoted",
        "v1 rethresholded",
        "v1 previous threshold",
    }


def test_with_nothing_changed_nothing_is_written(project):
    project.set(volume="7,000/week")
    project.promote(1, 2)
    project.set(volume="7000 per 7d", cost_unit="EUR", threshold={"rule": "min_cost"})
    assert (project.rethreshold().action, len(project.runs())) == ("none", 1)
    assert project.rethreshold(scheduled=True) is None
    assert project.rethreshold(force=True).action == "rethresholded"


def test_a_dearer_threshold_is_refused_once_unless_the_live_one_breaks_a_limit(project):
    project.promote(1, 2)
    project.set(threshold={"value": 0.9})
    assert (project.rethreshold(scheduled=True).verdict, project.live) == ("block", (1, 0.1))
    assert project.rethreshold(scheduled=True) is None
    project.set(threshold={"alert_budget": "2%"})
    result = project.rethreshold(scheduled=True)
    assert result.comparison.lower > 0
    assert result.action == "rethresholded" and "no longer meets the limits" in result.reason


def test_limits_that_cannot_be_met_keep_the_live_threshold(project):
    project.promote(1, 2)
    project.set(threshold={"alert_budget": "2%", "min_recall": 0.9})
    result = project.rethreshold()
    assert "cannot be met together" in result.reason
    assert headline(result) == f"NEW THRESHOLD REFUSED: {project.model} v1"
    assert project.live == (1, 0.1)


def test_a_hand_set_threshold_stays_until_someone_asks(project):
    project.write(1, 2)
    for _ in range(2):
        adopt(Policy.load(project.path), threshold=0.5, version=1)
    assert flows.watch(project.path).result is None
    assert (project.live, len(project.history())) == ((1, 0.5), 1)
    assert (project.rethreshold().action, project.live) == ("rethresholded", (1, 0.1))


def test_costs_come_from_the_variable_for_gates_too(project):
    project.set(costs_variable=f"costs_{project.model}")
    project.write(1, 2)
    with pytest.raises(InputError, match="does not exist on this Prefect server"):
        project.gate(1)
    Variable.set(f"costs_{project.model}", {"false_negative": 19})
    assert project.gate(1).challenger.threshold == 0.05
    for value, message in (({"false_negativ": 3}, "Did you mean"), (3, "Give it costs")):
        Variable.set(f"costs_{project.model}", value, overwrite=True)
        with pytest.raises(InputError, match=f"Prefect Variable.*{message}"):
            project.rethreshold()
    assert project.live == (1, 0.05)


def test_rollback_goes_further_back_each_time_with_version_and_threshold_together(project):
    project.promote(1, 2)
    project.price_miss(19)
    project.rethreshold()
    project.promote(2, 3)
    assert project.live == (2, 0.05)
    for expected in ((1, 0.05), (1, 0.1)):
        project.rollback()
        assert project.live == expected
    with pytest.raises(InputError, match="nothing left to undo"):
        project.rollback()
    assert project.command("rollback", "--to", 3, "--reason", "false alarm").returncode == 0
    assert project.live == (2, 0.05)
    entries = json.loads(project.command("history", "--json").stdout)["entries"]
    assert [entry["action"] for entry in entries] == [
        "promoted",
        "rethresholded",
        "promoted",
        *["rolled_back"] * 3,
    ]
    assert [entry["parent"] for entry in entries] == [None] + [
        entry["id"] for entry in entries[:-1]
    ]
    assert entries[-1]["reason"] == "Restored entry 3. false alarm"


def test_a_cost_change_a_rollback_and_the_watch_do_not_undo_each_other(served_project):
    project = served_project
    project.promote(1, 2)
    project.price_miss(39)
    assert flows.watch(project.path).result.action == "rethresholded"
    project.rollback()
    for _ in range(2):
        assert flows.watch(project.path).result is None
        assert project.rethreshold().action == "none"
    assert (project.live, len(project.history())) == ((1, 0.1), 3)
    project.price_miss(19)
    flows.watch(project.path)
    assert project.live == (1, 0.05)


def test_the_schedule_judges_the_newest_version_once_and_never_one_rolled_back(project):
    project.promote(1, 2)
    assert project.gate(None) is None
    project.write(2, 1)
    project.client.copy_model_version(f"models:/{project.model}/1", project.model)
    assert project.gate(None).verdict == "block"
    assert flows.gate(project.path, return_state=True).name == "Skipped"
    project.write(3, 3)
    project.client.copy_model_version(f"models:/{project.model}/1", project.model)
    assert project.gate(None).action == "promoted"
    project.rollback()
    assert (project.gate(None), project.champion) == (None, 1)


def test_each_outcome_is_an_event(project):
    project.promote(1, simulated(2, noise_seed=4))
    for version, predictions in ((2, 0.5), (3, simulated(2, noise_seed=2))):
        project.write(version, predictions)
        project.gate(version)
    project.gate(2, dry_run=True)
    project.price_miss(19)
    project.rethreshold()
    assert [(each["event"], each["payload"]["version"]) for each in project.events(4)] == [
        ("opmetrics.promoted", 1),
        ("opmetrics.blocked", 2),
        ("opmetrics.inconclusive", 3),
        ("opmetrics.rethresholded", 1),
    ]


def test_one_table_for_every_challenger_is_never_taken_for_another_versions(project):
    project.set(predictions="v0.parquet", columns={"champion_score": "live"})
    project.write(0, 2)
    project.gate(1)
    project.write(0, simulated(3).assign(live=simulated(2).score))
    assert project.gate(2).action == "promoted"
    with pytest.raises(InputError, match="still those on which v2 was promoted"):
        project.gate(3)
    project.price_miss(19)
    assert project.rethreshold().action == "rethresholded"
    project.write(0, simulated(1).assign(live=simulated(3).score))
    assert project.gate(3).verdict == "block"
    project.price_miss(39)
    with pytest.raises(InputError, match="may be a later challenger's"):
        project.rethreshold()
    assert project.live == (2, 0.05)


def test_a_custom_run_of_the_schedule_applies_its_override_and_says_who_and_why(project):
    project.promote(1, 2)
    project.set(threshold={"value": 0.9})
    blocked = flows.rethreshold(project.path, scheduled=True, return_state=True)
    with get_client(sync_client=True) as client:  # as Retry does
        client.set_flow_run_state(blocked.state_details.flow_run_id, Pending(), force=True)
        run = client.read_flow_run(blocked.state_details.flow_run_id)
    again = run_flow(flows.rethreshold, run, run.parameters, return_type="state")
    assert (blocked.name, again.name) == ("Blocked", "Blocked")

    project.rethreshold(scheduled=True, override="A strike.", by="Operations")
    project.set(costs_variable="nowhere")
    with pytest.raises(InputError):
        flows.watch(project.path)
    *_, overridden, failed = project.events(4)
    assert project.live == (1, 0.9)
    assert [overridden["payload"][key] for key in ("by", "reason")] == ["Operations", "A strike."]
    assert failed["event"] == "opmetrics.failed" and "nowhere" in failed["payload"]["reason"]


def test_a_rethreshold_that_changes_no_alarm_says_so(project):
    project.promote(1, 2)
    project.set(volume="7000 per week")
    said = opening(project.rethreshold())
    assert "change no alarm" in said.outcome and said.next_step is None
