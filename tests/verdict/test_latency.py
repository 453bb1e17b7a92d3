import numpy as np
import pytest

from opmetrics import evaluate
from tests.support.data import COSTS, simulated

RAW = {"costs": COSTS, "calibration": "none"}


def run(policy, *tables):
    return evaluate(policy, *tables, validate=False)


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
    assert (slow.verdict, slow.checks[0].outcome, "breaks the limit of" in slow.reason) == (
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
