"""Requests for labels, and the gate on their answers."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from opmetrics import InputError, evaluate, request_labels
from opmetrics.verdict.label_requests import spread_budget
from tests.support.data import simulated
from tests.support.projects import opmetrics

SIZE, COSTS = 40_000, {"false_positive": 1, "false_negative": 19}
FIXED = {"costs": COSTS, "calibration": "none", "volume": f"{SIZE} per day"}
NEW, OLD = (simulated(s, rows=SIZE, rate=0.05) for s in (3.0, 2.4))
TRUTH = NEW.label.to_numpy()
BARE = NEW[["id", "score"]], OLD[["id", "score"]]
PARTLY = tuple(rows.assign(label=rows.label.where(rows.split != "test")) for rows in (NEW, OLD))
NEW_ALARMS, OLD_ALARMS = (rows.score.to_numpy() >= 0.05 for rows in (NEW, OLD))


@pytest.fixture
def answer(tmp_path):
    """Evaluate with a request's rows labelled, less any that are to come back empty."""

    def answered(policy, tables, request, empty=()):
        labels = request.assign(label=pd.array(TRUTH[request.id], "Int64"))
        labels.loc[list(empty), "label"] = None
        labels.to_csv(tmp_path / "labels.csv", index=False)
        keys = {"labels": str(tmp_path / "labels.csv"), "labelling": {"probability": "probability"}}
        return evaluate(policy | keys, *tables, validate=False)

    return answered


def test_most_of_the_budget_goes_to_the_rows_on_which_the_decisions_differ():
    request = request_labels(FIXED, *BARE, budget=500)
    groups = [NEW_ALARMS != OLD_ALARMS, NEW_ALARMS & OLD_ALARMS, ~(NEW_ALARMS | OLD_ALARMS)]
    chance = np.select(
        groups, [n / group.sum() for n, group in zip((400, 50, 50), groups, strict=True)]
    )
    assert list(request) == ["id", "probability"]
    assert request.probability.to_numpy() == pytest.approx(chance[request.id])
    assert len(request) == pytest.approx(500, abs=3 * np.sqrt(500))
    reversed_ = request_labels(FIXED, BARE[0].iloc[::-1], BARE[1], budget=500)
    assert reversed_.equals(request)
    assert not request_labels(FIXED, *BARE, budget=500, seed=1).equals(request)


@pytest.mark.parametrize(
    ("sizes", "chances"),
    [((100, 1000, 9000), (1, 0.45, 0.05)), ((0, 100, 9000), (1, 1, 0.1)), ((9, 9, 9), (1, 1, 1))],
)
def test_what_a_small_group_cannot_use_goes_to_the_others(sizes, chances):
    assert spread_budget(np.array(sizes), 1000) == pytest.approx(chances)


def test_the_bound_weighs_the_answers_and_volumes_count_every_row(answer):
    request = request_labels(FIXED, *BARE, budget=800)
    result = answer(FIXED, BARE, request)
    at, weight = request.id.to_numpy(), 1 / request.probability.to_numpy()
    label, new, old = TRUTH[at], NEW_ALARMS[at], OLD_ALARMS[at]
    price = np.where(label, 19, 1)
    d = weight * price * ((new != label) - 1.05 * (old != label)) * (new | old) / weight.sum()
    u = (d - d.sum() * weight / weight.sum()) / np.sqrt(1 - weight / weight.sum())
    unseen = max(np.abs(u).max(), 19 * weight[new != old].max() / weight.sum())
    variance, z = u @ u + unseen**2, norm.ppf(0.95)
    skew = (z**2 - 1) / 3 * ((u**3).sum() + unseen**3) / variance
    upper = d.sum() + unseen + z * np.sqrt(variance) + skew
    assert result.comparison.upper_beyond_margin == pytest.approx(upper)
    assert (result.verdict, result.findings) == ("promote", ())
    metrics = result.challenger.metrics
    assert metrics["recall"] == pytest.approx(np.average(new, weights=weight * label))
    assert metrics["alerts_per_day"] == pytest.approx(NEW_ALARMS.sum())
    false_share = np.average(1 - label, weights=weight * new)
    assert metrics["false_alarms_per_day"] == pytest.approx(NEW_ALARMS.sum() * false_share)


def test_a_budget_of_alerts_is_checked_on_every_row(answer):
    policy = FIXED | {"threshold": {"value": 0.05, "alert_budget": 0.9 * NEW_ALARMS.mean()}}
    result = answer(policy, BARE, request_labels(policy, *BARE, budget=300))
    assert result.verdict == "block"


@pytest.mark.parametrize("labels_apart", [False, True])
def test_the_gate_derives_the_decisions_that_the_request_assumed(answer, labels_apart, tmp_path):
    policy, tables = {"costs": COSTS}, PARTLY
    if labels_apart:
        PARTLY[0].dropna()[["id", "label"]].to_parquet(tmp_path / "known.parquet")
        policy = policy | {"labels": str(tmp_path / "known.parquet")}
        tables = [rows.drop(columns="label") for rows in PARTLY]
    request = request_labels(policy, *tables, budget=600)
    asked = request[request.id % 2 == 1]
    assert len(request) - len(asked) == labels_apart * SIZE // 2
    result, whole = (
        answer(policy, tables, request),
        evaluate({"costs": COSTS}, NEW, OLD, validate=False),
    )
    thresholds = [model.threshold for model in (whole.challenger, whole.champion)]
    assert [result.challenger.threshold, result.champion.threshold] == pytest.approx(thresholds)
    differ = (NEW.score >= thresholds[0]) != (OLD.score >= thresholds[1])
    assert asked.probability[differ[asked.id].to_numpy()].nunique() == 1
    assert (result.data.test_rows, result.verdict) == (len(asked), "promote")


def test_a_fixed_threshold_needs_no_labels_even_if_a_calibrator_is_wanted(answer):
    policy = {"costs": COSTS, "threshold": {"value": 0.05}}
    assert answer(policy, BARE, request_labels(policy, *BARE, budget=2000)).verdict == "promote"


def test_a_requested_row_that_comes_back_empty_holds_the_promotion(answer):
    result = answer(FIXED, BARE, request_labels(FIXED, *BARE, budget=800), empty=[3, 4])
    assert (result.verdict, result.findings[0].code) == ("inconclusive", "unanswered_rows")
    assert "2 rows" in result.findings[0].message


def test_following_the_advice_on_labels_decides_the_verdict(answer, tmp_path):
    tables = simulated(2.75, rows=SIZE, rate=0.05, noise_seed=1)[["id", "score"]], BARE[1]
    first = answer(FIXED, tables, request_labels(FIXED, *tables, budget=300))
    budget = int(first.rivals[0].advice.more_labels)
    assert (first.verdict, f"{budget:,} labels" in first.reason) == ("inconclusive", True)
    keys = {"labels": str(tmp_path / "labels.csv"), "labelling": {"probability": "probability"}}
    again = request_labels(FIXED | keys, *tables, budget=budget, seed=1)
    assert again.dropna().probability.tolist() == [1] * first.data.test_rows
    assert answer(FIXED, tables, again).verdict == "promote"


def audited(rate):
    """Both tables, with labels for the champion's alarms and for a random part of the rest."""
    chance = np.where(OLD_ALARMS, 1, rate)
    label = np.where(np.random.default_rng(0).random(SIZE) < chance, TRUTH, np.nan)
    return [rows.assign(label=label, chance=chance) for rows in BARE]


def test_reviewed_alarms_and_an_audit_give_the_true_recall():
    policy = FIXED | {"labelling": {"probability": "chance"}}
    result = evaluate(policy, *audited(0.2), validate=False)
    recall = OLD_ALARMS[TRUTH == 1].mean()
    assert result.champion.metrics["recall"] == pytest.approx(recall, abs=0.04)
    assert (result.verdict, result.findings) == ("promote", ())


def test_with_no_audit_nothing_is_proven_of_rows_that_had_no_chance():
    policy, (new, old) = FIXED | {"labelling": {"probability": "chance"}}, audited(0)
    result = evaluate(
        policy, new.assign(score=old.score.where(OLD_ALARMS, 0.06)), old, validate=False
    )
    assert (result.verdict, result.rivals[0].alike) == ("inconclusive", False)
    assert "unlabelled_disagreements" in [finding.code for finding in result.findings]


def test_an_audit_rate_that_the_labels_belie_is_held():
    tables = [rows.replace({"chance": {0.2: 0.02}}) for rows in audited(0.2)]
    result = evaluate(FIXED | {"labelling": {"probability": "chance"}}, *tables, validate=False)
    assert (result.verdict, result.findings[0].code) == ("inconclusive", "wrong_probabilities")


def test_a_column_of_the_predictions_is_never_taken_for_the_answers_probability(answer):
    policy, tables = {"costs": COSTS}, [rows.assign(probability=rows.score) for rows in PARTLY]
    request = request_labels(policy, *tables, budget=600)
    assert answer(policy, tables, request).comparison == answer(policy, PARTLY, request).comparison
    policy |= {"columns": {"score": "probability"}}
    assert list(request_labels(policy, *tables, budget=600)) == ["id", "label_probability"]
    with pytest.raises(InputError, match=r"is the same column as columns\.score"):
        answer(policy, tables, request)


@pytest.mark.parametrize("probability", [0, 1.5, -0.1, None])
def test_a_probability_that_cannot_be_is_refused_at_its_place(answer, probability):
    request = request_labels(FIXED, *BARE, budget=100)
    request.loc[2, "probability"] = probability
    with pytest.raises(InputError, match=r'labels\.csv, row 3 \(line 4\), column "probability"'):
        answer(FIXED, BARE, request)


REGRESSION = {"kind": "regression", "costs": {"under": 1, "over": 1}, "tolerance": 1}


@pytest.mark.parametrize(
    ("policy", "tables", "budget", "message"),
    [
        (FIXED, BARE, 10, "too small to decide anything"),
        ({"costs": COSTS}, PARTLY, 50, r"would bring about [\d.]+ positives.*Raise the budget"),
        ({"costs": COSTS}, BARE, 500, "no calibration row has a label"),
        (FIXED, (NEW, OLD), 500, "every test row has a label already"),
        (FIXED, (BARE[0], None), 500, "no champion to differ from"),
        (FIXED, [rows[["score"]] for rows in BARE], 500, "paired by id"),
        (REGRESSION, BARE, 500, "for classification only"),
    ],
)
def test_requests_that_could_decide_nothing(policy, tables, budget, message):
    with pytest.raises(InputError, match=message):
        request_labels(policy, *tables, budget=budget)


def test_the_command_writes_the_request_and_overwrites_nothing(tmp_path):
    (tmp_path / "policy.yaml").write_text(
        "costs: {false_positive: 1, false_negative: 19}\ncalibration: none\n"
        "labels: labels.csv\nlabelling: {probability: chance}\n"
    )
    for name, rows in zip(("new", "old"), BARE, strict=True):
        rows.to_parquet(tmp_path / f"{name}.parquet")
    words = (
        "request-labels policy.yaml new.parquet --champion old.parquet --budget 200 -o labels.csv"
    )
    assert [opmetrics(*words.split(), cwd=tmp_path).returncode for _ in range(2)] == [0, 2]
    written, expected = (
        pd.read_csv(tmp_path / "labels.csv"),
        request_labels(FIXED, *BARE, budget=200),
    )
    assert (list(written), written.id.tolist()) == (["id", "chance"], expected.id.tolist())
