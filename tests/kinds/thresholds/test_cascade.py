import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmetrics import Decision, InputError, evaluate
from tests.support.data import COSTS, fleet, simulated, table
from tests.support.oracles import every_threshold, samples

RAW = {"costs": COSTS, "calibration": "none"}


def run(policy, *tables):
    return evaluate(policy, *tables, validate=False)


def cascade(cost, **keys):
    return (
        RAW | {"columns": {"second_score": "second"}, "cascade": {"escalation_cost": cost}} | keys
    )


@settings(max_examples=40)
@given(samples(most=15), st.randoms(), st.sampled_from([0, 0.25, 2]))
def test_both_thresholds_are_chosen_together(sample, random, price):
    y, first, _ = sample
    second = [random.randint(0, 5) / 5 for _ in y]

    def cost(t1, t2):
        return sum(
            price * (a >= t1) + (4 * (not (a >= t1 and b >= t2)) if k else a >= t1 and b >= t2)
            for k, a, b in zip(y, first, second, strict=True)
        )

    rows = table(first, y, second=second)
    model = run(
        cascade(price), pd.concat([rows.assign(split=s) for s in ("calibration", "test")])
    ).challenger
    least = min(cost(t1, t2) for t1 in every_threshold(first) for t2 in every_threshold(second))
    assert model.metrics["cost_total"] == pytest.approx(least)


def test_a_cascade_escalates_few_rows_and_serves_as_it_was_counted():
    rows = simulated(2).assign(second=simulated(5, noise_seed=1).score)
    model = run(cascade(0.05), rows).challenger
    test, decision = rows.query("split == 'test'"), Decision.from_json(model.decision.to_json())
    escalated = decision.escalate(test.score)
    assert model.threshold is None
    assert (
        model.metrics["escalated_share"] == pytest.approx(escalated.mean())
        and escalated.mean() < 0.6
    )
    alarms = decision.decide(test.assign(second=test.second.where(escalated)))
    errors = (alarms != test.label) * np.where(test.label, 4, 1)
    assert model.metrics["cost_total"] == pytest.approx(errors.sum() + 0.05 * escalated.sum())
    with pytest.raises(InputError, match=r"second\[\d+\]: nan"):
        decision.decide(test.assign(second=math.nan))


def test_the_gate_counts_escalations_and_the_diagnosis_says_when_they_do_not_pay():
    second = simulated(5, noise_seed=1).score
    result = run(cascade(1), *(simulated(s).assign(second=second) for s in (1, 3)))
    costs = [model.metrics["cost_per_row"] for model in (result.challenger, result.champion)]
    assert (result.verdict, result.comparison.difference) == (
        "block",
        pytest.approx(costs[0] - costs[1]),
    )
    assert (
        "Dropping the second stage"
        in run(cascade(1), simulated(3).assign(second=second)).diagnosis[1]
    )


def test_a_cascade_on_streams():
    rows = fleet(2, entities=20, hours=400).assign(second=lambda rows: rows.label * 0.9)
    keys = {"kind": "events", "columns": {"entity": "e", "time": "t", "second_score": "second"}}
    metrics = run(cascade(0.01, **keys), rows).challenger.metrics
    missed = metrics["events"] - metrics["events_in_time"]
    assert metrics["false_episodes"] == 0 and metrics["escalated_share"] < 0.05
    assert metrics["cost_total"] == pytest.approx(
        4 * missed + 0.01 * metrics["escalated_share"] * 4000
    )
