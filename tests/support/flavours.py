"""Ordinary models of each flavour, each with the scores that its own library gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import lightgbm as lgb
import mlflow
import numpy as np
import pandas as pd
import xgboost as xgb
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import IsolationForest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from tests.support.models import saved

ROWS = 400
_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.normal(size=(ROWS, 3)), columns=["gap", "tilt", "heat"])
RISK = (2 * X.gap - X.tilt + 0.3 * X.heat - 1).to_numpy()
Y = (_rng.random(ROWS) < expit(RISK)).astype(int)
WORDS = np.where(Y, "fraud", "clean")
THREE = np.array(["ok", "dent", "crack"])[np.digitize(RISK + _rng.normal(size=ROWS), [-1, 1])]
NOTES = pd.DataFrame(
    {"note": [f"part {at % 7} is {'bent' if risk > 0 else 'fine'}" for at, risk in enumerate(RISK)]}
)
LOGITS = {"score_type": "logit"}
SCORES = {"score_type": "score"}
REGRESSION = {"kind": "regression", "costs": {"under": 1, "over": 1}, "tolerance": 3}
REGRESSION |= {"calibration": None}


def actions(*classes):
    costs = {"pass": {"ok": 0, "dent": 5, "crack": 20}, "scrap": 3}
    return {
        "kind": "actions",
        "costs": costs,
        "columns": {"scores": {c: f"p_{c}" for c in classes}},
    }


@dataclass
class Case:
    save: Callable
    """Writes the model to a path."""
    expected: np.ndarray
    features: pd.DataFrame = field(default_factory=X.copy)
    label: np.ndarray = field(default_factory=Y.copy)
    keys: dict = field(default_factory=dict)
    tolerance: float = 1e-9
    names_inputs: bool = True


FLAVOURS, HEAVY = {}, {}


def flavour(name, *variants, is_heavy=False):
    """List a function that builds a case, once for each variant, which is its argument."""

    def listed(build):
        for variant in variants or [None]:
            key = name if variant is None else f"{name}, {variant}"
            FLAVOURS[key] = build if variant is None else partial(build, variant)
            HEAVY[key] = is_heavy
        return build

    return listed


def of_estimator(model, features=X, example=None, **options):
    expected = options.pop("expected", None)
    expected = model.predict_proba(features)[:, 1] if expected is None else expected
    return Case(partial(saved, model, example=example), expected, features, **options)


class Hour(TransformerMixin, BaseEstimator):
    """A first step that reads its columns by name, and keeps no names."""

    def fit(self, rows, label=None):
        return self

    def transform(self, rows):
        return np.column_stack([rows["at"].dt.hour, rows["gap"]])


@flavour("a step that reads the hour", "signed", "unsigned", "summer time")
def _(variant):
    local = pd.Series(pd.date_range("2026-03-20", periods=ROWS, freq="61min"))
    label = (local.dt.hour + 4 * X.tilt > 16).astype(int).to_numpy()
    model = make_pipeline(Hour(), LogisticRegression()).fit(X.assign(at=local), label)
    offsets = np.where((variant == "summer time") & (local < "2026-03-29"), "+01:00", "+02:00")
    features = pd.DataFrame({"at": local.astype(str) + offsets, "gap": X.gap})
    example = None if variant == "unsigned" else features.assign(at=local)
    expected = model.predict_proba(X.assign(at=local))[:, 1]
    return of_estimator(model, features, example, label=label, expected=expected)


@flavour("a text vectoriser", "signed", "unsigned")
def _(variant):
    model = make_pipeline(TfidfVectorizer(token_pattern=r"\w+"), LogisticRegression())
    expected = model.fit(NOTES.note, Y).predict_proba(NOTES.note)[:, 1]
    return of_estimator(model, NOTES, NOTES if variant == "signed" else None, expected=expected)


@flavour("a fixed threshold round a fitted model")
def _():
    from sklearn.model_selection import FixedThresholdClassifier

    rows = X.set_axis(["x1", "x2", "x3"], axis="columns")  # as statsmodels calls those of an array
    return of_estimator(FixedThresholdClassifier(LogisticRegression().fit(rows, Y)), rows)


@flavour("IsolationForest")
def _():
    model = IsolationForest(n_estimators=10, random_state=0).fit(X)
    label = ((X**2).sum(axis=1) > 5).astype(int).to_numpy()
    return of_estimator(model, label=label, expected=-model.decision_function(X), keys=SCORES)


@flavour("XGBoost on two encoded classes", "fraud", "clean")
def _(positive):
    model = xgb.XGBClassifier(n_estimators=5, n_jobs=1).fit(X, Y)  # clean is 0, as it sorts first
    expected = model.predict_proba(X)[:, int(positive == "fraud")]
    return of_estimator(model, label=WORDS, expected=expected, keys={"positive_label": positive})


@flavour("XGBoost on three encoded classes")
def _():
    classes, codes = np.unique(THREE, return_inverse=True)
    model = xgb.XGBClassifier(n_estimators=5, n_jobs=1).fit(X, codes)
    keys = actions(*map(str, classes))
    return of_estimator(model, label=THREE, expected=model.predict_proba(X), keys=keys)


@flavour("XGBoost on encoded numbers", (1, 2, 3), (5, 10, 20))
def _(labels):
    codes = np.unique(THREE, return_inverse=True)[1]
    model = xgb.XGBClassifier(n_estimators=5, n_jobs=1).fit(X, codes)
    return of_estimator(model, label=np.array(labels)[codes], keys={"positive_label": [labels[1]]})


@flavour("XGBoost with categories beyond ASCII", is_heavy=True)
def _():
    sites = np.array(["Zürich", "北京", "Oslo"])[np.digitize(RISK, [-2, 0])]
    frame = X.assign(site=pd.Categorical(sites)).drop(columns="gap")
    model = xgb.XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True).fit(frame, Y)
    expected = model.predict_proba(frame)[:, 1]
    return of_estimator(model, frame.astype({"site": str}), expected=expected)


@flavour("LightGBM's logits", "forest", "sigmoid", "wrapped forest")
def _(variant):
    forest = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}
    settings = {"verbose": -1, "n_jobs": 1} | ({"sigmoid": 2} if variant == "sigmoid" else forest)
    if variant == "wrapped forest":
        model = lgb.LGBMClassifier(n_estimators=20, **settings).fit(X, Y)
        return of_estimator(model, expected=logit(model.predict_proba(X)[:, 1]), keys=LOGITS)
    model = lgb.train({"objective": "binary"} | settings, lgb.Dataset(X, Y), 20)
    return of_estimator(model, expected=logit(model.predict(X)), keys=LOGITS)


def _by_sorting(risk, rows):
    return rows[["gap"]].assign(score=risk).sort_values("gap")


SHAPES = {
    "numbers": lambda risk, rows: risk,
    "a column for each class": lambda risk, rows: pd.DataFrame({"1": risk, "0": 1 - risk}),
    "a mapping for each row": lambda risk, rows: [{"1": each, "0": 1 - each} for each in risk],
    "records": lambda risk, rows: [{"score": float(each)} for each in risk],
    "a mapping": lambda risk, rows: {"label": risk > 0.5, "shares": np.c_[1 - risk, risk]},
    "a list for each row": lambda risk, rows: [[1 - each, each] for each in risk],
    "labelled scores": lambda risk, rows: [
        [{"label": "POSITIVE", "score": each}, {"label": "NEGATIVE", "score": 1 - each}]
        for each in risk
    ],
    "a score and its reasons": lambda risk, rows: [
        {"probability": p, "why": [1.0, 2.0]} for p in risk
    ],
    "sorted rows with their key": _by_sorting,
}


@flavour("a function that returns", *SHAPES)
def _(variant):
    shape = SHAPES[variant]

    def predict(model_input):
        return shape(expit(2 * model_input["gap"].to_numpy() - 1), model_input)

    return of_estimator(predict, X[["gap"]], X[["gap"]], expected=expit(2 * X.gap.to_numpy() - 1))


@flavour("a function with two logits")
def _():
    def predict(model_input):
        return np.column_stack([model_input["tilt"], 2 * model_input["gap"]])

    return of_estimator(predict, X, X, expected=(2 * X.gap - X.tilt).to_numpy(), keys=LOGITS)


@flavour("PyTorch", "two logits", "three logits", is_heavy=True)
def _(variant):
    import torch

    torch.manual_seed(0)
    codes = Y if variant == "two logits" else np.unique(THREE, return_inverse=True)[1]
    network, rows = torch.nn.Linear(3, int(codes.max()) + 1), torch.tensor(X.to_numpy("float32"))
    optimiser = torch.optim.SGD(network.parameters(), lr=0.5)
    for _ in range(50):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(rows), torch.tensor(codes)).backward()
        optimiser.step()
    expected = logit(network(rows).double().softmax(dim=1)[:, 1].detach().numpy())
    options = {"pip_requirements": [], "serialization_format": "pickle"}
    save = partial(mlflow.pytorch.save_model, network, **options)
    keys = LOGITS | {"positive_label": 1}
    label = (codes == 1).astype(int)
    return Case(save, expected, label=label, keys=keys, tolerance=1e-5, names_inputs=False)


@flavour("Prophet", "signed", "unsigned", is_heavy=True)
def _(variant):
    from prophet import Prophet

    days = pd.date_range("2025-01-01", periods=ROWS)
    sales = np.arange(ROWS) / 4 + 10 * (days.dayofweek > 4) + 2 * X.gap
    history = pd.DataFrame({"ds": days, "gap": X.gap, "y": sales})
    model = Prophet(uncertainty_samples=0).add_regressor("gap").fit(history)
    newest_first = history[::-1].reset_index(drop=True)
    features, expected = newest_first[["ds", "gap"]], model.predict(history).yhat.to_numpy()[::-1]
    example = features if variant == "signed" else None
    label = newest_first.y.to_numpy()
    return of_estimator(model, features, example, label=label, expected=expected, keys=REGRESSION)


@flavour("statsmodels", "Logit", "no intercept", "formula", is_heavy=True)
def _(variant):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    if variant == "formula":
        model = smf.logit("y ~ gap + np.abs(tilt) + heat", X.assign(y=Y)).fit(disp=0)
        return of_estimator(model, expected=model.predict(X).to_numpy())
    rows = X.set_axis(["x1", "x2", "x3"], axis="columns")
    design = sm.add_constant(rows) if variant == "Logit" else rows
    model = sm.Logit(Y, design).fit(disp=0)
    return of_estimator(model, rows, expected=model.predict(design).to_numpy())


@flavour("CatBoost", "probability", "logit", is_heavy=True)
def _(variant):
    from catboost import CatBoostClassifier

    frame = X.assign(line=np.where(X.tilt > 0, "east", "west"))
    options = {"cat_features": ["line"], "verbose": 0, "allow_writing_files": False}
    model = CatBoostClassifier(iterations=20, thread_count=1, **options).fit(frame, Y)
    if variant == "probability":
        return of_estimator(model, frame)
    margins = model.predict(frame, prediction_type="RawFormulaVal")
    return of_estimator(model, frame, expected=margins, keys=LOGITS)


@flavour("skl2onnx", "zipmap", "arrays", "an input for each column", is_heavy=True)
def _(variant):
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import StandardScaler

    is_named, rows = variant == "an input for each column", X.astype("float32")
    given = rows if is_named else rows.to_numpy()
    steps = [make_column_transformer((StandardScaler(), list(X)))] * is_named
    model = make_pipeline(*steps, LogisticRegression()).fit(given, Y)
    graph = to_onnx(model, given[:1], options={"zipmap": variant != "arrays"})
    save = partial(mlflow.onnx.save_model, graph, pip_requirements=[])
    return Case(save, model.predict_proba(given)[:, 1], tolerance=1e-5, names_inputs=is_named)


@flavour("PyOD", "score", "probability", is_heavy=True)
def _(score_type):
    from pyod.models.knn import KNN

    model, rows = KNN().fit(X.to_numpy()), X.to_numpy()
    own = (
        model.decision_function(rows) if score_type == "score" else model.predict_proba(rows)[:, 1]
    )
    label = ((X**2).sum(axis=1) > 5).astype(int).to_numpy()
    keys = {"score_type": score_type}
    return of_estimator(model, label=label, expected=own, keys=keys, names_inputs=False)


@flavour("Transformers with top_k=None", is_heavy=True)
def _():
    import torch
    import transformers

    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted({*" ".join(NOTES.note).split()})]
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)})
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(words), num_hidden_layers=1, **sizes)
    network = transformers.BertForSequenceClassification(config)
    tokens = tokenizer(NOTES.note.tolist(), return_tensors="pt")
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(20):
        optimiser.zero_grad()
        network(**tokens, labels=torch.tensor(Y)).loss.backward()
        optimiser.step()
    expected = network.eval()(**tokens).logits.softmax(dim=1)[:, 1].detach().numpy()
    pipeline = transformers.pipeline("text-classification", network, tokenizer=tokenizer)
    options = {"model_config": {"top_k": None}, "pip_requirements": [], "model_card": None}
    save = partial(mlflow.transformers.save_model, pipeline, **options)
    return Case(save, expected, NOTES, tolerance=1e-5)
