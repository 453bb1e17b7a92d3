"""Streaming under a memory cap: `uv run python -m benchmarks.scale [ROWS]`.

It writes about 50 bytes a row to the temporary folder, and as much again as scratch.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import opmetrics
from benchmarks.measuring import print_machine, print_table, run_opmetrics
from benchmarks.tables import COSTS, MODELS, predictions

CAP_GB = 2
FILE_ROWS = 2_000_000


def write(folder: Path, rows: int) -> None:
    """The challenger's files hold stretches of ids; the champion's are halved and come reversed."""
    parts = rows // FILE_ROWS
    for name in MODELS:
        (folder / name).mkdir()
    for part in range(parts):
        ours, theirs = predictions(FILE_ROWS, part).values()
        options: dict[str, Any] = {"index": False, "use_dictionary": False}
        ours.to_parquet(folder / "challenger" / f"{part:04}.parquet", **options)
        for half in (0, 1):
            path = folder / "champion" / f"{half}-{parts - part:04}.parquet"
            theirs[half::2].to_parquet(path, **options)


def under_the_cap(rows: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder, rows)
        (folder / "policy.yaml").write_text(json.dumps({"costs": COSTS}))
        tables = [folder / "challenger", "--champion", folder / "champion"]
        run = run_opmetrics("evaluate", folder / "policy.yaml", *tables, "--json", cap_gb=CAP_GB)
    result = opmetrics.Result.from_json(run.output)
    validated = [table.validation[0]["partitions"] for table in result.data.tables.values()]
    cells = [f"{run.seconds:.0f} s", f"{run.peak_gb:.2f} GB", " and ".join(map(str, validated))]
    yield [f"{rows:,}", *cells, str(result.verdict)]


def against_memory(rows: int) -> Iterator[list[str]]:
    policies: dict[str, dict[str, Any]] = {
        "fixed at 0.5": {"calibration": "none", "threshold": {"value": 0.5}},
        "`sweep`": {"threshold": {"rule": "sweep"}},
        "`min_cost`": {},
        "`use_budget` at 0.1%": {"threshold": {"rule": "use_budget", "alert_budget": "0.1%"}},
    }
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), rows)
        tables = [Path(name, model) for model in MODELS]
        for title, keys in policies.items():
            figures = []
            for scale in (None, {"partition_rows": 1_000_000}):
                policy = {"costs": COSTS, **keys} | ({"scale": scale} if scale else {})
                result = opmetrics.evaluate(policy, *tables, validate=False).to_dict()
                model = result["challenger"]
                values = [model["metrics"][k] for k in ("auroc", "average_precision", "cost_total")]
                figures.append([model["threshold"], *values, result["comparison"]["upper"]])
            gaps = [abs(streamed / whole - 1) for whole, streamed in zip(*figures, strict=True)]
            yield [title, *(f"{gap:.0e}" if gap else "0" for gap in gaps)]


if __name__ == "__main__":
    print_machine("pyarrow", "great-expectations")
    header = ["Threshold", "Its value", "AUROC", "Average precision", "Cost", "Upper bound"]
    print_table(
        "Relative difference to memory, 10,000,000 rows", header, against_memory(10_000_000)
    )
    count = int(float(sys.argv[1])) if sys.argv[1:] else 200_000_000
    header = ["Rows of each model", "Time", "Peak memory", "Partitions validated", "Verdict"]
    print_table(f"Under a cap of {CAP_GB} GB", header, under_the_cap(count))
