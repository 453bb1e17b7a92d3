"""Errors that persist in time."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import chi2

from benchmarks.worlds.regression import regression
from opmetrics import evaluate
from tests.support.data import COSTS, fixed, table


def judged(sample, **keys):
    return evaluate(sample.policy | keys, sample.challenger, sample.champion, validate=False)


@pytest.mark.parametrize("seed", range(12))
def test_blocks_are_the_units_when_their_sums_vary_more_than_independent_rows_would(seed):
    autocorrelation = (1e-9, 0.3, 0.6, 0.96)[seed % 4]
    sample = regression(np.random.default_rng(seed), 1000, "equal", autocorrelation=autocorrelation)
    d = sample.losses[0] - 1.05 * sample.losses[1]
    d = d - d.mean()
    statistic = 40 * sum(block.sum() ** 2 for block in np.array_split(d, 40)) / (d @ d)
    assert (judged(sample).data.unit != "rows") == (statistic > chi2.ppf(0.99, 39))


def test_blocks_widen_the_bound_whatever_the_order_of_the_rows_and_a_stated_unit_wins():
    sample = regression(np.random.default_rng(0), 1000, "equal", autocorrelation=0.96)
    found, by_row = judged(sample), judged(sample, gate={"unit": "row"})
    assert found.comparison.difference == pytest.approx(by_row.comparison.difference)
    widths = [each.comparison.upper - each.comparison.lower for each in (found, by_row)]
    assert widths[0] > 3 * widths[1]
    assert any("blocks of time" in warning for warning in found.warnings)
    tables = (rows.sample(frac=1, random_state=0) for rows in (sample.challenger, sample.champion))
    shuffled = evaluate(sample.policy, *tables, validate=False)
    assert shuffled.comparison.to_dict() == pytest.approx(found.comparison.to_dict())


def test_one_spell_of_alarms_does_not_prove_a_budget_broken():
    rng = np.random.default_rng(3)
    level = lfilter([np.sqrt(1 - 0.995**2)], [1, -0.995], rng.normal(size=8000))
    score = (level > np.quantile(level, 0.94)) * 0.8 + rng.random(8000) / 10
    rows = table(score, rng.random(8000) < 0.05, t=np.arange(8000))
    policy = fixed(0.5, columns={"time": "t"})
    policy["threshold"]["alert_budget"] = "5%"
    outcomes = [
        evaluate(policy | {"gate": gate}, rows, validate=False).checks[0].outcome
        for gate in ({}, {"unit": "row"})
    ]
    assert outcomes == ["pass", "fail"]


def test_a_stream_whose_like_neighbours_are_halved_by_hash_is_warned_of(tmp_path):
    rng = np.random.default_rng(0)
    level, noise = lfilter([np.sqrt(1 - 0.99**2)], [1, -0.99], rng.normal(size=(2, 6000)))
    minutes = pd.date_range("2026-01-01", periods=6000, freq="min")
    rows = table(1 / (1 + np.exp(1 - level - noise / 2)), level > 1, t=minutes)

    def warns(source, **keys):
        policy = {"costs": COSTS, "calibration": "platt", "columns": {"time": "t"}} | keys
        warnings = evaluate(policy, source, validate=False).warnings
        return sum("Split in time" in warning for warning in warnings)

    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=2000)
    assert warns(rows.sample(frac=1, random_state=0)) == 1
    assert warns(tmp_path / "rows.parquet", scale={"partition_rows": 2000}) == 1
    assert not warns(rows.assign(split=np.repeat(["calibration", "test"], 3000)))
    assert not warns(rows, calibration="none")
    unordered = rows.assign(t=rng.permutation(minutes))
    assert not warns(unordered)
    assert not warns(unordered.assign(t=unordered.t.dt.floor("30min")).sort_values("label"))
