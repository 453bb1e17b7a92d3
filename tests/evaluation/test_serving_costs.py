"""Cascades and latency."""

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


def timed(separation, typical):
    return simulated(separation).assign(
        ms=np.random.default_rng(0).lognormal(np.log(typical), 0.5, 6000)
    )


def with_latency(**stated):
    return RAW | {
        "columns": {"latency": "ms"},
        "volume": "100 per s",
        "latency": {"unit": "ms", **stated},
    }


def test_latency_metrics_are_in_seconds():
    rows = timed(2, 50)
    result = run(with_latency(deadline="0.1s"), rows)
    ms = rows.query("split == 'test'").ms
    keys = (
        "latency_p50",
        "latency_p95",
        "latency_p99",
        "late_share",
        "rows_per_second",
        "utilization",
    )
    expected = [
        *np.percentile(ms / 1000, [50, 95, 99]),
        (ms > 100).mean(),
        1000 / ms.mean(),
        ms.mean() / 10,
    ]
    assert [result.challenger.metrics[key] for key in keys] == pytest.approx(expected)
    assert any("Set latency.workers" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "ceiling",
    [{"p50": "30ms"}, {"p99": "100ms"}, {"deadline": "100ms", "max_late": "2%"}, {"workers": 4}],
)
def test_a_missed_ceiling_blocks_however_accurate_the_model(ceiling):
    policy = with_latency(**ceiling)
    slow = run(policy, timed(4, 50), timed(1, 20))
    assert (slow.verdict, slow.checks[0].outcome, "breaks latency." in slow.reason) == (
        "block",
        "pass",
        True,
    )
    assert run(policy, timed(4, 20), timed(1, 50)).verdict == "promote"


def test_latency_applies_to_regression_too():
    policy = with_latency(p95="60ms") | {
        "kind": "regression",
        "tolerance": 0.4,
        "costs": {"under": 1, "over": 1},
    }
    assert [run(policy, timed(4, ms), timed(1, 20)).verdict for ms in (20, 50)] == [
        "promote",
        "block",
    ]


def test_a_ceiling_that_a_few_devices_miss_by_far_is_not_put_down_to_chance():
    ours, theirs = (timed(s, 10).assign(device=np.arange(6000) % 60) for s in (4, 1))
    policy = with_latency(p99="50ms") | {"columns": {"latency": "ms", "entity": "device"}}
    result = run(policy, ours.assign(ms=ours.ms.where(ours.device > 3, 5000)), theirs)
    assert (result.verdict, "on too few entities" in result.reason) == ("inconclusive", True)
