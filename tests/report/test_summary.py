"""The first screen says what ships, why, and what to do next, for each kind and verdict."""

import re

import pandas as pd
import pytest

from opmetrics import evaluate
from opmetrics.report import charts, summary
from opmetrics.report.summary import opening
from tests.support.data import fixed, simulated
from tests.support.results import KINDS, PRICED, judged, result_of

SAYS = {
    "promote": ("can ship in place of the champion", "less than the champion", "opmetrics gate"),
    "block": ("does not ship; the champion stays", "more than the champion", "retrain"),
    "inconclusive": ("does not ship yet", "is not proven within", "record an override"),
}


def amounts(text):
    return [float(each.replace(",", "")) for each in re.findall(r" ([-+]?[\d,.]+?),? ", text)]


@pytest.mark.parametrize("verdict", SAYS)
@pytest.mark.parametrize("kind", KINDS)
def test_what_ships_why_and_what_next(kind, verdict):
    result, (ships, why, step) = judged(kind, verdict), SAYS[verdict]
    said, weekly = opening(result), 10_000 * result.comparison.difference
    assert result.verdict == verdict and ships in said.outcome and why in said.reason
    assert step in (said.next_step or said.reason)
    assert amounts(said.reason)[0] == pytest.approx(abs(weekly), abs=0.5)
    assert sum(amounts(said.causes)) == pytest.approx(weekly, abs=1.5)
    assert said.terms.startswith("Prices in USD: ") and "10,000 rows a week" in said.terms
    assert said.terms.endswith(f"{pd.Timestamp(result.terms.date):%Y-%m-%d}.")


def test_the_causes_are_the_extra_errors_at_their_prices():
    result = result_of("promote")
    ours, theirs = result.challenger.metrics, result.champion.metrics
    misses, alarms = 450 * (ours["fn"] - theirs["fn"]), 50 * (ours["fp"] - theirs["fp"])
    assert f"misses {misses:+,}, false alarms {alarms:+,} USD a week" in opening(result).causes
    assert "a false alarm 50; a miss 450." in opening(result).terms


def test_at_the_price_that_reverses_the_order_both_models_cost_the_same():
    rows = simulated(2)
    pair = rows, rows.assign(score=rows.score**0.5)
    said = summary.break_even(evaluate(fixed(0.3) | PRICED, *pair, validate=False))
    price = float(re.search(r"(?:over|under) ([\d,.]+) USD, and not 450", said)[1].replace(",", ""))
    costs = {"costs": {"false_positive": 50, "false_negative": price}}
    even = evaluate(fixed(0.3) | costs, *pair, validate=False)
    costs = [model.metrics["cost_total"] for model in (even.challenger, even.champion)]
    assert costs[0] == pytest.approx(costs[1], rel=2e-3)


def test_the_cost_curve_shades_the_thresholds_that_break_a_budget():
    rows = simulated(2)
    result = evaluate(PRICED | {"threshold": {"alert_budget": "10%"}}, rows, validate=False)
    chart = charts.cost_curve(result)
    [(low, high)] = chart.shaded
    assert low == chart.x.low
    assert (rows.score[rows.split == "test"] >= high).mean() == pytest.approx(0.1, abs=0.015)


def test_false_alarms_per_entity_week_follow_a_stated_volume():
    rows = simulated(2).assign(e=lambda r: r.id % 100, t=pd.date_range("2026", periods=6000))
    policy = fixed(0.3, columns={"entity": "e", "time": "t"}, volume="70000 per week")
    found = evaluate(policy, rows, validate=False).challenger.metrics
    expected = found["fp"] / 3000 * 70_000 / 100
    assert found["false_alarms_per_entity_week"] == pytest.approx(expected)
