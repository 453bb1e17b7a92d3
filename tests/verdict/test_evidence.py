"""Each piece of advice is followed, and must come true."""

import math
import re

import numpy as np
import pandas as pd
import pytest

from opmetrics import evaluate
from tests.support.data import COSTS, fixed, simulated, table

FIXED = fixed(0.2)


def judge(policy, *tables):
    return evaluate(policy, *tables, validate=False)


def equals(rows, seed):
    """Two models that are equally good."""
    return [simulated(2, rows, noise_seed=s)[["label", "score"]] for s in (seed, seed + 50)]


def advised(pattern, result):
    found = re.findall(pattern, " ".join([result.reason, *result.warnings]))
    assert len(found) <= 1
    return float(found[0].replace(",", "")) if found else None


@pytest.mark.parametrize("rows", [140, 400, 3000])
def test_the_rows_to_collect_settle_it_and_the_margin_ships_it(rows):
    followed = []
    for seed in range(6):
        pair = equals(rows, seed)
        if (result := judge(FIXED, *pair)).verdict != "inconclusive":
            continue
        positives = pair[0].label.sum()
        if more := advised(r"([\d,]+) more positives", result):
            copies = math.ceil(1 + more / positives)
            grown = judge(FIXED, *(pd.concat([each] * copies) for each in pair))
            followed.append(grown.verdict != "inconclusive")
        margin = advised(r"gate.margin: ([\d,]+)%", result)
        assert margin is None or positives >= 20
        if margin:
            wider = judge(FIXED | {"gate": {"margin": f"{margin:.0f}%"}}, *pair)
            followed.append(wider.verdict == "promote")
            extra = result.comparison.difference / result.champion.metrics["cost_per_row"]
            said = advised(r"seems to cost ([\d.]+)% more", result) or 0
            assert said == pytest.approx(max(100 * extra, 0), rel=0.01)
    assert len(followed) >= 3 and all(followed)


def test_no_margin_is_advised_where_something_else_would_still_stop_it():
    pair = equals(3000, 1)
    assert advised(r"gate.margin: ([\d,]+)%", judge(FIXED, *pair))
    blocked = judge(FIXED | {"threshold": {"value": 0.2, "min_recall": 0.99}}, *pair)
    assert blocked.verdict == "block" and "gate.margin" not in blocked.to_json()


def test_a_fixed_threshold_is_told_how_to_use_every_row():
    rows, policy = simulated(2).drop(columns="split"), {"costs": COSTS, "threshold": {"value": 0.2}}
    halved = judge(policy, rows)
    assert halved.data.test_rows < 3100 and "set calibration: none" in halved.warnings[0]
    whole = judge(policy | {"calibration": "none"}, rows)
    assert (whole.data.test_rows, whole.warnings) == (6000, ())


def test_the_threshold_that_the_diagnosis_names_costs_what_it_says():
    result = judge(fixed(0.01), simulated(2))
    cut, cost = re.search(r"threshold of (\S+) brings that to (\S+)", result.diagnosis[1]).groups()
    followed = judge(fixed(float(cut)), simulated(2))
    assert followed.challenger.metrics["cost_per_row"] == pytest.approx(float(cost), rel=0.01)


@pytest.mark.parametrize(("budget", "is_advised"), [(None, True), ("50%", False)])
def test_always_alarm_is_not_advised_under_a_budget_that_forbids_it(budget, is_advised):
    rows = table(np.tile([0.1, 0.1, 0.1, 0.9], 100), np.tile([1, 1, 0, 1], 100))
    result = judge(fixed(0.5) | {"threshold": {"value": 0.5, "alert_budget": budget}}, rows)
    assert any('"always alarm" would be cheaper' in each for each in result.warnings) == is_advised
