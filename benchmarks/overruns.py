"""How often `actuals` calls a period an overrun: `uv run python -m benchmarks.overruns`.

Each trial judges a simulated model on new test rows, and then prices three days of production.
On those, positives are just so common that the true cost is 0%, 30% and 60% above the model's.
"""

import tempfile
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

from benchmarks.measuring import print_machine, print_table
from opmetrics import Policy, evaluate
from opmetrics.monitoring.actuals import LiveEntry
from opmetrics.monitoring.pricing import Promise, price_production
from opmetrics.policy.policy import public_policy
from opmetrics.tables.storage.locator import Locator

TRIALS, RATE, SEPARATION, MISS = 500, 0.02, 2.0, 20
RISES = (0.0, 0.3, 0.6)
START = datetime(2025, 1, 1, tzinfo=UTC)
KEYS = {"costs": {"false_positive": 1, "false_negative": MISS}, "calibration": "none"}
RULES = ("The expected cost taken as exact", "With its error", "From a record that lacks its error")


def rows(rng: np.random.Generator, size: int, rate: float) -> pd.DataFrame:
    label = rng.random(size) < rate
    z = rng.normal(size=size) + SEPARATION * label
    score = expit(SEPARATION * z - SEPARATION**2 / 2 + logit(RATE))
    return pd.DataFrame({"id": np.arange(size), "label": label, "score": score})


def rate_for(rise: float) -> float:
    """The base rate at which the cheapest threshold's true cost has risen by a share."""
    cut = (logit(1 / (1 + MISS)) - logit(RATE) + SEPARATION**2 / 2) / SEPARATION
    negative, positive = 1 - ndtr(cut), MISS * ndtr(cut - SEPARATION)
    cost = (1 + rise) * (RATE * positive + (1 - RATE) * negative)
    return float((cost - negative) / (positive - negative))


def trial(rng: np.random.Generator, positives: int, times: int, path: Path) -> list[list[bool]]:
    """For each of the `RULES` and `RISES`, whether the day is called an overrun."""
    test = rows(rng, round(positives / RATE), RATE)
    result = evaluate(KEYS, test, test.assign(score=test.score / 2), validate=False)
    days = (
        rows(rng, times * len(test), rate_for(rise)).assign(time=START + pd.Timedelta(days=day))
        for day, rise in enumerate(RISES)
    )
    pd.concat(days).drop(columns="id").to_parquet(path)
    policy = Policy.model_validate(KEYS | {"model": "m", "columns": {"time": "time"}})
    model, settings = result.challenger, public_policy(policy)
    entry = LiveEntry(
        number=1,
        id="",
        action="promoted",
        version=1,
        at=START,
        threshold="",
        promised_per_row=model.metrics["cost_per_row"],
        promised_metrics=model.metrics,
    )
    exact = Promise(entry, model.decision, None, settings, settings)
    promises = exact, replace(exact, error=model.cost_error), replace(exact, test_rows=len(test))
    priced = (price_production(Locator(policy), str(path), [each], "day") for each in promises)
    return [[period.status == "overrun" for period in found.periods] for found in priced]


def main() -> None:
    print_machine()
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for positives, times in ((30, 10), (100, 10), (100, 50), (300, 10)):
            rng, called = np.random.default_rng([positives, times]), Counter[tuple[int, int]]()
            for _ in range(TRIALS):
                found = trial(rng, positives, times, Path(folder) / "recent.parquet")
                called.update((i, j) for i, j in product(range(3), repeat=2) if found[i][j])
            for i, rule in enumerate(RULES):
                shares = (f"{called[i, j] / TRIALS:.1%}" for j in range(len(RISES)))
                lines.append([rule, positives, times, *shares])
    header = ["Rule", "Test positives", "Production's rows, times the test's"]
    print_table("Called an overrun", [*header, "No rise", "30%", "60%"], lines)


if __name__ == "__main__":
    main()
