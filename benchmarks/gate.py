"""How often each gate promotes: `uv run python -m benchmarks.gate [TRIALS [WORLD ...]]`."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from zlib import crc32

import numpy as np
from mlflow import validate_evaluation_results
from mlflow.models import EvaluationResult, MetricThreshold
from mlflow.models.evaluation.validation import ModelValidationFailedException

import opmetrics
from benchmarks.measuring import print_machine, print_table
from benchmarks.worlds import HARD_WORLDS, WORLDS
from benchmarks.worlds.sample import MARGIN, Sample
from opmetrics.results.catalog import METRICS

POSITIVES = (20, 100, 500, 2000)
PEERS = ("bootstrap", "cost", "f1", "auroc")

_RESAMPLES = 1000
_TASK_METRICS = {"regression": ("mae", "rmse"), "actions": ("macro_recall", "likeliest_accuracy")}
"""What stands in for F1 and AUROC."""


def mlflow_passes(ours: float | None, theirs: float | None, *, greater_is_better: bool) -> bool:
    """Whether MLflow's own gate finds the challenger no worse."""
    rule = {
        "metric": MetricThreshold(min_absolute_change=1e-12, greater_is_better=greater_is_better)
    }
    try:
        validate_evaluation_results(
            rule, *(EvaluationResult({"metric": m or 0}, {}) for m in (ours, theirs))
        )
    except ModelValidationFailedException:
        return False
    return True


def bootstrap_passes(sample: Sample, rng: np.random.Generator) -> bool:
    """Whether the 95th percentile over resampled units is within the margin."""
    excess = sample.losses[0] - (1 + MARGIN) * sample.losses[1]
    if sample.unit is not None:
        excess = np.bincount(sample.unit, excess).astype(np.float64)
    values, counts = np.unique(excess, return_counts=True)
    if len(values) == len(excess) > 100:
        totals = [rng.choice(excess, len(excess)).sum() for _ in range(_RESAMPLES)]
    else:  # the same, and far quicker where most units have equal losses
        totals = list(rng.multinomial(len(excess), counts / len(excess), _RESAMPLES) @ values)
    return bool(np.quantile(totals, 0.95) <= 0)


def promotions(
    world: str, positives: int, challenger: str, trials: int, *, bootstrap: bool = True
) -> dict[str, float]:
    """The share of trials in which each rule promotes."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    rng, passed = (
        np.random.default_rng(crc32(f"{world}{positives}{challenger}".encode())),
        Counter[str](),
    )
    for _ in range(trials):
        sample = (WORLDS | HARD_WORLDS)[world](rng, positives, challenger)
        result = opmetrics.evaluate(
            sample.policy, sample.challenger, sample.champion, validate=False
        )
        assert result.champion is not None
        ours, theirs = result.challenger.metrics, result.champion.metrics
        passed["opmetrics"] += result.verdict == "promote"
        passed["bootstrap"] += bootstrap and bootstrap_passes(sample, rng)
        allowed = (1 + MARGIN) * (theirs["cost_per_row"] or 0)
        passed["cost"] += mlflow_passes(ours["cost_per_row"], allowed, greater_is_better=False)
        for rule, key in zip(PEERS[2:], _TASK_METRICS.get(result.kind, PEERS[2:]), strict=True):
            is_gain = METRICS[key].better == "higher"
            passed[rule] += mlflow_passes(ours[key], theirs[key], greater_is_better=is_gain)
    return {rule: count / trials for rule, count in passed.items()}


def too_costly(trials: int, worlds: Iterable[str]) -> Iterator[list[str]]:
    for world in worlds:
        cells = [
            [promotions(world, n, c, trials) for c in ("noisier", "riskier")] for n in POSITIVES
        ]
        ours = [max(shares["opmetrics"] for shares in pair) for pair in cells]
        peers = [max(shares[rule] for pair in cells for shares in pair) for rule in PEERS]
        yield [world, *(f"{100 * share:.1f}" for share in ours), *(f"{100 * s:.0f}" for s in peers)]


def deserving(trials: int, worlds: Iterable[str]) -> Iterator[list[str]]:
    for world in filter(WORLDS.__contains__, worlds):
        for challenger in ("equal", "cheaper"):
            cells = [promotions(world, n, challenger, trials) for n in POSITIVES]
            shares = [*(cell["opmetrics"] for cell in cells), *(cells[2][rule] for rule in PEERS)]
            yield [f"{world}, {challenger}", *(f"{100 * share:.0f}" for share in shares)]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 400
    chosen = sys.argv[2:] or [*WORLDS, *HARD_WORLDS]
    print_machine("mlflow")
    header = ["Positives:", *(f"{n:,}" for n in POSITIVES), "Bootstrap", "Cost", "F1", "AUROC"]
    title = f"Too costly, yet promoted, % of {count} trials (peers: the worst of all sizes)"
    print_table(title, header, too_costly(count, chosen))
    title = (
        f"Equal or 20% cheaper, and promoted, % of {count // 4} trials (peers: at 500 positives)"
    )
    print_table(title, header, deserving(count // 4, chosen))
