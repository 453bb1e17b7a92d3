"""Loading the labelled table, and holding out its newest rows."""

from pathlib import Path

import pandas as pd
from prefect import task
from prefect.cache_policies import NO_CACHE

ID, TIME, LABEL = "part_id", "inspected_at", "defective"
FEATURES = ["old_camera", "new_camera", "microphone"]


@task(cache_policy=NO_CACHE, retries=2, retry_delay_seconds=10)
def load_parts(table: str) -> pd.DataFrame:
    """Every labelled part. Replace this with your own query."""
    return pd.read_parquet(table)


@task(cache_policy=NO_CACHE)
def hold_out(parts: pd.DataFrame, share: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to train on, and the newest `share`, which no version has been trained on."""
    fresh = parts[TIME] > parts[TIME].quantile(1 - share)
    return parts[~fresh], parts[fresh]


def write(frame: pd.DataFrame, path: Path) -> None:
    """Write under another name first, so that a scheduled gate never reads half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    frame.to_parquet(partial, index=False)
    partial.replace(path)
