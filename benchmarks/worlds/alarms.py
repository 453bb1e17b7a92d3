"""Classifiers and detectors.

A classifier's score is `z + separation * label - cut` with z standard normal, so its recall and
FPR at threshold 0 are known exactly.
"""

from functools import cache, partial
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

import opmetrics
from benchmarks.worlds.sample import CHALLENGERS, Sample, correlated_noise
from opmetrics.metrics.arrays import Floats

RATE, MISS = 0.02, 50.0
"""The deployed base rate, and a miss in false alarms."""
SEPARATION = 3.0

_ENTITY_SHARE = 0.3  # of the variance of z
_OFFSETS = np.array([-2, -1, 0, 1, 2.0])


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


def events(
    rng: np.random.Generator, positives: int, challenger: str, *, cost_spread: float = 0
) -> Sample:
    """Streams of 40 entities, on which each row of `rows` is a burst of two and a quiet row."""
    slots = rows(rng, positives, challenger, entities=40, cost_spread=cost_spread)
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
    policy: dict[str, Any] = {
        key: value for key, value in slots.policy.items() if key != "base_rate"
    } | {
        "kind": "events",
        "columns": {"entity": "entity", "time": "time"},
        "events": {"rate": f"1 per {period}", "realert_after": 10},
    }
    ours, theirs = stream(slots.challenger), stream(slots.champion)
    if cost_spread:  # each event's cost is in a table of the events
        starts, path = ours[::3].query("label"), f"{_folder().name}/{uuid4()}.parquet"
        starts.assign(start=starts.time, end=starts.time + 1).to_parquet(path)
        policy["events"] |= {"table": path}
        ours, theirs = (table[["entity", "time", "score"]] for table in (ours, theirs))
    return Sample(policy, ours, theirs, slots.losses, slots.unit)


@cache
def _folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


@cache
def _fitted_sites() -> tuple[dict[str, Any], pd.DataFrame, Floats]:
    """A policy, calibration rows, and the cut that they give each site once its offset is off."""
    rng, label = np.random.default_rng(0), np.arange(2500) < 500
    site = np.arange(len(label)) % len(_OFFSETS)
    score = rng.normal(SEPARATION * label) + _OFFSETS[site]
    table = pd.DataFrame({"label": label, "score": score, "site": site, "split": "calibration"})
    policy = {
        "costs": {"false_positive": 1, "false_negative": MISS},
        "base_rate": RATE,
        "score_type": "score",
        "calibration": "none",
        "threshold": {"rule": "sweep", "by": "site"},
    }
    both = pd.concat([table, table.assign(split="test")])
    found = opmetrics.evaluate(policy, both, validate=False).challenger.decision.segments
    assert found is not None
    return policy, table, found.thresholds_of(range(len(_OFFSETS))) - _OFFSETS


def segments(rng: np.random.Generator, positives: int, challenger: str) -> Sample:
    """Five sites that read differently. All trials share the calibration rows, and so the cuts."""
    policy, calibration, cuts = _fitted_sites()

    def excess(separation: float, shift: float) -> float:
        target = CHALLENGERS[challenger] * sum(true_cost(SEPARATION, cut) for cut in cuts)
        return sum(true_cost(separation, cut + shift) for cut in cuts) - target

    if challenger == "riskier":
        new = SEPARATION + 0.5, brentq(partial(excess, SEPARATION + 0.5), 0.3, 3)
    else:
        new = brentq(partial(excess, shift=0), 0.5, 9), 0
    label = np.arange(positives + max(2000, 10 * positives)) < positives
    site, tables, losses = rng.integers(0, len(cuts), len(label)), [], []
    stake = np.where(label, RATE * MISS / positives, (1 - RATE) / (~label).sum())
    models = new, (SEPARATION, 0)
    for z, (separation, shift) in zip(correlated_noise(rng, len(label)), models, strict=True):
        reading = z + separation * label - shift
        test = {"label": label, "score": reading + _OFFSETS[site], "site": site, "split": "test"}
        tables.append(pd.concat([calibration, pd.DataFrame(test)]))
        losses.append(stake * ((reading >= cuts[site]) != label))
    return Sample(policy, tables[0], tables[1], (losses[0], losses[1]))
