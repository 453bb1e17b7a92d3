"""Several actions and classes, against brute force and scikit-learn."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn import metrics

import opmetrics
from opmetrics import Decision, InputError, Policy
from tests.support import oracles
from tests.support.data import COSTS, GRADE_COLUMNS, GRADES, GRADING, graded, simulated

ACTIONS = ("pass", "review", "scrap")
PRICES = pd.DataFrame([[0, 40, 300], [6, 6, 6], [30, 30, 1]], ACTIONS, GRADES)
THREE_WAYS = {
    "kind": "actions",
    "costs": {"pass": {0: 0, 1: 200}, "review": 6, "scrap": {0: 30, 1: 0}},
    "calibration": "none",
}


def evaluate(policy, *tables):
    return opmetrics.evaluate(policy, *tables, validate=False)


def held_out(rows):
    return rows.query("split == 'test'")


def paid(actions, labels, prices=PRICES):
    return np.array([prices.at[each] for each in zip(actions, labels, strict=True)])


def cheapest(rows, prices=PRICES):
    return (rows[GRADE_COLUMNS].to_numpy() @ prices.T.reset_index(drop=True)).idxmin(axis=1)


def test_no_assignment_of_actions_is_expected_to_cost_less():
    rng = np.random.default_rng(0)
    for _ in range(10):
        prices = pd.DataFrame(rng.uniform(1, 9, (3, 3)) * (1 - np.eye(3)), ACTIONS, GRADES)
        rows = pd.DataFrame(rng.dirichlet([0.5] * 3, 5), columns=GRADE_COLUMNS)
        rows["label"] = [*GRADES, "ok", "ok"]
        policy = GRADING | {"costs": prices.to_dict("index")}
        taken = evaluate(policy, rows).challenger.decision.decide(rows)
        expected = rows[GRADE_COLUMNS].to_numpy() @ prices.to_numpy().T
        best = min(product(range(3), repeat=5), key=lambda each: expected[range(5), each].sum())
        assert taken.tolist() == [ACTIONS[each] for each in best]


def test_the_table_and_the_metrics_are_those_of_scikit_learn():
    rows = graded(2).assign(w=np.random.default_rng(0).uniform(0.5, 2, 6000))
    policy = GRADING | {"columns": GRADING["columns"] | {"weight": "w"}, "volume": "500 per day"}
    model, test = evaluate(policy, rows).challenger, held_out(rows)
    taken, found, by = cheapest(test), model.metrics, {"sample_weight": test.w}
    meant = taken.map(dict(zip(ACTIONS, GRADES, strict=True)))  # each is one class's best
    table = metrics.confusion_matrix(test.label, meant, labels=GRADES, **by).T
    assert np.array(model.actions.rows) == pytest.approx(table)
    assert np.array(model.actions.costs) == pytest.approx(table * PRICES.to_numpy())
    assert found["cost_per_row"] == pytest.approx(np.average(paid(taken, test.label), None, test.w))
    precision, recall, *_ = metrics.precision_recall_fscore_support(
        test.label, meant, labels=GRADES, **by
    )
    assert [found[f"class_precision/{name}"] for name in GRADES] == pytest.approx(precision)
    assert [found[f"class_recall/{name}"] for name in GRADES] == pytest.approx(recall)
    assert found["macro_recall"] == pytest.approx(recall.mean())
    volumes = [found[f"actions_per_day/{name}"] for name in ACTIONS]
    assert volumes == pytest.approx(500 * table.sum(axis=1) / table.sum())

    likeliest = test[GRADE_COLUMNS].to_numpy().argmax(axis=1)
    accuracy = metrics.accuracy_score(test.label, np.array(GRADES)[likeliest], **by)
    assert found["likeliest_accuracy"] == pytest.approx(accuracy)
    costs = {each.name: each.metrics["cost_total"] for each in model.alternatives}
    assert costs == pytest.approx(
        {
            "likeliest class": paid(np.array(ACTIONS)[likeliest], test.label) @ test.w,
            "always review": 6 * test.w.sum(),
        }
    )


def test_the_bounds_are_those_of_the_formula():
    tables = graded(2.5), graded(1.5, noise_seed=1)
    result, label = evaluate(GRADING, *tables), held_out(tables[0]).label
    least, most = PRICES.min()[label].to_numpy(), PRICES.max()[label].to_numpy()
    lost = [paid(cheapest(held_out(rows)), label) - least for rows in tables]
    units = zip(range(3000), label.map(GRADES.index), [1] * 3000, *lost, most - least, strict=True)
    found = result.comparison
    assert (found.difference, found.lower, found.upper) == pytest.approx(
        oracles.bounds([*units], 0)
    )
    assert (result.verdict, evaluate(GRADING, *tables[::-1]).verdict) == ("promote", "block")


def test_two_actions_on_one_score_are_a_threshold():
    costs = {"pass": {0: 0, 1: 4}, "stop": {0: 1, 1: 0}}
    tables = simulated(2.5), simulated(2, noise_seed=1)
    actions = evaluate({"kind": "actions", "costs": costs, "base_rate": 0.03}, *tables)
    alarms = evaluate({"costs": COSTS, "base_rate": 0.03}, *tables)
    assert actions.comparison.to_dict() == pytest.approx(alarms.comparison.to_dict())
    assert actions.challenger.actions.bands[1].lowest == pytest.approx(alarms.challenger.threshold)


def test_three_ways_on_one_score_part_where_two_actions_cost_the_same():
    model = evaluate(THREE_WAYS, simulated(2)).challenger
    assert [band.action for band in model.actions.bands] == [*ACTIONS]
    assert [band.lowest for band in model.actions.bands[1:]] == pytest.approx([6 / 200, 24 / 30])
    assert model.decision.decide([0.02, 0.5, 0.9]).tolist() == [*ACTIONS]


@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_calibration_undoes_a_temperature_and_a_bias(score_type):
    rows = graded(2, rows=20_000)
    true = rows[GRADE_COLUMNS].to_numpy()
    logits = 2.5 * np.log(true) + [0, 2, -1]
    rows[GRADE_COLUMNS] = logits if score_type == "logit" else softmax(logits, axis=1)
    policy = GRADING | {"calibration": "auto", "score_type": score_type}
    decision = evaluate(policy, rows).challenger.decision
    assert np.abs(decision.probability(rows) - true).mean() < 0.004


def test_stated_shares_move_the_probabilities_and_the_cost():
    rows, shares = graded(2, rows=20_000), np.array([0.97, 0.02, 0.01])
    stated = {"base_rate": dict(zip(GRADES, shares.tolist(), strict=True)), "calibration": "auto"}
    model, test = evaluate(GRADING | stated, rows).challenger, held_out(rows)
    true = softmax(np.log(rows[GRADE_COLUMNS] * shares / [0.85, 0.1, 0.05]), axis=1)
    assert np.abs(model.decision.probability(rows) - true).mean() < 0.003
    cost = pd.Series(paid(model.decision.decide(test), test.label), test.label)
    means = cost.groupby("label").mean()[[*GRADES]]
    assert model.metrics["cost_per_row"] == pytest.approx(means @ shares)


@pytest.mark.parametrize("capacity", [{"review": 0.1}, {"review": 0.1, "scrap": 0.04}])
def test_capacities_cost_what_a_linear_program_says_is_least(capacity):
    rows = graded(2, rows=2000)
    policy = GRADING | {"capacity": capacity, "threshold": {"confidence": None}}
    fitted_on = rows.query("split == 'calibration'")
    taken = evaluate(policy, rows).challenger.decision.decide(fitted_on)
    expected, size = fitted_on[GRADE_COLUMNS].to_numpy() @ PRICES.to_numpy().T, len(fitted_on)
    least = linprog(
        expected.ravel(),
        A_ub=[np.tile(np.array(ACTIONS) == name, size) for name in capacity],
        b_ub=[share * size for share in capacity.values()],
        A_eq=np.kron(np.eye(size), np.ones(3)),
        b_eq=np.ones(size),
    )
    assert all(0.95 * most <= (taken == name).mean() <= most for name, most in capacity.items())
    found = expected[range(size), [*map(ACTIONS.index, taken)]].sum()
    assert found == pytest.approx(least.fun, rel=0.005)


def test_a_capacity_that_the_test_rows_break_blocks():
    tables = graded(3), graded(1.5, noise_seed=1)
    policy = GRADING | {"capacity": {"review": "50 per day"}, "volume": "1000 per day"}
    result = evaluate(policy, *tables)
    assert result.verdict == "promote"
    assert result.challenger.metrics["actions_per_day/review"] == pytest.approx(45, abs=10)
    unsure = (tables[0].split == "test") & (tables[0].id % 10 == 1)
    tables[0].loc[unsure, GRADE_COLUMNS] = [0.0, 1.0, 0.0]
    failed = [check.name for check in evaluate(policy, *tables).checks if check.outcome == "fail"]
    assert "capacity.review" in failed


def test_a_decision_takes_an_array_a_frame_or_a_row_and_survives_storage():
    rows = graded(2)
    decision = evaluate(GRADING | {"calibration": "auto"}, rows).challenger.decision
    decision, taken = Decision.from_json(decision.to_json()), decision.decide(rows).tolist()
    by_class = rows[GRADE_COLUMNS].set_axis(GRADES, axis=1)
    for given in (rows[rows.columns[::-1]], by_class.to_numpy(), by_class.iloc[:, ::-1]):
        assert decision.decide(given).tolist() == taken
    stream = decision.stream()
    steps = [stream.update(row) for row in rows[:100].to_dict("records")]
    assert [(step.action, step.alarm) for step in steps] == [(a, a != "pass") for a in taken[:100]]
    for wrong, message in (
        (by_class.sort_index(axis=1).to_numpy(), "as from predict_proba"),
        (by_class.to_numpy()[:, :2], "a score for each of ok, scratch, dent"),
        (by_class / 2, "is not 1"),
        (rows.drop(columns="p_dent"), "p_dent"),
        (by_class.assign(ok=np.nan), "nan"),
    ):
        with pytest.raises(InputError, match=message):
            decision.decide(wrong)


def test_swapped_columns_of_two_rare_classes_are_held():
    swapped = graded(3, noise_seed=1).rename(columns={"p_dent": "p_scratch", "p_scratch": "p_dent"})
    result = evaluate(GRADING, graded(2), swapped)
    assert result.verdict == "inconclusive"
    assert [finding.code for finding in result.findings] == ["inverted_scores"]
    assert '"scratch" and "dent" the wrong way round' in result.reason


def test_an_action_that_is_never_the_cheapest_is_named():
    costs = GRADING["costs"] | {"audit": {"ok": 3.1, "scratch": 23.1, "dent": 153.1}}
    [warning] = evaluate(GRADING | {"costs": costs}, graded(2)).warnings
    assert 'The action "audit" is never the cheapest' in warning


def test_names_keep_their_spelling_in_a_file(tmp_path):
    (path := tmp_path / "policy.yaml").write_text(
        "kind: Actions\ncosts:\n  Let-Through: {yes: 9, no: 0}\n  Stop It: {NO: 1, Yes: 0}\n"
    )
    rows = simulated(2).assign(label=lambda rows: rows.label.map({0: "no", 1: "yes"}))
    decision = evaluate(Policy.load(path), rows).challenger.decision
    assert decision.decide([0.001, 0.9]).tolist() == ["Let-Through", "Stop It"]


def test_one_alarm_may_be_for_several_labels():
    rows = graded(2).assign(score=lambda rows: 1 - rows.p_ok)
    several = evaluate({"costs": COSTS, "positive_label": ["dent", "Scratch"]}, rows)
    plain = evaluate({"costs": COSTS}, rows.assign(label=rows.label != "ok"))
    assert several.challenger.metrics == plain.challenger.metrics
    with pytest.raises(InputError, match="dnet"):
        evaluate({"costs": COSTS, "positive_label": ["dnet", "scratch"]}, rows)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"costs": {"pass": {"ok": 0, "dent": 9}, "review": 6}}, 'no cost for the class "scratch"'),
        ({"costs": {"pass": 0, "review": 6}}, '"pass" is cheapest for every class'),
        ({"costs": {"pass": "price", "review": 6}}, "cannot take their costs from a column"),
        ({"capacity": dict.fromkeys(ACTIONS, 0.3)}, "cannot be met"),
        ({"capacity": {"reveiw": 0.1}}, 'Did you mean "review"'),
        ({"capacity": {"review": "9 per day"}}, "needs volume"),
        ({"base_rate": {"ok": 0.9, "dent": 0.1}}, 'no share for the class "scratch"'),
        ({"threshold": {"by": "site"}}, "threshold"),
        ({"labelling": {"probability": "p"}}, "labelling.probability"),
        ({"kind": "classification"}, "needs kind: actions"),
    ],
)
def test_a_policy_that_cannot_be_followed_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        evaluate(GRADING | keys, graded(2, rows=100))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("label", "crack", '"crack".*ok, scratch, dent'), ("p_dent", 0.9, "add up to")],
)
def test_a_bad_row_is_refused_with_its_place(column, value, message):
    rows = graded(2, rows=100)
    rows.loc[rows.p_ok.idxmax(), column] = value
    with pytest.raises(InputError, match=f"row {rows.p_ok.idxmax() + 1}.*{message}"):
        evaluate(GRADING, rows)
