"""Simulated pairs of models whose true costs are known, for each way of pricing a unit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.worlds.actions import actions
from benchmarks.worlds.alarms import events, rows, segments
from benchmarks.worlds.regression import per_unit, regression
from benchmarks.worlds.sample import Sample

World = Callable[[np.random.Generator, int, str], Sample]

WORLDS: dict[str, World] = {
    "rows": rows,
    "weights": partial(rows, weight_spread=1),
    "per-row costs": partial(rows, cost_spread=1),
    "entities": partial(rows, entities=30),
    "segments": segments,
    "actions": actions,
    "events": events,
    "per-event costs": partial(events, cost_spread=1),
    "regression": regression,
    "autocorrelated errors": partial(regression, autocorrelation=0.96),
    "per-unit costs": per_unit,
    "per-unit costs, heavy tails": partial(per_unit, degrees=3),
}
HARD_WORLDS: dict[str, World] = {
    "autocorrelation of 0.99": partial(regression, autocorrelation=0.99),
    "per-unit costs, infinite variance": partial(per_unit, degrees=1.5),
    "per-unit costs, rare blunders": partial(per_unit, blunders=0.001),
    "heavy-tailed costs": partial(rows, cost_spread=2.5),
    "harm on a tenth of 10 entities": partial(rows, entities=10, harmed_share=0.1),
    "harm on a tenth of 60 entities": partial(rows, entities=60, harmed_share=0.1),
    "great harm on a tenth of 10": partial(rows, entities=10, harmed_share=0.1, elsewhere=0.6),
    "great harm on a tenth of 60": partial(rows, entities=60, harmed_share=0.1, elsewhere=0.6),
}
"""Where the bound is expected to be strained."""
