"""The gate, `load_model` and the serving pyfunc agree, row for row, with the model itself."""

import lightgbm as lgb
import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from opmetrics import InputError, export_model, load_model, log_serving_model
from opmetrics.serving.outputs import Output
from opmetrics.serving.scorer import Scorer
from tests.support.models import adopt, register, scored, simulated_features

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:mlflow")

X, Y = simulated_features()
NUMBERS = X[["gap mm", "tilt"]]
THREE = Y + (X["gap mm"] > 1.5)
TABLE = X[X.columns[::-1]].assign(id=range(len(X)), label=Y)
LGB = {"verbose": -1, "n_jobs": 1}
XGB = {"n_estimators": 8, "n_jobs": 1, "enable_categorical": True}


def lightgbm(features=X, label=Y, dataset=None, **parameters):
    parameters = {"objective": "binary"} | LGB | parameters
    return lgb.train(parameters, lgb.Dataset(features, label, **dataset or {}), 8)


def matrix(features=X, label=None):
    return xgb.DMatrix(features, label, enable_categorical=True)


def xgboost(features=X, label=Y, **parameters):
    parameters = {"objective": "binary:logistic", "nthread": 1} | parameters
    return xgb.train(parameters, matrix(features, label), 8)


def encoding_pipeline():
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["line", "tool"]), (SimpleImputer(), list(NUMBERS))
    )
    return make_pipeline(columns, LogisticRegression()).fit(X, Y)


def passing_pipeline(last):
    columns = make_column_transformer((SimpleImputer(), ["tilt"]), remainder="passthrough")
    return make_pipeline(columns.set_output(transform="pandas"), last).fit(X, Y)


MODELS = {
    "sklearn pipeline": encoding_pipeline,
    "sklearn boosting": lambda: HistGradientBoostingClassifier(
        max_iter=8, categorical_features="from_dtype"
    ).fit(X, Y),
    "lightgbm booster": lightgbm,
    "lightgbm wrapper": lambda: lgb.LGBMClassifier(n_estimators=8, **LGB).fit(X, Y),
    "lightgbm in a pipeline": lambda: passing_pipeline(lgb.LGBMClassifier(n_estimators=8, **LGB)),
    "xgboost booster": xgboost,
    "xgboost wrapper": lambda: xgb.XGBClassifier(**XGB).fit(X, Y),
    "xgboost in a pipeline": lambda: passing_pipeline(xgb.XGBClassifier(**XGB)),
    "xgboost calibrated": lambda: CalibratedClassifierCV(
        xgb.XGBClassifier(**XGB), method="isotonic", cv=2
    ).fit(X, Y),
}


ONE_OF_EACH = ["sklearn pipeline", "lightgbm booster", "xgboost booster"]
OTHERS = [
    pytest.param(name, marks=pytest.mark.server) for name in MODELS if name not in ONE_OF_EACH
]


def own_scores(model, features=X):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(features)[:, 1]
    return model.predict(matrix(features) if isinstance(model, xgb.Booster) else features)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def with_features(project, table=TABLE, name="features.csv", **keys):
    path = project.folder / name
    table.to_csv(path, index=False, na_rep="NA") if name.endswith("csv") else table.to_parquet(path)
    project.set(predictions=None, features=name, **keys)


def assert_served(predict, expected):
    """However the rows are presented, each gets the score that it has in the training frame."""
    as_text = TABLE.astype({"line": "str", "tool": "int64"}).where(TABLE.notna())
    other_levels = as_text.astype({"line": "category", "tool": "category"})
    for rows in (X, TABLE, as_text, other_levels, as_text.astype({"tool": "float64"})):
        assert_same(predict(rows)["score"], expected)
    for at in (0, 3, 5):  # whole, without a number, and without a category
        row = as_text.iloc[[at]]
        record = {key: None if pd.isna(cell) else cell for key, cell in row.iloc[0].items()}
        for rows in (row, row.astype({"line": "category"}), pd.DataFrame([record])):
            assert_same(predict(rows)["score"], expected[[at]])


@pytest.mark.parametrize("example", [None, X[X.columns[::-1]].dropna()], ids=["bare", "signed"])
@pytest.mark.parametrize("name", ONE_OF_EACH + OTHERS)
def test_each_flavour_is_scored_as_it_scores_itself(flowless, name, example):
    model = MODELS[name]()
    version, expected = register(flowless, model, example), own_scores(model)
    for table in ("features.parquet", "features.csv"):
        with_features(flowless, name=table)
        assert_same(scored(flowless, version), expected)
    adopt(flowless, version, threshold=0.4)
    assert_served(load_model(flowless.uri).predict, expected)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_production_decides_what_a_real_gate_counted(project, name):
    project.through_flows = True
    model = MODELS[name]()
    is_test, expected = np.arange(len(X)) % 2 == 0, own_scores(model)
    table = TABLE.assign(split=np.where(is_test, "test", "calibration"))
    with_features(project, table, calibration="auto")
    result = project.gate(register(project, model))
    metrics = result.challenger.metrics
    assert result.action == "promoted"
    assert metrics["auroc"] == pytest.approx(roc_auc_score(Y[is_test], expected[is_test]))

    answer = load_model(project.uri).predict(table)
    assert (answer.alarm & is_test & (Y == 0)).sum() == metrics["fp"]
    assert (answer.alarm & is_test & (Y == 1)).sum() == metrics["tp"]
    served = mlflow.pyfunc.load_model(log_serving_model(project.path))
    mlflow.end_run()
    pd.testing.assert_frame_equal(served.predict(table), answer)
    assert_served(served.predict, expected)
    exported = mlflow.pyfunc.load_model(str(export_model(project.uri, "export")))
    assert_served(exported.predict, expected)

    config = {"evaluators": "opmetrics", "evaluator_config": {"policy": str(project.path)}}
    evaluated = mlflow.models.evaluate(
        f"models:/{project.model}/1", table, targets="label", model_type="classifier", **config
    )
    assert evaluated.metrics["cost_per_row"] == metrics["cost_per_row"]


@pytest.fixture
def score(tmp_path):
    """Scores rows with a booster that has been through its MLflow flavour."""

    def score(model, rows=X, score_type="probability", positive=None, is_number=False):
        flavour = getattr(mlflow, type(model).__module__.partition(".")[0])
        path = tmp_path / str(len(list(tmp_path.iterdir())))
        flavour.save_model(model, path, pip_requirements=[])
        wanted = Output(is_number, score_type, "score", positive)
        scorer = Scorer(mlflow.pyfunc.load_model(str(path)), "The model", wanted)
        return scorer.score_rows(rows, "rows", reserved=(), never=())

    return score


def logistic_loss(margin, data):
    probability = 1 / (1 + np.exp(-margin))
    return probability - data.get_label(), probability * (1 - probability)


def test_logits_are_a_boosters_margins(score):
    light, extreme, wrapper = lightgbm(), xgboost(), MODELS["xgboost wrapper"]()
    assert_same(score(light, score_type="logit"), light.predict(X, raw_score=True))
    assert_same(score(extreme, score_type="logit"), extreme.predict(matrix(), output_margin=True))
    margins = wrapper.predict(X, output_margin=True)
    assert_same(score(wrapper, score_type="logit", positive="0"), -margins)


def test_a_margin_is_never_taken_for_a_probability(score):
    wrapper = xgb.XGBClassifier(objective="binary:logitraw", **XGB).fit(X, Y)
    for model in (lightgbm(objective=logistic_loss), xgboost(objective="binary:logitraw"), wrapper):
        margins = own_scores(model)
        with pytest.raises(InputError, match="gives margins, not probabilities"):
            score(model, X[(margins > 0) & (margins < 1)])
        assert_same(score(model, score_type="logit"), margins)


def test_a_booster_of_several_classes_gives_the_positive_ones_probability(score):
    light = lightgbm(label=THREE, objective="multiclass", num_class=3)
    for model in (light, xgboost(label=THREE, objective="multi:softprob", num_class=3)):
        assert_same(score(model, positive="2"), own_scores(model)[:, 2])
        with pytest.raises(InputError, match='has the classes 0, 1, 2, and none is "dent"'):
            score(model, positive="dent")
        found = score(model, score_type="logit", positive="2")
        assert found == pytest.approx(logit(own_scores(model)[:, 2].astype(float)), abs=1e-5)
    with pytest.raises(InputError, match="gives only classes"):
        score(xgboost(label=THREE, objective="multi:softmax", num_class=3), score_type="score")


def test_a_model_that_stopped_early_uses_the_trees_that_its_own_predict_uses(score):
    noise = np.random.default_rng(1).permutation(Y)
    stop, watched = [lgb.early_stopping(3, verbose=False)], [lgb.Dataset(X, noise)]
    light = lgb.train({"objective": "binary"} | LGB, lgb.Dataset(X, Y), 50, watched, callbacks=stop)
    wrapper = xgb.XGBClassifier(**XGB | {"n_estimators": 50}, early_stopping_rounds=3)
    wrapper.fit(X, Y, eval_set=[(X, noise)], verbose=False)
    assert light.best_iteration < 40 and wrapper.best_iteration < 40
    for model in (light, wrapper, wrapper.get_booster()):
        assert_same(score(model), own_scores(model))


def test_a_regressor_gets_its_categories_too(score):
    target, rows = X["gap mm"] + X.tool.astype(int), X.astype({"line": "str", "tool": "int64"})
    for model in (xgb.XGBRegressor(**XGB).fit(X, target), lightgbm(label=target, objective="l2")):
        assert_same(score(model, rows, "score", is_number=True), own_scores(model))


@pytest.mark.parametrize("train", [lightgbm, xgboost])
def test_an_unseen_category_is_missing_and_a_number_may_be_spelt(score, train):
    model, rows = train(), X.astype({"line": "str", "tool": "str"})
    without_east = X.assign(line=X.line.where(X.line != "east"))
    assert_same(score(model, rows.replace("east", "south")), own_scores(model, without_east))


def test_lightgbms_levels_find_their_columns(score):
    grade = pd.Categorical(np.where(Y, "low", "high"), ["low", "high"], ordered=True)
    frame = X.assign(code=Y * 3, only=pd.Categorical(["one"] * len(X)), grade=grade)
    frame.loc[::3, ["code", "grade"]] = [1, "low"]
    rows = frame.astype({"line": "str", "tool": "int64", "only": "str", "grade": "str"})
    for dataset in ({}, {"categorical_feature": ["line", "code"]}):
        model = lightgbm(frame, dataset=dataset)
        assert_same(score(model, rows), model.predict(frame))


def test_levels_that_could_belong_to_either_of_two_columns_are_refused(score):
    frame = pd.DataFrame({"flag": Y, "size": pd.Categorical(5 + (X.tilt > 0), ordered=True)})
    model = lightgbm(frame)
    assert_same(score(model, frame), model.predict(frame))
    with pytest.raises(InputError, match="not clear which these are"):
        score(model, frame.astype("int64"))


@pytest.mark.parametrize("train", [lightgbm, xgboost])
def test_a_booster_that_was_trained_on_codes_refuses_text(score, train):
    codes = X.assign(line=X.line.cat.codes, tool=X.tool.astype(int))
    model = train(codes)
    assert_same(score(model, codes.astype({"tool": "category"})), own_scores(model, codes))
    assert_same(score(model, pd.DataFrame(codes.to_numpy())), own_scores(model, codes))
    with pytest.raises(InputError, match='takes numbers in "line"'):
        score(model, X)


@pytest.mark.parametrize("north", ["nörd", "北方工厂"])
def test_levels_beyond_ascii_are_matched_or_refused(score, north):
    frame = X.assign(line=X.line.cat.rename_categories({"north": north}))
    as_text, light, extreme = frame.astype({"line": "str"}), lightgbm(frame), xgboost(frame)
    assert_same(score(light, as_text), light.predict(frame))
    assert_same(score(extreme, frame), own_scores(extreme, frame))
    for rows in (as_text, as_text.astype({"line": "category"})):
        with pytest.raises(InputError, match="not ASCII"):
            score(extreme, rows)
