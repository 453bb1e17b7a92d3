"""Production's rows against hand-made histories, priced again here by plain arithmetic."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from opmetrics import Decision, InputError, Policy
from opmetrics.monitoring.actuals import LiveEntry
from opmetrics.monitoring.pricing import Promise, price_production, require_production_keys
from opmetrics.policy.policy import public_policy
from opmetrics.report.actuals import timeline_html
from opmetrics.tables.storage.locator import Locator
from tests.support.data import simulated

KEYS = {
    "model": "m",
    "costs": {"false_positive": 1, "false_negative": 9},
    "columns": {"time": "t"},
    "watch": {"recent": "recent.csv"},
}
CUT = Decision(rule="fixed", threshold=0.1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parts(rows=6000, days=59, **options):
    """Simulated rows of January and February."""
    times = pd.Timestamp("2025-01-01") + pd.to_timedelta(
        np.arange(rows) * days * 86400 // rows, "s"
    )
    return simulated(2, rows, **options).drop(columns="split").assign(t=times)


def priced(rows, *entries, by="month", promise=None, **keys):
    """Each entry is its day, its decision and its promise. The nth is of version n."""
    policy = Policy.model_validate(KEYS | keys)
    if rows is not None:
        rows.to_csv("recent.csv", index=False)
    starts = [datetime.fromisoformat(day).replace(tzinfo=UTC) for day, _, _ in entries]
    promises = [
        Promise(
            LiveEntry(
                number=n,
                id=str(n),
                action="promoted",
                version=n,
                at=at,
                threshold="",
                promised_per_row=promised,
            ),
            decision,
            starts[n] if n < len(starts) else None,
            public_policy(policy),
            public_policy(policy),
            **promise or {},
        )
        for n, (at, (_, decision, promised)) in enumerate(zip(starts, entries, strict=True), 1)
    ]
    found = price_production(Locator(policy), require_production_keys(policy), promises, by)
    assert "<h1>" in timeline_html(found)
    return found


def cost_of(rows, threshold=0.1):
    alarm, label = rows["score"] >= threshold, rows["label"] == 1
    return 1 * (alarm & ~label) + 9 * (label & ~alarm)


def test_each_row_is_priced_by_the_decision_of_its_time():
    rows, later = parts(), Decision(rule="fixed", threshold=0.4)
    rows.loc[0, "t"] = pd.Timestamp("2025-02-10")  # the moment of a change belongs to the new entry
    found = priced(rows, ("2025-01-05", CUT, 0.3), ("2025-02-10", later, None), base_rate=0.5)
    edges = pd.to_datetime(["2025-01-05", "2025-02-01", "2025-02-10", "2025-03-01"])
    assert [(p.name, p.entry) for p in found.periods] == [
        ("2025-01", 1),
        ("2025-02", 1),
        ("2025-02", 2),
    ]
    for period, start, end, cut in zip(
        found.periods, edges, edges[1:], [0.1, 0.1, 0.4], strict=False
    ):
        own = rows[rows["t"].between(start, end, "left")]
        alarm, label = own["score"] >= cut, own["label"] == 1
        assert (period.rows, period.paid) == (len(own), cost_of(own, cut).sum())
        assert (period.alerts, period.misses) == (alarm.sum(), (label & ~alarm).sum())
        assert period.metrics["recall"] == pytest.approx(alarm[label].mean())
        assert period.metrics["cost_per_row"] == pytest.approx(cost_of(own, cut).mean())
    assert found.periods[0].promised == pytest.approx(0.3 * found.periods[0].rows)
    assert (found.periods[2].status, found.periods[2].promised) == ("no_promise", None)
    early = (rows["t"] < "2025-01-05").sum()
    assert f"{early} rows left out, from times when no decision was on record" in found.warnings[0]


@pytest.mark.parametrize(("share", "status"), [(1, "within"), (0.93, "unproven"), (0.8, "overrun")])
def test_an_overrun_needs_proof_beyond_the_margin(share, status):
    rows = parts()
    cost = cost_of(rows)
    [period] = priced(rows, ("2025-01-01", CUT, share * cost.mean()), by="year").periods
    normal = cost.mean() - 1.645 * cost.sem()
    assert period.status == status and normal - 0.003 < period.lower < normal


@pytest.mark.parametrize(("errors", "status"), [(0.8, "overrun"), (1.2, "unproven")])
@pytest.mark.parametrize("is_stored", [True, False])
def test_an_overrun_allows_for_the_error_of_the_promise(errors, status, is_stored):
    """The promise has about the error at which a two-sample z test just rejects."""
    rows = parts()
    cost = cost_of(rows)
    excess = cost.mean() * (1 - 1.05 * 0.6)
    error = errors * np.sqrt((excess / 1.645) ** 2 - cost.sem() ** 2) / 1.05
    promise = {"error": error} if is_stored else {"test_rows": round(cost.var() / error**2)}
    found = priced(rows, ("2025-01-01", CUT, 0.6 * cost.mean()), by="year", promise=promise)
    assert found.periods[0].status == status


def test_a_cost_just_at_the_margin_is_seldom_called_an_overrun():
    rng, rows = np.random.default_rng(0), parts(300 * 400, days=400)
    rows = rows.assign(score=0.0, label=(rng.random(len(rows)) < 0.03) * 1)
    found = priced(rows, ("2025-01-01", CUT, 9 * 0.03 / 1.05), by="day")
    assert len(found.periods) == 400 and len(found.overruns) <= 0.05 * 400


def test_periods_without_labels_have_no_cost():
    rows = parts()
    rows[rows["t"] < "2025-02-01"][["id", "label"]].to_csv("labels.csv", index=False)
    unlabelled = rows.drop(columns="label")
    january, february = priced(unlabelled, ("2025-01-01", CUT, 0.3), labels="labels.csv").periods
    assert january.paid == cost_of(rows[rows["t"] < "2025-02-01"]).sum()
    assert (february.status, february.paid, february.promised) == ("no_labels", None, None)
    assert february.message == f"Not priced: it has {february.rows:,} rows, and no final label yet."
    assert {p.status for p in priced(unlabelled, ("2025-01-01", CUT, 0.3)).periods} == {"no_labels"}
    young = priced(rows, ("2025-01-01", CUT, 0.3), labelling={"mature_after": "36500d"})
    assert all(p.paid is None and "younger" in p.message for p in young.periods)


def test_labelling_only_the_alarms_proves_no_overrun_unless_their_cost_alone_does():
    rows = parts()
    seen = rows.assign(label=rows["label"].where(rows["score"] >= 0.1))
    false_alarms = ((rows["score"] >= 0.1) & (rows["label"] == 0)).sum()
    [period] = priced(seen, ("2025-01-01", CUT, cost_of(rows).mean()), by="year").periods
    assert (period.status, period.paid, period.rows) == ("unproven", false_alarms, 6000)
    assert "may not be typical" in period.message
    assert priced(seen, ("2025-01-01", CUT, false_alarms / 12000), by="year").overruns


def test_labels_with_a_stated_chance_stand_for_all_rows():
    rows = parts()
    rows["chance"] = np.where(rows["score"] >= 0.1, 1, 0.25)
    picked = rows[np.random.default_rng(3).random(6000) < rows["chance"]]
    picked[["id", "label", "chance"]].to_csv("labels.csv", index=False)
    keys = {"labels": "labels.csv", "labelling": {"probability": "chance"}}
    [period] = priced(
        rows[["id", "t", "score"]], ("2025-01-01", CUT, 0.1), by="year", **keys
    ).periods
    assert period.paid == pytest.approx((cost_of(picked) / picked["chance"]).sum())
    assert period.promised == pytest.approx(0.1 * (1 / picked["chance"]).sum())
    assert period.status == "overrun"


def test_each_version_has_its_own_table_and_may_have_none():
    rows = parts()
    rows.to_csv("v1.csv"), parts(noise_seed=1).to_csv("v2.csv")
    entries = [(day, CUT, 0.3) for day in ("2025-01-01", "2025-02-01", "2025-03-01")]
    found = priced(None, *entries, watch={"recent": "v{version}.csv"})
    january = rows["t"] < "2025-02-01"
    paid = [cost_of(rows[january]).sum(), cost_of(parts(noise_seed=1)[~january]).sum()]
    assert [period.paid for period in found.periods] == paid
    assert "v1 was not live" in found.warnings[0] and "for v3" in found.warnings[2]
    with pytest.raises(InputError, match="no such file"):
        priced(None, *entries, watch={"recent": "typo{version}.csv"})
    with pytest.raises(InputError, match=r"typo\.csv: no such file"):
        priced(None, *entries, watch={"recent": "v{version}.csv"}, labels="typo.csv")


def test_row_costs_weights_and_gains_are_all_paid():
    rows = parts().assign(price=lambda f: 2.0 + f["id"] % 30, w=lambda f: 1 + f["id"] % 3)
    costs = {"false_positive": 1, "false_negative": "price", "true_negative": -2}
    decision = Decision(
        rule="min_cost",
        alarm="by_row_costs",
        costs=costs,
        calibrator={"method": "none", "score_type": "probability"},
    )
    alarm, label = rows["score"] >= 3 / (3 + rows["price"]), rows["label"] == 1
    cost = np.select([label & ~alarm, ~label & alarm, ~label], [rows["price"], 1, -2])
    mean = np.average(cost, weights=rows["w"])
    keys = {"costs": costs, "columns": {"time": "t", "weight": "w"}, "by": "year"}
    [period] = priced(rows, ("2025-01-01", decision, mean), **keys).periods
    assert mean < 0 and (period.status, period.paid) == ("within", pytest.approx(cost @ rows["w"]))
    error = np.sqrt(((rows["w"] * (cost - mean)) ** 2).sum()) / rows["w"].sum()
    assert period.lower == pytest.approx(mean - 1.645 * error, abs=0.015)


def test_a_cascade_needs_second_scores_only_where_it_escalated():
    rows = parts()
    escalated = rows["score"] >= 0.05
    rows["second"] = parts(noise_seed=1)["score"].where(escalated)
    stages = {"escalate_at": 0.05, "alarm_at": 0.2}
    entry = ("2025-01-01", Decision(rule="fixed", alarm="by_cascade", cascade=stages), 0.3)
    keys = {"cascade": {"escalation_cost": 0.5}, "columns": {"time": "t", "second_score": "second"}}
    [period] = priced(rows, entry, by="year", **keys).periods
    errors = cost_of(rows.assign(score=rows["second"].fillna(0)), 0.2).sum()
    assert period.paid == errors + 0.5 * escalated.sum()
    rows.loc[(row := escalated.idxmax()), "second"] = None
    with pytest.raises(InputError, match=rf'row {row + 1} .*"second": is empty, but the live'):
        priced(rows, entry, **keys)


def test_a_regression_pays_for_predictions_outside_the_band():
    rows = parts().assign(label=10.0, score=np.random.default_rng(0).normal(10, 2, 6000))
    keys = {"kind": "regression", "costs": {"under": 5, "over": 1}, "tolerance": 3, "by": "year"}
    entry = ("2025-01-01", Decision(kind="regression", rule="none", alarm="never"), 0.1)
    [period] = priced(rows, entry, **keys).periods
    low, high = (rows["score"] < 7).sum(), (rows["score"] > 13).sum()
    assert (period.paid, period.alerts, period.misses) == (5 * low + high, None, low + high)
    assert period.metrics["mae"] == pytest.approx((rows["score"] - 10).abs().mean())
    assert period.status == "overrun"


@pytest.mark.parametrize("has_table", [False, True])
def test_episodes_and_events_that_span_midnight_count_once(has_table):
    hours = pd.date_range("2025-01-01", periods=72, freq="h")
    rows = pd.DataFrame({"e": "pump", "t": hours, "label": 0, "score": 0.0})
    rows.loc[[22, 23, 24, 25, 60, 61], "label"] = 1
    rows.loc[[25, 47, 48, 55], "score"] = 0.9  # a catch after midnight, and two false episodes
    keys = {"kind": "events", "columns": {"time": "t", "entity": "e"}, "by": "day"}
    keys["costs"] = KEYS["costs"] | {"true_positive": 0.5}
    keys["events"] = {"rate": "9 per day"}
    if has_table:
        events = pd.DataFrame({"e": "pump", "start": hours[[22, 60]], "end": hours[[25, 61]]})
        events.to_csv("events.csv")
        keys["events"]["table"], rows = "events.csv", rows.drop(columns="label")
    entry = ("2025-01-01", Decision(kind="events", rule="fixed", threshold=0.5), 0.1)
    periods = priced(rows, entry, **keys).periods
    assert [(p.paid, p.alerts, p.misses) for p in periods] == [(0.5, 0, 0), (1, 2, 0), (10, 1, 1)]
    assert [p.metrics["cost_per_row"] for p in periods] == pytest.approx(
        [0.5 / 24, 1 / 24, 10 / 24]
    )
    if has_table:
        young = priced(rows, entry, labelling={"mature_after": "36500d"}, **keys)
        events.assign(e="another pump").to_csv("events.csv")
        unmet = priced(rows, entry, **keys)
        assert {p.status for p in (*young.periods, *unmet.periods)} == {"no_labels"}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("spoil", "keys", "message"),
    [
        (lambda f: f, {"columns": {}}, "columns.time is missing"),
        (lambda f: f, {"watch": {}}, "watch.recent is missing"),
        (lambda f: f.drop(columns="t"), {}, 'recent.csv: no column "t"'),
        (lambda f: f.assign(t=f["id"]), {}, 'column "t": holds plain numbers'),
        (lambda f: f.assign(t=f["t"].where(f["id"] != 4)), {}, 'row 5 .*column "t"'),
        (lambda f: f.iloc[:0], {}, "has no rows"),
    ],
)
def test_rows_need_dates(spoil, keys, message, labelled):
    rows = spoil(parts(20))
    with pytest.raises(InputError, match=message):
        priced(rows if labelled else rows.drop(columns="label"), ("2025-01-01", CUT, 1), **keys)


@pytest.mark.parametrize(("budget", "allowed"), [("5%", 300), ("1 per day", 365), ("50%", None)])
def test_alerts_beyond_the_budget_are_shown(budget, allowed):
    keys = {"threshold": {"alert_budget": budget}, "volume": "100 per day"}
    [period] = priced(parts(), ("2025-01-01", CUT, 0.3), by="year", **keys).periods
    assert period.alerts_allowed == pytest.approx(allowed)
    assert ("the budget allows" in period.message) == (allowed is not None)
