import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss

from opmetrics import Curve, InputError, fit_calibrator
from opmetrics.metrics.reliability import reliability
from tests.support.oracles import samples

METHODS = ["auto", "platt", "beta", "isotonic", "temperature", "none"]
GRID = np.linspace(0, 1, 101)


def miscalibrated(rows):
    rng = np.random.default_rng(3)
    z = rng.normal(-2, 1.5, rows)
    return rng.random(rows) < expit(z), expit(2 * z + 1)


def smoothed_logistic(features, y, intercept=True):
    """Platt's soft targets, as two weighted copies of each row."""
    target = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))
    model = LogisticRegression(C=1e15, tol=1e-12, solver="newton-cholesky", fit_intercept=intercept)
    labels = np.repeat([1, 0], len(y))
    model.fit(np.vstack([features] * 2), labels, sample_weight=np.r_[target, 1 - target])
    return model.predict_proba(features)[:, 1]


@given(samples() | samples(weighted=True))
def test_isotonic_matches_scikit_learn(sample):
    y, s, w = sample
    expected = IsotonicRegression(out_of_bounds="clip").fit(s, y, sample_weight=w).predict(GRID)
    found = fit_calibrator(y, s, method="isotonic", sample_weight=w).predict(GRID)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "tolerance"), [(2_000, 1e-7), (150_000, 1e-5)])
@pytest.mark.parametrize("method", ["platt", "beta", "temperature"])
def test_smooth_fits_match_scikit_learn(method, rows, tolerance):
    y, s = miscalibrated(rows)
    features = np.c_[np.log(s), -np.log1p(-s)] if method == "beta" else logit(s)[:, None]
    expected = smoothed_logistic(features, y, intercept=method != "temperature")
    assert np.abs(fit_calibrator(y, s, method=method).predict(s) - expected).max() < tolerance


def test_auto_is_the_mean_of_beta_and_isotonic():
    y, s = miscalibrated(500)
    beta, isotonic = (fit_calibrator(y, s, method=m).predict(GRID) for m in ("beta", "isotonic"))
    assert fit_calibrator(y, s).predict(GRID) == pytest.approx((beta + isotonic) / 2)


@given(samples(), st.sampled_from(METHODS), st.floats(0.001, 0.999))
def test_a_probability_cut_maps_to_the_lowest_score_that_reaches_it(sample, method, cut):
    y, s, _ = sample
    calibrator = fit_calibrator(y, s, method=method)
    assert (np.diff(calibrator.predict(GRID)) >= -1e-15).all()
    threshold = calibrator.threshold_for(cut)
    assert calibrator.predict(min(threshold, 1)) >= cut or threshold == np.inf
    assert threshold == 0 or calibrator.predict(min(np.nextafter(threshold, 0), 1)) < cut


@pytest.mark.parametrize("method", METHODS[:-1])
def test_weights_act_as_repeated_rows_at_any_scale(method):
    y, s = miscalibrated(300)
    repeats = np.random.default_rng(0).integers(1, 4, 300)
    expected = fit_calibrator(y.repeat(repeats), s.repeat(repeats), method=method).predict(GRID)
    found = fit_calibrator(y, s, method=method, sample_weight=repeats / 1000).predict(GRID)
    assert found == pytest.approx(expected, abs=1e-7)


def test_a_base_rate_multiplies_the_odds():
    calibrator = fit_calibrator([0, 1], [0.2, 0.8], method="none").at_base_rate(0.01, fitted_at=0.5)
    assert calibrator.predict([0, 0.5, 0.99, 1]) == pytest.approx([0, 0.01, 0.5, 1])


def test_platt_on_huge_scores():
    s = np.array([-3, -2, -1, 1, 2, 3]) * 1e9
    found = fit_calibrator([0, 0, 1, 0, 1, 1], s, method="platt").predict(s)
    assert found == pytest.approx([0.2482, 0.3233, 0.4087, 0.5913, 0.6767, 0.7518], abs=5e-5)


def test_isotonic_pools_ties_and_is_flat_beyond_its_knots():
    s = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    calibrator = fit_calibrator([0, 0, 1, 0, 0, 1], s, method="isotonic")
    assert calibrator.predict([0.05, *s, 0.7]) == pytest.approx([0, 0, 0, *[1 / 3] * 3, 1, 1])


def test_scores_that_rank_backwards_get_a_flat_fit():
    found = fit_calibrator([1, 1, 0, 0], [0.1, 0.2, 0.8, 0.9], method="beta").predict([0, 1])
    assert found == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("y", "s", "options", "message"),
    [
        ([0, 0], [0.1, 0.2], {}, "needs both classes"),
        ([0, 1], [0.1, 0.2], {"method": "sigmoid"}, "Use one of"),
        ([0, 1], [0.1, 7], {"method": "beta"}, "needs probabilities or logits"),
        ([0, 1], [0.1, 7], {"score_type": "probability"}, "7.0 is not a probability"),
    ],
)
def test_what_cannot_be_fitted_is_refused(y, s, options, message):
    with pytest.raises(InputError, match=message):
        fit_calibrator(y, s, **options)


def test_reliability_matches_scikit_learn_and_a_groupby():
    y, s = miscalibrated(3000)
    found = reliability(Curve(y, s))
    assert (found.brier, found.log_loss) == pytest.approx((brier_score_loss(y, s), log_loss(y, s)))
    assert sum(b.rows for b in found.bins) == 3000
    gaps = 0
    for b in found.bins:
        inside = (s >= b.low) & (s < b.high)
        expected = inside.sum(), s[inside].mean(), y[inside].mean()
        assert (b.rows, b.predicted, b.observed) == pytest.approx(expected)
        gaps += abs(s[inside].sum() - y[inside].sum())
    assert found.ece == pytest.approx(gaps / 3000)


def test_niamey_corp_parts(real_data):
    days = pd.read_csv(real_data / "niamey" / "forecasts.csv")
    for row in pd.read_csv(real_data / "niamey" / "corp_recomputed.csv").itertuples():
        found = reliability(Curve(days.obs, days[row.forecast]))
        parts = found.brier, found.miscalibration, found.discrimination, found.uncertainty
        assert parts == pytest.approx((row.brier, row.mcb, row.dsc, row.unc), abs=1e-12)
