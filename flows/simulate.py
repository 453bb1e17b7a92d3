"""Write a simulated table to try the project on: `python -m flows.simulate`."""

from pathlib import Path

import numpy as np
import pandas as pd

from tasks.data import FEATURES, ID, LABEL, TIME, write

PARTS = 100_000


def simulated_parts() -> pd.DataFrame:
    """One part a minute, of which 2% are defective and read high on each sensor."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2026-01-05", periods=PARTS, freq="min")
    defective = rng.random(PARTS) < 0.02
    sensors = {name: rng.normal(1.8 * defective) for name in FEATURES}
    shift = np.array(["night", "day", "evening"])[times.hour // 8]
    return pd.DataFrame(
        {ID: range(PARTS), TIME: times, "shift": shift, LABEL: defective, **sensors}
    )


if __name__ == "__main__":
    write(simulated_parts(), Path("data/parts.parquet"))
