"""Honest tables with the oddities that real ones have. No safeguard may stop them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from tests.verdict.safeguards.test_mistakes import GOOD, STRICT, WORSE, held, run


@pytest.mark.parametrize(("copies", "codes"), [(55, set()), (600, {"repeated_rows"})])
def test_up_to_one_row_in_a_hundred_may_be_a_duplicate(copies, codes):
    rows = GOOD[["label", "score"]]
    twice = pd.concat([rows, rows[rows.label == 1].head(copies)])
    assert held(run(STRICT, twice)) == codes


def nine_classes(change):
    """A policy and a table of nine classes, whose logits `change` may alter in place."""
    rng, names = np.random.default_rng(0), [*"abcdefghi"]
    label = rng.choice(9, 3000, p=[0.02, *[0.1225] * 8])
    logits = rng.normal(size=(3000, 9)) + 2 * np.eye(9)[label]
    change(logits, label)
    policy = {
        "kind": "actions",
        "costs": {f"do {a}": {b: int(a != b) for b in names} for a in names},
        "columns": {"scores": {name: name for name in names}},
        "safeguards": {"strict": True},
    }
    rows = pd.DataFrame(softmax(logits, axis=1), columns=names)
    return policy, rows.assign(label=np.array(names)[label])


def test_the_first_class_may_never_be_predicted():
    def never(logits, label):
        logits[:, 0] = -np.inf

    policy, rows = nine_classes(never)
    assert rows.a.nunique() == 1
    assert not held(run(policy, rows, nine_classes(lambda *_: None)[1]))


def test_a_rare_class_that_was_not_learned_is_no_swap_of_columns():
    def mistaken_for_b(logits, label):
        logits[label == 0, :2] += [-4, 2.5]

    policy, rows = nine_classes(mistaken_for_b)
    pair = rows[rows.label < "c"]
    assert roc_auc_score(pair.label == "a", pair.a / pair.b) < 0.15
    assert not held(run(policy, rows))


@pytest.mark.parametrize("order", [[1, 0, 2], [1, 2, 0]])
def test_columns_in_another_order_are_still_held(order):
    def reordered(logits, label):
        logits[:, :3] = logits[:, order]

    assert held(run(*nine_classes(reordered))) == {"inverted_scores"}


def test_two_forests_may_both_give_many_zeros():
    rng = np.random.default_rng(11)
    is_zero = rng.random(len(GOOD)) < 0.22
    one = GOOD.assign(score=GOOD.score.mask(is_zero, 0))
    # The other has zeros on fewer positives, so that by itself it does not look filled in.
    is_spared = (GOOD.label == 1) & (rng.random(len(GOOD)) < 0.6)
    other = WORSE.assign(score=WORSE.score.mask(is_zero & ~is_spared, 0))
    assert not held(run(STRICT, one, other))
    assert held(run(STRICT, one, WORSE)) == {"no_signal"}


def test_one_half_of_a_small_table_may_be_weak_by_chance():
    rng = np.random.default_rng(3)
    label, is_test = np.arange(374) % 4 == 0, np.arange(374) < 187
    score = rng.normal(size=374) + label * np.where(is_test, 0.7, 0.2)
    split = np.where(is_test, "test", "calibration")
    rows = pd.DataFrame({"label": label, "score": 1 / (1 + np.exp(-score)), "split": split})
    weak, strong = (roc_auc_score(label[at], score[at]) for at in (~is_test, is_test))
    assert weak < 0.6 < weak + 0.1 < strong
    assert not held(run(STRICT, rows))
