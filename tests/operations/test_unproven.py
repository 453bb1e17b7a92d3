"""The gate's flow where the rows prove too little, or have no labels yet."""

import numpy as np
import pandas as pd
import pytest

from opmetrics import InputError, flows, request_labels
from tests.support.data import simulated


def test_a_streak_names_the_ways_out_and_the_estimate_is_on_the_record(project):
    project.promote(1, simulated(2, noise_seed=4))
    reasons = []
    for version in (2, 3, 4):
        project.write(version, simulated(2 + version / 1000, noise_seed=2))
        reasons.append(project.gate(version).reason)
    assert ["3 inconclusive verdicts in a row" in each for each in reasons] == [False, False, True]
    assert "set gate.when_unproven: ship" in reasons[-1]

    project.set(gate={"when_unproven": "ship", "margin": "10%"})
    result = project.gate(4)
    assert [record.basis for record in project.history()] == ["proof", "estimate"]
    assert project.client.get_run(result.run.id).data.tags["opmetrics.basis"] == "estimate"
    shown = " ".join(project.command("history").stdout.split())
    assert "promoted on the estimate: v4" in shown and "could cost up to" in shown


def test_a_first_model_needs_proof(project):
    project.set(gate={"when_unproven": "ship"})
    project.write(1, simulated(0.3, rows=3000))
    result = project.gate(1)
    assert result.comparison.difference < 0
    assert (result.verdict, project.champion) == ("inconclusive", None)


def test_a_better_threshold_that_nobody_runs_is_named(project):
    project.promote(1, 2.5)
    project.price_miss(299)
    project.write(2, 2)
    result = project.gate(2)
    assert {rival.name: rival.outcome for rival in result.rivals} == {
        "champion": "inconclusive",
        "live": "pass",
    }
    assert f"run `opmetrics rethreshold {project.path} --force`" in result.reason
    assert project.rethreshold(force=True).challenger.threshold == result.champion.threshold


def test_a_schedule_waits_for_mature_labels(project):
    def write(age):
        time = pd.Timestamp.now("UTC") - pd.to_timedelta(age, "D")
        for version, separation in ((1, 2), (2, 3)):
            project.write(version, simulated(separation).assign(t=time))

    project.set(columns={"time": "t"}, labelling={"mature_after": "30d"})
    write(np.full(6000, 40))
    project.gate(1)
    project.client.copy_model_version(f"models:/{project.model}/1", project.model)
    write(np.full(6000, 20))
    state = flows.gate(project.path, return_state=True)
    assert (state.name, "younger than" in state.message) == ("Skipped", True)
    with pytest.raises(InputError, match="younger than"):
        project.gate(2)
    write(np.where(np.arange(6000) < 4, 40, 20))
    assert project.gate(None) is None
    write(np.where(np.arange(6000) < 200, 40, 20))
    assert project.gate(None).verdict == "inconclusive"
    write(np.full(6000, 40))
    result = project.gate(None)
    assert (result.action, result.confidence) == ("promoted", 0.95)


def test_a_request_covers_the_rows_that_only_the_live_threshold_disputes(project):
    project.promote(1, 2)
    project.price_miss(19)
    rows = simulated(2)[["id", "score"]]
    request = request_labels(project.path, rows.assign(score=rows.score * 1.001), rows, budget=400)
    disputed = rows.score[request.id].between(0.05, 0.1).to_numpy()
    assert disputed.mean() == pytest.approx(0.8, abs=0.06)
