import json

import numpy as np
import pandas as pd
import pytest

from opmetrics import Decision, InputError, Result, evaluate
from opmetrics.results.catalog import METRICS
from tests.support.data import COSTS, fixed, simulated, table


def run(policy, rows):
    return evaluate(policy, rows, validate=False)


def inspection_week():
    """(tp, fp) is (60, 12) at 0.5, (75, 45) at 0.25 and (90, 110) at 0.1."""
    counts = [60, 15, 15, 10, 12, 33, 65, 9790]
    return table(
        np.repeat([0.5, 0.25, 0.1, 0.01] * 2, counts), np.repeat([1] * 4 + [0] * 4, counts)
    )


def test_the_best_f1_is_the_dearest_on_the_inspection_line():
    costs = {"false_positive": 50, "false_negative": 450}
    policy = {"costs": costs, "calibration": "none", "volume": "10000 per week"}
    model = run(policy, inspection_week()).challenger
    assert model.threshold == 0.1
    assert model.metrics["f1"] == pytest.approx(0.6)
    assert model.metrics["cost_per_week"] == pytest.approx(10_000)
    assert model.metrics["alerts_per_day"] == pytest.approx(200 / 7)
    assert model.metrics["false_alarms_per_day"] == pytest.approx(110 / 7)
    assert model.metrics["false_alarms_per_event"] == pytest.approx(110 / 90)
    others = {other.name: other for other in model.alternatives}
    assert {name: round(other.metrics["cost_per_week"]) for name, other in others.items()} == {
        "0.5": 18_600,
        "best F1": 18_600,
        "never alarm": 45_000,
        "always alarm": 495_000,
    }
    assert others["never alarm"].metrics["accuracy"] == 0.99
    assert set(model.metrics) <= set(METRICS)


def test_a_stated_base_rate_prices_the_errors_but_not_the_sample():
    metrics = run(fixed(0.1, base_rate=0.001), inspection_week()).challenger.metrics
    false_alarms, catches = 0.999 * 110 / 9900, 0.001 * 0.9
    assert metrics["cost_total"] == 110 + 4 * 10
    assert metrics["cost_per_row"] == pytest.approx(false_alarms + 4 * 0.001 * 0.1)
    assert metrics["precision"] == 0.45
    assert metrics["deployed_precision"] == pytest.approx(catches / (catches + false_alarms))


def test_all_four_cells_are_priced():
    costs = {"false_positive": 3, "false_negative": 10, "true_positive": 2, "true_negative": 1}
    rows = table([0.9, 0.2, 0.19, 0.1], [1, 0, 1, 0])
    model = run({"costs": costs, "calibration": "none"}, rows).challenger
    assert (model.threshold, model.metrics["cost_total"]) == (0.2, 2 + 3 + 10 + 1)


def test_weights_count_as_repeated_rows():
    rows = simulated(1.5, rows=400).assign(w=np.arange(400) % 3)
    policy = {"costs": COSTS, "columns": {"id": None}}
    weighted = run(policy | {"columns": {"weight": "w"}}, rows).challenger
    repeated = run(policy, rows.loc[rows.index.repeat(rows.w)]).challenger
    assert weighted.threshold == pytest.approx(repeated.threshold)
    assert weighted.metrics == pytest.approx(repeated.metrics)


def test_a_score_at_the_threshold_alarms_everywhere():
    model = run(fixed(0.25), table([0.25, 0.25, 0.1], [1, 0, 0])).challenger
    assert [model.metrics[key] for key in ("tp", "fp", "cost_total")] == [1, 1, 1]
    assert model.decision.decide([0.25, 0.25, 0.1]).tolist() == [True, True, False]


def test_without_positives_undefined_metrics_are_null_and_nothing_is_fitted():
    rows = table([0.15, 0.35, 0.55], [0, 0, 0])
    text = run(fixed(0.5), rows).to_json()
    metrics = json.loads(text, parse_constant=pytest.fail)["challenger"]["metrics"]
    assert [metrics[key] for key in ("fp", "tn", "recall", "auroc")] == [1, 2, None, None]
    with pytest.raises(InputError, match="no calibration row is positive"):
        run({"costs": COSTS}, rows.assign(split=["calibration", "test", "test"]))
    with pytest.raises(InputError, match="the test rows have no positives"):
        evaluate(fixed(0.5), rows, rows, validate=False)


def test_float32_scores_stay_apart_through_storage():
    scores = np.array([0.5, 0.50000006] * 2, dtype=np.float32)
    rows = table(scores, [0, 1] * 2, split=["calibration"] * 2 + ["test"] * 2)
    model = run({"costs": COSTS, "threshold": {"rule": "sweep"}}, rows).challenger
    assert model.metrics["cost_total"] == 0
    loaded = Decision.from_json(model.decision.to_json())
    assert loaded.decide(scores[:2]).tolist() == [False, True]


def test_false_alarms_per_entity_week():
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta([0, 14, 3, 10], "D")
    rows = table([0.9, 0.9, 0.9, 0.1], [0, 1, 0, 0], device=list("aabb"), at=days)
    metrics = run(fixed(0.5, columns={"entity": "device", "time": "at"}), rows).challenger.metrics
    assert metrics["false_alarms_per_entity_week"] == pytest.approx(2 / 3)


def test_calibration_repairs_reliability_and_says_so():
    rows = simulated(2)
    calibration = run({"costs": COSTS}, rows.assign(score=rows.score**0.2)).challenger.calibration
    assert calibration.before.ece > 0.2 > 0.02 > calibration.after.ece
    assert sum(b.rows for b in calibration.after.bins) == 3000


def test_a_result_survives_its_json():
    result = evaluate({"costs": COSTS}, simulated(2), simulated(1), validate=False)
    assert Result.from_json(result.to_json()) == result
