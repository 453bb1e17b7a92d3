"""`load_model` serves the class and the columns that the live decision was derived for."""

import json
import subprocess
import sys
from pathlib import Path

import lightgbm as lgb
import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from opmetrics import InputError, load_decision, load_model, log_serving_model
from tests.release import store
from tests.release.answers import assert_agrees
from tests.support.models import adopt, register, scored, simulated_features
from tests.support.projects import rewrite_record

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

_X, Y = simulated_features()
X = pd.DataFrame({"gap": _X["gap mm"], "tilt": _X.tilt.fillna(0)})
TABLE = X.assign(id=range(len(X)), shift=np.where(X.index % 2, "day", "night"), label=Y)
RISK = expit(2 * X.gap.to_numpy() - 2)


def featured(project, table=TABLE, **keys):
    table.to_parquet(project.folder / "features.parquet")
    project.set(predictions=None, features="features.parquet", **keys)
    return project


def served_scores(uri, rows=X):
    return load_model(uri).predict(rows)["score"].to_numpy()


def as_release_wrote_it(project, record):
    """Remove from a stored record the keys that release 0.1 did not have."""

    def change(stored):
        for key in ("graded", "features", "scoring"):
            stored["decision"].pop(key, None)
        stored["inputs"].pop("method", None)

    rewrite_record(project, record, change)


def test_the_class_is_that_of_the_decision_whatever_the_policy_has_said_since(flowless):
    model = LogisticRegression().fit(X, np.where(Y, "fault", "ok"))
    fault, ok = model.predict_proba(X).T
    flowless.set(positive_label="fault")
    adopt(flowless, register(flowless, model), threshold=0.3)
    pointer = log_serving_model(flowless.path)
    mlflow.end_run()

    flowless.set(positive_label="ok")
    adopt(flowless, register(flowless, model), threshold=0.6)
    assert mlflow.pyfunc.load_model(pointer).predict(X)["score"].to_numpy() == pytest.approx(ok)
    assert served_scores(f"models:/{flowless.model}/1") == pytest.approx(fault)

    assert flowless.rollback().inputs.settings["positive_label"] == "ok"
    assert served_scores(flowless.uri) == pytest.approx(fault)
    adopt(flowless, 2)
    assert served_scores(flowless.uri) == pytest.approx(ok)
    assert adopt(flowless, 1).inputs.settings["positive_label"] == "ok"
    assert served_scores(flowless.uri) == pytest.approx(fault)


def test_a_model_without_names_keeps_the_columns_that_the_gate_gave_it(project):
    model = LogisticRegression().fit(X.to_numpy(), Y)
    expected, reordered = model.predict_proba(X.to_numpy())[:, 1], TABLE[TABLE.columns[::-1]]
    featured(project, gate={"slices": ["shift"]}).gate(register(project, model))
    featured(project, reordered.assign(added=1.0))

    def assert_kept():
        live = load_model(project.uri)
        for rows in (reordered.assign(note="x"), X.to_numpy()):
            assert live.predict(rows)["score"].to_numpy() == pytest.approx(expected)
        with pytest.raises(InputError, match='no column "tilt"'):
            live.predict(X.rename(columns={"tilt": "other"}))
        assert scored(project, 1) == pytest.approx(expected)

    assert_kept()
    as_release_wrote_it(project, project.history()[-1])
    assert_kept()
    adopt(project, 1, threshold=0.3)
    assert_kept()


def test_a_model_without_names_that_the_gate_never_scored_takes_its_columns_as_given(
    flowless, caplog
):
    model = LogisticRegression().fit(X.to_numpy(), Y)
    adopt(flowless, register(flowless, model), threshold=0.3)
    live = load_model(flowless.uri)
    assert "in the order that you pass them" in caplog.text
    found = live.predict(TABLE.drop(columns="shift"))["score"].to_numpy()
    assert found == pytest.approx(model.predict_proba(X.to_numpy())[:, 1])
    with pytest.raises(InputError, match=r"3 columns \(gap, tilt, shift\), but it takes 2"):
        live.predict(TABLE)
    with pytest.raises(InputError, match=r"1 columns \(gap\), but it takes 2"):
        live.predict(TABLE[["gap", "id"]])


def test_a_boosters_logits_are_what_its_decision_was_fitted_on(project):
    booster = lgb.train({"objective": "binary", "verbose": -1, "n_jobs": 1}, lgb.Dataset(X, Y), 8)
    featured(project, score_type="logit", calibration="auto").gate(register(project, booster))
    assert served_scores(project.uri) == pytest.approx(booster.predict(X, raw_score=True))
    as_release_wrote_it(project, project.history()[-1])  # which took predict for the logits
    assert served_scores(project.uri) == pytest.approx(booster.predict(X))
    assert scored(project, 1) == pytest.approx(booster.predict(X, raw_score=True))


@pytest.mark.parametrize(
    "shape",
    [
        lambda label, top: pd.DataFrame({"label": label * 1, "score": top}),
        lambda label, top: pd.DataFrame({"class": np.where(label, "yes", "no"), "score": top}),
        lambda label, top: np.column_stack([label, top]),
    ],
    ids=["numbers", "words", "array"],
)
def test_the_confidence_in_the_top_label_is_no_score(flowless, shape):
    def top_label(model_input):
        risk = expit(2 * model_input["gap"].to_numpy() - 2)
        return shape(risk > 0.5, np.maximum(risk, 1 - risk))

    version = register(featured(flowless), top_label, X)
    with pytest.raises(InputError, match="confidence in whichever class"):
        scored(flowless, version)
    adopt(flowless, version, threshold=0.3)
    for rows in (X, X[RISK < 0.1].head(1)):
        with pytest.raises(InputError, match="confidence in whichever class"):
            served_scores(flowless.uri, rows)


def test_a_label_may_stand_beside_the_positive_classs_score(flowless):
    def labelled(model_input):
        risk = expit(2 * model_input["gap"].to_numpy() - 2)
        return pd.DataFrame({"label": (risk > 0.8) * 1, "score": risk})

    adopt(flowless, register(featured(flowless, calibration="auto"), labelled, X))
    doubtful = (RISK > 0.5) & (RISK < 0.8)
    assert served_scores(flowless.uri) == pytest.approx(RISK)
    assert served_scores(flowless.uri, X[doubtful]) == pytest.approx(RISK[doubtful])


def test_integers_are_served_as_points_but_not_as_labels(flowless):
    def points(model_input):
        return model_input["gap"].clip(0).mul(3).astype(int).to_numpy()

    featured(flowless, score_type="score", calibration="auto")
    adopt(flowless, register(flowless, points, X))
    assert served_scores(flowless.uri, X[X.gap < 0].head(1)).tolist() == [0]

    flowless.set(score_type=None)
    labels = register(flowless, lambda model_input: (model_input["gap"] > 1) * 1, X)
    adopt(flowless, labels, threshold=0.3)
    with pytest.raises(InputError, match="only hard labels"):
        served_scores(flowless.uri)


def test_a_csvs_missing_cells_are_those_of_pandas(flowless):
    def missing(model_input):
        return model_input.isna().to_numpy() @ [0.1, 0.2, 0.4] + model_input["n"].fillna(0) / 100

    cells = ["NA", "N/A", "null", "NaN", "", "None", "#N/A"]
    lines = [f"{cell},a,true,0\n1.5,{cell},false,1\n2,na,{cell},0\n" for cell in cells]
    path = flowless.folder / "features.csv"
    path.write_text("n,text,flag,label\n" + "".join(lines))
    flowless.set(predictions=None, features="features.csv")
    expected = missing(pd.read_csv(path).drop(columns="label")).to_numpy()
    assert scored(flowless, register(flowless, missing)) == pytest.approx(expected)


def test_rows_may_come_in_any_usual_shape(flowless):
    model = LinearRegression().fit(X, RISK)
    flowless.set(kind="regression", costs={"under": 1, "over": 1}, tolerance=1, calibration=None)
    adopt(flowless, register(flowless, model))
    live, row = load_model(flowless.uri), TABLE.iloc[7]
    polars = pl.from_pandas(TABLE.iloc[[7], ::-1])
    frames = (polars, polars.lazy(), polars.to_arrow())
    for rows in (row, row.to_dict(), [row.to_dict()], TABLE.iloc[[7]].to_dict("list"), *frames):
        answer = live.predict(rows)
        assert answer.to_dict("list") == {
            "score": [pytest.approx(model.predict(X)[7])],
            "version": [1],
        }
    assert live.predict(TABLE.iloc[::-1]).index.equals(TABLE.index[::-1])
    assert live.predict(X.head(0)).empty
    with pytest.raises(InputError, match='two columns are called "gap"'):
        live.predict(pd.concat([X, X.gap], axis="columns"))
    with pytest.raises(InputError, match='no column "gap"'):
        live.predict(X.to_numpy())


@pytest.mark.server
def test_what_cannot_be_served_is_refused_with_the_fix(flowless):
    with pytest.raises(InputError, match="write models:/NAME@ALIAS"):
        load_model("inspection")
    with pytest.raises(InputError, match="Promote a version first"):
        load_model(flowless.uri)
    flowless.command("adopt", "--version", 1, "--threshold", 0.5, check=True)
    with pytest.raises(InputError, match=r"is a stand-in.*load_decision"):
        load_model(flowless.uri)


def test_a_version_loads_unless_its_live_decisions_differ(flowless):
    version, uri = register(flowless, LogisticRegression().fit(X, Y)), f"models:/{flowless.model}/1"
    flowless.adopt(0.3, version=version)
    flowless.set(alias="shadow")
    flowless.adopt(0.3, version=version)
    assert load_decision(uri).threshold == 0.3
    flowless.adopt(0.6)
    with pytest.raises(InputError, match="@champion, @shadow"):
        load_decision(uri)
    flowless.client.delete_registered_model_alias(flowless.model, "shadow")
    assert load_decision(uri).threshold == 0.3


@pytest.mark.server
def test_a_models_files_outlast_a_forked_child_and_not_its_process(flowless):
    adopt(flowless, register(flowless, LogisticRegression().fit(X, Y)), threshold=0.3)
    script = f"""
import glob, os, sys, tempfile, opmetrics
tempfile.tempdir = {str(flowless.folder)!r}
model = opmetrics.load_model({flowless.uri!r})
if not os.fork():
    sys.exit()
os.wait()
print(len(glob.glob("opmetrics-*/model/MLmodel")))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"1"
    assert not list(flowless.folder.glob("opmetrics-*"))


@pytest.mark.locked
def test_the_store_of_release_0_1_is_served_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri(tmp_path))
    store.unpack(tmp_path)
    served, rows = json.loads(Path("expected.json").read_text())["served"], pd.read_csv("live.csv")
    for uri, entry in (("models:/inspection@champion", 2), ("models:/inspection/1", 0)):
        assert_agrees(served[entry], load_model(uri).predict(rows).to_dict("list"))
