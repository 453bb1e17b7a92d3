"""Events and regression through the same operations."""

import pandas as pd
import pytest

from opmetrics import InputError, Policy, actuals, adopt, load_decision
from tests.support.data import cmapss_policy, nab_policy, simulated


def test_on_nab_the_best_auroc_does_not_replace_the_worst(project, real_data):
    rows = pd.read_parquet(real_data / "nab" / "scores.parquet").query("not probation")
    project.set(**nab_policy(real_data), score_type="score")
    project.write(1, rows.assign(score=rows.contextOSE))
    adopt(Policy.load(project.path), threshold=0.7655273437500002, version=1)
    assert load_decision(project.uri).paging.realert_after > 0  # as the reports count it
    project.write(2, rows.assign(score=rows.randomCutForest))
    result = project.gate(2)
    assert result.challenger.metrics["auroc"] > result.champion.metrics["auroc"]
    assert result.comparison.difference > 0 and project.champion == 1
    assert "has the better AUROC" in result.diagnosis[0]


def test_cmapss_as_events_with_a_rethreshold(project, real_data):
    rows = pd.read_parquet(real_data / "cmapss_fd001" / "run_to_failure.parquet")
    policy = cmapss_policy(real_data)
    project.set(**policy)
    project.promote(1, rows.assign(score=rows.score_challenger))
    before = load_decision(project.uri)
    project.set(events=policy["events"] | {"min_lead": 25, "persistence": "auto"})
    result = project.rethreshold()
    assert result.action == "rethresholded" and project.live[1] < before.threshold
    alarms = load_decision(project.uri).decide(
        rows.query("split == 'test'").assign(score=rows.score_challenger)
    )
    assert alarms.sum() == result.challenger.metrics["tp"] + result.challenger.metrics["fp"]


def test_cmapss_as_regression(project, real_data):
    rows = pd.read_parquet(real_data / "cmapss_fd001" / "run_to_failure.parquet")
    project.set(
        kind="regression",
        columns={"label": "rul_true_capped", "entity": "unit"},
        tolerance={"under": 13, "over": 10},
        costs={"under": 40, "over": 100},
    )
    first = project.promote(1, rows.assign(score=rows.rul_challenger))
    assert first.decided_by.startswith("always ")
    project.write(2, rows.assign(score=rows.rul_champion))
    assert (project.gate(2).verdict, project.champion) == ("block", 1)
    project.set(costs={"under": 40, "over": 200})
    assert project.rethreshold().action == "none"


def test_after_a_change_of_kind_the_advice_works(project):
    project.adopt(0.5, version=1)
    project.set(kind="regression", costs={"under": 1, "over": 1}, tolerance=0.3, calibration=None)
    for version in (1, 2):
        project.write(version, simulated(version + 1).astype({"label": float}))
    with pytest.raises(InputError, match=r"another alias with --first.*`opmetrics adopt POLICY`"):
        project.gate(2)
    assert adopt(project.path).decision.kind == "regression"
    assert project.gate(2).action == "promoted"


def test_a_new_tolerance_does_not_reprice_the_past(project):
    """Neither an adoption nor a purged run has a policy.json, so the record must hold it."""
    keys = {"kind": "regression", "costs": {"under": 1, "over": 1}, "calibration": None}
    project.set(**keys, tolerance=1, columns={"time": "t"}, watch={"recent": "recent.parquet"})
    project.client.create_registered_model(project.model)
    project.switch_by_hand()
    adopt(project.path)
    rows = {"score": [0.0, 3.0, 3.0], "label": 0.0, "t": pd.Timestamp("2100-01-01")}
    pd.DataFrame(rows).to_parquet("recent.parquet")
    project.set(tolerance=5)
    assert [period.paid for period in actuals(project.path).periods] == [2]
