"""A kind that is written against the contract alone gets a verdict, and a report."""

import numpy as np
import pandas as pd
import pytest

from opmetrics import Decision, Policy, Result, evaluate, write_report
from opmetrics.kinds.base import Kind, Words
from opmetrics.kinds.core import FittedDecision, Losses
from opmetrics.kinds.lookup import KINDS
from opmetrics.metrics.unit_losses import Exposure
from opmetrics.results.catalog import cost_metrics
from opmetrics.tables.layout import Layout
from tests.support import oracles
from tests.support.partitioned import write_parts

ERROR_COSTS = np.array([1.0, 5.0, 40.0])


class GradeLayout(Layout):
    def roles(self):
        return super().roles() | {"label": "number"}


class Graded(Kind):
    """Parts have grade 0, 1 or 2. Stopping a sound one costs 1, and passing a flaw 5 or 40."""

    words = Words(strata=("sound parts", "scratches", "cracks"))
    layout = GradeLayout

    def fit(self, calibration):
        return FittedDecision(self.fixed_decision())

    def fixed_decision(self):
        return Decision(rule="fixed", threshold=0.5)

    def exposure(self, rows):
        grade = rows.truth.astype(int)
        return Exposure(grade, 3, ERROR_COSTS[grade])

    def losses(self, rows, exposure, decision):
        stopped = decision.decide(rows.score)
        return Losses(exposure.max_loss * (stopped != (rows.truth > 0)), stopped)

    def metrics(self, test, decision):
        total = test.sum(lambda rows: self.losses(rows, self.exposure(rows), decision).loss.sum())
        return cost_metrics(total, total / test.sum(len), self.policy)

    def no_model(self, test):
        return "pass every part", Decision(rule="fixed", alarm="never")


def parts(separation, cracks=0.03):
    rng = np.random.default_rng(0)
    grade = rng.choice(3, 4000, p=[0.9 - cracks, 0.1, cracks])
    reading = np.random.default_rng(separation).normal(separation * ((grade > 0) - 0.5))
    frame = {"id": range(4000), "label": grade, "score": 1 / (1 + np.exp(-reading))}
    return pd.DataFrame(frame).assign(line=lambda rows: rows.id % 2)


@pytest.fixture
def policy(monkeypatch):
    monkeypatch.setitem(KINDS, "graded", Graded)
    keys = {"costs": {"false_positive": 1, "false_negative": 2}, "calibration": "none"}
    keys |= {"threshold": {"value": 0.5}, "gate": {"slices": "line"}, "cost_unit": "USD"}
    return lambda **more: Policy.model_validate(keys | more).model_copy(update={"kind": "graded"})


def test_its_three_strata_get_the_bounds_of_the_formula(policy):
    tables = parts(4), parts(2)
    result = evaluate(policy(), *tables)
    grade = tables[0].label.to_numpy()
    lost = [ERROR_COSTS[grade] * ((t.score >= 0.5) != (grade > 0)) for t in tables]
    rows = zip(range(4000), grade, [1] * 4000, *lost, ERROR_COSTS[grade], strict=True)
    found = result.comparison
    assert (found.difference, found.lower, found.upper) == pytest.approx(oracles.bounds([*rows], 0))
    assert (result.kind, result.verdict) == ("graded", "promote")
    assert evaluate(policy(), *tables[::-1]).verdict == "block"


def test_each_stratum_needs_enough_rows(policy):
    result = evaluate(policy(), parts(4, cracks=0.002), parts(2, cracks=0.002), validate=False)
    assert result.verdict == "inconclusive" and "more cracks" in result.reason


def test_it_is_read_out_of_core_alike(policy, tmp_path):
    paths = [write_parts(parts(n), tmp_path / str(n), n) for n in (4, 2)]
    partitioned = evaluate(policy(scale={"partition_rows": 900}), *paths, validate=False)
    whole = evaluate(policy(), parts(4), parts(2), validate=False)
    assert partitioned.comparison.to_dict() == pytest.approx(whole.comparison.to_dict())


def test_its_stored_result_gives_a_report(policy, tmp_path):
    result = evaluate(policy(), parts(4), parts(2), validate=False)
    write_report(Result.from_json(result.to_json()), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "PROMOTE" in page and "Cost per row (USD)" in page
    assert "The costliest rows on which they disagree" in page and "cracks" in page
