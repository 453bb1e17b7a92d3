"""Reading the columns of what a caller hands to a decision."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, Ints, as_finite, refuse_where
from opmetrics.tables.cells import Cells
from opmetrics.tables.rows import seconds
from opmetrics.tables.sheet import Origin, Sheet, fold


def column(frame: Any, name: str) -> Any:
    """A column of a DataFrame or mapping, whose header may differ in case."""
    if isinstance(frame, pd.DataFrame | Mapping):
        if name in frame:
            return frame[name]
        if len(alike := [key for key in map(str, frame) if fold(key) == fold(name)]) == 1:
            return frame[alike[0]]
    if isinstance(frame, pd.DataFrame) and name in frame.index.names:
        return frame.index.get_level_values(name)
    raise InputError(f'This decision reads a column "{name}". Pass a frame that has it.')


def clock(values: Any) -> Floats:
    """Times as the evaluation reads them: numbers as they are, and dates as seconds."""
    times = pd.Series(values).reset_index(drop=True)
    if times.dtype.kind in "iuf":
        return as_finite(times, "time")
    cells = Cells(Sheet(times.to_frame("time"), Origin("the rows", len(times)), ("time",)), "time")
    typed = cells.times()
    if cells.problems:
        raise InputError(*cells.problems)
    return seconds(typed)


def entity_codes(values: Any) -> Ints:
    codes, _ = pd.factorize(pd.Series(values))
    refuse_where(codes < 0, np.asarray(values), "entity", "is missing")
    return codes
