"""Published and reference values on public prediction tables."""

import pandas as pd
import pytest

from opmetrics import evaluate
from tests.support.data import cmapss_policy, nab_policy

SCANIA = {"costs": {"false_positive": 10, "false_negative": 500}, "calibration": "none"}
CELLS = ("tp", "fp", "fn", "tn")


def run(policy, table):
    return evaluate(policy, table, validate=False)


def assert_bounds(result, expected, verdict):
    assert list(result.to_dict()["comparison"].values()) == pytest.approx(expected, abs=6e-7)
    assert result.verdict == verdict


@pytest.mark.parametrize(
    ("model", "keys", "bounds", "verdict"),
    [
        ("challenger", {}, [-0.075, -0.477680, 0.306516, 0.267107], "inconclusive"),
        (
            "challenger",
            {"base_rate": 0.005},
            [0.074738, -0.014877, 0.160999, 0.140101],
            "inconclusive",
        ),
        ("champion_balanced", {}, [8.7175, 8.238610, 9.130493, 9.098581], "block"),
        (
            "challenger",
            {"threshold": {"value": 0.5}},
            [-1.36625, -2.121519, -0.646808, -0.899772],
            "promote",
        ),
    ],
)
def test_scania_bounds(scania, model, keys, bounds, verdict):
    columns = {"score": model, "champion_score": "champion"}
    assert_bounds(run(SCANIA | keys | {"columns": columns}, scania), bounds, verdict)


def test_scania_costs(real_data, scania):
    policies = {
        "isotonic": {"calibration": "isotonic"},
        "raw_min_cost_on_calibration": {"threshold": {"rule": "sweep"}},
        "raw_all_16000": {"columns": {"split": None}},
    }
    reference = pd.read_csv(real_data / "scania_aps" / "reference_cost.csv")
    # Those rows are of a logistic fit without Platt's smoothed targets.
    for row in reference.query("rule != 'platt_logit'").itertuples():
        keys = policies.get(row.rule, {"threshold": {"value": 0.5}} if row.threshold == 0.5 else {})
        table = scania.rename(columns={row.model: "score"})
        metrics = run(SCANIA | keys, table).challenger.metrics
        assert [metrics[cell] for cell in CELLS] == [row.tp, row.fp, row.fn, row.tn], row
        assert metrics["cost_total"] == row.cost
        # scikit-learn's isotonic fit pools scores within 1e-15, and this model has some.
        pooled = (row.model, row.rule) == ("champion_balanced", "isotonic")
        assert metrics["brier"] == pytest.approx(row.brier, rel=3e-3 if pooled else 1e-9)


def test_scania_ranking_is_of_the_raw_scores(real_data, scania):
    reference = pd.read_csv(real_data / "scania_aps" / "reference_task.csv")
    for row in reference.query("split == 'test'").itertuples():
        policy = SCANIA | {"calibration": "isotonic", "columns": {"score": row.model}}
        model = run(policy, scania).challenger
        found = model.metrics["auroc"], model.metrics["average_precision"]
        assert found == pytest.approx((row.auroc, row.ap), abs=1e-14)
        assert model.calibration.before.brier == pytest.approx(row.brier)


def test_credit_with_costs_per_row(real_data):
    policy = {
        "costs": {"false_positive": "cost_fp", "false_negative": "cost_fn"},
        "calibration": "none",
        "columns": {"score": "challenger", "champion_score": "champion"},
    }
    result = run(policy, real_data / "credit_pakdd" / "predictions.parquet")
    assert_bounds(result, [-1.059344, -2.428973, 0.321205, -2.423208], "promote")
    assert result.challenger.threshold is None
    rules = {"0.5": "0.5", "flag_none": "never alarm", "flag_all": "always alarm"}
    for row in pd.read_csv(real_data / "credit_pakdd" / "reference_cost.csv").itertuples():
        model = result.champion if row.model == "champion" else result.challenger
        others = {other.name: other.metrics for other in model.alternatives}
        metrics = others[rules[row.rule]] if row.rule in rules else model.metrics
        assert [metrics[cell] for cell in CELLS] == [row.tp, row.fp, row.fn, row.tn]
        assert metrics["cost_total"] == pytest.approx(row.cost)
    for row in pd.read_csv(real_data / "credit_pakdd" / "reference_task.csv").itertuples():
        metrics = getattr(result, row.model).metrics
        found = [metrics[key] for key in ("auroc", "average_precision", "brier")]
        assert found == pytest.approx([row.auroc, row.ap, row.brier])


def test_cmapss_rows_by_entity(real_data):
    policy = {
        "costs": {"false_positive": 1, "false_negative": 9},
        "calibration": "none",
        "columns": {
            "score": "score_challenger",
            "champion_score": "score_champion",
            "entity": "unit",
        },
    }
    result = run(policy, real_data / "cmapss_fd001" / "run_to_failure.parquet")
    assert_bounds(result, [-0.062782, -0.088453, -0.037274, -0.042618], "promote")


@pytest.mark.parametrize(
    ("threshold", "cost"), [(0.5, 209), (0.0303550592253736, 143), (None, 136)]
)
def test_german_credit_published_costs(real_data, threshold, cost):
    policy = {
        "costs": {"false_positive": 1, "false_negative": 5},
        "calibration": "none",
        "threshold": {"value": threshold},
    }
    result = run(policy, real_data / "german_credit" / "test_predictions.csv")
    assert result.challenger.metrics["cost_total"] == cost


def test_nab_episodes(real_data):
    rows = pd.read_parquet(real_data / "nab" / "scores.parquet").query("not probation")
    for row in pd.read_csv(real_data / "nab" / "reference_metrics.csv").itertuples():
        policy = nab_policy(real_data, row.detector) | {"threshold": {"value": row.threshold}}
        policy["events"]["realert_after"] = "never"
        metrics = run(policy, rows).challenger.metrics
        expected = {
            cell: getattr(row, cell) for cell in (*CELLS, "auroc", "brier", "false_episodes")
        } | {
            "events": 110,
            "average_precision": row.ap,
            "events_detected": row.events_hit,
            "false_alarms_per_entity_week": row.fp_rows_per_week,
            "false_episodes_per_entity_week": row.false_episodes_per_week,
            "median_delay": row.median_delay_min * 60,
            "median_lead": row.median_lead_min * 60,
        }
        assert {key: metrics[key] for key in expected} == pytest.approx(expected), row.detector


def test_cmapss_alarms(real_data):
    for row in pd.read_csv(real_data / "cmapss_fd001" / "reference_alarms.csv").itertuples():
        policy = cmapss_policy(real_data, f"score_{row.model}") | {
            "threshold": {"value": row.threshold}
        }
        policy["events"] |= {"realert_after": "never", "min_lead": 25}
        metrics = run(
            policy, real_data / "cmapss_fd001" / "run_to_failure.parquet"
        ).challenger.metrics
        expected = {
            cell: getattr(row, cell) for cell in (*CELLS, "auroc", "brier", "false_episodes")
        } | {
            "events_detected": row.units_hit,
            "median_lead": row.in_window_lead_median,
            "events_in_time": row.units_in_window_lead_ge_25,
        }
        assert {key: metrics[key] for key in expected} == pytest.approx(expected), row


def test_cmapss_regression(real_data):
    engines = pd.read_parquet(real_data / "cmapss_fd001" / "run_to_failure.parquet")
    for row in pd.read_csv(real_data / "cmapss_fd001" / "reference_regression.csv").itertuples():
        bands = (
            (10, row.within_10),
            ({"under": 13, "over": 10}, row.within_m13_p10),
            ("20%", row.within_20pct),
        )
        for tolerance, within in bands:
            policy = {
                "kind": "regression",
                "columns": {"label": row.truth, "score": f"rul_{row.model}"},
                "costs": {"under": 40, "over": 100},
                "tolerance": tolerance,
                "regions": {"edges": [30]},
            }
            model = run(policy, engines).challenger
            metrics = model.metrics if row.rows == "test" else model.regions[0].metrics
            found = metrics["mae"], metrics["rmse"], metrics["within_tolerance"]
            assert found == pytest.approx((row.mae, row.rmse, within)), (row, tolerance)
