import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from opmetrics import InputError, request_labels, watch
from opmetrics.operations.current import Current
from tests.support.data import simulated


@pytest.fixture
def watched(project):
    project.set(calibration="auto", watch={"recent": "recent-v{version}.csv"})
    project.promote(1, 2)
    return project


def observe(project, rate, *, labels=1.0, shift=0.0):
    """Score rows as version 1 does, of which the share `labels` have a label."""
    rng = np.random.default_rng(0)
    label = np.arange(20_000) % 100 < rate * 100
    score = expit(2 * rng.normal(2 * label + shift) - 2 + np.log(1 / 9))
    known = np.where(rng.random(20_000) < labels, label, np.nan)
    pd.DataFrame({"score": score, "label": known}).to_csv(project.folder / "recent-v1.csv")
    return watch(project.path)


def test_a_measured_rate_stays_in_force_until_the_policys_own_changes(watched):
    assert observe(watched, 0.1).reading.finding == "steady"
    before = watched.live
    found = observe(watched, 0.3)
    assert (found.reading.estimate, found.result.action) == (0.3, "rethresholded")
    assert watched.live[1] < before[1] / 2
    assert observe(watched, 0.3).result is None

    watched.promote(2, 3)
    watched.price_miss(19)
    watched.rethreshold()
    watched.set(base_rate=0.05)
    watched.rethreshold()
    rates = [record.inputs.settings["base_rate"] for record in watched.history()]
    assert rates == [None, 0.3, 0.3, 0.3, 0.05]


def test_without_all_labels_a_moved_rate_is_applied_only_on_opt_in(watched):
    before = watched.live
    found = observe(watched, 0.3, labels=0.5)
    assert (found.reading.finding, found.reading.labelled) == ("moved", False)
    assert found.reading.lower < 0.3 < found.reading.upper
    assert found.result.challenger.threshold < before[1]
    assert (found.result.action, watched.live, len(watched.runs())) == ("none", before, 1)
    watched.set(watch={"recent": "recent-v{version}.csv", "apply_unlabelled": True})
    assert observe(watched, 0.3, labels=0).result.action == "rethresholded"
    assert watched.live[1] == found.result.challenger.threshold


def test_the_growth_of_a_site_that_scores_high_is_no_rise_in_the_rate(project):
    def on_two_sites(rows, share):
        is_high = np.random.default_rng(7).random(len(rows)) < share
        score = expit(logit(rows.score) + 3 * is_high)
        return rows.assign(site=np.where(is_high, "high", "usual"), score=score)

    watching = {"recent": "recent.parquet", "apply_unlabelled": True}
    project.set(calibration="auto", threshold={"by": "site"}, watch=watching)
    project.promote(1, on_two_sites(simulated(2, 40_000, 0.02), 0.02))
    recent = on_two_sites(simulated(2, 40_000, 0.02, noise_seed=1), 0.1)
    for columns, finding in ((["score", "site"], "steady"), (["score"], "unknown")):
        recent[columns].to_parquet("recent.parquet")
        found = watch(project.path)
        assert (found.reading.finding, found.result) == (finding, None)
    assert '"site"' in found.reading.message


def test_labels_are_requested_at_the_measured_rate(watched):
    observe(watched, 0.3)
    new, old = (
        rows.assign(label=rows.label.where(rows.split == "calibration"))
        for rows in (simulated(2, noise_seed=1), simulated(2))
    )
    measured = request_labels(watched.path, new, old, budget=300)
    watched.set(base_rate=0.3)
    pd.testing.assert_frame_equal(measured, request_labels(watched.path, new, old, budget=300))


def test_a_rate_that_moved_by_less_than_the_trigger_is_said_to_have_moved(watched):
    reading = observe(watched, 0.12).reading
    assert reading.finding == "steady" and "has moved, by less" in reading.message


def test_the_champions_table_is_read_once(watched, monkeypatch):
    loads, load_champion = [], Current.load_champion
    monkeypatch.setattr(Current, "load_champion", lambda at: loads.append(at) or load_champion(at))
    assert (observe(watched, 0.3).result.action, len(loads)) == ("rethresholded", 1)


def test_score_drift_is_reported_and_not_acted_on(watched):
    watched.set(watch={"recent": "recent-v{version}.csv", "apply_unlabelled": True})
    found = observe(watched, 0.1, labels=0, shift=0.6)
    assert (found.reading.finding, found.result, len(watched.history())) == ("drift", None, 1)


def test_a_rolled_back_rate_is_not_applied_again(watched):
    before = watched.live
    observe(watched, 0.3)
    watched.rollback()
    assert (observe(watched, 0.3).result, watched.live) == (None, before)


def test_unreadable_recent_rows_fail_the_watch_but_not_the_cost_change(watched):
    watched.price_miss(39)
    watched.set(watch={"recent": "nowhere.csv"})
    with pytest.raises(InputError, match="no such file"):
        watch(watched.path)
    assert watched.history()[-1].action == "rethresholded"
