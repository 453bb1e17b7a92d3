"""A simulated inspection line, three real models of it, and seven months of its production."""

from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

SENSORS = ["old_camera", "new_camera", "microphone"]


def simulate(parts: int, seed: int, *, muffled: bool = False) -> pd.DataFrame:
    """Parts of which 2% are defective. Cameras detect scratches, and the microphone cracks.

    A `muffled` microphone hears a crack half as well as it did when the models were trained.
    """
    rng = np.random.default_rng(seed)
    scratched, cracked = rng.random((2, parts)) < [[0.013], [0.007]]
    return pd.DataFrame(
        {
            "part_id": seed * 10_000_000 + np.arange(parts),
            "shift": rng.choice(["day", "evening", "night"], parts),
            "old_camera": rng.normal(3.6 * scratched),
            "new_camera": rng.normal(6.0 * scratched),
            "microphone": rng.normal((1.65 if muffled else 3.3) * cracked),
            "defective": (scratched | cracked).astype(int),
        }
    )


def train(version: int, parts: pd.DataFrame) -> Pipeline:
    """Version 1 uses the old camera and the microphone, 2 only the new camera, and 3 all three."""
    sensors = {1: ["old_camera", "microphone"], 2: ["new_camera"], 3: SENSORS}[version]
    learner = LogisticRegression()
    if version != 2:
        learner = HistGradientBoostingClassifier(max_depth=3, l2_regularization=5, random_state=0)
    chosen = make_column_transformer(("passthrough", sensors))
    return make_pipeline(chosen, learner).fit(parts[SENSORS], parts["defective"])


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
