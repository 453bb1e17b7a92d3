import numpy as np
from scipy.special import expit, logit

from opmetrics import evaluate
from tests.support.data import COSTS, fixed, simulated


def diagnosis(policy, *tables):
    return evaluate(policy, *tables, validate=False).diagnosis


def test_a_better_ranking_that_costs_more_is_traced_to_calibration():
    sharp = simulated(3).assign(score=lambda rows: expit(logit(rows.score) / 4 + 1))
    found = diagnosis({"costs": COSTS, "calibration": "none"}, sharp, simulated(2))
    repaired = evaluate({"costs": COSTS}, sharp, validate=False).challenger.metrics["cost_per_row"]
    assert found[0].startswith("The challenger has the better AUROC (0.9")
    assert found[1].startswith("Recalibration") and f"to {repaired:.3g} per row" in found[1]


def test_a_fixed_threshold_is_told_where_to_move():
    derived = evaluate({"costs": COSTS}, simulated(2), validate=False).challenger.threshold
    assert f"Changing to a threshold of {derived:.4g} " in diagnosis(fixed(0.01), simulated(2))[1]
    unsplit = diagnosis(fixed(0.9), simulated(2).drop(columns="split"))[1]
    assert "a threshold of 0.2" in unsplit and "chosen on these same rows" in unsplit


def test_the_price_of_the_best_f1_is_stated():
    [found] = diagnosis({"costs": {"false_positive": 1, "false_negative": 50}}, simulated(2))
    assert "would give a better F1" in found


def test_nothing_is_said_where_task_and_cost_agree():
    costs = {"false_positive": 1, "false_negative": np.float64(1.5)}
    assert diagnosis({"costs": costs}, simulated(3), simulated(2)) == ()
