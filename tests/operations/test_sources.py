"""The gate on what MLflow itself holds: run artifacts, and models to score."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from opmetrics import InputError, Policy, evaluate
from opmetrics.registry.scoring import score_versions
from tests.support.data import fixed, simulated
from tests.support.reading import problems

rng = np.random.default_rng(0)
FAULTY = rng.random(3000) < 0.2
FEATURES = pd.DataFrame(
    {
        "id": np.arange(3000),
        "label": np.where(FAULTY, "fault", "ok"),  # the positive class sorts first
        "weak": rng.normal(size=3000) + FAULTY,
        "strong": rng.normal(size=3000) + 3 * FAULTY,
    }
)


def register(project, model, columns=None):
    """Save a fitted estimator, or a function, as the project's next version."""
    import mlflow

    path = project.folder / f"model-{len(list(project.folder.iterdir()))}"
    signature = columns and mlflow.models.infer_signature(FEATURES[columns])
    options = {"signature": signature, "pip_requirements": []}
    if callable(model):
        mlflow.pyfunc.save_model(path, python_model=model, **options)
    else:
        mlflow.sklearn.save_model(model, path, **options)
    return int(mlflow.register_model(path.as_uri(), project.model).version)


def scores(project, version):
    pulled = score_versions(Policy.load(project.path), {"model": version}, None)["model"]
    return pulled.raw_tables[0].frame["score"].to_numpy(), pulled.warnings


@pytest.fixture
def featured(project):
    FEATURES.to_csv(project.folder / "features.csv")
    project.set(predictions=None, features="features.csv", positive_label="fault")
    return project


def test_the_gate_scores_each_version_on_its_own_features(featured):
    featured.through_flows, tables = True, []
    for columns in (["weak"], ["strong", "weak"]):
        model = LogisticRegression().fit(FEATURES[columns], FEATURES["label"])
        result = featured.gate(register(featured, model))
        tables.append(FEATURES.assign(score=model.predict_proba(FEATURES[columns])[:, 0]))
    by_hand = evaluate(featured.path, tables[1], tables[0], validate=False)
    assert (result.action, featured.champion) == ("promoted", 2)
    assert result.challenger.metrics == pytest.approx(by_hand.challenger.metrics)
    assert result.champion.metrics == pytest.approx(by_hand.champion.metrics)


def test_a_model_that_names_no_inputs_gets_no_id_or_label(featured):
    given = FEATURES[["weak", "strong"]].to_numpy()
    model = LogisticRegression().fit(given, FEATURES["label"])
    found, [warning] = scores(featured, register(featured, model))
    assert found == pytest.approx(model.predict_proba(given)[:, 0])
    assert "in this order: weak, strong." in warning


def test_a_regressor_gives_its_prediction(featured):
    model = LinearRegression().fit(FEATURES[["weak"]], FEATURES["strong"])
    keys = {"costs": {"under": 1, "over": 1}, "columns": {"label": "strong"}, "tolerance": 1}
    featured.set(kind="regression", positive_label=None, **keys)
    found, _ = scores(featured, register(featured, model, ["weak"]))
    assert found == pytest.approx(model.predict(FEATURES[["weak"]]))


@pytest.mark.filterwarnings("ignore:.*type hints")
def test_a_function_gives_the_column_of_the_positive_class(featured):
    def both(model_input):
        fault = 1 / (1 + np.exp(-model_input["strong"]))
        return pd.DataFrame({"fault": fault, "ok": 1 - fault})

    found, _ = scores(featured, register(featured, both, ["strong"]))
    assert found == pytest.approx(both(FEATURES)["fault"].to_numpy())


def test_a_margin_is_turned_towards_the_positive_class(featured):
    model = LinearSVC().fit(FEATURES[["strong"]], FEATURES["label"])
    version = register(featured, model)
    with pytest.raises(InputError, match="gives no probability"):
        scores(featured, version)
    featured.set(score_type="score", calibration="auto")
    found, _ = scores(featured, version)
    assert found == pytest.approx(-model.decision_function(FEATURES[["strong"]]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("function", "columns", "message"),
    [
        (lambda model_input: (model_input["weak"] > 0) * 1.0, ["weak"], "only hard labels"),
        (lambda model_input: model_input["weak"][1:], ["weak"], "one score for each row"),
        (lambda model_input: model_input["weak"], ["weak", "label"], "that is columns.label"),
        (lambda model_input: model_input["weak"], ["weak", "id"], "that is columns.id"),
    ],
)
def test_models_that_cannot_be_judged(featured, function, columns, message):
    with pytest.raises(InputError, match=message):
        scores(featured, register(featured, function, columns))


def test_predictions_from_the_run_that_made_each_version(project):
    client = project.client
    client.create_registered_model(project.model)
    project.set(predictions="runs:/{run_id}/held-out/*.csv")
    for separation in (1, 2):
        run = client.create_run("0").info.run_id
        client.log_text(run, simulated(separation).to_csv(), "held-out/rows.csv")
        version = client.create_model_version(project.model, str(project.folder), run).version
        result = project.gate(int(version))
    uri = f"runs:/{run}/held-out/rows.csv"
    assert (result.action, result.data.tables["challenger"].source) == ("promoted", uri)
    alone = evaluate(fixed(0.5), uri, validate=False)
    assert alone.data.tables["challenger"].sha256 == result.data.tables["challenger"].sha256
    assert "no such artifact, but has rows.csv there" in problems(uri.replace("rows", "row"))[0]
    client.create_model_version(project.model, str(project.folder), run)
    with pytest.raises(InputError, match="would be compared with itself"):
        project.gate(3)
    assert "has no such run" in problems("runs:/0123/rows.csv")[0]
