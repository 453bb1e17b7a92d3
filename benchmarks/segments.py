"""What a threshold for each segment saves: `uv run python -m benchmarks.segments [TRIALS]`."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, logit, ndtr

import opmetrics
from benchmarks.measuring import print_machine, print_table
from benchmarks.thresholds import COSTS, POLICY, RATE, SEPARATION, seeded

SITES = 40


@dataclass(frozen=True)
class Fleet:
    offsets: float = 0
    """The spread of the sites' readings, in standard deviations of a reading."""
    rates: float = 0
    """The spread of the logits of their base rates."""
    is_learnt: bool = False
    """Whether the model's score already holds each site's base rate."""
    autocorrelation: float = 0


FLEETS = {
    "Alike": Fleet(),
    "Alike, with noise that persists": Fleet(autocorrelation=0.9),
    "Alike, with noise that outlasts 50 rows": Fleet(autocorrelation=0.98),
    "Readings differ by 1 sd": Fleet(offsets=1),
    "Readings differ by 2 sd": Fleet(offsets=2),
    "Base rates differ": Fleet(rates=1),
    "Base rates differ, and the model knows": Fleet(rates=1, is_learnt=True),
}


def cost_ratio(name: str, rows: int, trials: int) -> float:
    """The true cost with `threshold.by` over that with one threshold, from `rows` for each site."""
    rng, fleet, paid = seeded(name, rows), FLEETS[name], np.zeros(2)
    site, time = np.arange(SITES).repeat(rows), np.tile(np.arange(rows), SITES)
    for _ in range(trials):
        rate = expit(logit(RATE) + fleet.rates * rng.normal(size=SITES))
        level = fleet.offsets * rng.normal(size=SITES) + fleet.is_learnt * logit(rate) / SEPARATION
        shocks = rng.normal(size=len(site)) * np.sqrt(1 - fleet.autocorrelation**2)
        label = rng.random(len(site)) < rate[site]
        score = lfilter([1], [1, -fleet.autocorrelation], shocks) + SEPARATION * label + level[site]
        table = pd.DataFrame({"label": label, "score": score, "site": site, "time": time})
        test = table.drop_duplicates(["site", "label"]).assign(split="test", time=rows)
        both = pd.concat([table.assign(split="calibration"), test])
        policy = POLICY | {"score_type": "score", "columns": {"time": "time"}}
        own, one = (
            opmetrics.evaluate(policy | keys, both, validate=False).challenger.decision
            for keys in ({"threshold": {"by": "site"}}, {})
        )
        assert own.segments is not None
        common = np.inf if one.threshold is None else one.threshold
        cuts = np.array([own.segments.thresholds_of(range(SITES)), np.full(SITES, common)]) - level
        paid += ndtr(-cuts) @ (1 - rate) * COSTS.false_alarm
        paid += ndtr(cuts - SEPARATION) @ rate * COSTS.miss
    return float(paid[0] / paid[1])


def _rows(trials: int) -> Iterator[list[str]]:
    for name in FLEETS:
        yield [name, *(f"{cost_ratio(name, rows, trials):.3f}" for rows in (50, 250, 1000))]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 40
    print_machine()
    title = f"True cost over that of one threshold, on {SITES} sites, in {count} trials"
    print_table(title, ["Calibration rows of each site:", "50", "250", "1,000"], _rows(count))
