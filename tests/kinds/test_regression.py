import numpy as np
import pytest

from opmetrics import InputError, Policy, evaluate
from opmetrics.kinds.lookup import kind_of
from opmetrics.tables.partitions import InMemory, Sample
from opmetrics.tables.rows import Rows
from tests.support.data import table
from tests.support.oracles import bounds

POLICY = {"kind": "regression", "costs": {"under": 40, "over": 100}, "tolerance": 10}


def run(rows, champion=None, **keys):
    return evaluate(POLICY | keys, rows, champion, validate=False)


@pytest.mark.parametrize(
    ("tolerance", "too_low", "too_high"),
    [(0.3, 2, 1), ("3%", 1, 1), ({"under": 5, "over": 0.2}, 0, 2), ("band", 1, 0)],
)
def test_bands_include_their_ends(tolerance, too_low, too_high):
    rows = table([10.3, 9.0, -103.0, 2.0], [10, 10, -100, 1], band=[0.3, 1, 2, 1])
    metrics = run(rows, tolerance=tolerance).challenger.metrics
    assert metrics["cost_total"] == 40 * too_low + 100 * too_high
    assert metrics["within_tolerance"] == 1 - (too_low + too_high) / 4
    errors = rows.score - rows.label
    expected = errors.abs().mean(), np.sqrt((errors**2).mean()), errors.mean()
    assert (metrics["mae"], metrics["rmse"], metrics["bias"]) == pytest.approx(expected)


def test_the_lower_mae_is_blocked_for_its_cost_and_the_diagnosis_names_the_region():
    truth = np.arange(1000.0)
    steady, sharp = table(truth + 8, truth), table(truth + 15 * (truth < 200), truth)
    result = run(sharp, steady)
    assert result.verdict == "block"
    assert [region.metrics["within_tolerance"] for region in result.challenger.regions] == [
        0,
        1,
        1,
        1,
        1,
    ]
    assert result.diagnosis[0].startswith("The challenger has the better MAE (3 against 8)")
    assert "label up to 199.8" in result.diagnosis[1] and "100% of the cost" in result.diagnosis[1]
    items = [(i, 0, 1, 100 * (i < 200), 0, 100) for i in range(1000)] + [(0, 1, 0, 0, 0, 0)]
    assert list(result.to_dict()["comparison"].values())[:3] == pytest.approx(bounds(items, 0))


def test_regions_by_value_and_by_edges_with_weights():
    rows = table([0, 20, 20], [0, 0, 0], mode=["idle", "run", "run"], load=[1, 5, 6], w=[1, 2, 3])
    for regions, expected in (
        ({"column": "mode"}, {"mode idle": 0, "mode run": 500}),
        ({"column": "load", "edges": [5]}, {"load up to 5": 200, "load above 5": 300}),
    ):
        found = run(rows, regions=regions, columns={"weight": "w"}).challenger.regions
        assert {region.name: region.metrics["cost_total"] for region in found} == expected


def test_having_no_model_is_the_cheapest_constant():
    truth = np.random.default_rng(0).gamma(2, 20, 200).round()
    test = Sample(InMemory({"m": Rows(np.zeros(200, bool), truth, truth=truth)}), "m")
    kind = kind_of(Policy.model_validate(POLICY), None)
    least = min(40 * (c < truth - 10).sum() + 100 * (c > truth + 10).sum() for c in range(-20, 200))
    assert kind.metrics(test, kind.no_model(test)[1])["cost_total"] == least


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tolerance": None}, "tolerance: is required"),
        ({"tolerance": -1}, "is negative"),
        ({"costs": {"under": 0, "over": 0}}, "nor both 0"),
        ({"costs": {"false_positive": 1, "false_negative": 1}}, "Give under and over"),
        ({"threshold": {"value": 0.5}}, "threshold: is for kind: classification or events"),
        ({"kind": "classification"}, "need kind: regression"),
    ],
)
def test_senseless_policies(keys, message):
    with pytest.raises(InputError, match=message):
        Policy.model_validate(POLICY | keys)
