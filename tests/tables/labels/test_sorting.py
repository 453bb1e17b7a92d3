"""Labels as they really arrive: late, and with their costs."""

import numpy as np
import pandas as pd
import pytest

from opmetrics import InputError, evaluate
from opmetrics.errors import NoLabelsYetError
from tests.support.data import COSTS, fixed, fleet, simulated

AGE = np.arange(6000) % 60 + 0.5
ROWS = simulated(2).assign(t=pd.Timestamp.now("UTC") - pd.to_timedelta(AGE, "D"))
WAIT = {"columns": {"time": "t"}, "labelling": {"mature_after": "30d"}, "gate": {"unit": "row"}}


def metrics(policy, table):
    return evaluate(policy, table, validate=False).challenger.metrics


@pytest.mark.parametrize("placeholder", [0, np.nan])
def test_young_rows_are_left_out_whatever_their_label_says(placeholder):
    early = ROWS.assign(label=ROWS.label.where(AGE > 30, placeholder))
    result = evaluate(fixed(0.2, **WAIT), early, validate=False)
    assert result.challenger.metrics == metrics(fixed(0.2), ROWS[AGE > 30])
    assert "3,000 rows are younger than 30d, and are left out." in result.warnings


def test_a_mature_row_must_have_its_label():
    with pytest.raises(InputError, match='column "label"'):
        metrics(fixed(0.2, **WAIT), ROWS.assign(label=ROWS.label.where(AGE > 31)))


def test_rows_that_are_all_young_or_have_no_dates():
    with pytest.raises(NoLabelsYetError, match="all its rows are younger"):
        evaluate(fixed(0.2, **WAIT), ROWS[AGE < 30], ROWS[AGE < 30], validate=False)
    with pytest.raises(InputError, match="whose age cannot be told"):
        metrics(fixed(0.2, **WAIT), ROWS.assign(t=AGE))


def test_the_young_end_of_a_stream_is_left_out():
    rows = fleet(2, entities=20, hours=400)
    rows["t"] += pd.Timestamp.now().normalize() - rows.t.max()
    policy = fixed(0.8, kind="events", columns={"entity": "e", "time": "t"})
    cutoff = pd.Timestamp.now("UTC").tz_localize(None) - pd.Timedelta("5D")
    found = metrics(policy | {"labelling": {"mature_after": "5d"}}, rows)
    assert found == metrics(policy, rows[rows.t <= cutoff])


def test_costs_and_weights_may_come_with_the_labels(tmp_path):
    rng = np.random.default_rng(0)
    rows = simulated(2).assign(claim=rng.uniform(2, 20, 6000).round(2), w=rng.integers(1, 4, 6000))
    labels = rows[["id", "label", "w"]].assign(claim=rows.claim.where(rows.label == 1))
    labels.iloc[:5000].iloc[::-1].to_csv(tmp_path / "labels.csv", sep=";", decimal=",", index=False)
    policy = fixed(0.2, costs=COSTS | {"false_negative": "claim"}, columns={"weight": "w"})
    apart = policy | {"labels": str(tmp_path / "labels.csv")}
    found = metrics(apart, rows[["id", "score", "split"]])
    assert found == pytest.approx(metrics(policy, rows.iloc[:5000]))

    labels.assign(w=-1).to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(InputError, match=r'labels\.csv.*"w".*negative'):
        metrics(apart, rows[["id", "score", "split"]])
