"""A search, a small table, a queue, a range of costs and limits between groups.

`uv run python -m benchmarks.teams [PEOPLE]`, where PEOPLE is the Parquet file of the American
Community Survey rows. Without it, only the simulated population is used.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from benchmarks.measuring import print_machine, print_table
from benchmarks.worlds.population import CHAMPION_NOISE, CUT, MISS, SIZE, Population, noise_for
from opmetrics import Result, evaluate, select

TRIALS, TOO_COSTLY = 400, 1.051
COSTS = {"false_positive": 1, "false_negative": MISS}
UNFITTED = {"costs": COSTS, "calibration": "none"}
SHIP = {"when_unproven": "ship"}
PLACES, DAYS = 15, 60

Row = list[object]


def _percent(values: Any) -> str:
    return f"{100 * np.mean(values):.1f}"


def _stated(result: Result) -> float:
    return result.challenger.metrics["cost_per_row"] or 0.0


def search(world: Population) -> Iterator[Row]:
    """Twenty candidates that are all just too costly, on 2,000 rows in each split."""
    rng, noise = np.random.default_rng(1), noise_for(world.cost, TOO_COSTLY)
    policy, split = UNFITTED | {"gate": SHIP}, np.repeat(["calibration", "test"], 2000)
    found: dict[str, list[Result]] = {"calibration rows": [], "test rows": []}

    def test_cost(table: pd.DataFrame) -> float:
        rows = table[2000:]
        return float((((rows.score >= CUT) != rows.label) * np.where(rows.label, MISS, 1)).sum())

    for _ in range(TRIALS):
        rows = rng.integers(SIZE, size=4000)
        champion, *others = (
            world.table(rng, rows, each).assign(split=split)
            for each in (CHAMPION_NOISE, *[noise] * 20)
        )
        named = {str(number): table for number, table in enumerate(others)}
        found["calibration rows"].append(select(policy, named, champion, validate=False))
        luckiest = min(others, key=test_cost)
        found["test rows"].append(evaluate(policy, luckiest, champion, validate=False))
    for rows_used, results in found.items():
        yield [
            f"{world.name}, chosen on the {rows_used}",
            _percent([result.basis == "proof" for result in results]),
            _percent([result.verdict == "promote" for result in results]),
            _percent([_stated(result) / world.cost(noise) - 1 for result in results]),
        ]


def small_tables(world: Population) -> Iterator[Row]:
    """Fitted thresholds on 1,000 rows. A model is too costly if the decision that it got is."""
    cheaper, costlier = (noise_for(world.best_cost, factor) for factor in (0.8, TOO_COSTLY))
    rate, best = float(world.label.mean()), {n: world.best_cost(n) for n in (cheaper, costlier)}
    settings: dict[str, dict[str, Any]] = {
        "all": {},
        "halves": {},
        "all, `platt`": {"calibration": "platt"},
        "all, a stated base rate": {"base_rate": rate},
    }
    for name, keys in settings.items():
        gate = SHIP | {"rows": name.partition(",")[0]}
        rng, trials = np.random.default_rng(2), []
        for noise in (cheaper, costlier, costlier) * TRIALS:
            rows = rng.integers(SIZE, size=1000)
            tables = [world.table(rng, rows, each) for each in (noise, CHAMPION_NOISE)]
            result = evaluate({"costs": COSTS, "gate": gate} | keys, *tables, validate=False)
            assert result.champion is not None and result.challenger.cost_error is not None
            true = world.cost(noise, result.challenger.threshold)
            trials.append(
                {
                    "ratio": true / world.cost(CHAMPION_NOISE, result.champion.threshold),
                    "proven": result.basis == "proof",
                    "shipped": result.verdict == "promote",
                    "bias": _stated(result) / true - 1,
                    # Endless production pays the true cost, which is the worst case for this.
                    "overrun": true
                    > 1.05 * (_stated(result) + 1.645 * result.challenger.cost_error),
                    "regret": true / best[noise] - 1,
                }
            )
        frame = pd.DataFrame(trials)
        good, bad = frame[frame.ratio <= 0.9], frame[frame.ratio > 1.05]
        figures = (~good.proven, bad.proven, bad.shipped, frame.bias, frame.overrun, frame.regret)
        yield [f"{world.name}, {name}", *map(_percent, figures)]


def _queued(table: pd.DataFrame, day: Any) -> Any:
    """The queue's alarms, by brute force."""
    return (table.score.groupby(day).rank(ascending=False) <= PLACES) & (table.score > CUT)


def queue(world: Population) -> Row:
    """A model that is just too costly, on 60 days of 50 to 150 rows."""

    def days(rng: np.random.Generator, count: int) -> tuple[Any, Any]:
        day = np.repeat(np.arange(count), rng.integers(50, 151, count))
        return day, rng.integers(SIZE, size=len(day))

    def cost_of(table: pd.DataFrame, day: Any) -> float:
        return float(((_queued(table, day) != table.label) * np.where(table.label, MISS, 1)).mean())

    def true_cost(noise: float) -> float:
        day, rows = days(rng := np.random.default_rng(0), 20_000)
        return cost_of(world.table(rng, rows, noise), day)

    rng, noise = np.random.default_rng(3), noise_for(true_cost, TOO_COSTLY)
    policy = UNFITTED | {"columns": {"time": "at"}, "threshold": {"top": f"{PLACES} per day"}}
    proven, exact, overflows = [], [], []
    for _ in range(TRIALS):
        day, rows = days(rng, DAYS)
        at = pd.Timestamp("2026-01-01") + pd.to_timedelta(day, "D")
        new, old = (world.table(rng, rows, each).assign(at=at) for each in (noise, CHAMPION_NOISE))
        result = evaluate(policy, new, old, validate=False)
        alarms = result.challenger.decision.decide(new)
        proven.append(result.verdict == "promote")
        is_priced = np.isclose(_stated(result), cost_of(new, day))
        exact.append(is_priced and (alarms == _queued(new, day)).all())
        overflows.append(np.bincount(day, alarms).max() > PLACES)
    return [world.name, *map(_percent, (exact, overflows, proven))]


def cost_range(world: Population) -> Row:
    """A sharper model that alarms less. It is just too costly where a miss costs the most."""
    noise, worst = 0.5, 2 * MISS
    target = TOO_COSTLY * world.cost(CHAMPION_NOISE, miss=worst)
    shift = brentq(lambda x: world.cost(noise, expit(logit(CUT) - x), worst) - target, -3, 0)
    rng, promoted = np.random.default_rng(4), []
    for _ in range(TRIALS):
        rows = rng.integers(SIZE, size=5000)
        tables = world.table(rng, rows, noise, shift), world.table(rng, rows, CHAMPION_NOISE)
        policy = UNFITTED | {"costs": COSTS | {"false_negative": f"{MISS / 2} to {worst}"}}
        result = evaluate(policy, *tables, validate=False)
        promoted.append([result.rivals[0].outcome == "pass", result.verdict == "promote"])
    return [world.name, *map(_percent, np.transpose(promoted))]


def parity(world: Population) -> Iterator[Row]:
    """Groups on 5,000 rows, of which one has a shifted score. Entities share a shift too."""
    limit = {"by": "group", "metric": "fpr", "max_ratio": 1.25}

    def fpr(shift: float, noise: float) -> float:
        return world.cost(noise, expit(logit(CUT) - shift), miss=0)

    for groups, entities in ((2, 40), (2, 5000), (10, 5000)):
        spread, shares = 0.7 * (entities < 5000), []
        noise, columns = np.hypot(1, spread), {"entity": "entity"} if spread else {}
        policy = UNFITTED | {"gate": {"parity": limit}, "columns": columns}
        for ratio in (1, 1.25, 2):
            rng, blocked = np.random.default_rng(5), []
            target = ratio * fpr(0, noise)
            shift = brentq(lambda x, n=noise, t=target: fpr(x, n) - t, -1, 5)
            for _ in range(TRIALS):
                entity = np.arange(5000) % entities
                shifts = shift * (entity % groups == 0) + spread * rng.normal(size=entities)[entity]
                table = world.table(rng, rng.integers(SIZE, size=5000), 1, shifts)
                table = table.assign(entity=entity, group=entity % groups)
                blocked.append(evaluate(policy, table, validate=False).checks[0].outcome == "fail")
            shares.append(_percent(blocked))
        yield [
            f"{world.name}, {groups} groups" + f" of {entities} entities" * bool(spread),
            *shares,
        ]


def main() -> None:
    print_machine("scikit-learn")
    worlds = [Population.simulated()]
    worlds += [Population.census(pd.read_parquet(path)) for path in sys.argv[1:]]
    header = ["", "Inconclusive", "Too costly: proven", "shipped", "Bias", "Overruns", "Regret"]
    print_table("Small tables, %", header, (row for w in worlds for row in small_tables(w)))
    header = ["", "Equals brute force", "Overflows", "Too costly, yet promoted"]
    print_table("A queue, %", header, map(queue, worlds))
    header = ["", "Promoted at the geometric mean alone", "Promoted over the range"]
    print_table("A range, %", header, map(cost_range, worlds))
    header = ["", "Equal groups", "A ratio of 1.25", "A ratio of 2"]
    print_table("Blocked by parity, %", header, parity(worlds[0]))
    header = ["", "Promoted on proof", "Promoted under `ship`", "Bias of the stated cost"]
    print_table("A search, %", header, (row for w in worlds for row in search(w)))


if __name__ == "__main__":
    with threadpool_limits(1):  # the tables are too small to gain from threads
        main()
