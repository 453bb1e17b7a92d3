"""What 1,000 labels decide: `uv run python -m benchmarks.labels [TRIALS]`."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

import opmetrics
from benchmarks.measuring import print_machine, print_table
from benchmarks.worlds.alarms import MISS, RATE, classifier, true_cost
from benchmarks.worlds.sample import CHALLENGERS, MARGIN, correlated_noise

TEST_ROWS, CALIBRATION_ROWS, BUDGET = 80_000, 20_000, 1_000


def trial(
    rng: np.random.Generator, challenger: str, *, fitted: bool, requested: bool
) -> tuple[opmetrics.Result, float]:
    """The verdict on one pair of the `rows` world, and their decisions' true ratio of costs."""
    size = TEST_ROWS + CALIBRATION_ROWS * fitted
    label, is_test = rng.random(size) < RATE, np.arange(size) < TEST_ROWS
    models = classifier(challenger, CHALLENGERS[challenger]), classifier("equal", 1.0)
    rows = pd.DataFrame({"id": np.arange(size), "label": np.where(is_test, np.nan, label)})
    rows["split"] = pd.Categorical.from_codes(is_test * 1, pd.Index(["calibration", "test"]))
    tables = [
        rows.assign(score=z + separation * label - cut)
        for z, (separation, cut) in zip(correlated_noise(rng, size), models, strict=True)
    ]
    policy: dict[str, Any] = {
        "costs": {"false_positive": 1, "false_negative": MISS},
        "score_type": "score",
    } | ({} if fitted else {"calibration": "none", "threshold": {"value": 0}})

    if requested:
        seed = int(rng.integers(2**32))
        picked = opmetrics.request_labels(policy, tables[0], tables[1], budget=BUDGET, seed=seed)
    else:
        ids = np.flatnonzero(rng.random(TEST_ROWS) < BUDGET / TEST_ROWS)
        picked = pd.DataFrame({"id": ids, "probability": BUDGET / TEST_ROWS})
    with tempfile.TemporaryDirectory() as folder:
        picked.assign(label=1.0 * label[picked.id]).to_parquet(
            path := Path(folder, "labels.parquet")
        )
        policy |= {"labels": str(path), "labelling": {"probability": "probability"}}
        result = opmetrics.evaluate(policy, *tables, validate=False)
    assert result.champion is not None
    ours, theirs = (
        true_cost(separation, cut + (model.threshold or 0))
        for model, (separation, cut) in zip(
            (result.challenger, result.champion), models, strict=True
        )
    )
    return result, ours / theirs


def shipped(challenger: str, trials: int, *, fitted: bool, requested: bool = True) -> float:
    """The share that is promoted. A too-costly one that fitting made cheap does not count."""
    rng = np.random.default_rng(crc32(f"{challenger}{fitted}{requested}".encode()))
    verdicts = list[bool]()
    while len(verdicts) < trials:
        result, ratio = trial(rng, challenger, fitted=fitted, requested=requested)
        if challenger == "cheaper" or ratio > 1 + MARGIN:
            verdicts.append(result.verdict == "promote")
    return float(np.mean(verdicts))


def _rows(trials: int) -> Iterator[list[str]]:
    for fitted in (False, True):
        shares = [
            shipped("cheaper", trials // 4, fitted=fitted, requested=False),
            shipped("cheaper", trials, fitted=fitted),
            shipped("noisier", trials, fitted=fitted),
        ]
        # Fitting would give the riskier model its best threshold, and make it the cheaper one.
        riskier = "" if fitted else f"{100 * shipped('riskier', trials, fitted=False):.1f}"
        yield ["Fitted" if fitted else "Fixed", *(f"{100 * s:.1f}" for s in shares), riskier]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    print_machine()
    header = ["Thresholds", "20% cheaper: random", "requested", "Too costly: worse", "riskier"]
    print_table(f"Promoted, % of {count} trials ({count // 4} for random)", header, _rows(count))
