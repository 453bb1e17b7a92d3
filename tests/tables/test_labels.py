import numpy as np
import pandas as pd
import pytest

from opmetrics import InputError, evaluate
from opmetrics.errors import NoLabelsYetError
from tests.support.data import COSTS, fixed, fleet, simulated, table
from tests.support.reading import problems, typed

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


SCORES = table([0.9, 0.2, 0.7, 0.1], None, id=["01", "02", "03", "04"]).drop(columns="label")


@pytest.fixture
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        (tmp_path / "labels.csv").write_text(text)
        return {"labels": "labels.csv"}

    return write


def test_rows_with_no_label_yet_are_counted_and_left_out(labels):
    found = typed(SCORES.assign(label=1), **labels("ID,Label\n04,no\n99,yes\n03,\n01,yes\n"))
    assert found.frame.to_dict("list") == {
        "id": ["01", "04"],
        "label": [True, False],
        "score": [0.9, 0.1],
    }
    assert found.warnings[0].startswith("2 of 4 rows have no label in ")


def test_the_verdict_is_that_of_the_labelled_rows(labels):
    ours, theirs = simulated(2, rows=2000), simulated(1, rows=2000)
    policy = fixed(0.1, **labels(ours[["id", "label"]][:1500][::-1].to_csv(index=False)))
    joined = evaluate(
        policy, ours.drop(columns="label"), theirs.drop(columns="label"), validate=False
    )
    plain = evaluate(fixed(0.1), ours[:1500], theirs[:1500], validate=False)
    assert (joined.verdict, joined.comparison) == ("promote", plain.comparison)
    assert sum("500 of 2,000 rows have no label" in warning for warning in joined.warnings) == 1
    with pytest.raises(InputError, match='only one has the unlabelled ids "1999"'):
        evaluate(policy, ours, theirs[:-1], validate=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n01,1\n01,0\n", 'row 2 (line 3), column "id": ids are repeated'),
        ("id,label\n01,\n02,0\n03,1\n04,2\n", 'labels.csv, row 4 (line 5), column "label"'),
        ("id,label\n01,1\n2,0\n", 'the id "02" has no label, but'),
        ("id,label\n77,1\n", "none of its ids"),
        ("id,label\n01,\n", "has no labels yet"),
        ("id,outcome\n01,1\n", 'labels.csv: no column "label"'),
    ],
)
def test_labels_that_cannot_be_joined(labels, text, message):
    assert message in problems(SCORES, **labels(text))[0]


def test_a_bad_score_keeps_its_row_number(labels):
    rows = SCORES.assign(score=[0.1, 0.1, 0.1, 7])
    assert 'row 4, column "score"' in problems(rows, **labels("id,label\n03,0\n04,1\n"))[0]
