"""A simulated result of each kind and verdict, for the tests of the views."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from opmetrics import evaluate
from tests.support.data import GRADING, fleet, graded, on_sites, simulated

PRICED = {
    "costs": {"false_positive": 50, "false_negative": 450},
    "cost_unit": "USD",
    "volume": "10000 per week",
}
STREAMS = PRICED | {"kind": "events", "columns": {"entity": "e", "time": "t"}}


def parts(separation, seed=0, rows=20_000):
    frame = simulated(separation, rows, rate=0.03, noise_seed=seed)
    return frame.assign(
        shift=np.array(["day", "evening", "night"])[frame.id % 3],
        value=100.0 + frame.id * 37 % 900,
        second=simulated(4, rows, rate=0.03, noise_seed=7).score,
    )


def forecasts(spread, bias=0.0, seed=0):
    truth = np.random.default_rng(0).uniform(0, 100, 3000)
    error = np.random.default_rng([1, seed]).normal(bias, spread, 3000) * (0.5 + truth / 100)
    return pd.DataFrame({"label": truth, "score": truth + error})


CASES = {
    "promote": lambda: (PRICED | {"gate": {"slices": ["shift"]}}, parts(3), parts(2, 1)),
    "block": lambda: (PRICED | {"base_rate": 0.01}, parts(1.5), parts(2.5, 1)),
    "inconclusive": lambda: (PRICED, parts(2.5), parts(2.5, 1)),
    "alone": lambda: (PRICED | {"score_type": "score"}, parts(2), None),
    "alike": lambda: (PRICED | {"safeguards": {"accept": "same_scores"}}, parts(2), parts(2)),
    "row costs": lambda: (
        PRICED | {"costs": {"false_positive": 50, "false_negative": "value"}, "base_rate": 0.02},
        parts(2.5),
        parts(2.3, 1),
    ),
    "cascade": lambda: (
        PRICED | {"columns": {"second_score": "second"}, "cascade": {"escalation_cost": 3}},
        parts(2.5),
        parts(1.5, 1),
    ),
    "events": lambda: (
        STREAMS | {"events": {"persistence": "2/3", "rate": "1 per 30d"}},
        fleet(2.5, hours=400),
        fleet(1.5, hours=400),
    ),
    "segments": lambda: (
        PRICED | {"threshold": {"by": "site"}},
        *(on_sites(rows, [-3, 0, 3]) for rows in (parts(2.5), parts(2, 1))),
    ),
    "actions": lambda: (
        PRICED | GRADING | {"capacity": {"review": "150 per day"}},
        graded(2),
        graded(2.5, noise_seed=1),
    ),
    "regression": lambda: (
        PRICED | {"kind": "regression", "tolerance": 5, "costs": {"under": 40, "over": 100}},
        forecasts(3, bias=-2),
        forecasts(3, bias=1, seed=1),
    ),
}


@cache
def result_of(case):
    return evaluate(*CASES[case](), validate=False)


KINDS = {
    "classification": (PRICED, lambda seed, good: parts(3 if good else 2, seed)),
    "actions": (PRICED | GRADING, lambda seed, good: graded(2.5 if good else 1.5, noise_seed=seed)),
    "events": (STREAMS, lambda seed, good: streams(2.5 if good else 1.5, seed)),
    "regression": (
        PRICED | {"kind": "regression", "tolerance": 5, "costs": {"under": 40, "over": 100}},
        lambda seed, good: forecasts(3 if good else 4, seed=seed),
    ),
}


def streams(separation, seed):
    rows = fleet(separation, hours=400)
    noise = np.random.default_rng([3, seed]).normal(size=len(rows))
    return rows.assign(score=expit(noise + separation * rows.label))


@cache
def judged(kind, verdict):
    """A better, a worse or an equal challenger. No margin lets the equal one through."""
    policy, model = KINDS[kind]
    pair = model(0, verdict == "promote"), model(1, verdict == "block")
    return evaluate(policy | {"gate": {"margin": 0}}, *pair, validate=False)
