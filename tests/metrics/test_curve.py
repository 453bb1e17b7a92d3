import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from sklearn.metrics import average_precision_score, roc_auc_score

from opmetrics import Costs, Counts, Curve, InputError
from tests.support.oracles import confusion, every_threshold, samples

COSTS = Costs(false_positive=1, false_negative=4)
any_sample = samples() | samples(weighted=True)


@given(any_sample)
def test_ranking_matches_scikit_learn(sample):
    y, s, w = sample
    curve = Curve(y, s, sample_weight=w)
    assert curve.auroc == pytest.approx(roc_auc_score(y, s, sample_weight=w))
    assert curve.average_precision == pytest.approx(average_precision_score(y, s, sample_weight=w))


@given(any_sample)
def test_counts_match_a_loop_at_every_threshold(sample):
    y, s, w = sample
    curve = Curve(y, s, sample_weight=w)
    for threshold in [-1, *every_threshold(s)]:
        assert vars(curve.counts(threshold)) == confusion(y, s, threshold, w)


@given(any_sample, st.integers(2, 9), st.integers(2, 9), st.none() | st.sampled_from([0.01, 0.6]))
def test_no_threshold_is_cheaper_than_the_cheapest(sample, false_alarm, miss, base_rate):
    y, s, w = sample

    def cost(threshold):
        c = confusion(y, s, threshold, w)
        negative, positive = c["fp"] * false_alarm - c["tn"], c["fn"] * miss + c["tp"]
        if base_rate is None:
            return negative + positive
        rates = (1 - base_rate) / (c["fp"] + c["tn"]), base_rate / (c["tp"] + c["fn"])
        return negative * rates[0] + positive * rates[1]

    costs = Costs(
        false_positive=false_alarm, false_negative=miss, true_positive=1, true_negative=-1
    )
    found = Curve(y, s, sample_weight=w).cheapest_threshold(costs, base_rate=base_rate)
    assert cost(found) == pytest.approx(min(map(cost, every_threshold(s))))


@given(samples(), st.integers(0, 40))
def test_budget_threshold_is_the_lowest_within_the_budget(sample, alerts):
    y, s, _ = sample
    alerts = min(alerts, len(s))
    expected = min(t for t in every_threshold(s) if sum(x >= t for x in s) <= alerts)
    assert Curve(y, s).budget_threshold(share=alerts / len(s)) == expected


@pytest.mark.parametrize("share", [0.002, 0.01, 0.2])
@pytest.mark.parametrize("decimals", [2, 12])
def test_confident_budget_cuts_just_above_the_kth_highest_score(share, decimals):
    s = np.random.default_rng(0).random(5000).round(decimals)
    k = max(k for k in range(1, 2000) if binom.cdf(k - 1, len(s), share) <= 0.05)
    found = Curve(s > 0.9, s).budget_threshold(share, confidence=0.95)
    assert found == np.nextafter(np.sort(s)[-k], np.inf)


def test_confident_budget_says_how_many_rows_it_needs():
    with pytest.raises(InputError, match="at least 2,995 rows"):
        Curve([0, 1], [0.1, 0.9]).budget_threshold(0.001, confidence=0.95)


def test_a_cut_never_falls_inside_tied_scores():
    for rows in itertools.permutations([(1, 0.9), (1, 0.4), (0, 0.4), (0, 0.4), (0, 0.1)]):
        curve = Curve(*zip(*rows, strict=True))
        assert curve.cheapest_threshold(COSTS) == 0.4
        assert COSTS.total(curve.counts(0.4)) == 2
        assert curve.counts(curve.budget_threshold(share=2 / 5)) == Counts(1, 0, 1, 3)


def test_constant_scores_never_or_always_alarm():
    curve = Curve([1, 0, 0, 0, 0, 0], [0.3] * 6)
    assert curve.auroc == 0.5
    assert curve.cheapest_threshold(COSTS) == math.inf
    assert COSTS.total(curve.counts(math.inf)) == 4
    dear = Costs(false_positive=1, false_negative=9)
    assert dear.total(curve.counts(curve.cheapest_threshold(dear))) == 5


def test_an_optimum_between_grid_points_is_found():
    curve = Curve([0, 0, 0, 1, 1, 1], [0.001, 0.002, 0.003, 0.004, 0.005, 0.9])
    assert curve.cheapest_threshold(COSTS) == 0.004


def test_huge_logits_keep_their_order():
    assert Curve([0, 0, 1, 1], [41, 43, 45, 47]).auroc == 1


def test_one_class_has_counts_but_no_ranking_or_threshold():
    curve = Curve([0, 0, 0], [0.15, 0.35, 0.55])
    assert curve.counts(0.5) == Counts(0, 1, 0, 2)
    assert math.isnan(curve.auroc) and math.isnan(curve.average_precision)
    with pytest.raises(InputError, match="no row is positive"):
        curve.cheapest_threshold(COSTS)


def test_the_callers_arrays_are_left_alone():
    scores = np.array([0.9, 0.1, 0.5])
    Curve([0, 0, 0], scores)
    assert scores.tolist() == [0.9, 0.1, 0.5]


def test_alert_budget_example():
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < 0.01
    curve = Curve(y, np.clip(rng.normal(y * 1.6, 1.0), -5, 6))
    threshold = curve.budget_threshold(share=20 / 200_000)
    counts = curve.counts(threshold)
    assert threshold == pytest.approx(4.047174, abs=1e-6)
    assert (counts.tp, counts.fp, counts.precision) == (15, 5, 0.75)
    per_row = Costs(false_positive=1, false_negative=200).total(counts.per_row(0.01))
    assert (round(per_row, 4), round(curve.auroc, 3)) == (1.9853, 0.868)


@pytest.mark.parametrize(
    ("y", "s", "weights", "message"),
    [
        ([0, 1], [0.2, math.nan], None, r"y_score\[1\]: nan is not a finite"),
        ([0, 1], [-math.inf, 0.2], None, r"y_score\[0\]: -inf is not a finite"),
        ([0, 2], [0.1, 0.2], None, r"y_true\[1\]: 2 is neither"),
        ([0, math.nan], [0.1, 0.2], None, r"y_true\[1\]: nan is neither"),
        (["ok", "bad"], [0.1, 0.2], None, "y_true must hold numbers"),
        ([0, 1], [[0.9, 0.1], [0.2, 0.8]], None, "positive class's scores only"),
        ([], [], None, "one value for each row"),
        ([0, 1], [0.1, 0.2], [1, -1], r"sample_weight\[1\]: -1.0 is negative"),
        ([0, 1], [0.1, 0.2], [0, 0], "0 everywhere"),
    ],
)
def test_bad_arrays_are_refused(y, s, weights, message):
    with pytest.raises(InputError, match=message):
        Curve(y, s, sample_weight=weights)


@pytest.mark.parametrize(
    "cells",
    [
        {"false_positive": -1},
        {"false_positive": 0},
        {"true_positive": 5},
        {"false_negative": math.nan},
    ],
)
def test_senseless_costs_are_refused(cells):
    with pytest.raises(InputError, match="false_"):
        Costs(**{"false_positive": 1, "false_negative": 4} | cells)


@pytest.mark.parametrize(
    ("marker", "auc"),
    [("s100b", 0.731368563685637), ("ndka", 0.611957994579946), ("wfns", 0.823678861788618)],
)
def test_asah_published_auc(real_data, marker, auc):
    patients = pd.read_csv(real_data / "asah" / "asah.csv")
    assert Curve(patients.label, patients[marker]).auroc == pytest.approx(auc, abs=1e-14)


def test_nab_published_counts(real_data):
    rows = pd.read_parquet(real_data / "nab" / "scores.parquet").query("not probation")
    streams = dict(iter(rows.groupby("stream")))
    published = pd.read_csv(real_data / "nab" / "published_counts.csv")
    assert len(published) == 564
    for row in published.itertuples():
        stream = streams[row.stream]
        counts = Curve(stream.label, stream[row.detector]).counts(row.config_threshold)
        assert counts == Counts(row.tp, row.fp, row.fn, row.tn), row
