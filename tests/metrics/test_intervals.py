import numpy as np
import pytest
from scipy.stats import binomtest

from opmetrics.metrics.intervals import AlarmCounts


def alarm_counts(fp, tp, negatives, positives, weight=1.0):
    size = np.array([negatives, positives])
    return AlarmCounts(np.array([fp, tp]) * weight, size * weight, size * weight**2)


def exact(hits, trials):
    return tuple(binomtest(hits, trials).proportion_ci(0.90))  # 95% on each side


@pytest.mark.parametrize("weight", [1.0, 250.0])
@pytest.mark.parametrize(
    ("quantity", "hits", "trials"),
    [("recall", 80, 100), ("precision", 80, 110), ("alert_share", 110, 1000)],
)
def test_limits_as_sampled_are_clopper_pearson(quantity, hits, trials, weight):
    found = alarm_counts(30, 80, 900, 100, weight).interval(quantity, None, 0.95)
    assert (found.lower, found.upper) == pytest.approx(exact(hits, trials))


def test_alerts_at_a_stated_rate_add_both_errors_in_quadrature():
    f, t, rate = 30 / 900, 0.8, 0.01
    spread = np.hypot((1 - rate) * (exact(30, 900)[1] - f), rate * (exact(80, 100)[1] - t))
    found = alarm_counts(30, 80, 900, 100).interval("alert_share", rate, 0.95)
    assert found.upper == pytest.approx((1 - rate) * f + rate * t + spread)


@pytest.mark.parametrize("fp", [0, 1, 30])
def test_the_precision_limit_is_where_the_same_rule_is_just_met(fp):
    f, t, rate = fp / 900, 0.8, 0.01
    p = float(alarm_counts(fp, 80, 900, 100).interval("precision", rate, 0.95).lower)
    a, b = p * (1 - rate), (1 - p) * rate
    spread = np.hypot(a * (exact(fp, 900)[1] - f), b * (t - exact(80, 100)[0]))
    assert a * f - b * t + spread == pytest.approx(0, abs=1e-12)


def test_one_false_alarm_in_a_thousand_drowns_a_one_in_a_million_event():
    precision = alarm_counts(1, 100, 1000, 100).interval("precision", 1e-6, None).estimate
    assert 1 / precision - 1 == pytest.approx(1000, rel=1e-5)
