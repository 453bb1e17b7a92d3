"""`gate.rows: all`, under which a small table is not halved."""

import numpy as np
import pytest

from opmetrics import evaluate
from tests.support.data import simulated

POLICY = {"costs": {"false_positive": 1, "false_negative": 9}}
ALL = POLICY | {"gate": {"rows": "all"}}
NEW, OLD = (simulated(s, 1000, noise_seed=1).drop(columns="split") for s in (2.2, 2))


def test_it_equals_fitting_and_judging_on_copies_of_the_table():
    def twice(rows):
        copies = rows.loc[rows.index.repeat(2)].assign(id=range(2000))
        return copies.assign(split=["calibration", "test"] * 1000)

    result = evaluate(ALL, NEW, OLD, validate=False)
    copied = evaluate(POLICY, twice(NEW), twice(OLD), validate=False)
    assert (result.data.test_rows, result.verdict) == (1000, "promote")
    assert result.challenger.threshold == pytest.approx(copied.challenger.threshold)
    assert result.comparison.upper == pytest.approx(copied.comparison.upper)
    assert any("too low" in warning for warning in result.warnings)


def test_a_verdict_that_lacks_rows_names_it_only_where_it_applies():
    halved = evaluate(POLICY, NEW, OLD, validate=False)
    assert halved.verdict == "inconclusive" and "gate.rows: all" in halved.reason
    swept = evaluate(
        POLICY | {"threshold": {"rule": "sweep"}}, NEW[:300], OLD[:300], validate=False
    )
    assert swept.verdict == "inconclusive" and "gate.rows" not in swept.reason


@pytest.mark.parametrize(
    "keys",
    [
        {"threshold": {"rule": "sweep"}},
        {"threshold": {"min_recall": 0.5}},
        {"calibration": "isotonic"},
        {"columns": {"entity": "id2"}},
        {"costs": {"false_positive": 1, "false_negative": "id2"}},
    ],
)
def test_elsewhere_the_rows_are_halved_and_a_warning_says_why(keys):
    result = evaluate(ALL | keys, NEW.assign(id2=NEW.id + 1), validate=False)
    assert 400 < result.data.calibration_rows < 600
    assert any("gate.rows: all is not known" in warning for warning in result.warnings)


def test_slices_are_judged_and_a_threshold_for_each_is_tried_in_hindsight():
    def with_sites(rows):
        is_far = rows.id % 2 == 1
        odds = rows.score / (1 - rows.score) * np.where(is_far, 400, 1)
        return rows.assign(site=np.where(is_far, "far", "near"), score=odds / (1 + odds))

    policy = POLICY | {"gate": {"rows": "all", "slices": ["site"]}}
    result = evaluate(policy, with_sites(NEW), validate=False)
    remedy = result.exhibits.remedy
    assert "threshold.by: site" in remedy.step and remedy.in_hindsight
    assert remedy.cost_per_row < result.challenger.metrics["cost_per_row"]


def test_a_split_column_wins():
    assert evaluate(ALL, simulated(2, 1000), validate=False).data.test_rows == 500


def test_a_first_model_is_judged_on_halves(project):
    project.set(calibration=None, gate={"rows": "all"})
    assert project.promote(1, OLD).data.calibration_rows > 400
    assert project.promote(2, simulated(3, 1000).drop(columns="split")).data.test_rows == 1000
    project.price_miss(19)
    assert project.rethreshold().action == "rethresholded"
