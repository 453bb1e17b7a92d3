import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

from opmetrics import Policy
from opmetrics.metrics.base_rate import labelled_rate
from opmetrics.monitoring.base_rate import read_recent
from opmetrics.tables.storage.locator import Locator
from tests.support.data import COSTS, simulated

ROWS = simulated(2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(rows, known=None, **keys):
    if known is not None:
        known.to_csv("labels.csv", index=False)
        keys["labels"] = "labels.csv"
    return read_recent(rows, Locator(Policy.model_validate({"costs": COSTS} | keys)))


def test_labels_are_joined_and_used_only_if_all_are_there():
    scores, labels = ROWS[["id", "score"]], ROWS[["id", "label"]][::-1]
    assert read(scores, labels).labelled.base_rate == pytest.approx(ROWS["label"].mean())
    for count in (0, 100):
        some = read(scores, labels[:count])
        assert (some.labelled, some.rows, some.rows_with_label) == (None, 6000, count)


def test_rows_that_the_table_of_labels_cannot_be_about_keep_their_own():
    no_ids = read(ROWS[["score", "label"]], ROWS[["id"]].assign(label=1))
    batched = read(ROWS, labels="labels/{batch}.csv")
    rates = [each.labelled.base_rate for each in (no_ids, batched)]
    assert rates == pytest.approx([ROWS["label"].mean()] * 2)


def test_a_stated_chance_gives_the_weighted_rate_at_its_effective_size():
    rows = ROWS.assign(chance=np.where(ROWS["score"] > 0.1, 0.9, 0.1))
    picked = rows[np.random.default_rng(4).random(6000) < rows["chance"]]
    known = picked[["id", "label", "chance"]]
    recent = read(rows[["id", "score"]], known, labelling={"probability": "chance"})
    weight = 1 / picked["chance"]
    rate, size = np.average(picked["label"], weights=weight), weight.sum() ** 2 / (weight**2).sum()
    found = labelled_rate(recent.labelled)
    assert (found.value, recent.scores.total) == pytest.approx((rate, 6000))
    assert found.lower == pytest.approx(beta.ppf(0.005, rate * size, (1 - rate) * size + 1))


def test_the_labels_of_young_rows_are_left_out():
    is_young = ROWS["id"] >= 2000
    time = pd.Timestamp.now("UTC") - pd.to_timedelta(np.where(is_young, 1, 40), "D")
    rows = ROWS.assign(t=time, label=ROWS["label"].mask(is_young, 0))
    keys = {"columns": {"time": "t"}, "labelling": {"mature_after": "30d"}}
    recent = read(rows, **keys)
    assert (recent.labelled.base_rate, recent.rows) == (ROWS["label"][:2000].mean(), 2000)
    only_young = read(rows[is_young], **keys)
    assert (only_young.labelled, only_young.rows) == (None, 4000)
