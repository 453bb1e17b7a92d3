"""A cost that is stated as a range."""

import pickle
import re

import numpy as np
import pytest

from opmetrics import InputError, Policy, Result, evaluate
from opmetrics.report.markdown import to_markdown
from tests.support.data import fixed, fleet, simulated, table


def run(miss, challenger, champion, **keys):
    policy = fixed(0.5, costs={"false_positive": 1, "false_negative": miss}, **keys)
    return evaluate(policy, challenger, champion, validate=False)


def erring(misses, false_alarms):
    """A model with just so many errors, on 2,000 positives and 20,000 negatives."""
    alarms = np.r_[np.arange(2000) >= misses, np.arange(20_000) < false_alarms]
    noise = np.random.default_rng(misses).uniform(0, 0.4, len(alarms))
    return table(0.6 * alarms + noise, np.arange(len(alarms)) < 2000)


# The challenger trades 2,000 false alarms for 100 misses, so they cost the same at 20 a miss.
TRADE = erring(300, 1000), erring(200, 3000)


def test_the_decision_and_the_costs_are_those_of_the_geometric_mean():
    ranged, plain = (
        evaluate({"costs": {"false_positive": 1, "false_negative": miss}}, simulated(2))
        for miss in ("3 to 27", 9)
    )
    assert ranged.challenger.decision == plain.challenger.decision
    assert ranged.challenger.metrics == plain.challenger.metrics
    assert "3 to 27" in ranged.terms.prices[1]


@pytest.mark.parametrize(
    ("miss", "verdict"),
    [("4 to 16", "promote"), ("4 to 64", "inconclusive"), ("16 to 100", "block")],
)
def test_every_end_must_pass_and_a_block_is_decided_at_the_centre(miss, verdict):
    result = run(miss, *TRADE)
    assert result.verdict == verdict and Result.from_json(result.to_json()).corners
    for corner, price in zip(result.corners, map(int, miss.split(" to ")), strict=True):
        assert corner.comparison.difference == pytest.approx((100 * price - 2000) / 22_000)
        assert corner.passes == (run(price, *TRADE).verdict == "promote")
    assert "ends of the range" in to_markdown(result)


def test_it_names_the_price_at_which_the_answer_changes():
    price = float(re.search(r"once a miss costs ([\d.]*\d)", run("4 to 64", *TRADE).reason)[1])
    assert [run(price + step, *TRADE).verdict == "promote" for step in (-0.5, 0.1)] == [True, False]


def test_an_end_that_passes_on_the_estimate_is_the_basis():
    ship = {"gate": {"when_unproven": "ship"}}
    assert [run(miss, *TRADE, **ship).basis for miss in (10, 22, "4 to 22")] == [
        "proof",
        "estimate",
        "estimate",
    ]


def test_two_ranges_have_four_corners_for_events_too():
    costs = {"false_positive": "1 to 2", "false_negative": "10 to 40"}
    policy = {"kind": "events", "columns": {"entity": "e", "time": "t"}, "costs": costs}
    result = evaluate(policy, fleet(3, hours=400), fleet(1, hours=400), validate=False)
    new, old = result.challenger.metrics, result.champion.metrics
    episodes = new["false_episodes"] - old["false_episodes"]
    misses = old["events_in_time"] - new["events_in_time"]
    expected = [episodes * a + misses * b for a in (1, 2) for b in (10, 40)]
    found = [corner.comparison.difference * result.data.test_rows for corner in result.corners]
    assert found == pytest.approx(expected)


def test_a_range_survives_storage_and_may_come_from_the_variable():
    policy = Policy.model_validate({"costs": {"false_positive": 1, "false_negative": 9}})
    ranged = pickle.loads(
        pickle.dumps(policy.with_costs("Variable", {"false_negative": "3 to 27"}))
    )
    assert ranged.changed().to_dict()["costs"]["false_negative"] == "3 to 27"


def test_a_range_goes_live_and_a_new_one_moves_the_threshold(project):
    project.price_miss("3 to 27")
    project.promote(1, 2)
    project.price_miss("9 to 1089")
    result = project.rethreshold()
    assert "from 3 to 27 to 9 to 1089" in result.reason and project.live == (1, 0.01)


@pytest.mark.parametrize(
    ("costs", "said"),
    [
        ({"false_negative": "900 to 300"}, "300 to 900"),
        ({"false_negative": "0 to 300"}, "includes 0"),
        ({"false_negative": {"min": 300, "max": 900}}, "300 to 900"),
        ({"false_negative": [300, 900]}, "300 to 900"),
        ({"false_negative": "300-900"}, "300 to 900"),
        ({"false_negative": "30 to 900", "true_positive": 50}, "must be more than"),
    ],
)
def test_a_wrong_range_is_refused(costs, said):
    with pytest.raises(InputError, match=said):
        Policy.model_validate({"costs": {"false_positive": 1} | costs})
