import numpy as np
import pytest
from scipy.stats import binomtest, norm

from opmetrics import Curve
from opmetrics.metrics.base_rate import RateEstimate, has_drifted, labelled_rate, unlabelled_rate
from opmetrics.metrics.ranked import Ranked


def draw(rng, rate, rows=20_000, shift=0.0):
    label = rng.random(rows) < rate
    return label, rng.normal(2.5 * label + shift)


def test_with_labels_the_interval_is_the_exact_binomial():
    found = labelled_rate(Curve(np.arange(1000) < 30, np.zeros(1000)))
    assert (found.lower, found.upper) == pytest.approx(binomtest(30, 1000).proportion_ci(0.99))


def test_without_labels_the_interval_is_every_rate_that_fits():
    rng = np.random.default_rng(0)
    (y, s), (_, recent) = draw(rng, 0.02), draw(rng, 0.06)
    cut = np.quantile(s[y], 0.5, method="inverted_cdf")
    q, f, t = (np.mean(scores >= cut) for scores in (recent, s[~y], s[y]))
    n0, n1, p = (~y).sum(), y.sum(), np.linspace(0, 0.2, 200_001)
    g = (f * n0 + 1) / (n0 + 2)
    variance = q * (1 - q) / 20_000 + (1 - p) ** 2 * g * (1 - g) / n0 + p**2 * t * (1 - t) / n1
    fits = p[(q - f - p * (t - f)) ** 2 <= norm.ppf(0.995) ** 2 * variance]
    found = unlabelled_rate(Curve(y, s), Ranked.sort(recent, None))
    expected = fits[0], (q - f) / (t - f), fits[-1]
    assert (found.lower, found.value, found.upper) == pytest.approx(expected, abs=2e-6)
    assert found.lower < 0.06 < found.upper


def test_useless_scores_give_no_estimate():
    assert unlabelled_rate(Curve([0, 1] * 50, [0.3] * 100), Ranked(np.full(100, 0.3))) is None


@pytest.mark.parametrize(
    ("rate", "shift", "drifted"), [(0.02, 0, False), (0.1, 0, False), (0.02, 0.3, True)]
)
def test_drift_is_told_from_a_moved_rate(rate, shift, drifted):
    rng = np.random.default_rng(1)
    calibration = Curve(*draw(rng, 0.02))
    assert has_drifted(calibration, Ranked.sort(draw(rng, rate, shift=shift)[1], None)) == drifted


@pytest.mark.parametrize(
    ("estimate", "moved"),
    [
        ((0.012, 0.014, 0.016), False),
        ((0.009, 0.02, 0.04), False),
        ((0.012, 0.02, 0.03), True),
        ((0, 0.005, 0.009), True),
    ],
)
def test_a_move_must_be_both_proven_and_large(estimate, moved):
    assert RateEstimate(*estimate).moved_from(0.01) == moved
