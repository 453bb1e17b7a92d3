import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binomtest

from opmetrics import InputError, Policy, evaluate
from opmetrics.kinds.lookup import kind_of
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Groups, Rows
from tests.support.data import COSTS, simulated
from tests.support.oracles import confusion, every_threshold, samples


def derived(y, s, threshold, **keys):
    policy = {"costs": COSTS, "calibration": "none", "threshold": threshold} | keys
    numbers, entity = policy.pop("numbers", {}), policy.pop("entity", None)
    rows = Rows(np.array(y, dtype=bool), np.array(s, dtype=float), numbers=numbers, entity=entity)
    return kind_of(Policy.model_validate(policy), None).fit(Sample.of(rows))


def cut(outcome):
    threshold = outcome.decision.threshold
    return math.inf if threshold is None else threshold


limits = st.fixed_dictionaries(
    {"confidence": st.none()},
    optional={
        key: st.sampled_from([0.25, 0.5, 0.75])
        for key in ("alert_budget", "min_recall", "min_precision")
    },
)


def allowed(y, s, limits):
    def meets(c):
        alerts = c["tp"] + c["fp"]
        return (
            alerts <= limits.get("alert_budget", 1) * len(y)
            and c["tp"] >= limits.get("min_recall", 0) * sum(y)
            and (
                "min_precision" not in limits
                or (alerts and c["tp"] >= limits["min_precision"] * alerts)
            )
        )

    return [t for t in every_threshold(s) if meets(confusion(y, s, t))]


@settings(max_examples=300)
@given(samples(), limits)
def test_min_cost_moves_to_the_nearest_threshold_within_the_limits(sample, limits):
    y, s, _ = sample
    outcome, options = derived(y, s, limits), allowed(y, s, limits)
    assert (outcome.unmet is None) == bool(options)

    def moved(threshold):
        return abs(sum(x >= threshold for x in s) - sum(x >= 0.2 for x in s))

    if options:
        assert confusion(y, s, cut(outcome)) in [confusion(y, s, t) for t in options]
        assert moved(cut(outcome)) == min(map(moved, options))


@settings(max_examples=200)
@given(samples(), limits)
def test_sweep_is_the_cheapest_threshold_within_the_limits(sample, limits):
    y, s, _ = sample

    def cost(threshold):
        c = confusion(y, s, threshold)
        return c["fp"] + 4 * c["fn"]

    options = allowed(y, s, limits) or every_threshold(s)
    assert cost(cut(derived(y, s, limits | {"rule": "sweep"}))) == min(map(cost, options))


@given(samples(), limits.filter(lambda limits: "alert_budget" in limits))
def test_use_budget_is_the_lowest_threshold_within_the_limits(sample, limits):
    y, s, _ = sample
    outcome, options = derived(y, s, limits | {"rule": "use_budget"}), allowed(y, s, limits)
    assert cut(outcome) == min(options) if options else outcome.unmet


@given(samples(weighted=True))
def test_sweep_with_costs_per_row(sample):
    y, s, prices = sample

    def cost(t):
        return sum(p * (x < t) if k else 2 * (x >= t) for k, x, p in zip(y, s, prices, strict=True))

    costs = {"false_positive": 2, "false_negative": "price"}
    outcome = derived(
        y, s, {"rule": "sweep"}, costs=costs, numbers={"price": np.array(prices, float)}
    )
    assert cost(cut(outcome)) == min(map(cost, every_threshold(s)))


def test_a_budget_with_costs_per_row_is_spent_where_an_alarm_saves_most():
    numbers = {"price": np.array([10.0, 1000, 10, 10])}
    costs, scores = {"false_positive": 1, "false_negative": "price"}, [0.9, 0.3, 0.5, 0.01]
    budget = {"alert_budget": 0.25, "confidence": None}
    decision = derived([1, 0, 1, 0], scores, budget, costs=costs, numbers=numbers).decision
    assert decision.decide({"score": scores, **numbers}).tolist() == [False, True, False, False]


def test_a_confident_recall_floor_is_the_highest_threshold_that_assures_it():
    rows = simulated(1)
    threshold = cut(derived(rows.label, rows.score, {"min_recall": 0.9}))
    positives = rows.score[rows.label == 1]
    caught = int((positives >= threshold).sum())
    lowest = [binomtest(k, len(positives)).proportion_ci(0.9).low for k in (caught - 1, caught)]
    assert lowest[0] < 0.9 <= lowest[1]


def test_a_budget_over_entities_holds_where_the_row_rule_does_not():
    rng, broken = np.random.default_rng(0), {"row": 0, "entity": 0}
    entity = Groups(np.repeat(np.arange(80), 50), pd.Index(map(str, range(80))))
    fresh = rng.normal(size=400_000) * math.sqrt(2)
    for _ in range(40):
        s = rng.normal(size=80)[entity.codes] + rng.normal(size=4000)
        for unit in broken:
            keys = {"score_type": "score", "columns": {"entity": "e"}, "gate": {"unit": unit}}
            rule = {"rule": "use_budget", "alert_budget": "10%"}
            broken[unit] += (
                fresh >= cut(derived(s > 2, s, rule, entity=entity, **keys))
            ).mean() > 0.1
    assert broken["entity"] <= 3 < 8 <= broken["row"]


def test_a_stated_base_rate_shifts_the_odds_only_of_calibrated_scores():
    y, s = [0, 1], [0.1, 0.9]
    assert cut(derived(y, s, {}, base_rate=0.01)) == 0.2
    shifted = cut(derived(y, s, {}, base_rate=0.01, calibrated_at=0.1))
    assert shifted == pytest.approx(expit(logit(0.2) + logit(0.1) - logit(0.01)))
    rows = simulated(2, rows=40_000)
    fitted = cut(derived(rows.label, rows.score, {}, base_rate=0.01, calibration="platt"))
    assert fitted == pytest.approx(shifted, abs=0.02)


def test_logits_get_a_threshold_on_their_own_scale():
    assert cut(derived([0, 1], [-3, 3], {}, score_type="logit")) == pytest.approx(math.log(1 / 4))


def test_limits_that_conflict_are_named_with_what_is_reachable():
    limits = {"alert_budget": 0.25, "min_recall": 1.0, "confidence": None}
    assert derived([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1], limits).unmet == (
        "alert_budget (25% of rows) and min_recall (100%) cannot be met together. Within the "
        "budget, recall reaches 50%; at the floor, alerts are 75% of rows. Relax one."
    )


def test_a_budget_that_the_rows_cannot_assure_says_how_many_it_takes():
    policy = {
        "costs": COSTS,
        "volume": "100000 per day",
        "threshold": {"alert_budget": "10 per day"},
    }
    with pytest.raises(InputError, match=r"3,000 calibration rows .* about 29,956 rows"):
        evaluate(policy, simulated(2), validate=False)


def test_test_rows_have_no_say_in_the_decision():
    rows = simulated(2)
    scrambled = rows.assign(label=rows.label.where(rows.split != "test", 1 - rows.label))
    policy = {"costs": COSTS, "threshold": {"min_recall": 0.9}}
    first, second = (evaluate(policy, r, validate=False).challenger for r in (rows, scrambled))
    assert first.decision == second.decision
    assert [a.threshold for a in first.alternatives] == [a.threshold for a in second.alternatives]
