"""What each gate costs over 20 retrains: `uv run python -m benchmarks.replays [PEOPLE]`.

PEOPLE is the Parquet file of the American Community Survey rows. Without it, only the simulated
replays run.
"""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

import opmetrics
from benchmarks.gate import mlflow_passes
from benchmarks.measuring import print_machine, print_table
from benchmarks.worlds import alarms
from benchmarks.worlds.alarms import MISS, RATE, SEPARATION, classifier, true_cost
from benchmarks.worlds.sample import MARGIN

RETRAINS, BATCH_ROWS = 20, 10_000
"""Half of a batch calibrates, and half is the test set."""

Table = Callable[[int, int], pd.DataFrame]
"""The predictions of a version on a batch. Version t is judged on batch t."""
Payment = Callable[[int, int, opmetrics.Decision], float]
"""What a version pays for each row of a batch, under a decision."""


@dataclass(frozen=True)
class Replay:
    miss: float
    table: Table
    payment: Payment


def _mlflow(key: str, *, greater_is_better: bool, allowed: float) -> Callable[[Any], bool]:
    return lambda result: mlflow_passes(
        result.challenger.metrics[key],
        allowed * (result.champion.metrics[key] or 0),
        greater_is_better=greater_is_better,
    )


GATES: dict[str, Callable[[opmetrics.Result], bool]] = {
    "always": lambda result: True,
    "never": lambda result: False,
    "f1": _mlflow("f1", greater_is_better=True, allowed=1),
    "cost": _mlflow("cost_per_row", greater_is_better=False, allowed=1 + MARGIN),
    "keep": lambda result: result.basis == "proof",
    "ship": lambda result: result.verdict == "promote",
}
"""Whether each promotes, given a result under `ship`. `keep` promotes just what that proves."""


def paid(replay: Replay, margin: float = MARGIN) -> dict[str, float]:
    """What each gate's live model costs on the batch after each retrain, over always shipping."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    policy = {
        "costs": {"false_positive": 1, "false_negative": replay.miss},
        "gate": {"when_unproven": "ship", "margin": margin},
        "safeguards": {"strict": True},
    }

    @cache
    def judged(version: int, champion: int | None) -> opmetrics.Result:
        rival = None if champion is None else replay.table(champion, version)
        return opmetrics.evaluate(policy, replay.table(version, version), rival, validate=False)

    totals = dict.fromkeys(GATES, 0.0)
    for name, promotes in GATES.items():
        live, decision = 0, judged(0, None).challenger.decision
        for version in range(1, RETRAINS + 1):
            if name != "never" and promotes(result := judged(version, live)):
                live, decision = version, result.challenger.decision
            totals[name] += replay.payment(live, version + 1, decision)
    return {name: total / totals["always"] for name, total in totals.items()}


def census(
    people: pd.DataFrame, target: str, seed: int, *, broken_share: float = 0, window: int = 99
) -> Replay:
    """Gradient boosting for a rare difficulty, on a `window` of batches before the one it faces.

    The years stay in order, and the seed shuffles the rows within each. A broken retrain has lost
    all but three of its features, chosen at random.
    """
    rng = np.random.default_rng(seed)
    people = people.sample(frac=1, random_state=rng).sort_values("year", kind="stable")
    label = (people[target] == 1).to_numpy()
    features = people.drop(columns=[target, "DIS", "year"]).to_numpy(np.float64)
    broken = 1 + rng.permutation(RETRAINS)[: round(broken_share * RETRAINS)]
    kept = {version: rng.permutation(features.shape[1])[:3] for version in broken}

    def rows(batch: int) -> slice:
        return slice((batch + 1) * BATCH_ROWS, (batch + 2) * BATCH_ROWS)

    @cache
    def model(version: int) -> Any:
        learner = HistGradientBoostingClassifier(max_iter=50, max_depth=3, early_stopping=False)
        training = slice(rows(max(version - window, -1)).start, rows(version).start)
        return learner.fit(features[training][:, kept.get(version, slice(None))], label[training])

    @cache
    def table(version: int, batch: int) -> pd.DataFrame:
        given = features[rows(batch)][:, kept.get(version, slice(None))]
        score = model(version).predict_proba(given)[:, 1]
        return pd.DataFrame({"id": range(BATCH_ROWS), "label": label[rows(batch)], "score": score})

    def payment(version: int, batch: int, decision: opmetrics.Decision) -> float:
        scored = table(version, batch)
        wrong = decision.decide(scored.score) != scored.label
        return float((wrong * np.where(scored.label, miss, 1)).mean())

    miss = round(1 / label.mean())
    return Replay(miss, table, payment)


def simulated(seed: int, *, ageing: float, decay: float) -> Replay:
    """A model's cost grows by `ageing` with each batch, and a retrain starts `decay` higher."""

    def separation(version: int, batch: int) -> float:
        factor = (1 + ageing) ** (batch - version) * (1 + decay) ** version
        return classifier("noisier", factor)[0]

    def table(version: int, batch: int) -> pd.DataFrame:
        shared, own = (
            np.random.default_rng([seed, batch]),
            np.random.default_rng([seed, batch, version + 1]),
        )
        label = shared.random(BATCH_ROWS) < RATE
        z = np.sqrt(0.9) * shared.normal(size=BATCH_ROWS) + np.sqrt(0.1) * own.normal(
            size=BATCH_ROWS
        )
        score = expit(SEPARATION * (z + separation(version, batch) * label) - _OFFSET)
        return pd.DataFrame({"id": range(BATCH_ROWS), "label": label, "score": score})

    def payment(version: int, batch: int, decision: opmetrics.Decision) -> float:
        cut = (logit(decision.threshold or 1.0) + _OFFSET) / SEPARATION
        return true_cost(separation(version, batch), float(cut))

    return Replay(MISS, table, payment)


_OFFSET = SEPARATION**2 / 2 - float(logit(RATE))


def shipped_on_the_estimate(challenger: str, positives: int, trials: int) -> float:
    """The share of the `rows` world's challengers that `ship` promotes."""
    rng, count = np.random.default_rng(positives), 0
    for _ in range(trials):
        sample = alarms.rows(rng, positives, challenger)
        policy = sample.policy | {"gate": {"when_unproven": "ship"}}
        result = opmetrics.evaluate(policy, sample.challenger, sample.champion, validate=False)
        count += result.verdict == "promote"
    return count / trials


def _row(name: str, replays: Sequence[Replay]) -> list[str]:
    costs = pd.DataFrame(map(paid, replays))
    means = (f"{np.mean(costs[gate]):.3f}" for gate in GATES if gate != "always")
    error, strict = scipy.stats.sem(costs["ship"]), np.mean([paid(r, 0)["ship"] for r in replays])
    return [f"{name} ({len(replays)})", *means, f"{error:.3f}", f"{strict:.3f}"]


def _replay_rows(people: pd.DataFrame | None) -> Iterator[list[str]]:
    if people is not None:
        runs = [(people, target, seed) for target in ("DEYE", "DEAR") for seed in range(4)]
        yield _row("Census, all sound", [census(*run) for run in runs])
        yield _row("Census, a fifth broken", [census(*run, broken_share=0.2) for run in runs])
        yield _row(
            "The same, on the last two batches",
            [census(*run, broken_share=0.2, window=2) for run in runs],
        )
    for name, ageing, decay in (("Simulated drift", 0.03, 0), ("Simulated slow decay", 0, 0.02)):
        yield _row(name, [simulated(seed, ageing=ageing, decay=decay) for seed in range(8)])


def _risk_rows(trials: int) -> Iterator[list[str]]:
    for name, challenger in (
        ("Equal", "equal"),
        ("Costs 5% more", "noisier"),
        ("Costs 25% more", "worse"),
    ):
        shares = (shipped_on_the_estimate(challenger, n, trials) for n in (50, 100, 500))
        yield [name, *(f"{100 * share:.1f}" for share in shares)]


if __name__ == "__main__":
    print_machine("scikit-learn", "mlflow")
    header = ["Replays", "Never", "MLflow: F1", "cost", "`keep`", "`ship`", "its standard error"]
    header.append("`ship`, no margin")
    real = pd.read_parquet(sys.argv[1]) if sys.argv[1:] else None
    with threadpool_limits(1):  # the fits are too small to gain from threads
        print_table("Cost over that of always shipping", header, _replay_rows(real))
    header = ["Positives:", "50", "100", "500"]
    print_table("Promoted under `ship`, % of 200 trials", header, _risk_rows(200))
