"""A simulated inspection line, and three real models of it."""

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
