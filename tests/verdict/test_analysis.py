"""What the report draws, against plain recomputation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

from opmetrics import Result, evaluate
from tests.support.data import fixed, simulated, table
from tests.support.partitioned import write_parts
from tests.support.results import CASES, parts, result_of


def held_out(frame):
    return frame[frame.split == "test"]


@pytest.mark.parametrize("case", ["block", "row costs"])
def test_the_curves_are_what_each_threshold_gives(case):
    policy, frame, _ = CASES[case]()
    rows, rate, miss = held_out(frame), policy["base_rate"], policy["costs"]["false_negative"]
    curves, positive = result_of(case).exhibits.curves["challenger"], rows.label == 1
    miss = rows[miss] if isinstance(miss, str) else miss
    assert len(curves.cost.thresholds) > 50
    for cut, cost in zip(curves.cost.thresholds, curves.cost.cost_per_row, strict=True):
        alarm = rows.score >= cut
        expected = (1 - rate) * 50 * alarm[~positive].mean() + rate * (miss * ~alarm)[
            positive
        ].mean()
        assert cost == pytest.approx(expected, rel=1e-5)
    for cut, recall, fpr, precision in list(zip(*dict(curves.ranking).values(), strict=True))[::6]:
        alarm = rows.score >= cut
        expected = recall_score(positive, alarm), precision_score(positive, alarm)
        assert (recall, precision, fpr) == pytest.approx((*expected, alarm[~positive].mean()), 1e-5)


def test_the_cost_curve_of_events_keeps_the_persistence_rule():
    policy, frame, _ = CASES["events"]()
    curve = result_of("events").exhibits.curves["challenger"].cost
    for cut, cost in list(zip(curve.thresholds, curve.cost_per_row, strict=True))[::12]:
        at_cut = policy | {"calibration": "none", "threshold": {"value": cut}}
        expected = evaluate(at_cut, frame, validate=False).challenger.metrics["cost_per_row"]
        assert cost == pytest.approx(expected, rel=1e-5)


def test_a_cascade_gets_no_cost_curve():
    curves = result_of("cascade").exhibits.curves["challenger"]
    assert (curves.cost, curves.net_benefit) == (None, None)


def test_net_benefit_matches_the_published_values(real_data):
    patients = pd.read_csv(real_data / "dcurves" / "df_binary.csv")
    published = pd.read_csv(real_data / "dcurves" / "r_net_benefit.csv").round({"threshold": 2})
    published = published.pivot(index="threshold", columns="variable", values="net_benefit")
    result = evaluate(fixed(0.5), table(patients.famhistory, patients.cancer), validate=False)
    ours = pd.DataFrame(result.exhibits.curves["challenger"].net_benefit.to_dict())
    both = ours.join(published, on="probabilities", how="inner")
    assert len(both) == 15
    np.testing.assert_allclose(both[["model", "always_alarm"]], both[["famhistory", "all"]], 1e-5)


def test_net_benefit_uses_the_calibrated_probability_at_the_deployed_rate():
    result, rows = result_of("block"), held_out(CASES["block"]()[1])
    said, positive = result.challenger.decision.probability(rows.score), rows.label == 1
    benefit = result.exhibits.curves["challenger"].net_benefit
    expected = [
        0.01 * (said[positive] >= p).mean() - 0.99 * (said[~positive] >= p).mean() * p / (1 - p)
        for p in benefit.probabilities
    ]
    assert benefit.model == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs", "dominant"),
    [
        ([4, 3, 2, 1], [4, 2, 3, 1], "challenger"),
        ([3, 2, 2, 1], [4, 3, 2, 1], "champion"),
        ([4, 1, 3, 2], [3, 2, 4, 1], "neither"),
        ([4, 2, 3, 1], [2, 4, 1, 3], "both"),
    ],
)
def test_dominance(ours, theirs, dominant):
    tables = [table(np.divide(scores, 5), [1, 1, 0, 0]) for scores in (ours, theirs)]
    assert evaluate(fixed(0.5), *tables, validate=False).exhibits.dominant == dominant


def test_the_difference_is_nil_where_its_sign_is_said_to_flip():
    ours = simulated(2).assign(weight=lambda rows: 1 + rows.id % 3)
    theirs = ours.assign(score=ours.score**0.5)  # more false alarms, fewer misses

    def judged(miss=4.0, rate=0.05):
        costs = {"false_positive": 1, "false_negative": miss - 1, "true_positive": -1}
        policy = fixed(0.3, costs=costs, base_rate=rate, columns={"weight": "weight"})
        return evaluate(policy, ours, theirs, validate=False)

    found = judged().exhibits.sensitivity
    assert found.false_alarms < 0 < found.misses and found.cost_ratio == 4
    for moved in (judged(miss=4 * found.flips_at_factor), judged(rate=found.flips_at_base_rate)):
        assert moved.comparison.difference == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("case", ["promote", "block", "row costs", "events", "regression"])
def test_the_parts_add_up_to_the_difference(case):
    result = result_of(case)
    found = result.exhibits.sensitivity
    assert found.false_alarms + found.misses == pytest.approx(result.comparison.difference)


def test_a_cascades_escalations_are_a_part_of_their_own():
    result = result_of("cascade")
    ours, theirs = (m.metrics["escalated_share"] for m in (result.challenger, result.champion))
    assert result.exhibits.sensitivity.escalations == pytest.approx(3 * (ours - theirs))


def test_the_disputes_are_the_costliest_rows_each_way():
    result = result_of("row costs")
    ours, theirs = map(held_out, CASES["row costs"]()[1:])
    price = ours.value.where(ours.label == 1, 50)
    losses = [
        price * (model.decision.decide(rows) != rows.label)
        for model, rows in ((result.challenger, ours), (result.champion, theirs))
    ]
    extra, disputes = losses[0] - losses[1], result.exhibits.disputes
    assert result.exhibits.disagreements == (extra != 0).sum()
    assert [d.extra_cost for d in disputes] == [*extra.nlargest(5), *extra.nsmallest(5)]
    for d in disputes:
        at = int(d.name)
        assert (d.extra_cost, d.challenger, d.rival) == (
            extra[at],
            ours.score[at],
            theirs.score[at],
        )


def test_a_disputed_event_is_named_with_each_lead():
    policy = fixed(0.5, kind="events", columns={"entity": "e", "time": "t"})
    labels, stream = [0, 1, 1, 1, 0, 1, 1, 0], {"e": "pump", "t": range(10, 18)}
    ours, theirs = [0, 0, 1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 1, 0]
    result = evaluate(policy, *(table(s, labels, **stream) for s in (ours, theirs)), validate=False)
    assert [(d.name, d.challenger, d.rival, d.extra_cost) for d in result.exhibits.disputes] == [
        ("pump, from 15", None, 0, 4),
        ("pump, from 11", 1, None, -4),
    ]


@pytest.mark.parametrize("case", ["row costs", "regression", "events"])
def test_a_streamed_table_gives_the_same_disputes_and_parts(case, tmp_path):
    policy, *frames = CASES[case]()
    policy = policy | ({} if case == "regression" else {"calibration": "none"})
    policy |= {"threshold": {"value": 0.8}} if case == "events" else {}
    paths = [write_parts(frame, tmp_path / str(i), 2) for i, frame in enumerate(frames)]
    scale = {"scale": {"partition_rows": len(frames[0]) // 3}}
    split, whole = (evaluate(p, *paths, validate=False).exhibits for p in (policy | scale, policy))
    assert (split.disagreements, split.dominant) == (whole.disagreements, whole.dominant)
    assert split.sensitivity.to_dict() == pytest.approx(whole.sensitivity.to_dict())
    assert [d.extra_cost for d in split.disputes] == [d.extra_cost for d in whole.disputes]
    assert case == "events" or split.disputes == whole.disputes  # equal leads tie


def test_the_stored_result_reads_back_and_does_not_grow_with_the_rows():
    small = result_of("inconclusive")
    tables = parts(2.5, rows=400_000), parts(2.5, 1, rows=400_000)
    large = evaluate(CASES["inconclusive"]()[0], *tables, validate=False)
    assert Result.from_json(small.to_json()) == small
    assert list(small.to_dict())[-1] == "exhibits"
    assert len(large.exhibits.model_dump_json()) < 1.3 * len(small.exhibits.model_dump_json())
