"""Seven simulated months of production, in which the demo's changes go live."""

from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pandas as pd
from sklearn.pipeline import Pipeline

from opmetrics.cli.demo.line import SENSORS, simulate

GATED = {
    1: datetime(2025, 1, 1, tzinfo=UTC),
    2: datetime(2025, 2, 1, tzinfo=UTC),
    3: datetime(2025, 3, 1, tzinfo=UTC),
}
RETHRESHOLDED = datetime(2025, 5, 1, tzinfo=UTC)

_MONTHS = pd.date_range(GATED[1], periods=8, freq="MS")
_FIRST_MUFFLED = datetime(2025, 6, 1, tzinfo=UTC)
_PARTS_A_WEEK = 10_000


def run_the_line(live: Mapping[int, Pipeline], folder: Path) -> None:
    """Write what each promoted version scored. The last month's outcomes are not known yet."""
    for seed, (start, end) in enumerate(pairwise(_MONTHS), start=10):
        version = max(each for each in live if GATED[each] <= start)
        count = (end - start).days * _PARTS_A_WEEK // 7
        parts = simulate(count, seed, muffled=start >= _FIRST_MUFFLED)
        parts["p_defect"] = live[version].predict_proba(parts[SENSORS])[:, 1]
        parts["inspected"] = pd.date_range(start, end, periods=count + 1)[:-1].floor("s")
        unknown = SENSORS + ["defective"] * (end == _MONTHS[-1])
        (path := folder / f"v{version}").mkdir(parents=True, exist_ok=True)
        parts.drop(columns=unknown).to_parquet(path / f"{start:%Y-%m}.parquet")
