import numpy as np
import pandas as pd
import pytest

from opmetrics import InputError, evaluate
from tests.support.data import COSTS, fixed, simulated, table
from tests.support.oracles import bounds

RAW = {"costs": COSTS, "calibration": "none"}


def judge(policy, challenger, champion):
    return evaluate(policy, challenger, champion, validate=False)


def perfect(negatives, positives, **columns):
    labels = np.repeat([0, 1], [negatives, positives])
    return table(labels * 1.0, labels, **columns)


def less_sure(rows):
    """Other scores, which decide every row alike."""
    return rows.assign(score=0.05 + 0.9 * rows.score)


def with_errors(rows, at):
    return rows.assign(score=rows.score.where(~rows.index.isin(at), 1 - rows.score))


def check(result, name):
    return next(check for check in result.checks if check.name == name)


@pytest.mark.parametrize("base_rate", [None, 0.02])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("unit", ["row", "entity", "10"])
def test_bounds_match_the_formula(unit, weighted, base_rate):
    rng = np.random.default_rng(5)
    extra = {
        "device": rng.integers(0, 30, 400),
        "t": np.arange(400),
        "w": rng.uniform(0.2, 3, 400) if weighted else 1.0,
        "price": rng.choice([2.0, 7.0, 40.0], 400),
    }
    ours, theirs = (
        simulated(1.5, 400, 0.2, seed).drop(columns="split").assign(**extra) for seed in (1, 2)
    )
    policy = fixed(
        0.3,
        costs={"false_positive": 3, "true_negative": 1, "false_negative": "price"},
        columns={"entity": "device", "time": "t"} | ({"weight": "w"} if weighted else {}),
        base_rate=base_rate,
        gate={"unit": unit},
    )
    most = np.where(ours.label, ours.price, 2)
    losses = [most * ((rows.score >= 0.3) != rows.label) for rows in (ours, theirs)]
    units = {"row": ours.id, "entity": ours.device, "10": ours.t // 10}[unit]
    rows = list(zip(units, ours.label, ours.w, *losses, most, strict=True))
    expected = [*bounds(rows, 0, base_rate), bounds(rows, 0.05, base_rate)[2]]
    found = judge(policy, ours, theirs.sample(frac=1, random_state=0)).to_dict()["comparison"]
    assert list(found.values()) == pytest.approx(expected)


def test_a_better_model_is_promoted_and_a_near_random_one_blocked():
    assert judge({"costs": COSTS}, simulated(2.5), simulated(1.5)).verdict == "promote"
    blocked = judge({"costs": COSTS}, simulated(0.05), simulated(1.5))
    assert (blocked.verdict, blocked.action) == ("block", "none")
    assert "more than the champion" in blocked.reason


def test_a_proven_regression_blocks_even_inside_the_margin():
    champion = with_errors(perfect(5000, 100), range(2000))
    result = judge(RAW, with_errors(champion, range(2000, 2040)), champion)
    assert result.comparison.upper_beyond_margin < 0 < result.comparison.lower
    assert result.verdict == "block"


def test_a_champion_that_costs_nothing():
    champion = perfect(100, 100)
    alike = judge(RAW, less_sure(champion), champion)
    assert alike.verdict == "promote"
    assert "passes with no statistical test" in alike.reason
    assert judge(RAW, with_errors(champion, [0, 1, 2]), champion).verdict == "inconclusive"


def test_saving_false_alarms_is_not_enough_where_one_unseen_miss_outweighs_it():
    challenger = perfect(1000, 30)
    champion = with_errors(challenger, range(40))
    assert judge(fixed(0.5), challenger, champion).verdict == "promote"
    dear = {"costs": {"false_positive": 1, "false_negative": 100}}
    assert judge(fixed(0.5, **dear), challenger, champion).verdict == "inconclusive"
    feared = {"gate": {"worst_miss": 100}}
    assert judge(fixed(0.5, **feared), challenger, champion).verdict == "inconclusive"


@pytest.mark.parametrize(("positives", "verdict"), [(19, "inconclusive"), (20, "promote")])
def test_too_few_rows_of_a_class_never_promote(positives, verdict):
    challenger = perfect(1000, positives)
    for champion in (less_sure(challenger), with_errors(challenger, range(500))):
        assert judge(RAW, challenger, champion).verdict == verdict


@pytest.mark.parametrize(
    ("entities", "verdict"), [(1, "inconclusive"), (9, "inconclusive"), (10, "promote")]
)
def test_a_class_on_too_few_entities_never_promotes(entities, verdict):
    challenger = perfect(1000, 100, device=np.r_[np.arange(1000) % 50, np.arange(100) % entities])
    policy = RAW | {"columns": {"entity": "device"}, "base_rate": 0.1}
    assert judge(policy, challenger, with_errors(challenger, range(500))).verdict == verdict


def test_rows_of_no_weight_are_no_evidence():
    challenger = perfect(1000, 100, w=np.r_[np.ones(1005), np.zeros(95)])
    result = judge(
        RAW | {"columns": {"weight": "w"}}, challenger, with_errors(challenger, range(500))
    )
    assert result.verdict == "inconclusive"
    assert "15 more positives" in result.reason


def test_the_advice_of_an_inconclusive_verdict_holds():
    pair = [simulated(s, noise_seed=seed).drop(columns="id") for s, seed in ((2.0, 4), (2.0, 2))]
    result = judge(RAW, *pair)
    assert result.verdict == "inconclusive"
    advice = result.deciding_rival.advice
    margins = advice.margin_that_passes, advice.margin_that_passes - 0.01
    verdicts = [judge(RAW | {"gate": {"margin": m}}, *pair).verdict for m in margins]
    assert verdicts == ["promote", "inconclusive"]
    positives = result.challenger.metrics["tp"] + result.challenger.metrics["fn"]
    copies = int(np.ceil(1 + advice.more_events / positives))
    assert judge(RAW, *(pd.concat([rows] * copies) for rows in pair)).verdict != "inconclusive"
    assert f"With gate.margin: {advice.margin_that_passes:.0%} it would ship" in result.reason


@pytest.mark.parametrize(("harmed", "verdict"), [(3, "promote"), (60, "block")])
def test_a_slice_blocks_only_on_a_proven_regression(harmed, verdict):
    truth = perfect(2000, 100, shift=np.where(np.arange(2100) < 200, "night", "day"))
    champion, challenger = with_errors(truth, range(500, 1500)), with_errors(truth, range(harmed))
    result = judge(RAW | {"gate": {"slices": ["shift"]}}, challenger, champion)
    assert (result.verdict, check(result, "cost").outcome) == (verdict, "pass")
    night = result.rivals[0].slices[1]
    assert (night.value, night.rows, night.rival_loss) == ("night", 200, 0)
    assert night.challenger_loss == pytest.approx(harmed / 200)
    assert ('shift is "night"' in result.reason) == (verdict == "block")


def test_too_many_slices_are_refused():
    rows = simulated(2).assign(serial=np.arange(6000))
    with pytest.raises(InputError, match='"serial" has 3,000 values, and the limit is 1,000'):
        judge(RAW | {"gate": {"slices": "serial"}}, rows, rows)


@pytest.mark.parametrize(
    ("missed", "verdict", "warned"),
    [(5, "promote", False), (12, "promote", True), (30, "block", False)],
)
def test_a_floor_blocks_when_proven_broken_and_warns_when_suggested(missed, verdict, warned):
    truth = perfect(2000, 100)
    policy = fixed(0.5) | {"threshold": {"value": 0.5, "min_recall": 0.9}}
    result = judge(
        policy, with_errors(truth, range(2000, 2000 + missed)), with_errors(truth, range(900))
    )
    assert result.verdict == verdict
    assert any("misses the floor of 90%" in warning for warning in result.warnings) == warned


def test_a_floor_that_is_undefined_never_passes():
    truth = perfect(2000, 100)
    policy = fixed(0.5) | {"threshold": {"value": 0.5, "min_precision": 0.5}}
    result = judge(policy, truth.assign(score=0.0), with_errors(truth, range(1500)))
    assert (result.verdict, check(result, "cost").outcome) == ("inconclusive", "pass")


def test_unreachable_limits_block_a_challenger_and_only_warn_of_a_champion():
    policy = RAW | {"threshold": {"alert_budget": "15%", "min_recall": 0.85}}
    weak, strong = simulated(1), simulated(3.5)
    assert "cannot be met together" in judge(policy, weak, weak).reason
    assert judge(policy, weak, weak).verdict == "block"
    result = judge(policy, strong, weak)
    assert (result.verdict, result.champion.threshold) == ("promote", 0.2)
    assert any("judged without the limits" in warning for warning in result.warnings)


def test_a_fixed_threshold_and_a_model_worse_than_none_are_warned_of():
    rows = simulated(2)
    warnings = " ".join(judge(fixed(0.5), rows.assign(score=1 - rows.score), rows).warnings)
    for words in (
        "The threshold is fixed",
        '"never alarm" would be cheaper',
    ):
        assert words in warnings


def test_two_models_that_never_alarm_prove_nothing_of_the_challenger():
    rows = simulated(2)
    result = judge(fixed(1.0), simulated(0.01), rows)
    assert (result.verdict, result.rivals[0].alike) == ("inconclusive", True)


def test_a_slice_that_is_one_entity_can_block():
    truth = perfect(4000, 400, site=np.arange(4400) % 100)
    challenger = with_errors(truth, truth.index[truth.site == 0])
    champion = with_errors(truth, truth.index[(truth.site > 0) & (truth.index < 2000)])
    result = judge(
        RAW | {"columns": {"entity": "site"}, "gate": {"slices": "site"}}, challenger, champion
    )
    assert (result.verdict, [s.value for s in result.rivals[0].slices if s.blocks]) == (
        "block",
        ["0"],
    )


def test_the_worst_miss_does_not_depend_on_the_scale_of_the_weights():
    policy = RAW | {"columns": {"weight": "w"}, "gate": {"worst_miss": 5000}}
    uppers = [
        judge(policy, *(simulated(s).assign(w=w) for s in (3, 2))).comparison.upper
        for w in (1e-3, 1, 1e3)
    ]
    assert uppers == pytest.approx([uppers[1]] * 3) and uppers[1] > 0
