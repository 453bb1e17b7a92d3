"""Simulated pairs of models whose true costs are known, for each way of pricing a unit.

A classifier's score is `z + separation * label - cut` with z standard normal, so its recall and
FPR at threshold 0 are known exactly. The two models' z correlate at 0.9, as after a retrain.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import ndtr

from opmetrics.metrics.arrays import Floats

RATE, MISS = 0.02, 50.0
"""The deployed base rate, and a miss in false alarms."""
SEPARATION = 3.0
MARGIN = 0.05

CHALLENGERS = {"noisier": 1.0501, "riskier": 1.0501, "worse": 1.25, "equal": 1.0, "cheaper": 0.8}
"""True cost over the champion's. The first two are just too costly: one is worse all round, and
one is a better model that saves cheap errors at the price of dear ones."""

_SHARED = 0.9
_ENTITY_SHARE = 0.3  # of the variance of z


@dataclass(frozen=True)
class Sample:
    """One test set. Losses are per row of the table, weighted to add up to a cost per row."""

    policy: dict[str, Any]
    challenger: pd.DataFrame
    champion: pd.DataFrame
    losses: tuple[Floats, Floats]
    unit: Any = field(default=None)
    """Each row's entity, if the rows have one."""


def best_cut(separation: float) -> float:
    return float(separation / 2 + np.log((1 - RATE) / (RATE * MISS)) / separation)


def true_cost(separation: float, cut: float) -> float:
    return float((1 - RATE) * ndtr(-cut) + RATE * MISS * ndtr(cut - separation))


@cache
def classifier(name: str, factor: float) -> tuple[float, float]:
    """The separation and cut of a challenger that costs `factor` times the champion."""
    target = factor * true_cost(SEPARATION, best_cut(SEPARATION))
    if name == "riskier":
        better = SEPARATION + 0.5
        return better, brentq(lambda cut: true_cost(better, cut) - target, best_cut(better), 9)
    separation = brentq(lambda d: true_cost(d, best_cut(d)) - target, 0.5, 9)
    return separation, best_cut(separation)


def correlated_noise(rng: np.random.Generator, size: int) -> Floats:
    shared, own = rng.normal(size=size), rng.normal(size=(2, size))
    return np.asarray(np.sqrt(_SHARED) * shared + np.sqrt(1 - _SHARED) * own)


def rows(
    rng: np.random.Generator,
    positives: int,
    challenger: str,
    *,
    weight_spread: float = 0,
    cost_spread: float = 0,
    entities: int = 0,
    harmed_share: float = 1,
    elsewhere: float = 0.9,
) -> Sample:
    """Ten negatives for each positive, and at least 2,000. The spreads are log-normal sigmas."""
    label = np.arange(positives + max(2000, 10 * positives)) < positives
    size, z = len(label), correlated_noise(rng, len(label))
    table = pd.DataFrame({"label": label, "w": rng.lognormal(0, weight_spread, size)})
    table["miss"] = MISS * rng.lognormal(-(cost_spread**2) / 2, cost_spread, size)
    columns, affected = {"weight": "w"} if weight_spread else {}, np.ones(size, dtype=bool)
    if entities:
        table["entity"] = entity = rng.permutation(size) % entities
        z = (
            np.sqrt(1 - _ENTITY_SHARE) * z
            + np.sqrt(_ENTITY_SHARE) * correlated_noise(rng, entities)[:, entity]
        )
        columns["entity"], affected = "entity", (rng.random(entities) < harmed_share)[entity]
    old = z[1] + SEPARATION * label - best_cut(SEPARATION)
    factor = CHALLENGERS[challenger]
    if harmed_share < 1 and factor > 1:  # it is cheaper elsewhere, and loses it all on a few
        gain = classifier("cheaper", elsewhere)
        loss = classifier(challenger, (factor - elsewhere * (1 - harmed_share)) / harmed_share)
        separation, cut = np.where(affected, np.c_[list(loss)], np.c_[list(gain)])
    else:
        separation, cut = np.c_[list(classifier(challenger, factor))]
    new = z[0] + separation * label - cut

    share = np.where(label, RATE / table.w[label].sum(), (1 - RATE) / table.w[~label].sum())
    stake = np.where(label, table.miss, 1) * table.w.to_numpy() * share
    policy = {
        "costs": {"false_positive": 1, "false_negative": "miss" if cost_spread else MISS},
        "base_rate": RATE,
        "columns": columns,
        "score_type": "score",
        "calibration": "none",
        "threshold": {"value": 0},
    }
    # Scores in steps of a quarter decide the same, and make each evaluation quicker.
    ours, theirs = (table.assign(score=np.floor(4 * score) / 4) for score in (new, old))
    losses = stake * ((new >= 0) != label), stake * ((old >= 0) != label)
    return Sample(policy, ours, theirs, losses, table.get("entity"))


def events(rng: np.random.Generator, positives: int, challenger: str) -> Sample:
    """Streams of 40 entities, on which each row of `rows` is a burst of two and a quiet row."""
    slots = rows(rng, positives, challenger, entities=40)
    order = rng.permutation(len(slots.champion))

    def stream(table: pd.DataFrame) -> pd.DataFrame:
        table = table.iloc[order.repeat(3)].reset_index(drop=True)
        burst = np.arange(len(table)) % 3 < 2
        score = np.floor(table.score.clip(-1, 1)).where(burst, -9)
        return table.assign(
            time=table.groupby("entity").cumcount(), label=table.label & burst, score=score
        )

    # Deployment has RATE events for every 1 - RATE harmless bursts.
    observed = 3 * len(order) - 40
    period = observed / ((len(order) - positives) * RATE / (1 - RATE))
    policy = {key: value for key, value in slots.policy.items() if key != "base_rate"} | {
        "kind": "events",
        "columns": {"entity": "entity", "time": "time"},
        "events": {"rate": f"1 per {period}", "realert_after": 10},
    }
    return Sample(
        policy, stream(slots.challenger), stream(slots.champion), slots.losses, slots.unit
    )


def _band_cost(bias: float, spread: float) -> float:
    return float(ndtr((-1 - bias) / spread) + 10 * ndtr((bias - 1) / spread))


def regression(
    rng: np.random.Generator, positives: int, challenger: str, *, autocorrelation: float = 0
) -> Sample:
    """Normal errors against a band of 1; too high costs 10 and too low 1.

    `positives` is how many predictions of the champion are expected outside the band. With an
    `autocorrelation`, the rows are half an hour apart and each model's errors follow an AR(1).
    """
    bias, spread = -0.3, 0.5
    target = CHALLENGERS[challenger] * _band_cost(bias, spread)
    if challenger == "riskier":
        new = brentq(lambda b: _band_cost(b, 0.45) - target, -0.2, 1), 0.45
    else:
        new = bias, brentq(lambda s: _band_cost(bias, s) - target, 0.1, 2)
    size = round(positives / float(ndtr((-1 - bias) / spread) + ndtr((bias - 1) / spread)))
    truth, z = rng.normal(0, 5, size), correlated_noise(rng, size)
    if autocorrelation:
        shocks = np.column_stack([z[:, 0], z[:, 1:] * np.sqrt(1 - autocorrelation**2)])
        z = lfilter([1], [1, -autocorrelation], shocks)
    errors = new[0] + new[1] * z[0], bias + spread * z[1]
    ours, theirs = (pd.DataFrame({"label": truth, "score": truth + error}) for error in errors)
    policy: dict[str, Any] = {
        "kind": "regression",
        "tolerance": 1,
        "costs": {"under": 1, "over": 10},
    }
    if autocorrelation:
        time = pd.date_range("2026-01-01", periods=size, freq="30min")
        ours, theirs = ours.assign(time=time), theirs.assign(time=time)
        policy["columns"] = {"time": "time"}
    first, second = ((1.0 * (error < -1) + 10 * (error > 1)) / size for error in errors)
    return Sample(policy, ours, theirs, (first, second))


World = Callable[[np.random.Generator, int, str], Sample]

WORLDS: dict[str, World] = {
    "rows": rows,
    "weights": partial(rows, weight_spread=1),
    "per-row costs": partial(rows, cost_spread=1),
    "entities": partial(rows, entities=30),
    "events": events,
    "regression": regression,
    "autocorrelated errors": partial(regression, autocorrelation=0.96),
}
HARD_WORLDS: dict[str, World] = {
    "autocorrelation of 0.99": partial(regression, autocorrelation=0.99),
    "heavy-tailed costs": partial(rows, cost_spread=2.5),
    "harm on a tenth of 10 entities": partial(rows, entities=10, harmed_share=0.1),
    "harm on a tenth of 60 entities": partial(rows, entities=60, harmed_share=0.1),
    "great harm on a tenth of 10": partial(rows, entities=10, harmed_share=0.1, elsewhere=0.6),
    "great harm on a tenth of 60": partial(rows, entities=60, harmed_share=0.1, elsewhere=0.6),
}
"""Where the bound is expected to be strained."""
