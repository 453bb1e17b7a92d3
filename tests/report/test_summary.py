"""The first screen says what ships, why, and one next step, which works when it is followed."""

import math
import re

import pandas as pd
import pytest
from scipy.special import expit, logit

from opmetrics import evaluate
from opmetrics.report.opening import opening
from tests.support.data import fixed, on_sites, simulated
from tests.support.results import KINDS, PRICED, STREAMS, forecasts, judged, result_of, streams


def run(policy, *tables):
    return evaluate(policy, *tables, validate=False)


def figure(text):
    return float(text.replace(",", "").rstrip("%"))


def followed(policy, step):
    """The policy after a reader has made the changes that the step's own words name."""
    policy = {key: dict(v) if isinstance(v, dict) else v for key, v in policy.items()}
    for key, value in re.findall(r"`([\w.]+)(?:: (\S+))?`", step):
        section, _, name = key.rpartition(".")
        keys = policy.setdefault(section, {}) if section else policy
        keys.update({name: value}) if value else keys.pop(name)
    return policy


@pytest.mark.parametrize(
    ("verdict", "mark"), [("promote", "better"), ("block", "worse"), ("inconclusive", "uncertain")]
)
@pytest.mark.parametrize("kind", KINDS)
def test_the_cost_leads_beside_the_champions_and_there_is_a_step(kind, verdict, mark):
    result = judged(kind, verdict)
    said, costs = (
        opening(result),
        [m.metrics["cost_per_week"] for m in (result.challenger, result.champion)],
    )
    cost, *others = said.tiles
    assert (said.tone, cost.mark, len(others)) == (verdict, mark, 2)
    assert [figure(cost.value), figure(cost.other)] == pytest.approx(costs, rel=5e-3)
    difference = figure(re.search(r"costs (\S+) USD", said.why)[1])
    assert difference == pytest.approx(abs(costs[0] - costs[1]), rel=5e-3)
    assert "`" in said.next_step and "10,000 rows a week" in said.terms


def uncalibrated():
    sharp = simulated(3).assign(score=lambda rows: expit(logit(rows.score) / 4 + 1))
    return PRICED | {"calibration": "none"}, sharp, simulated(2)


@pytest.mark.parametrize(
    ("case", "key"),
    [
        (uncalibrated, "calibration: auto"),
        (lambda: (fixed(0.0) | PRICED, simulated(3), simulated(2)), "threshold.value"),
        (lambda: (fixed(0.01) | PRICED, simulated(2)), "threshold.value"),
        (lambda: (STREAMS, streams(1.5, 0), streams(2.5, 1)), "events.persistence: auto"),
        (
            lambda: (PRICED | {"gate": {"slices": ["site"]}}, on_sites(simulated(2.5), [-3, 0, 3])),
            "threshold.by: site",
        ),
    ],
)
def test_a_measured_remedy_gives_the_cost_that_the_step_states(case, key):
    policy, *tables = case()
    step = opening(run(policy, *tables)).next_step
    stated = figure(re.search(r"to (?:about )?(\S+) USD a week", step)[1])
    after = run(followed(policy, step), *tables).challenger.metrics["cost_per_week"]
    assert f"`{key}`" in step and after == pytest.approx(stated, rel=0.01)


def test_the_shift_that_the_step_names_ships_a_biased_regression():
    policy, ours, theirs = KINDS["regression"][0], forecasts(2, bias=5), forecasts(3, seed=1)
    shift = figure(
        re.search(r"subtract (\S+) from", opening(run(policy, ours, theirs)).next_step)[1]
    )
    assert run(policy, ours.assign(score=ours.score - shift), theirs).verdict == "promote"


def test_the_rows_that_the_step_asks_for_settle_the_verdict():
    pair = [simulated(2, 1000, noise_seed=seed).drop(columns=["id", "split"]) for seed in (1, 2)]
    step = opening(run(fixed(0.3), *pair)).next_step
    copies = math.ceil(
        1 + figure(re.search(r"(\S+) more positives", step)[1]) / pair[0].label.sum()
    )
    assert run(fixed(0.3), *(pd.concat([each] * copies) for each in pair)).verdict != "inconclusive"


@pytest.mark.parametrize("inverted", [0, 1])
def test_an_inverted_table_leads_and_its_figures_claim_nothing(inverted):
    pair = [simulated(3), simulated(2, noise_seed=1)]
    pair[inverted] = pair[inverted].assign(score=lambda rows: 1 - rows.score)
    said = opening(run(PRICED, *pair))
    assert "ranks positives below negatives" in said.why and "positive_label" in said.next_step
    assert {(tile.mark, tile.change) for tile in said.tiles} == {("in doubt", "")}
    assert said.references[0].endswith("safeguards.md#inverted_scores")


def test_a_broken_limit_leads_and_relaxing_its_key_ships_the_model():
    pair = simulated(3).assign(ms=230), simulated(2, noise_seed=1).assign(ms=70)
    policy = PRICED | {
        "columns": {"latency": "ms"},
        "latency": {"p95": "200ms", "p99": "1s", "unit": "ms"},
    }
    said = opening(run(policy, *pair))
    assert "230ms" in said.why and [tile.mark for tile in said.tiles] == [
        "",
        "",
        "",
        "over the limit",
    ]
    assert run(followed(policy, said.next_step), *pair).verdict == "promote"


def test_a_waiting_proposal_names_the_command_that_approves_it():
    waiting = {"action": "proposed", "needs_approval": True, "proposal": "0123456789", "alias": "a"}
    said = opening(result_of("promote").model_copy(update=waiting))
    assert said.tone == "waiting" and "approve POLICY --proposal 01234567 " in said.next_step


def test_false_alarms_per_entity_week_follow_a_stated_volume():
    rows = simulated(2).assign(e=lambda r: r.id % 100, t=pd.date_range("2026", periods=6000))
    policy = fixed(0.3, columns={"entity": "e", "time": "t"}, volume="70000 per week")
    found = run(policy, rows).challenger.metrics
    expected = found["fp"] / 3000 * 70_000 / 100
    assert found["false_alarms_per_entity_week"] == pytest.approx(expected)
