import math
from itertools import pairwise
from statistics import median

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from opmetrics import Decision, InputError, Policy, evaluate
from opmetrics.kinds.events.search import RULES
from tests.support import oracles
from tests.support.data import COSTS, fleet

STREAMS = {
    "kind": "events",
    "costs": COSTS,
    "calibration": "none",
    "columns": {"entity": "e", "time": "t"},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "events.csv"

    def run(rows, windows=None, champion=None, threshold=0.5, events=None, **keys):
        events = dict(events or {})
        if windows is not None:
            pd.DataFrame(windows, columns=["e", "start", "end", "at"]).to_csv(path, index=False)
            events |= {"table": str(path), "columns": {"at": "at"}}
        threshold = threshold if isinstance(threshold, dict) else {"value": threshold}
        policy = STREAMS | {"events": events, "threshold": threshold} | keys
        return evaluate(policy, pd.DataFrame(rows), champion, validate=False)

    return run


@st.composite
def untidy(draw):
    """Interleaved streams with gaps and repeated times, and windows that may overlap."""
    row = st.tuples(st.sampled_from("abc"), st.integers(0, 30), st.integers(0, 5))
    rows = pd.DataFrame(draw(st.lists(row, min_size=5, max_size=40)), columns=["e", "t", "score"])
    window = st.tuples(st.sampled_from(sorted(set(rows.e))), st.integers(0, 30), st.integers(0, 6))
    windows = [
        (e, t, t + n, t + n)
        for e, t, n in draw(st.lists(window, min_size=1, max_size=5, unique=True))
    ]
    windows = [
        w for w in windows if (own := rows.t[rows.e == w[0]]).min() <= w[2] and own.max() >= w[1]
    ]
    terms = {
        "merge_within": draw(st.integers(0, 3)),
        "realert_after": draw(st.integers(1, 12)),
        "min_lead": draw(st.integers(0, 3)),
    }
    # One event at least can be caught in time.
    assume(
        any(rows.t[rows.e == w[0]].between(w[1], w[2] - terms["min_lead"]).any() for w in windows)
    )
    return rows.assign(score=rows.score / 5), windows, terms


def by_loop(rows, windows, terms, threshold, rule):
    """The metrics, and each row's alarm and page."""
    false, delays, leads, steps = 0, [], [], {}
    for entity, own in rows.sort_values("t", kind="stable").groupby("e"):
        times, mine = list(own.t), [w for w in windows if w[0] == entity]
        alarms = oracles.persistent(list(own.score), threshold, *rule)
        found = oracles.episodes(times, alarms, terms["merge_within"], terms["realert_after"])
        false += sum(not any(w[1] <= times[r] <= w[2] for r in e for w in mine) for e in found)
        steps |= {
            index: (alarms[r], r in [e[0] for e in found]) for r, index in enumerate(own.index)
        }
        for _, start, end, at in mine:
            if hits := [
                t for t, alarm in zip(times, alarms, strict=True) if alarm and start <= t <= end
            ]:
                delays.append(hits[0] - start)
                leads.append(at - hits[0])
    in_time = sum(lead >= terms["min_lead"] for lead in leads)
    return {
        "false_episodes": false,
        "events_detected": len(delays),
        "events_in_time": in_time,
        "median_delay": median(delays) if delays else None,
        "median_lead": median(leads) if leads else None,
        "cost_total": false + 4 * (len(windows) - in_time),
    }, steps


@settings(max_examples=60)
@given(
    untidy(), st.sampled_from([0.2, 0.6, 1.0]), st.sampled_from([(1, 1), (1, 2), (2, 3), (3, 4)])
)
@pytest.mark.server
def test_episodes_and_the_live_rule_match_a_plain_loop(run, case, threshold, rule):
    rows, windows, terms = case
    expected, steps = by_loop(rows, windows, terms, threshold, rule)
    model = run(
        rows, windows, threshold=threshold, events=terms | {"persistence": "{}/{}".format(*rule)}
    ).challenger
    assert {key: model.metrics[key] for key in expected} == expected

    decision = Decision.from_json(model.decision.to_json())
    assert decision.decide(rows).tolist() == [steps[index][0] for index in rows.index]
    stream = decision.stream()
    for index, row in rows.sort_values("t", kind="stable").iterrows():
        step = stream.update(row)
        assert (step.alarm, step.page) == steps[index]


@settings(max_examples=40)
@given(untidy(), st.sampled_from(["1/1", "2/3", "auto"]))
def test_the_sweep_is_the_cheapest_of_the_thresholds_that_just_catch_an_event(
    run, case, persistence
):
    rows, windows, terms = case
    inside = [any(w[0] == r.e and w[1] <= r.t <= w[2] for w in windows) for r in rows.itertuples()]
    assume(any(inside) and not all(inside))
    costs = []
    for rule in RULES if persistence == "auto" else [tuple(map(int, persistence.split("/")))]:
        tried = [
            by_loop(rows, windows, terms, t, rule)[0]
            for t in [math.inf, *sorted(set(rows.score))[::-1]]
        ]
        gains = [
            m for before, m in pairwise(tried) if m["events_in_time"] > before["events_in_time"]
        ]
        costs += [m["cost_total"] for m in [tried[0], *gains]]
    # The same streams again as test rows, so that the metrics show the cost that was minimised.
    both = pd.concat(
        [rows.assign(split="calibration"), rows.assign(split="test", e=rows.e.str.upper())]
    )
    twice = windows + [(w[0].upper(), *w[1:]) for w in windows]
    result = run(both, twice, threshold={}, events=terms | {"persistence": persistence})
    assert result.challenger.metrics["cost_total"] == min(costs)


def test_one_hit_does_not_credit_a_whole_event(run):
    minutes = pd.date_range("2026-01-01", periods=20, freq="min")
    rows = {
        "e": "a",
        "t": minutes,
        "label": np.arange(20) < 10,
        "score": np.isin(np.arange(20), [9, 15]) * 1.0,
    }
    metrics = run(rows).challenger.metrics
    keys = ("events_detected", "median_delay", "false_episodes", "f1")
    assert [metrics[key] for key in keys] == [1, 540, 1, pytest.approx(1 / 6)]


def test_the_repeated_hour_in_autumn(run):
    rows = {"e": "a", "t": ["2025-10-26T02:40+02:00", "2025-10-26T02:10+01:00"], "score": [1, 0]}
    window = ("a", "2025-10-26T02:00+02:00", "2025-10-26T02:10+01:00", None)
    assert run(rows, [window]).challenger.metrics["median_lead"] == 30 * 60


@pytest.mark.parametrize(
    ("theirs", "ours", "warned"),
    [("+02:00", "", True), ("", "Z", True), ("", "", False), ("+02:00", "Z", False)],
)
def test_a_time_zone_in_only_one_table_is_warned_of(run, theirs, ours, warned):
    rows = {
        "e": "a",
        "t": pd.to_datetime([f"2026-01-0{d} 00:00{ours}" for d in (1, 3)]),
        "score": 1,
    }
    window = ("a", f"2026-01-02 00:00{theirs}", f"2026-01-02 06:00{theirs}", None)
    assert any("only one gives time zones" in w for w in run(rows, [window]).warnings) == warned


def test_an_always_on_detector_is_expensive_and_blocked(run):
    rows = fleet(3)
    result = run(rows.assign(score=1.0), champion=rows, threshold={})
    always = {other.name: other.metrics for other in result.challenger.alternatives}["always alarm"]
    assert always["event_recall"] == 1 and always["false_episodes"] > 10 * always["events"]
    assert (result.verdict, result.challenger.threshold) == ("block", None)


def test_auto_finds_the_rule_that_ignores_spikes_and_the_diagnosis_names_it(run):
    rows = fleet(4, spikes=0.02)
    plain, auto = (run(rows, threshold={}, events={"persistence": p}) for p in ("1/1", "auto"))
    assert auto.challenger.decision.persistence.k > 1
    cost = auto.challenger.metrics["cost_per_row"]
    assert cost < plain.challenger.metrics["cost_per_row"] / 2
    assert (
        plain.diagnosis[1].startswith("A persistence rule") and f"{cost:.3g}" in plain.diagnosis[1]
    )


def test_a_budget_counts_episodes_for_each_entity_or_the_fleet(run):
    rows = fleet(2)
    each, together = (
        run(rows, threshold={"rule": "use_budget", "alert_budget": budget})
        for budget in ("3 per week per entity", "180 per week")
    )
    assert each.challenger.threshold == together.challenger.threshold
    metrics = each.challenger.metrics
    assert 2 < metrics["episodes"] / (metrics["observed_time"] / 604_800) <= 3
    assert "for 60 entities" in together.checks[0].message
    unmet = run(
        rows, threshold={"alert_budget": "0.1 per week per entity", "min_recall": 0.9}
    ).checks[0]
    assert (unmet.outcome, "cannot be met together" in unmet.message) == ("fail", True)


def test_the_bound_is_over_entities_with_a_stated_rate(run):
    ours, theirs = (fleet(s, entities=12).drop(columns="split") for s in (3, 2))
    result = run(
        ours, champion=theirs, threshold=0.9, events={"rate": "1 per 30d", "realert_after": "never"}
    )
    metrics, items = result.challenger.metrics, []
    factor = metrics["observed_time"] / (30 * 86_400) / metrics["events"]
    missed = metrics["events"] - metrics["events_in_time"]
    assert metrics["cost_per_row"] * len(ours) == pytest.approx(
        metrics["false_episodes"] + 4 * missed * factor
    )
    for entity in ours.e.unique():
        pair = [
            run(
                r[r.e == entity], threshold=0.9, events={"realert_after": "never"}
            ).challenger.metrics
            for r in (ours, theirs)
        ]
        rows, events = (ours.e == entity).sum(), pair[0]["events"]
        items += [(entity, 0, 1, *(m["false_episodes"] / rows for m in pair), 1)] * rows
        items += [
            (entity, 1, 1, *(4 * (1 - m["events_in_time"] / events) for m in pair), 4)
            for _ in range(events)
        ]
    share = metrics["events"] * factor / (len(ours) + metrics["events"] * factor)
    expected = np.array(oracles.bounds(items, 0, base_rate=share)) / (1 - share)
    assert list(result.to_dict()["comparison"].values())[:3] == pytest.approx(expected)


def test_one_long_stream_is_halved_in_time_and_judged_in_blocks(run):
    ours, theirs = (fleet(s, entities=1, hours=30_000).drop(columns="split") for s in (4, 1))
    result = run(ours, champion=theirs, threshold={})
    assert (result.verdict, result.data.test_rows, result.data.unit) == (
        "promote",
        15_000,
        "time blocks of 10d",
    )
    assert any("blocks of 10d as independent" in warning for warning in result.warnings)


def test_events_in_a_gap_are_missed_and_those_outside_the_period_are_reported(run):
    rows = {"e": "a", "t": [0, 10, 5, 100, 100], "score": 1.0}
    result = run(
        rows,
        [("a", 40, 50, None), ("a", 200, 210, None), ("z", 0, 5, None)],
        events={"max_gap": 20},
    )
    metrics = result.challenger.metrics
    assert (metrics["events"], metrics["events_detected"], metrics["observed_time"]) == (1, 0, 30)
    warnings = " ".join(result.warnings)
    for words in (
        "2 of 3 events are left out",
        "row 2: rows are out of time order",
        "row 5: its entity already",
    ):
        assert words in warnings


@pytest.mark.parametrize(
    ("windows", "events", "message"),
    [
        ([("a", 5, 1, None)], {}, "row 1: the event ends before it starts"),
        ([("a", 1, 5, 0)], {}, "happens before its window starts"),
        ([("a", 1, 5, None)] * 2, {}, "row 2: the event repeats an earlier one"),
        ([("a", None, 5, None)], {}, 'column "start": the cell is empty'),
        ([("A1", 1, 5, None)], {}, "none of its 1 events lies in the scored period"),
        (
            [("a", "2026-01-01", "2026-01-02", None)],
            {},
            "its times are dates, but those of the predictions are plain",
        ),
        (
            [("a", 1, 5, None)],
            {"min_lead": "2d"},
            'events.min_lead has "2d", but the time column holds plain',
        ),
    ],
)
def test_bad_events_name_their_cause(run, windows, events, message):
    with pytest.raises(InputError, match=message):
        run({"e": "a", "t": [0, 10], "score": 1.0}, windows, events=events)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"events": {"realert_after": "never"}}, "one endless alarm"),
        ({"events": {"persistence": "4/3"}}, "is not k of the last n rows"),
        ({"base_rate": 0.1}, "Use events.rate"),
        ({"columns": {"entity": "e"}}, "events needs columns.time"),
        ({"kind": "classification", "events": {"min_lead": 3}}, "events: is for kind: events"),
    ],
)
def test_senseless_policies(keys, message):
    with pytest.raises(InputError, match=message):
        Policy.model_validate(STREAMS | keys)


def test_a_live_clock_that_steps_back_is_refused_and_changes_nothing():
    stream = Decision(kind="events", rule="fixed", threshold=0.5, persistence="2/2").stream()
    assert not stream.update(0.9, entity="a", time="2026-01-01T10:00")
    with pytest.raises(InputError, match='clock of "a" steps back'):
        stream.update(0.1, entity="a", time="2026-01-01T09:00")
    assert stream.update(0.9, entity="a", time="2026-01-01T10:01")


def early_and_late():
    """A noisy challenger that warns at each window's end, and a champion at its start."""
    rows = pd.DataFrame({"e": np.repeat(range(12), 1000), "t": np.tile(range(1000), 12)})
    starts = np.array([100, 300, 490, 700, 900])
    rows["label"] = rows.t.isin((starts[:, None] + np.arange(20)).ravel())
    late = rows.t.isin([*(starts + 19), 50, 650])
    return rows.assign(score=late * 0.9), rows.assign(score=rows.t.isin(starts) * 0.9)


def test_an_event_that_the_split_cuts_is_not_held_against_an_early_warning(run):
    challenger, champion = early_and_late()
    result = run(challenger, champion=champion, threshold={}, costs=COSTS | {"false_negative": 2})
    metrics = result.champion.metrics
    assert (result.verdict, metrics["events"], metrics["events_in_time"]) == ("block", 24, 24)
    assert any("with 120 rows that would have been test rows" in w for w in result.warnings)


def test_interleaved_splits_are_refused(run):
    rows = early_and_late()[0].assign(
        split=lambda r: np.where(r.t // 100 % 2, "test", "calibration")
    )
    with pytest.raises(InputError, match="row 201: its entity goes back and forth"):
        run(rows, leakage={"allow_shared_entities": True})


def test_a_deadline_that_no_alarm_could_meet_is_refused(run):
    with pytest.raises(
        InputError, match="24 of 24 test events have no row in their window at least"
    ):
        run(early_and_late()[1], threshold={}, events={"min_lead": 20})


@pytest.mark.parametrize("spell", [str, lambda day: f"{day + 13}.02.2024"])
def test_serving_reads_the_times_that_the_evaluation_did(run, spell):
    times = [spell(day) for day in (10, 9, 11, 8)]
    rows = pd.DataFrame(
        {"e": "a", "t": times, "score": [1, 1, 0, 0], "label": [1, 0, 0, 0]}
    ).set_index("e")
    decision = run(rows, events={"persistence": "2/2"}).challenger.decision
    assert decision.decide(rows).tolist() == [True, False, False, False]
