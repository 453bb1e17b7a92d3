"""A threshold for each segment, against the thresholds that the simulation knows to be best."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import opmetrics
from opmetrics import Decision, InputError
from tests.support.data import COSTS, fleet, on_sites, simulated

OFFSETS = [-3, -1, 0, 1, 3]
BY_SITE = {"costs": COSTS, "threshold": {"by": "site"}}
STREAMS = {"kind": "events", "costs": COSTS, "columns": {"entity": "e", "time": "t"}}


def evaluate(policy, *tables):
    return opmetrics.evaluate(policy, *tables, validate=False)


def cost_of(alarms, rows):
    return ((alarms != rows.label) * (1 + 3 * rows.label)).sum()


@pytest.fixture(scope="module")
def rows():
    return on_sites(simulated(2, rows=20_000), OFFSETS)


@pytest.fixture(scope="module")
def model(rows):
    return evaluate(BY_SITE, rows).challenger


def test_each_site_gets_the_threshold_that_its_offset_calls_for(rows, model):
    thresholds, test = model.decision.segments.thresholds, rows.query("split == 'test'")
    assert logit([*thresholds.values()]) == pytest.approx(logit(0.2) + np.array(OFFSETS), abs=0.3)
    assert model.metrics["cost_total"] == cost_of(test.score >= test.site.map(thresholds), test)
    [one] = [each for each in model.alternatives if each.code == "one_threshold"]
    assert (
        one.metrics["cost_total"]
        == evaluate({"costs": COSTS}, rows).challenger.metrics["cost_total"]
    )
    assert model.metrics["cost_total"] < 0.8 * one.metrics["cost_total"]
    true = simulated(2, rows=20_000).score
    assert np.abs(model.decision.probability(rows) - true).mean() < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_where_sites_are_alike_it_costs_little_more_than_one_threshold(seed):
    rows = on_sites(simulated(2, noise_seed=seed), [0] * 40)
    policies = BY_SITE, {"costs": COSTS}
    by_site, one = (evaluate(policy, rows).challenger.decision for policy in policies)
    fresh = on_sites(simulated(2, rows=50_000, noise_seed=9), [0] * 40)
    assert cost_of(by_site.decide(fresh), fresh) <= 1.03 * cost_of(one.decide(fresh), fresh)


def test_offsets_that_are_real_differences_in_risk_are_left_alone():
    rates = {"calm": 0.02, "usual": 0.1, "rough": 0.3}
    parts = [simulated(2, rate=rate).assign(site=name) for name, rate in rates.items()]
    decision = evaluate(BY_SITE, pd.concat(parts).drop(columns="id")).challenger.decision
    assert [*decision.segments.thresholds.values()] == pytest.approx([0.2] * 3, abs=0.06)


def test_a_budget_holds_for_the_whole(rows):
    limited = {"by": "site", "alert_budget": 0.05}
    decision = evaluate(BY_SITE | {"threshold": limited}, rows).challenger.decision
    fresh = on_sites(simulated(2, rows=100_000, noise_seed=9), OFFSETS)
    assert 0.04 < decision.decide(fresh).mean() <= 0.05


def test_thin_and_unseen_sites_get_the_common_threshold(rows):
    rows = rows.assign(site=rows.site.mask(rows.id < 10, "thin").mask(rows.id == 11, "new"))
    result = evaluate(BY_SITE, rows)
    decision, segments = result.challenger.decision, result.challenger.decision.segments
    assert (segments.thin, result.challenger.unseen_segments) == (("thin",), ("new",))
    assert [("thin" in text, "new" in text) for text in result.warnings] == [(1, 0), (0, 1)]
    around = [np.nextafter(segments.common, 0), segments.common]
    for site in ("thin", "new"):
        assert decision.decide({"score": around, "site": [site] * 2}).tolist() == [False, True]


def test_serving_needs_each_rows_site(rows, model):
    decision = Decision.from_json(model.decision.to_json())
    expected = (rows.score >= rows.site.map(decision.segments.thresholds)).tolist()
    assert decision.decide(rows).tolist() == expected
    assert decision.decide(rows.astype({"site": "category"})).tolist() == expected
    stream = decision.stream()
    assert [stream.update(row).alarm for row in rows[:200].to_dict("records")] == expected[:200]
    for wrong in (rows.score.to_numpy(), rows.drop(columns="site"), rows.assign(site=None)):
        with pytest.raises(InputError, match="site"):
            decision.decide(wrong)


def test_a_site_is_found_whether_it_is_read_as_text_or_as_a_number(rows):
    numbered = rows.assign(site=rows.site.str.replace("s", "00"))
    decision = evaluate(BY_SITE, numbered).challenger.decision
    for dtype in (int, float):
        read = numbered.astype({"site": dtype})
        assert (decision.decide(read) == decision.decide(numbered)).all()


def test_each_device_of_a_fleet_is_judged_on_its_later_rows():
    rows = fleet(4, entities=30, hours=600).drop(columns="split")
    rows["score"] = expit(logit(rows.score) + np.linspace(-4, 4, 30)[rows.e])
    result = evaluate(STREAMS, rows)
    assert any("(threshold.by: e)" in sentence for sentence in result.diagnosis)
    model = evaluate(STREAMS | {"threshold": {"by": "e"}}, rows).challenger
    assert model.metrics["cost_per_row"] < 0.2 * result.challenger.metrics["cost_per_row"]
    first, stream = rows[rows.e == 29], model.decision.stream()
    steps = [stream.update(row.score, entity=29, time=row.t) for row in first.itertuples()]
    assert [step.alarm for step in steps] == model.decision.decide(first).tolist()


def test_thresholds_that_no_test_row_tries_are_refused():
    with pytest.raises(InputError, match="cannot be judged"):
        evaluate(STREAMS | {"threshold": {"by": "e"}}, fleet(3, entities=30, hours=200))


def test_the_diagnosis_measures_the_gain_only_where_there_is_one(rows, model):
    policy = {"costs": COSTS, "gate": {"slices": "site"}}
    [advice] = [each for each in evaluate(policy, rows).diagnosis if "threshold.by: site" in each]
    assert f"{model.metrics['cost_per_row']:.3g}" in advice
    alike = evaluate(policy, on_sites(simulated(2), [0] * 5))
    assert not any("threshold.by" in each for each in alike.diagnosis)


def test_a_lone_model_is_broken_down_by_slice_and_by_entity(rows):
    rows = rows.assign(device=rows.id % 50)
    policy = {"costs": COSTS, "gate": {"slices": "site"}, "columns": {"entity": "device"}}
    model, test = evaluate(policy, rows).challenger, rows.query("split == 'test'")
    for column in ("site", "device"):
        costs = {
            str(name): cost_of(part.score >= model.threshold, part) / len(part)
            for name, part in test.groupby(column)
        }
        found = {g.value: g.loss_per_row for g in model.breakdown if g.column == column}
        assert found == pytest.approx({name: costs[name] for name in found})
        assert max(costs, key=costs.get) in found


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"threshold": {"by": "serial"}}, "the limit is 10,000 segments"),
        ({"threshold": {"by": "sight"}}, 'no column "sight"'),
        ({"threshold": {"by": "site", "value": 0.5}}, "threshold"),
        ({"threshold": {"by": "label"}}, "label"),
    ],
)
def test_segments_that_cannot_be_had_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        evaluate(
            {"costs": COSTS} | keys,
            on_sites(simulated(2, rows=21_000), [0]).assign(serial=range(21_000)),
        )
