import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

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


@pytest.mark.parametrize("runaway", [1e110, -1e140])
@pytest.mark.parametrize("in_champion", [False, True])
def test_a_runaway_prediction_is_refused(runaway, in_champion):
    truth = np.arange(1000.0)
    tables = [table(np.r_[runaway, truth[1:]], truth), table(truth + 8, truth)]
    costs = {"under": "1 per unit", "over": "2 per unit"}
    with pytest.raises(InputError, match="runaway"):
        run(*(tables[::-1] if in_champion else tables), costs=costs, tolerance=0)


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
    assert "label up to 199.8" in result.diagnosis[1] and "100% of its cost" in result.diagnosis[1]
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


BY_SIZE = {"costs": {"under": "10 per unit", "over": "1/unit"}, "tolerance": None}


def forecasts(spread, seed, rows=2000, bias=0.0):
    truth = np.random.default_rng(0).uniform(0, 100, rows)
    return table(truth + np.random.default_rng(seed).normal(bias, spread, rows), truth)


def test_costs_per_unit_are_the_pinball_loss():
    rows = forecasts(5, 1).assign(w=np.arange(2000) % 3)
    metrics = run(rows, **BY_SIZE, columns={"weight": "w"}).challenger.metrics
    pinball = mean_pinball_loss(rows.label, rows.score, alpha=10 / 11, sample_weight=rows.w)
    assert metrics["cost_per_row"] == pytest.approx(11 * pinball)


def test_only_the_error_beyond_the_band_is_priced_and_one_side_may_keep_a_set_price():
    rows = table([0, 7, 9, 13, 90], [10] * 5)
    metrics = run(rows, costs={"under": "4 per unit", "over": 100}, tolerance=2).challenger.metrics
    assert metrics["cost_total"] == pytest.approx(4 * 8 + 4 * 1 + 0 + 100 + 100)


@pytest.mark.parametrize("worst_miss", [None, 5000])
def test_the_unseen_error_is_the_largest_loss_of_either_model(worst_miss):
    tables = forecasts(4, 1), forecasts(5, 2)
    errors = [(each.score - each.label).to_numpy() for each in tables]
    lost = [np.where(error < 0, -10 * error, error) for error in errors]
    most = max(np.max(lost), worst_miss or 0)
    rows = [(n, 0, 1, *pair, most) for n, pair in enumerate(zip(*lost, strict=True))]
    found = run(*tables, **BY_SIZE, gate={"worst_miss": worst_miss}).comparison
    assert (found.difference, found.lower, found.upper) == pytest.approx(bounds(rows, 0))


def test_errors_on_the_same_sides_are_not_alike_when_their_size_is_priced():
    small = forecasts(5, 1)
    large = small.assign(score=small.label + 3 * (small.score - small.label))
    assert run(large, small, **BY_SIZE).verdict == "block"
    promoted = run(small, large, **BY_SIZE)
    assert (promoted.verdict, promoted.findings) == ("promote", ())


def test_a_side_with_a_set_price_cannot_hide_huge_errors():
    rows, costs = forecasts(5, 1), {"under": "10 per unit", "over": 1}
    result = run(rows.assign(score=rows.score + 1000), rows, costs=costs, tolerance=None)
    assert result.verdict == "inconclusive"
    assert "uninformative" in [finding.code for finding in result.findings if finding.holds]


@pytest.mark.parametrize("keys", [{}, BY_SIZE, {"costs": {"under": "9 per unit", "over": 30}}])
def test_no_shift_on_a_fine_grid_beats_the_reported_one(keys):
    rows = forecasts(9, 1, rows=300, bias=-6)
    result, policy = run(rows, **keys), Policy.model_validate(POLICY | keys)
    width, metrics = 0 if policy.tolerance is None else 10, result.challenger.metrics

    def cost(shift):
        error, total = (rows.score - rows.label).to_numpy() + shift, 0
        for price, beyond in ((policy.costs.under, -error), (policy.costs.over, error)):
            beyond = beyond[beyond > width] - width
            total += price * len(beyond) if isinstance(price, float) else price.price * beyond.sum()
        return total

    reported = cost(metrics["best_shift"])
    assert reported <= min(map(cost, np.arange(-30, 30, 0.05))) * (1 + 1e-4)
    assert metrics["shift_saving"] == pytest.approx(1 - reported / cost(0))
    assert f"Adding {metrics['best_shift']:g} to every prediction" in result.diagnosis[-1]


def test_a_tolerance_that_was_meant_as_a_percentage_is_warned_of():
    [warning] = run(forecasts(2, 1), tolerance=0.03).warnings
    assert "For a share, write 3%" in warning
    assert run(forecasts(0.02, 1), tolerance=0.03).warnings == ()
