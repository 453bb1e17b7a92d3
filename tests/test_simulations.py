"""The benchmarks' simulations, seeded and brief. Each limit allows for their simulation error."""

import numpy as np
import pytest

from benchmarks import gate, labels, replays, safeguards, segments, thresholds
from benchmarks.mistakes import LOOK_ALIKES, MISTAKES, ORDINARY
from benchmarks.worlds import HARD_WORLDS, WORLDS
from benchmarks.worlds.sample import CHALLENGERS
from opmetrics import evaluate

pytestmark = pytest.mark.server  # they need none, but take too long to be among the quick tests


@pytest.mark.parametrize("world", [*WORLDS, "harm on a tenth of 60 entities"])
def test_each_world_has_the_costs_that_it_claims(world):
    rng, make = np.random.default_rng(0), (WORLDS | HARD_WORLDS)[world]
    samples = [make(rng, 2000, "riskier") for _ in range(12)]
    ours, theirs = np.sum([[loss.sum() for loss in sample.losses] for sample in samples], axis=0)
    assert ours / theirs == pytest.approx(CHALLENGERS["riskier"], abs=0.05)
    first = samples[0]
    result = evaluate(first.policy, first.challenger, first.champion, validate=False)
    found = result.challenger.metrics["cost_per_row"] / result.champion.metrics["cost_per_row"]
    assert found == pytest.approx(first.losses[0].sum() / first.losses[1].sum())


@pytest.mark.parametrize("world", WORLDS)
def test_a_too_costly_challenger_is_seldom_promoted_and_a_cheaper_one_ships(world):
    risky = gate.promotions(world, 100, "riskier", trials=20, bootstrap=False)
    assert risky["opmetrics"] <= 3 / 20 < risky["cost"]
    positives = 8000 if "autocorrelated" in world else 2000  # bursts hold fewer independent errors
    cheaper = gate.promotions(world, positives, "cheaper", trials=3, bootstrap=False)
    assert cheaper["opmetrics"] >= 2 / 3


def test_the_bootstrap_passes_a_clear_gain_and_no_loss():
    shares = [gate.promotions("rows", 2000, each, 1)["bootstrap"] for each in ("cheaper", "worse")]
    assert shares == [1, 0]


def test_segments_pay_where_sites_differ_and_cost_little_where_they_do_not():
    assert segments.cost_ratio("Alike, with noise that persists", 50, trials=4) < 1.03
    assert segments.cost_ratio("Readings differ by 2 sd", 250, trials=1) < 0.6


@pytest.mark.parametrize("mistake", MISTAKES)
def test_under_strict_a_mistake_is_held(mistake):
    assert safeguards.outcomes(mistake, 2, ("strict",))["held strict"] == 2


@pytest.mark.parametrize("case", [*ORDINARY, *LOOK_ALIKES])
def test_honest_tables_are_not_held(case):
    setting = "strict" if case in ORDINARY else "default"
    assert safeguards.outcomes(case, 2, (setting,))[f"held {setting}"] == 0


def test_the_default_threshold_is_close_to_the_best():
    assert thresholds.excess_costs("resampled", 100, trials=10, peers=False)["opmetrics"] < 0.03


@pytest.mark.parametrize("world", thresholds.BUDGETS)
def test_a_confident_budget_holds_on_fresh_rows(world):
    breaches = [
        thresholds.budget_breaches(world, confidence, trials=20) for confidence in (0.95, None)
    ]
    assert breaches[0] <= 3 / 20 < breaches[1]


@pytest.mark.parametrize("labelled", [True, False])
def test_the_watch_fires_on_a_moved_rate_and_not_on_drift_or_nothing(labelled):
    moved = {
        change: thresholds.watch_findings(change, 30, labelled=labelled)["moved"]
        for change in ("nothing changed", "all scores rose by 0.3 sd", "the rate tripled")
    }
    assert list(moved.values()) == [0, 0, 1]


def test_requested_labels_ship_a_cheaper_model_that_random_ones_cannot():
    shipped = [labels.shipped("cheaper", 4, fitted=False, requested=r) for r in (False, True)]
    assert shipped[0] == 0 < 0.5 <= shipped[1]


def test_under_drift_the_estimate_costs_less_than_waiting_for_proof():
    paid = replays.paid(replays.simulated(0, ageing=0.03, decay=0))
    assert paid["ship"] < 1.05 < paid["keep"] < paid["never"]
