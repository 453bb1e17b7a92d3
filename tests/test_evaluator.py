import mlflow
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from opmetrics import InputError, evaluate
from tests.support.data import COSTS, GRADING, graded, simulated

POLICY = {"costs": COSTS, "volume": "1000 per week"}


@pytest.fixture(autouse=True)
def tracking(sqlite_mlflow, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_mlflow)


def through_mlflow(policy, model_type="classifier", **arguments):
    config = {"evaluators": "opmetrics", "evaluator_config": {"policy": policy}}
    return mlflow.models.evaluate(model_type=model_type, **config, **arguments)


def test_stored_scores_give_the_metrics_of_evaluate():
    frame = simulated(2)
    theirs = frame.rename(columns={"label": "y", "score": "p"}).set_axis(frame.index[::-1])
    found = through_mlflow(POLICY, data=theirs, targets="y", predictions="p")
    assert found.metrics == evaluate(POLICY, frame, validate=False).challenger.metrics
    run = mlflow.last_active_run()
    assert run.data.metrics == found.metrics
    assert "Cost per week" in mlflow.artifacts.load_text(f"{run.info.artifact_uri}/report.html")


def test_a_classifier_is_scored_by_the_probability_of_the_positive_label():
    frame = simulated(2).rename(columns={"score": "x"})
    frame["label"] = np.where(frame.label, "bad", "good")  # so the positive class is the first
    model = LogisticRegression().fit(frame[["x"]], frame.label)
    logged = mlflow.sklearn.log_model(
        model, name="m", pip_requirements=[], serialization_format="cloudpickle"
    )
    mlflow.end_run()
    policy = POLICY | {"positive_label": "bad"}
    found = through_mlflow(policy, model=logged.model_uri, data=frame, targets="label")
    scored = frame.assign(score=model.predict_proba(frame[["x"]])[:, 0])
    assert found.metrics == evaluate(policy, scored, validate=False).challenger.metrics
    with pytest.raises(InputError, match="Correct positive_label"):
        through_mlflow(POLICY, model=logged.model_uri, data=frame, targets="label")


def test_a_function_is_a_regressor():
    frame = simulated(2)[["id", "score"]].assign(truth=lambda rows: rows.score + rows.id % 4)
    policy = {"kind": "regression", "tolerance": 1.5, "costs": {"under": 2, "over": 1}}
    found = through_mlflow(policy, "regressor", model=lambda x: x, data=frame, targets="truth")
    assert (found.metrics["within_tolerance"], found.metrics["cost_per_row"]) == (0.5, 1)


def test_it_stays_out_of_other_calls():
    arguments = {
        "data": simulated(2)[["id", "label", "score"]],
        "targets": "label",
        "predictions": "score",
    }
    plain = mlflow.models.evaluate(model_type="regressor", **arguments)
    assert "mean_absolute_error" in plain.metrics and "cost_per_row" not in plain.metrics


def test_a_classifier_of_several_classes_gives_each_its_own_column():
    frame = graded(2).set_axis(["a", "b", "c", "id", "label", "split"], axis="columns")
    model = LogisticRegression().fit(frame[["a", "b"]], frame.label)
    logged = mlflow.sklearn.log_model(
        model, name="m", pip_requirements=[], serialization_format="cloudpickle"
    )
    mlflow.end_run()
    found = through_mlflow(GRADING, model=logged.model_uri, data=frame, targets="label")
    frame[[f"p_{name}" for name in model.classes_]] = model.predict_proba(frame[["a", "b"]])
    assert found.metrics == evaluate(GRADING, frame, validate=False).challenger.metrics
