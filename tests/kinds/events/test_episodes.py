"""Events as the field counts them: windows around moments, one stream, gaps and paging."""

import numpy as np
import pandas as pd
import pytest
from timescoring.annotations import Annotation
from timescoring.scoring import EventScoring

from opmetrics import Decision, InputError, evaluate
from tests.support import oracles
from tests.support.data import COSTS, fleet

ONE_STREAM = {
    "kind": "events",
    "costs": COSTS,
    "calibration": "none",
    "columns": {"time": "t"},
    "threshold": {"value": 0.5},
}
FLEET = {"columns": {"entity": "e", "time": "t"}}
TIMESCORING = {
    "time_unit": "s",
    "before": "30s",
    "after": "60s",
    "merge_within": "90s",
    "realert_after": "5min",
}


def run(labels, scores, times=None, keys=None, **events):
    times = range(len(scores)) if times is None else times
    rows = pd.DataFrame({"t": times, "label": labels, "score": np.array(scores, dtype=float)})
    return evaluate(ONE_STREAM | {"events": events} | (keys or {}), rows, validate=False)


def mask(spans, length=3000):
    return Annotation(spans, 1, length).mask


def counts(reference, alarms):
    """Events, those detected and false episodes: here, and by timescoring."""
    ours = run(reference, alarms, **TIMESCORING).challenger.metrics
    theirs = EventScoring(Annotation(reference, 1), Annotation(alarms, 1))
    found = ours["events"], ours["events_detected"], ours["false_episodes"]
    return found, (theirs.refTrue, theirs.tp, theirs.fp), ours, theirs


@pytest.mark.parametrize("seed", range(12))
def test_the_documented_policy_counts_as_timescoring_does(seed):
    rng, length = np.random.default_rng(seed), 6 * 3600
    onsets = np.cumsum(rng.integers(400, 3000, 7))
    reference = mask([(t, t + rng.integers(1, 300)) for t in onsets], length)
    # Alarms come alone, or in pairs that may merge. A lone one may last long enough to repeat.
    spans, at = [], 0
    while (at := at + rng.integers(91, 500)) < length - 1000:
        lengths = [rng.integers(1, 800)] if rng.random() < 0.3 else rng.integers(1, 40, 2)
        for lasts in lengths:
            spans.append((at, at + lasts))
            at += lasts + rng.choice([5, 88, 89, 90, 91])
    found, expected, ours, theirs = counts(reference, mask(spans, length))
    assert found == expected and theirs.fp > 0
    rates = ours["event_recall"], ours["event_precision"], ours["event_f1"]
    assert rates == pytest.approx((theirs.sensitivity, theirs.precision, theirs.f1))
    daily = ours["false_episodes_per_entity_day"] * (length - 1) / length
    assert daily == pytest.approx(theirs.fpRate)


@pytest.mark.parametrize(
    ("alarm", "detected"), [((969, 970), 0), ((970, 971), 1), ((1069, 1070), 1), ((1070, 1071), 0)]
)
def test_a_window_ends_where_that_of_timescoring_does(alarm, detected):
    found, expected, *_ = counts(mask([(1000, 1010)]), mask([alarm]))
    assert found == expected == (1, detected, 1 - detected)


@pytest.mark.parametrize(
    ("events", "alarms", "here", "there"),
    [
        ([(1000, 1010), (1050, 1060)], [(1000, 1001)], (2, 1, 0), (1, 1, 0)),
        ([(1000, 1700)], [(1000, 1001)], (1, 1, 0), (3, 1, 0)),
        ([(1000, 1010)], [(680, 960), (1040, 1041)], (1, 1, 1), (1, 1, 0)),
    ],
    ids=["near events", "a long event", "a pause in a repeated episode"],
)
def test_each_documented_difference_from_timescoring(events, alarms, here, there):
    assert counts(mask(events), mask(alarms))[:2] == (here, there)


@pytest.mark.parametrize("lengths", [[3], [1, 1], [2, 5, 9, 4], [40, 40]])
def test_by_default_a_perfect_model_pages_once_for_each_event(lengths):
    labels = [label for length in lengths for label in [0, *[1] * length, 0]]
    metrics = run(labels, labels).challenger.metrics
    assert (metrics["episodes"], metrics["event_f1"]) == (len(lengths), 1)


def test_one_very_long_event_does_not_make_endless_alarms_cheap():
    labels = [0, 1, 1, 1] * 5 + [0] + [1] * 200
    assert run(labels, labels).challenger.decision.paging.realert_after == 3


def test_beside_events_of_one_row_a_long_false_alarm_is_one_episode():
    labels, scores = np.arange(200) % 70 == 5, (np.arange(200) // 20 == 5) * 1.0
    assert run(labels, scores).challenger.metrics["false_episodes"] == 1


def test_many_repeats_are_explained_unless_the_policy_asked_for_them():
    labels, scores = np.isin(np.arange(60), [5, 6]), (np.arange(60) >= 40) * 1.0
    assert "9 of the 10 false episodes are repeats" in " ".join(run(labels, scores).warnings)
    assert "repeats" not in " ".join(run(labels, scores, realert_after=2).warnings)


def test_a_gap_ends_an_event():
    metrics = run([0, 1, 1, 0], [0, 1, 0, 0], [0, 1, 1001, 1002], max_gap=2).challenger.metrics
    assert (metrics["events"], metrics["event_recall"], metrics["observed_time"]) == (2, 0.5, 4)


def test_a_gap_ends_persistence_and_episodes_in_the_evaluation_and_in_serving():
    times, scores = [0, 1, 2, 1001, 1002, 1003, 1004], [0, 1.0, 1, 1, 1, 0, 0]
    settings = {"max_gap": 2, "persistence": "2/2", "realert_after": 5000}
    model = run([0] * 6 + [1], scores, times, **settings).challenger
    decision, expected = Decision.from_json(model.decision.to_json()), [0, 0, 1, 0, 1, 0, 0]
    assert (model.metrics["fp"], model.metrics["false_episodes"]) == (2, 2)
    assert decision.decide({"score": scores, "t": times}).tolist() == expected
    stream = decision.stream()
    assert [stream.update(s, time=t).page for s, t in zip(scores, times, strict=True)] == expected
    at_once = run([0] * 6 + [1], scores, times, **settings | {"persistence": "1/1"})
    assert at_once.challenger.metrics["false_episodes"] == 2


def test_a_gap_shorter_than_the_step_between_rows_is_refused():
    with pytest.raises(InputError, match="rows are usually 10 apart"):
        run([0, 1, 0], [0, 1, 0], [0, 10, 20], max_gap=2)


def test_several_streams_are_not_taken_for_one():
    with pytest.raises(InputError, match="seems to hold several streams"):
        evaluate(ONE_STREAM, fleet(2, entities=3, hours=100).drop(columns="split"), validate=False)


def test_one_stream_is_halved_in_time_and_judged_over_blocks():
    rows = [fleet(n, entities=1, hours=20_000).drop(columns=["e", "split"]) for n in (4, 1)]
    result = evaluate(ONE_STREAM | {"threshold": {}}, *rows, validate=False)
    assert (result.verdict, result.data.unit) == ("promote", "time blocks of 6.9d")
    assert result.data.test_rows == pytest.approx(10_000, abs=10)


def test_a_time_unit_gives_what_dates_give():
    dated = fleet(2.5, entities=24, hours=400)
    counted = dated.assign(t=np.tile(np.arange(400), 24))
    events = {"before": "2h", "min_lead": "3h", "rate": "1 per 20d", "merge_within": "2h"}
    policy = ONE_STREAM | FLEET | {"volume": "24 per hour"}
    policy |= {"threshold": {"alert_budget": "2 per day"}, "gate": {"unit": "1d"}}
    by_date = evaluate(policy | {"events": events}, dated, validate=False)
    by_hour = evaluate(policy | {"events": events | {"time_unit": "hour"}}, counted, validate=False)
    assert by_hour.challenger.metrics == pytest.approx(by_date.challenger.metrics)
    assert by_hour.checks == by_date.checks and by_hour.challenger.decision.paging.merge_within == 2
    with pytest.raises(InputError, match=r"holds dates, but events\.time_unit"):
        evaluate(policy | {"events": {"time_unit": "hour"}}, dated, validate=False)


@pytest.fixture
def visits(tmp_path):
    """Yearly visits of four patients. The last one dies long after the last visit."""
    deaths = pd.DataFrame({"e": list("abd"), "died": [1200, 1500, 9000], "harm": [100, 30, 7]})
    deaths.to_csv(tmp_path / "deaths.csv", index=False)
    rows = pd.DataFrame({"e": np.repeat(list("abcd"), 4), "t": [0, 365, 730, 1095] * 4})
    rows["score"] = 1.0 * rows.index.isin([2, 4, 9])
    events = {"table": str(tmp_path / "deaths.csv"), "columns": {"at": "died"}, "time_unit": "day"}

    def run(keys=None, champion=None, **more):
        policy = ONE_STREAM | FLEET | {"events": events | more} | (keys or {})
        return evaluate(policy, rows, champion and champion(rows), validate=False)

    return run


def test_a_table_of_moments_gives_windows_before_each(visits):
    result = visits(before="730d")
    metrics = result.challenger.metrics
    assert (metrics["events"], metrics["events_detected"], metrics["false_episodes"]) == (2, 1, 2)
    assert metrics["median_lead"] == (1200 - 730) * 86_400
    assert metrics["false_episodes_per_entity_day"] == pytest.approx(2 / (4 * 1095))
    assert (metrics["event_recall"], metrics["listed_event_recall"]) == pytest.approx(
        (1 / 2, 1 / 3)
    )
    assert "recall is 50% without the 1 event that was not scored, and 33.3%" in str(
        result.warnings
    )


def test_moments_with_no_window_name_the_key_that_gives_them_one(visits):
    with pytest.raises(InputError, match=r"set events\.before"):
        visits()


def test_each_event_may_have_its_own_cost(visits):
    keys = {"costs": {"false_positive": 1, "false_negative": "harm", "true_positive": 2}}
    result = visits(keys, lambda rows: rows.assign(score=1.0 * (rows.index == 7)), before="730d")
    assert result.challenger.metrics["cost_total"] == 2 + 30 + 2
    assert result.champion.metrics["cost_total"] == 100 + 2
    assert result.comparison.difference == pytest.approx((34 - 102) / 16)
    with pytest.raises(InputError, match=r'row 3 .*"harm": "7" is under 10'):
        visits({"costs": keys["costs"] | {"true_positive": 10}}, before="730d")


def test_a_budget_for_each_entity_says_that_it_is_a_mean_and_names_the_worst():
    rows = fleet(9, entities=20, hours=480).drop(columns="split")
    rows["score"] = 1.0 * (rows.label | ((rows.e == 7) & (rows.index % 5 == 0)))
    policy = ONE_STREAM | FLEET | {"events": {"realert_after": "12h"}}
    policy["threshold"] = {"value": 0.5, "alert_budget": "1 per day per entity"}
    [check] = evaluate(policy, rows, validate=False).checks
    pages = len(oracles.episodes(range(480), list(rows.score[rows.e == 7]), 0, 12))
    assert check.outcome == "pass" and "the mean is 0.3" in check.message
    assert f'the worst, "7", has {pages / (479 / 24):.3g}' in check.message
