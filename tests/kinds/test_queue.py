"""A ranked queue, against the same ranking done with pandas."""

import mlflow
import numpy as np
import pandas as pd
import pytest

from opmetrics import Decision, InputError, Policy, Result, actuals, evaluate, export_model
from opmetrics.decision.queue import id_hash
from opmetrics.report.html import to_html
from opmetrics.tables.ids import stable_hash
from tests.support.data import simulated

POLICY = {
    "costs": {"false_positive": 1, "false_negative": 9},
    "calibration": "none",
    "columns": {"time": "at"},
    "threshold": {"top": "20 per day"},
}


def days(separation=2, start="2026-03-01"):
    """About a hundred rows a day, with tied scores, across a change to summer time."""
    rng, rows = np.random.default_rng(4), simulated(separation).drop(columns="split")
    at = pd.Timestamp(start, tz="UTC") + pd.to_timedelta(rng.integers(0, 60 * 1440, 6000), "min")
    return rows.assign(at=at, score=rows.score.round(2) + 0.001, amount=rng.integers(2, 30, 6000))


def brute_force(rows, places, miss=9, period="D", zone="UTC"):
    """Each row's rank, and whether it alarms."""
    clock = rows["at"].dt.tz_convert(zone).dt.tz_localize(None)
    keyed = rows.assign(
        period=clock.dt.to_period("W-SUN") if period == "W" else clock.dt.floor(period),
        saving=(rows.score * miss - (1 - rows.score)).round(9),
        tie=stable_hash(rows["id"]),
    )
    ordered = keyed.sort_values(["saving", "tie"], ascending=[False, True])
    rank = (ordered.groupby("period").cumcount() + 1).sort_index()
    return rank, (rank <= places) & (keyed.saving > 0)


def cost_of(rows, alarm, miss=9):
    return (alarm & (rows.label == 0)).sum() + (miss * (~alarm & (rows.label == 1))).sum()


def run(rows, champion=None, **keys):
    return evaluate(POLICY | keys, rows, champion, validate=False)


@pytest.mark.parametrize(
    ("threshold", "miss", "oracle"),
    [
        ({"top": "20 per day"}, 9, {"places": 20}),
        ({"top": "20 per day"}, "amount", {"places": 20}),
        ({"top": "90 per week"}, 9, {"places": 90, "period": "W"}),
        (
            {"top": "5 per 8h", "timezone": "Europe/Paris"},
            9,
            {"places": 5, "period": "8h", "zone": "Europe/Paris"},
        ),
    ],
)
def test_the_gate_and_production_both_equal_brute_force(threshold, miss, oracle):
    rows = days().assign(id=lambda rows: "case " + rows["id"].astype(str))
    result = run(rows, threshold=threshold, costs={"false_positive": 1, "false_negative": miss})
    miss = rows.get(miss, miss)
    rank, alarm = brute_force(rows, miss=miss, **oracle)
    assert result.challenger.metrics["cost_total"] == cost_of(rows, alarm, miss)
    decision = Decision.from_json(result.challenger.decision.to_json())
    shuffled = rows.sample(frac=1, random_state=0)
    assert decision.decide(shuffled).tolist() == alarm[shuffled.index].tolist()
    assert decision.rank(rows)[alarm].tolist() == rank[alarm].tolist()


def test_serving_hashes_an_id_as_the_gate_does():
    for ids in (
        [7, -3, 10**18 - 1, -(10**18) + 1, 2**63 - 1],
        ["7", "007", "-0", "é", "1" * 19, "٣"],
    ):
        assert [*map(id_hash, ids)] == stable_hash(pd.Series(ids)).tolist()


def test_the_result_says_how_full_it_is_and_what_other_sizes_are_worth():
    rows = days()
    result = run(rows, days(1))
    filled = brute_force(rows, 20)[1].groupby(rows["at"].dt.date).sum()
    assert result.challenger.metrics["queue_full"] == pytest.approx((filled == 20).mean())
    others = {each.name: each.metrics["cost_total"] for each in result.challenger.alternatives}
    assert others["10 per day"] == cost_of(rows, brute_force(rows, 10)[1])
    assert (result.verdict, result.data.unit) == ("promote", "days")
    assert "more or fewer places" in to_html(Result.from_json(result.to_json()))


def test_no_day_is_cut_by_halving_or_judged_with_labels_missing():
    rows = days()
    sizes = rows.groupby(rows["at"].dt.floor("D")).size()
    numbers = pd.Series((sizes.index - pd.Timestamp("1969-12-29", tz="UTC")).days.astype(int))
    expected = sizes[stable_hash(numbers) >= 2**63].sum()
    assert run(rows, calibration="auto").data.test_rows == expected
    rows[["id", "label"]][1:].to_csv(labels := "labels.csv", index=False)
    result = run(rows.drop(columns="label"), labels=labels)
    assert result.data.test_rows == 6000 - sizes[rows["at"][0].floor("D")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_rows_that_cannot_be_queued_are_refused():
    rows = days()
    with pytest.raises(InputError, match="whole periods"):
        run(rows.assign(split=simulated(2).split))
    with pytest.raises(InputError, match="needs a date"):
        run(rows.assign(at=rows["at"].dt.day))
    decision = run(rows).challenger.decision
    for call, said in (
        (decision.stream, "one at a"),
        (lambda: decision.decide(rows.score), '"at"'),
        (lambda: decision.decide(rows.assign(at=20260304)), "needs dates"),
    ):
        with pytest.raises(InputError, match=said):
            call()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"columns": {}}, "columns.time"),
        ({"threshold": {"top": "20 per 5h"}}, "divide a day"),
        ({"threshold": {"top": "2.5 per day"}}, "whole number"),
        ({"threshold": {"top": "20 per day", "timezone": "Europe/Pariss"}}, '"Europe/Paris"'),
        ({"base_rate": 0.1}, "every row"),
        ({"scale": {}}, "out of core"),
        ({"threshold": {}, "capacity": "60 per day"}, "top: 60 per day"),
    ],
)
def test_a_wrong_policy_is_refused(keys, said):
    with pytest.raises(InputError, match=said):
        Policy.model_validate(POLICY | keys)


def test_a_queue_goes_live_shrinks_is_served_and_is_priced(project):
    project.set(**POLICY, watch={"recent": "recent.parquet"})
    project.price_miss(99)  # alarming on every row would be cheapest, but has no room
    assert project.promote(1, days()).decided_by == "fill the queue at random"
    project.set(threshold={"top": "10 per day"})
    assert project.rethreshold().action == "rethresholded"
    rows = days(start="2100-01-01")
    rank, alarm = brute_force(rows, 10, miss=99)
    exported = export_model(project.uri, "exported")
    assert "whole periods" in (exported / "README.md").read_text()
    answer = mlflow.pyfunc.load_model("exported").predict(rows)
    assert (answer["alarm"].tolist(), answer["rank"].tolist()) == (alarm.tolist(), rank.tolist())
    known = rows["id"] % 3 > 0
    rows.assign(label=rows.label.where(known)).to_parquet("recent.parquet")
    [year] = actuals(project.path, by="year").periods
    assert year.paid == cost_of(rows[known], alarm[known], 99)
