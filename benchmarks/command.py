"""The whole command beside a tuned Polars script: `uv run python -m benchmarks.command [ROWS]`.

Every time is that of a whole process, from its start to its end.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import opmetrics
from benchmarks import scale
from benchmarks.measuring import (
    Finished,
    best_time,
    print_machine,
    print_table,
    run_opmetrics,
    run_process,
)
from benchmarks.tables import COSTS, MODELS, predictions

ROUNDS = 3
SCRIPT = [sys.executable, Path(__file__).with_name("polars_script.py")]


def best_of(rounds: int, *runs: Callable[[], Finished]) -> list[Finished]:
    """The quickest run of each. They take turns, since a machine's speed drifts."""
    by_round = [[run() for run in runs] for _ in range(rounds)]
    return [min(each, key=lambda run: run.seconds) for each in zip(*by_round, strict=True)]


def write(folder: Path, tables: Sequence[pd.DataFrame], suffix: str) -> list[Path]:
    paths = [folder / f"{name}{suffix}" for name in MODELS]
    for table, path in zip(tables, paths, strict=True):
        (table.to_csv if suffix == ".csv" else table.to_parquet)(path, index=False)
    return paths


def check_the_script(folder: Path) -> None:
    """On the same halves, and with our threshold swept too, the two must agree."""
    split = np.tile(["calibration", "test"], 500_000)
    tables = [table.assign(split=split) for table in predictions(len(split)).values()]
    paths = write(folder, tables, ".parquet")
    ours = opmetrics.evaluate({"costs": COSTS, "threshold": {"rule": "sweep"}}, *paths)
    for model, theirs in json.loads(run_process([*SCRIPT, "check", *paths]).output).items():
        for key, value in theirs.items():
            # We put a threshold between two calibration scores, and the script puts it on one.
            tolerance = 1e-3 if key == "cost_total" else 1e-9
            np.testing.assert_allclose(getattr(ours, model).metrics[key], value, rtol=tolerance)


def _compared(ours: Finished, theirs: Finished) -> list[str]:
    both = (f"{each.seconds:.1f} s, {each.peak_gb:.2f} GB" for each in (ours, theirs))
    return [*both, f"{ours.seconds / theirs.seconds:.2f}"]


def in_memory(folder: Path, policy: Path, rows: int) -> Iterator[list[str]]:
    tables = list(predictions(rows).values())
    shuffled = (
        table.assign(id="part-" + table.id.astype("str")).sample(frac=1, random_state=seed)
        for seed, table in enumerate(tables)
    )
    for name, given, suffix in (
        ("Parquet, integer ids", tables, ".parquet"),
        ("Parquet, shuffled text ids", shuffled, ".parquet"),
        ("CSV, integer ids", tables, ".csv"),
    ):
        new, old = write(folder, list(given), suffix)
        ours, theirs, floor = best_of(
            ROUNDS,
            partial(run_opmetrics, "evaluate", policy, new, "--champion", old),
            *(partial(run_process, [*SCRIPT, mode, new, old]) for mode in ("memory", "floor")),
        )
        yield [name, *_compared(ours, theirs), f"{floor.seconds:.1f} s"]


def streamed(folder: Path, policy: Path, rows: int) -> list[str]:
    scale.write(folder, rows)
    new, old = (folder / name for name in MODELS)
    ours = run_opmetrics("evaluate", policy, new, "--champion", old, cap_gb=scale.CAP_GB)
    theirs = run_process([*SCRIPT, "streaming", new, old])
    return [f"{rows:,} rows", *_compared(ours, theirs)]


def search(folder: Path, policy: Path) -> list[str]:
    new, old = predictions(1_000_000).values()
    old.to_parquet(champion := folder / "champion.parquet")
    paths = [folder / f"candidate-{number}.parquet" for number in range(20)]
    for number, path in enumerate(paths):
        new.assign(score=new.score ** (1 + number / 100)).to_parquet(path)
    commands = (("evaluate", policy, *each, "--champion", champion) for each in (paths, paths[:1]))
    whole = best_of(ROUNDS, *(partial(run_opmetrics, *command) for command in commands))
    named = {path.stem: path for path in paths}
    calls = (
        partial(opmetrics.select, policy, named, champion),
        partial(opmetrics.evaluate, policy, paths[0], champion),
    )
    many, two = (best_time(call, ROUNDS)[0] for call in calls)
    return ["20 candidates", *_compared(*whole), f"{many / two:.1f}"]


if __name__ == "__main__":
    count = int(float(sys.argv[1])) if sys.argv[1:] else 10_000_000
    print_machine("polars", "pyarrow", "great-expectations")
    with tempfile.TemporaryDirectory() as name:
        (keys := Path(name, "policy.yaml")).write_text(json.dumps({"costs": COSTS}))
        check_the_script(place := Path(name))
        header = ["", "opmetrics", "Polars", "Ratio"]
        print_table(f"{count:,} rows", [*header, "Floor"], in_memory(place, keys, count))
        columns = ["", "The command", "With one challenger", "Ratio", "Ratio within a process"]
        print_table("A search on a million rows", columns, [search(place, keys)])
        print_table("Streamed", header, [streamed(place, keys, 10 * count)])
