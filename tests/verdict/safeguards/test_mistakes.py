"""Tables that are not what they claim to be, and honest ones that look like them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from opmetrics import InputError, evaluate
from tests.support.data import fleet, simulated
from tests.support.partitioned import write_parts

POLICY = {"costs": {"false_positive": 50, "false_negative": 450}}
STRICT = POLICY | {"safeguards": {"strict": True}}
GOOD, WORSE = simulated(2.6), simulated(1.5, noise_seed=1)
NOISE = GOOD.assign(score=np.random.default_rng(5).random(6000))


def run(policy, challenger, champion=None):
    return evaluate(policy, challenger, champion, validate=False)


def held(result):
    return {finding.code for finding in result.findings if finding.holds}


def accepting(*codes):
    return POLICY | {"safeguards": {"strict": True, "accept": list(codes)}}


def test_the_other_classes_probability_is_held_until_it_is_accepted():
    inverted = GOOD.assign(score=1 - GOOD.score)
    result = run(POLICY, WORSE, inverted)
    assert (result.verdict, held(result)) == ("inconclusive", {"inverted_scores"})
    assert f"{roc_auc_score(inverted.label, inverted.score):.3g}" in result.reason
    assert "add inverted_scores to safeguards.accept" in result.reason
    accepted = run(accepting("inverted_scores"), WORSE, inverted)
    assert (accepted.verdict, accepted.findings[0].accepted) == ("promote", True)


def test_one_inverted_split_is_enough():
    score = GOOD.score.where(GOOD.split == "test", 1 - GOOD.score)
    assert "inverted_scores" in held(run(POLICY, WORSE, GOOD.assign(score=score)))


def test_a_finding_never_softens_a_block():
    result = run(POLICY, GOOD.assign(score=1 - GOOD.score), GOOD)
    assert (result.verdict, "inverted_scores" in held(result)) == ("block", True)


SUSPICIONS = {
    "shuffled": (WORSE, GOOD.assign(score=GOOD.score.to_numpy()[::-1]), "no_signal"),
    "all zero": (WORSE, GOOD.assign(score=0.0), "class_scores"),
    "classes": (simulated(2.4), GOOD.assign(score=1.0 * (GOOD.score > 0.5)), "class_scores"),
    "top class": (
        simulated(2.4),
        GOOD.assign(score=np.maximum(GOOD.score, 1 - GOOD.score)),
        "top_class_scores",
    ),
    "the label": (GOOD.assign(score=1.0 * GOOD.label), GOOD, "too_good"),
    "copies": (
        *(pd.concat([rows.head(400)[["label", "score"]]] * 20) for rows in (GOOD, WORSE)),
        "repeated_rows",
    ),
}


@pytest.mark.parametrize("case", SUSPICIONS)
def test_a_suspicion_is_shown_and_holds_only_if_strict(case):
    challenger, champion, code = SUSPICIONS[case]
    strict, lenient = run(STRICT, challenger, champion), run(POLICY, challenger, champion)
    assert (strict.verdict, code in held(strict)) == ("inconclusive", True)
    assert code in [finding.code for finding in lenient.findings]


@pytest.mark.parametrize("case", ["classes", "shuffled"])
def test_a_rule_and_a_decayed_champion_can_be_replaced(case):
    challenger, champion, code = SUSPICIONS[case]
    assert run(POLICY, challenger, champion).verdict == "promote"
    assert run(accepting(code), challenger, champion).verdict == "promote"


@pytest.mark.parametrize("case", ["shuffled", "classes", "top class", "the label", "copies"])
def test_a_streamed_table_has_the_same_findings(case, tmp_path):
    challenger, champion, _ = SUSPICIONS[case]
    paths = write_parts(challenger, tmp_path / "new", 3), write_parts(champion, tmp_path / "old", 2)
    streamed = run(STRICT | {"scale": {"partition_rows": 2500}}, *paths)
    assert held(streamed) == held(run(STRICT, challenger, champion)) != set()


@pytest.mark.parametrize(
    "copy",
    [GOOD, GOOD.round({"score": 4}), GOOD.astype({"score": "float32"}).iloc[::-1]],
    ids=["exact", "rounded", "single precision and reversed"],
)
def test_a_copy_is_held(copy):
    result = run(POLICY, copy, GOOD)
    assert (result.verdict, held(result)) == ("inconclusive", {"same_scores"})


def test_a_cost_that_is_zero_on_good_parts_may_price_errors_but_not_decide():
    policy = {"costs": {"false_positive": 50, "false_negative": "claim"}}
    noise, good = (rows.assign(claim=450 * rows.label) for rows in (NOISE, GOOD))
    with pytest.raises(InputError, match=r"costs_reveal_label.*threshold\.rule: sweep"):
        run(policy, noise, good)
    swept = policy | {"threshold": {"rule": "sweep"}}
    result = run(swept, noise, good)
    assert result.verdict == "block"

    noise, good = (rows.replace({"claim": {0: np.nan}}) for rows in (noise, good))
    assert run(swept, noise, good).comparison == result.comparison
    with pytest.raises(InputError, match="claim"):
        run(swept, good.assign(claim=np.nan))


def test_amounts_that_are_larger_on_positives_are_judged():
    amount = np.random.default_rng(0).lognormal(5 + 1.2 * GOOD.label)
    policy = STRICT | {"costs": {"false_positive": 50, "false_negative": "amount"}}
    result = run(policy, GOOD.assign(amount=amount), WORSE.assign(amount=amount))
    assert (result.verdict, result.findings) == ("promote", ())


def test_forecasts_that_decide_alike_for_no_good_reason_are_held():
    rng = np.random.default_rng(0)
    truth = rng.lognormal(7, 0.4, 2000)
    rows = pd.DataFrame({"label": truth, "score": rng.normal(truth, 12)})
    policy = {"kind": "regression", "tolerance": 10, "costs": {"under": 1, "over": 3}}
    zeroed = rows.assign(score=rows.score.where(rows.score >= truth - 10, 0))
    for pair in ((rows.assign(score=1e9), rows.assign(score=truth + 11)), (zeroed, rows)):
        result = run(policy, *pair)
        assert result.rivals[0].alike
        assert (result.verdict, "uninformative" in held(result)) == ("inconclusive", True)


@pytest.mark.parametrize("is_better_there", [False, True])
def test_labels_only_where_the_champion_alarmed_hold_a_model_that_alarms_on_all_else(
    is_better_there, tmp_path
):
    alarms = GOOD.score >= 0.1
    GOOD[alarms][["id", "label"]].to_csv(tmp_path / "labels.csv", index=False)
    score = simulated(3.2).score if is_better_there else GOOD.score
    challenger = GOOD.assign(score=score.where(alarms, 0.99))
    policy = POLICY | {"labels": str(tmp_path / "labels.csv"), "calibration": "none"}
    result = run(policy, challenger.drop(columns="label"), GOOD.drop(columns="label"))
    assert result.verdict != "promote"
    assert "unlabelled_disagreements" in held(result)


def test_labels_for_a_random_part_are_enough(tmp_path):
    GOOD.sample(frac=0.6, random_state=0)[["id", "label"]].to_csv(tmp_path / "labels.csv")
    policy = STRICT | {"labels": str(tmp_path / "labels.csv")}
    result = run(policy, GOOD.drop(columns="label"), WORSE.drop(columns="label"))
    assert (result.verdict, result.findings) == ("promote", ())


@pytest.mark.parametrize("slip", [None, "dates only", "ends early"])
def test_a_table_of_events_must_have_their_times_and_cover_the_rows(slip, tmp_path):
    rows = fleet(2.5, entities=30, hours=600)
    events = rows[rows.label & ~rows.label.shift(fill_value=False)][["e", "t"]]
    events = events.assign(start=events.t, end=events.t + pd.Timedelta("9h")).drop(columns="t")
    if slip == "dates only":
        events = events.assign(start=events.start.dt.floor("D"), end=events.start.dt.floor("D"))
    elif slip == "ends early":
        events = events[events.end < "2026-01-11"]
    events.drop_duplicates().to_csv(tmp_path / "events.csv", index=False)
    keys = {"kind": "events", "columns": {"entity": "e", "time": "t"}}
    policy = STRICT | keys | {"events": {"table": str(tmp_path / "events.csv")}}
    found = held(run(policy, rows.drop(columns="label")))
    assert ("incomplete_events" in found) == (slip is not None)


def test_labels_that_fit_no_models_test_rows_are_held():
    label = GOOD.label.where(GOOD.split != "test", GOOD.label.to_numpy()[::-1])
    assert "no_signal" in held(run(STRICT, WORSE.assign(label=label), GOOD.assign(label=label)))


def with_status(rows, of_positives, of_negatives):
    """The rows, with a status that is "returned" for these shares of each class."""
    share = np.where(rows.label, of_positives, of_negatives)
    is_returned = np.random.default_rng(2).random(len(rows)) < share
    return rows.assign(status=np.where(is_returned, "returned", "kept"))


@pytest.mark.parametrize("shares", [(1, 0.01), (0.3, 0)])
def test_a_segment_that_is_only_known_afterwards_is_refused_and_never_advised(shares):
    rows = with_status(WORSE, *shares)
    with pytest.raises(InputError, match=r'costs_reveal_label.*"status"'):
        run(POLICY | {"threshold": {"by": "status"}}, rows)
    result = run(POLICY | {"gate": {"slices": ["status"]}}, rows)
    assert "threshold.by" not in result.model_dump_json().replace(result.reason, "")


def test_a_segment_that_nearly_reveals_the_label_is_held_and_one_that_informs_passes():
    policy = STRICT | {"threshold": {"by": "status"}}
    assert held(run(policy, with_status(GOOD, 0.95, 0.05))) == {"costs_reveal_label"}
    assert not held(run(policy, with_status(GOOD, 0.7, 0.3)))


def test_many_small_segments_do_not_seem_to_reveal_the_label():
    rows = GOOD.assign(shop=np.random.default_rng(0).integers(0, 2000, len(GOOD)))
    assert not held(run(STRICT | {"threshold": {"by": "shop"}}, rows))
