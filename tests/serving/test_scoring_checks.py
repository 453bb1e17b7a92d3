"""The gate checks its own scoring, and a stored threshold keeps the scale that it was fitted on."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.special import expit, softmax
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression

import opmetrics
from opmetrics import InputError, export_model, load_model
from opmetrics.verdict.scoring_checks import better_order
from tests.support.flavours import FLAVOURS, THREE, WORDS, X, Y, actions
from tests.support.models import adopt, register, scored
from tests.support.projects import rewrite_record

pytestmark = [pytest.mark.server, pytest.mark.filterwarnings("ignore::UserWarning")]


def featured(project, features=X, label=Y, **keys):
    features.assign(label=label).to_csv("features.csv", index=False)
    project.set(predictions=None, features="features.csv", **keys)
    return project


def risk(rows):
    return expit(2 * rows["gap"].to_numpy() - 1)


def as_release_0_2_wrote_it(project):
    def change(stored):
        del stored["inputs"]["method"]
        stored["decision"].pop("scoring", None)

    rewrite_record(project, project.history()[-1], change)


@pytest.mark.parametrize("rows", [X, X.sort_values("gap")], ids=["as drawn", "already sorted"])
def test_a_model_that_sorts_its_rows_and_returns_no_key_is_refused(flowless, rows):
    version = register(flowless, lambda model_input: np.sort(risk(model_input)), X)
    with pytest.raises(InputError, match="in another order than that of the rows"):
        scored(featured(flowless, rows), version)


def test_a_model_that_cannot_be_verified_is_held_under_strict_unless_it_is_live(flowless):
    def smoothed(model_input):
        return pd.Series(risk(model_input)).ewm(alpha=0.9).mean().to_numpy()

    version = register(featured(flowless, safeguards={"strict": True}), smoothed, X)
    held = opmetrics.gate(flowless.path, version)
    assert [(each.code, each.holds) for each in held.findings] == [("unverified_scoring", True)]
    assert (held.verdict, flowless.champion) == ("inconclusive", None)
    adopt(flowless, version)
    [finding] = opmetrics.rethreshold(flowless.path).findings
    assert (finding.code, finding.holds) == ("unverified_scoring", False)


def test_numbered_classes_in_the_wrong_order_are_refused_with_the_right_one(flowless):
    codes = np.unique(THREE, return_inverse=True)[1]
    version = register(flowless, xgb.XGBClassifier(n_estimators=5, n_jobs=1).fit(X, codes))
    for order in (("dent", "crack", "ok"), ("ok", "crack", "dent")):
        with pytest.raises(InputError, match="List them there as crack, dent, ok"):
            scored(featured(flowless, label=THREE, **actions(*order)), version)


def test_two_classes_that_were_not_encoded_in_sorted_order_are_refused(flowless):
    version = register(flowless, xgb.XGBClassifier(n_estimators=5, n_jobs=1).fit(X, 1 - Y))
    with pytest.raises(InputError, match=r"sorted order \(clean, fraud\)"):
        scored(featured(flowless, label=WORDS, positive_label="fraud"), version)
    found = scored(featured(flowless, label=1 - Y, positive_label=0), version)  # as it advises
    assert found[Y == 1].mean() > 0.5 > found[Y == 0].mean()


@pytest.mark.parametrize("skill", [0, 0.3, 2])
def test_the_right_order_of_classes_is_never_refused(skill):
    rng = np.random.default_rng(0)
    shares = np.array([0.9, 0.06, 0.03, 0.01])
    for _ in range(100):
        truth = rng.choice(4, 1000, p=shares)
        logits = np.log(shares) + rng.normal(size=(1000, 4)) + skill * np.eye(4)[truth]
        assert better_order(softmax(logits, axis=1), truth, are_probabilities=True) is None


def test_a_refusal_of_an_output_names_the_score_type_that_reads_it(flowless):
    forest = register(flowless, IsolationForest(n_estimators=5, random_state=0).fit(X))
    logits = register(flowless, FLAVOURS["a function with two logits"]().save)
    for version, fix in ((forest, "score_type: score"), (logits, "score_type: logit")):
        with pytest.raises(InputError, match=fix):
            scored(featured(flowless), version)


def test_a_model_with_no_signature_may_read_a_column_that_the_policy_names(flowless):
    case = FLAVOURS["a step that reads the hour, unsigned"]()
    featured(flowless, case.features, case.label, columns={"time": "at"})
    assert scored(flowless, register(flowless, case.save)) == pytest.approx(case.expected)


@pytest.mark.parametrize(
    "name", ["a function with two logits", "a step that reads the hour, signed"]
)
def test_a_threshold_of_release_0_2_keeps_its_scores_until_it_is_derived_again(flowless, name):
    import mlflow

    case = FLAVOURS[name]()
    featured(flowless, case.features, case.label, **case.keys | {"calibration": "auto"})
    version = register(flowless, case.save)
    assert adopt(flowless, version).decision.scoring == "0.3"  # which an old server refuses
    as_release_0_2_wrote_it(flowless)
    if "logits" in name:
        old = 2 * X.gap.to_numpy()  # the second logit alone
    else:
        in_utc = case.features.assign(at=pd.to_datetime(case.features["at"], utc=True))
        old = case.save.args[0].predict_proba(in_utc)[:, 1]

    exported = mlflow.pyfunc.load_model(str(export_model(flowless.uri, "export")))
    for served in (load_model(flowless.uri), exported):
        assert served.predict(case.features)["score"].to_numpy() == pytest.approx(old)
    assert "rethreshold" in opmetrics.watch(flowless.path).warnings[0]

    flowless.price_miss(10)
    assert opmetrics.watch(flowless.path).result.verdict == "inconclusive"  # it needs a person
    mended = opmetrics.rethreshold(flowless.path, force=True)
    assert mended.champion.metrics["auroc"] < mended.challenger.metrics["auroc"]
    assert mended.action == "rethresholded" and not opmetrics.watch(flowless.path).warnings
    found = load_model(flowless.uri).predict(case.features)["score"].to_numpy()
    assert found == pytest.approx(case.expected)
    flowless.rollback()
    assert load_model(flowless.uri).predict(case.features)["score"].to_numpy() == pytest.approx(old)


def test_the_live_rival_is_priced_on_the_scores_that_production_gets(flowless):
    case = FLAVOURS["a function with two logits"]()
    is_test = X.index % 2 == 1
    rows = X.assign(split=np.where(is_test, "test", "calibration"))
    featured(flowless, rows, calibration="auto", **case.keys)
    threshold = adopt(flowless, register(flowless, case.save)).decision.threshold
    as_release_0_2_wrote_it(flowless)

    result = opmetrics.gate(flowless.path, register(flowless, LogisticRegression().fit(X, Y)))
    champion, live = result.rivals
    for rival, scores, cut in ((champion, case.expected, threshold), (live, 2 * X.gap, threshold)):
        assert rival.metrics["fp"] == ((scores >= cut) & (Y == 0) & is_test).sum()
    assert any("rethreshold" in warning for warning in result.warnings)


def test_only_an_override_passes_a_champion_that_cannot_be_scored(flowless):
    adopt(featured(flowless), register(flowless, LogisticRegression().fit(X, Y)))
    featured(flowless, rows := X.drop(columns="heat"))
    version = register(flowless, LogisticRegression().fit(rows, Y))
    with pytest.raises(InputError, match=r'no column "heat".*give an override'):
        opmetrics.gate(flowless.path, version)
    result = opmetrics.gate(flowless.path, version, override="The sensor was retired.")
    assert (result.action, result.champion, flowless.champion) == ("overridden", None, 2)
    assert [each.code for each in flowless.history()[-1].findings] == ["unscored_champion"]


def test_a_row_alone_is_read_as_it_is_among_others(flowless):
    def logits(model_input):
        return np.column_stack([model_input["tilt"], 2 * model_input["gap"]])

    def flags(model_input):
        return pd.DataFrame({"score": risk(model_input), "flagged": model_input["gap"] > 0})

    rows = pd.DataFrame({"gap": [0.75, -1.0], "tilt": 2.0, "heat": 0.0, "flagged": [False, True]})
    featured(flowless, X.assign(flagged=X.heat > 1), calibration="auto", score_type="logit")
    for model, expected in ((logits, [-0.5, -4]), (flags, risk(rows))):
        adopt(flowless, register(flowless, model))
        assert load_model(flowless.uri).predict(rows)["score"].tolist() == pytest.approx(expected)


def test_a_missing_text_is_refused_and_not_taken_for_its_header(flowless):
    case = FLAVOURS["a text vectoriser, unsigned"]()
    adopt(featured(flowless, case.features, calibration="auto"), register(flowless, case.save))
    with pytest.raises(InputError, match="failed on the features"):
        load_model(flowless.uri).predict({"note": None})


def test_a_categorical_reaches_a_served_model_as_it_reached_the_gate(flowless):
    import mlflow

    def by_code(model_input):
        return expit(2 * model_input["gap"] - model_input["line"].cat.codes).to_numpy()

    line = pd.Categorical(np.where(X.tilt > 0, "east", "west"), ["west", "east"])
    (rows := X.assign(line=line)).assign(label=Y).to_parquet("features.parquet")
    flowless.set(predictions=None, features="features.parquet", calibration="auto")
    adopt(flowless, register(flowless, by_code))
    exported = mlflow.pyfunc.load_model(str(export_model(flowless.uri, "export")))
    for served in (load_model(flowless.uri), exported):
        for given in (rows, rows.astype({"line": str}).query("line == 'east'").head(1)):
            assert served.predict(given)["score"].tolist() == pytest.approx(
                by_code(rows)[given.index]
            )


@pytest.mark.parametrize("spelling", ["4 Mar 2026 9:00 +02:00", "4 Mar 2026 9:00 am +0200"])
def test_a_date_in_any_spelling_keeps_its_offset(flowless, spelling):
    def hour(model_input):
        return model_input["at"].dt.hour.to_numpy() / 100

    version = register(flowless, hour, pd.DataFrame({"at": [pd.Timestamp("2026-03-04")]}))
    found = scored(featured(flowless, pd.DataFrame({"at": [spelling] * len(Y)})), version)
    assert set(found) == {0.09}


@pytest.mark.parametrize("inputs", [X.assign(shop=np.arange(len(X)) % 5), X.to_numpy()])
def test_the_columns_of_an_id_are_features_only_where_the_model_names_them(flowless, inputs):
    rows = X.assign(shop=np.arange(len(X)) % 5, visit=np.arange(len(X)) // 5)
    model = LogisticRegression().fit(inputs, Y)
    version = register(featured(flowless, rows, columns={"id": ["shop", "visit"]}), model)
    expected = model.predict_proba(inputs)[:, 1]
    assert scored(flowless, version) == pytest.approx(expected)
    adopt(flowless, version)
    served = load_model(f"models:/{flowless.model}@champion").predict(rows)
    assert served["score"].to_numpy() == pytest.approx(expected)
