"""Reading the columns of what a caller hands to a decision."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, Ints, as_finite, refuse_where
from opmetrics.tables.rows import seconds
from opmetrics.tables.sheet import fold


def column(frame: Any, name: str) -> Any:
    """A column of a DataFrame or mapping, whose header may differ in case."""
    if isinstance(frame, pd.DataFrame | Mapping):
        if name in frame:
            return frame[name]
        if len(alike := [key for key in map(str, frame) if fold(key) == fold(name)]) == 1:
            return frame[alike[0]]
    raise InputError(f'This decision reads a column "{name}". Pass a frame that has it.')


def clock(values: Any) -> Floats:
    """Numbers as they are, and dates or ISO 8601 text as seconds, taking no zone for UTC."""
    times = pd.Series(values)
    if times.dtype.kind in "iuf":
        return as_finite(times, "time")
    dates = pd.to_datetime(times, format="ISO8601", utc=True, errors="coerce")
    refuse_where(dates.isna().to_numpy(), times.to_numpy(), "time", "is not an ISO 8601 date")
    return seconds(dates.astype("datetime64[us, UTC]"))


def entity_codes(values: Any) -> Ints:
    codes, _ = pd.factorize(pd.Series(values))
    refuse_where(codes < 0, np.asarray(values), "entity", "is missing")
    return codes
