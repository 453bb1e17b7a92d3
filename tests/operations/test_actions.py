"""Actions, and a threshold for each segment, from the first gate to what production paid."""

from datetime import UTC, datetime

import mlflow
import numpy as np
import pandas as pd
import pytest
from prefect.variables import Variable
from sklearn.linear_model import LogisticRegression

from opmetrics import (
    InputError,
    actuals,
    load_decision,
    load_model,
    log_serving_model,
    watch,
)
from opmetrics.registry.records import recorded_at
from tests.support.data import GRADE_COLUMNS, GRADES, GRADING, graded, on_sites, simulated
from tests.support.models import register

NAMED = {"let pass": {"ok": 0, "scratch": 40, "dent": 300}, "review (slow)": 6}


def produced(project, rows):
    """Write the rows as production's, and give what the one period of them cost."""
    times = pd.date_range("2025-02-02", periods=len(rows), freq="min")
    rows.assign(t=times, id=rows["id"] + 100_000).to_csv("recent.csv", index=False)
    [period] = actuals(project.path).periods
    return period.paid


def in_production(project, **keys):
    columns = keys.pop("columns", {}) | {"time": "t"}
    project.set(columns=columns, watch={"recent": "recent.csv"}, gate={"unit": "row"}, **keys)
    return recorded_at(datetime(2025, 1, 1, tzinfo=UTC))


def test_actions_are_gated_derived_again_and_priced(project):
    variable, costs = f"costs_{project.model}", NAMED | {"scrap": GRADING["costs"]["scrap"]}
    Variable.set(variable, {"review (slow)": 6})
    project.set(safeguards={"strict": True}, costs_variable=variable)
    with in_production(project, **GRADING | {"costs": costs}):
        first = project.promote(1, graded(2).assign(t="2025-01-01"))
        assert first.decided_by == "always review (slow)"
        project.write(2, graded(1.2, noise_seed=1).assign(t="2025-01-01"))
        assert (project.gate(2).verdict, project.champion) == ("block", 1)
        assert project.rethreshold().action == "none"

        Variable.set(variable, {"Let Pass": {"dent": 30_000}}, overwrite=True)
        [finding] = watch(project.path).result.findings
        assert finding.holds and '"let pass" for "dent" from 300 to 30,000' in finding.message
        Variable.set(variable, {"Let Pass": {"dent": 600}}, overwrite=True)
        result = project.rethreshold()
    assert result.action == "rethresholded" and 'for "dent" from 300 to 600' in result.reason
    logged = project.client.get_run(result.run.id).data.metrics
    assert logged["class_recall/dent"] == result.challenger.metrics["class_recall/dent"]

    rows = graded(2, noise_seed=2)
    prices = np.array([[0, 40, 600], [6, 6, 6], [30, 30, 1]])
    best = (rows[GRADE_COLUMNS].to_numpy() @ prices.T).argmin(axis=1)
    assert load_decision(project.uri).decide(rows).tolist() == [[*costs][each] for each in best]
    assert produced(project, rows) == prices[best, rows.label.map(GRADES.index)].sum()

    project.set(capacity={"review (slow)": 0.05})
    assert project.rethreshold().action == "rethresholded"
    assert (load_decision(project.uri).decide(rows) == "review (slow)").mean() < 0.055
    project.rollback()
    assert load_decision(project.uri).actions.surcharges == (0, 0, 0)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_model_of_three_classes_is_scored_and_served(project):
    rows = graded(2)
    features = np.log(rows[GRADE_COLUMNS]).set_axis(["a", "b", "c"], axis="columns")
    features.assign(label=rows.label).to_parquet("features.parquet")
    project.set(**GRADING, predictions=None, features="features.parquet")
    model = LogisticRegression().fit(features, rows.label)
    assert project.gate(register(project, model)).action == "promoted"

    scores = pd.DataFrame(model.predict_proba(features), columns=model.classes_)
    pointer = log_serving_model(project.path)
    mlflow.end_run()
    for served in (load_model(project.uri), mlflow.pyfunc.load_model(pointer)):
        answer = served.predict(features)
        assert answer["p_dent"].to_numpy() == pytest.approx(scores["dent"])
        assert answer["action"].tolist() == load_decision(project.uri).decide(scores).tolist()


def test_segments_go_live_follow_a_cost_and_can_be_given_up(project):
    rows = on_sites(simulated(2), [-4, 0, 4]).assign(t="2025-01-01")
    with in_production(project, calibration=None):
        project.promote(1, rows)
        project.set(threshold={"by": "site"})
        assert project.rethreshold().action == "rethresholded"
        before = load_decision(project.uri).segments.thresholds
        project.price_miss(19)
        assert project.rethreshold().action == "rethresholded"
    after = load_decision(project.uri).segments.thresholds
    assert all(after[site] < before[site] for site in ("s0", "s1", "s2"))

    recent = on_sites(simulated(2, noise_seed=1), [-4, 0, 4])
    wrong = (recent.score >= recent.site.map(after)) != recent.label
    assert produced(project, recent) == (wrong * (1 + 18 * recent.label)).sum()
    with pytest.raises(InputError, match='no column "site"'):
        produced(project, recent.drop(columns="site"))

    project.set(threshold=None)  # the live decision still reads the sites, and is the cheaper one
    project.write(2, on_sites(simulated(2, noise_seed=2), [-4, 0, 4]).assign(t="2025-01-01"))
    result = project.gate(2)
    assert (result.verdict, project.champion) == ("block", 1)
    assert [rival.outcome for rival in result.rivals if rival.decision.segments] == ["fail"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_served_model_reads_the_segment_that_it_was_not_trained_on(project):
    rows = on_sites(simulated(2), [-4, 0, 4]).rename(columns={"score": "reading"})
    rows.to_parquet("features.parquet")
    keys = {"calibration": None, "predictions": None, "features": "features.parquet"}
    project.set(threshold={"by": "site"}, **keys)
    model = LogisticRegression().fit(rows[["reading"]], rows.label)
    assert project.gate(register(project, model)).action == "promoted"
    live = load_model(project.uri)
    cuts = rows.site.map(live.decision.segments.thresholds)
    expected = model.predict_proba(rows[["reading"]])[:, 1] >= cuts
    assert live.predict(rows[["site", "reading"]])["alarm"].tolist() == expected.tolist()
    with pytest.raises(InputError, match='"site"'):
        live.predict(rows[["reading"]])
