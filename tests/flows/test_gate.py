import math

import numpy as np
import pytest
from prefect import flow, get_client

from opmetrics import InputError, Policy, adopt, flows, load_decision, tasks
from tests.support.data import simulated


def test_a_first_model_must_prove_itself_cheaper_than_having_none(project):
    project.write(1, simulated(2).assign(score=1.0))
    project.write(2, simulated(0.05).assign(score=lambda rows: rows.score.clip(upper=0.09)))
    project.set(costs={"false_positive": 1, "false_negative": 4})
    assert [project.gate(version).verdict for version in (1, 2)] == ["block", "inconclusive"]
    assert project.champion is None
    result = project.promote(3, 2)
    assert (result.decided_by, result.rivals[0].margin, project.champion) == ("never alarm", 0, 3)


def test_only_promote_moves_the_alias_and_the_decision_goes_with_it(project):
    project.set(calibration="auto")
    project.promote(1, 1.5)
    project.write(2, 0.5)
    assert (project.gate(2).verdict, project.champion) == ("block", 1)
    result = project.promote(3, 3)
    assert [rival.name for rival in result.rivals] == ["champion", "live"]
    decision = load_decision(project.uri)
    assert decision == result.challenger.decision == load_decision(f"models:/{project.model}/3")
    assert decision.model_uri == f"models:/{project.model}/3"
    rows = simulated(3).query("split == 'test'")
    assert (decision.decide(rows) & (rows.label == 0)).sum() == result.challenger.metrics["fp"]


@pytest.mark.parametrize(
    ("challenger", "state", "error"),
    [
        (simulated(0.5), "Blocked", flows.BlockedError),
        (simulated(2, noise_seed=2), "Inconclusive", flows.InconclusiveError),
    ],
)
def test_a_refusal_ends_the_flow_so_that_nothing_downstream_runs(
    project, caplog, challenger, state, error
):
    project.promote(1, simulated(2, noise_seed=4))
    project.write(2, challenger)
    ended = flows.gate(project.path, 2, return_state=True)
    assert (ended.name, ended.is_failed()) == (state, True)
    with get_client(sync_client=True) as client:
        [artifact] = [
            a for a in client.read_artifacts() if a.flow_run_id == ended.state_details.flow_run_id
        ]
        name = client.read_flow_run(ended.state_details.flow_run_id).name
    assert "v2 does not ship; v1 stays" in artifact.data
    assert not any(record.exc_info for record in caplog.records)  # a refusal is no crash
    assert name.startswith(f"{project.model} v2: ") and f"{project.model} v2." in ended.message

    deployed = []

    @flow
    def retrain():
        deployed.append(flows.gate(project.path, 2))

    with pytest.raises(error):
        retrain()
    assert (deployed, project.champion) == ([], 1)


def test_both_models_line_up_in_mlflow(project):
    names = ["site (A)", "50%", "a@b", "a=b"]
    site = np.array(names)[np.arange(6000) // 2 % 4]
    project.set(gate={"slices": ["site"]}, volume="1000 per day")
    project.promote(1, simulated(2).assign(site=site))
    project.write(2, simulated(2).assign(site=site, score=0.0))
    result = project.gate(2)

    ours, theirs = map(project.client.get_run, (result.run.id, result.run.champion_id))
    assert (ours.info.run_name, theirs.info.run_name) == ("v2 blocked", "v1 champion")
    assert {ours.info.status, theirs.info.status} == {"FINISHED"}
    assert ours.data.metrics.keys() == theirs.data.metrics.keys()
    assert sum(key.startswith("slice/") for key in ours.data.metrics) == 4
    assert math.isnan(ours.data.metrics["precision"])
    assert theirs.data.metrics["cost_per_week"] == result.champion.metrics["cost_per_week"]
    assert ours.data.params["costs.false_negative"] == "9.0"
    assert theirs.data.params["data.sha256"] == result.data.tables["champion"].sha256

    stored = project.artifact(result.run.id, "result.json")
    assert stored == result.to_dict()
    assert {piece["value"] for piece in stored["rivals"][0]["slices"]} == set(names)
    assert project.artifact(result.run.id, "decision.json") == stored["challenger"]["decision"]
    assert (
        Policy.model_validate(project.artifact(result.run.id, "policy.json")).model == project.model
    )
    assert project.artifact(result.run.id, "validation.json")["champion"]["validation"][0][
        "success"
    ]
    tags = project.client.get_model_version(project.model, "2").tags
    assert (tags["opmetrics.verdict"], tags["opmetrics.run"]) == ("block", result.run.id)


def test_an_override_promotes_and_records_who_and_why(project, monkeypatch):
    project.promote(1, 2)
    project.write(2, 0.5)
    with pytest.raises(InputError, match="needs a reason"):
        project.gate(2, override=" ")
    monkeypatch.setenv("OPMETRICS_USER", "release-bot")
    result = project.gate(2, override="v1 needs a retired sensor")
    assert (result.verdict, result.action, project.champion) == ("block", "overridden", 2)
    stored = project.artifact(result.run.id, "result.json")
    assert stored["override"] == {"by": "release-bot", "reason": "v1 needs a retired sensor"}


def test_a_dry_run_sees_the_same_and_moves_nothing(project):
    project.write(1, 2)
    assert (project.gate(1, dry_run=True).verdict, project.champion) == ("promote", None)
    project.promote(1, 2)
    project.write(2, 3)
    dry = project.gate(2, dry_run=True)
    assert (dry.action, project.champion) == ("none", 1)
    assert project.client.get_run(dry.run.id).info.run_name == "v2 promote (dry run)"
    assert project.gate(2).rivals == dry.rivals


def test_gating_the_champion_again_writes_nothing(project):
    project.promote(1, 2)
    result = project.gate(1)
    assert (result.verdict, result.action, len(project.runs())) == (None, "none", 1)


def test_the_live_threshold_is_a_rival_unless_it_breaks_a_limit(project):
    project.write(1, simulated(2.5).assign(score=lambda rows: rows.score**0.1))
    adopt(Policy.load(project.path), threshold=0.1**0.1, version=1)
    project.write(2, 1.5)
    result = project.gate(2)
    assert [(r.name, r.outcome) for r in result.rivals] == [("champion", "pass"), ("live", "fail")]
    assert (result.verdict, result.decided_by) == ("block", "live")
    project.set(threshold={"alert_budget": "5%"})
    assert [rival.name for rival in project.gate(2).rivals] == ["champion"]


def test_a_pinned_baseline_must_be_matched_too(project):
    project.promote(1, 3)
    project.write(2, 1)
    project.gate(2, override="to have a weak champion")
    project.write(3, 2)
    project.set(gate={"baseline": 1})
    assert (project.gate(3).decided_by, project.champion) == ("baseline", 2)


def test_an_alias_set_by_hand_stops_the_gate_until_it_is_adopted(project):
    project.promote(1, 1)
    project.promote(2, 2)
    project.write(3, 0.2)
    project.gate(3)
    project.write(4, 4)
    for version, how in ((3, "has no decision on record"), (1, "was set by hand")):
        project.client.set_registered_model_alias(project.model, "champion", str(version))
        with pytest.raises(InputError, match=f"{how}.*opmetrics adopt"):
            project.gate(4, first=True)
    adopt(Policy.load(project.path))
    assert project.gate(4).champion.version == 1


@pytest.mark.parametrize("typo", ["alias", "model"])
def test_a_likely_typo_needs_first(project, typo):
    project.promote(1, 2)
    project.set(**{typo: {"alias": "champoin", "model": project.model + "s"}[typo]})
    with pytest.raises(InputError, match="pass --first"):
        project.gate(1)
    assert project.gate(1, first=True).action == "promoted"


def test_a_model_with_real_versions_gets_no_stand_in(project):
    project.client.create_registered_model(project.model)
    project.write(1, 2)
    with pytest.raises(InputError, match="has no version 1"):
        project.gate(1)


@pytest.mark.parametrize(
    ("keys", "challenger", "message"),
    [
        ({}, simulated(3).head(5000), "lacks 1,000 of the 6,000 rows"),
        ({}, simulated(3).assign(score=np.nan), "the cell is empty"),
        ({"predictions": "v2.parquet"}, simulated(3), "has no {version}"),
        ({"predictions": "w{version}.parquet"}, simulated(3), "no such file"),
        ({"leakage": {"training": "v{version}.parquet"}}, simulated(3), "were trained on"),
    ],
)
def test_bad_input_changes_nothing_even_with_an_override(project, keys, challenger, message):
    project.promote(1, 2)
    project.write(2, challenger)
    project.set(**keys)
    with pytest.raises(InputError, match=message):
        project.gate(2, override="ship it")
    assert (project.champion, len(project.runs())) == (1, 1)


def test_batches_and_separate_splits(project):
    project.set(
        predictions={name: f"{{batch}}/{name}-{{version}}.csv" for name in ("calibration", "test")}
    )
    for batch, version, separation in (("w1", 1, 2), ("w1", 2, 3), ("w2", 1, 2), ("w2", 2, 1)):
        (project.folder / batch).mkdir(exist_ok=True)
        for name, rows in simulated(separation).groupby("split"):
            rows.drop(columns="split").to_csv(project.folder / batch / f"{name}-{version}.csv")
    project.gate(1)
    latest = project.gate(2)
    assert (latest.data.batch, latest.data.test_rows, latest.verdict) == ("w2", 3000, "block")
    assert project.gate(2, batch="w1").verdict == "promote"


def test_one_table_may_hold_both_models(project):
    project.set(columns={"champion_score": "live"})
    project.promote(1, 2)
    project.write(2, simulated(2.5).assign(live=simulated(4).score))
    assert project.gate(2).verdict == "block"


def test_the_tasks_compose_in_a_users_flow(project):
    policy = Policy.load(project.path)

    @flow
    def compare():
        pulled = {
            "challenger": tasks.pull_predictions.submit(policy, simulated(3)),
            "champion": tasks.pull_predictions.submit(policy, simulated(2)),
        }
        tables = {name: tasks.validate_predictions.submit(policy, p) for name, p in pulled.items()}
        data = tasks.pair_predictions(policy, tables)
        decisions = {name: tasks.derive_decision(policy, data, name) for name in tables}
        return tasks.log_result(policy, tasks.judge_models(policy, data, decisions))

    result = compare()
    assert (
        result.comparison
        == tasks.evaluate_predictions(policy, simulated(3), simulated(2)).comparison
    )
    assert (len(project.runs()), project.champion) == (2, None)
