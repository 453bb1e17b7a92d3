"""Rows in memory that stand for a streamed table, for the fits that need rows and not sums."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.tables.rows import Groups, Rows, Sample, Windows

EXCERPT_ROWS = 1_000_000
"""Of each class."""


def excerpt_of(sample: Sample) -> Rows:
    """Every row if they are few. Else a weighted sample of each class, or some whole streams."""
    sizes = sample.sum(lambda rows: np.bincount(rows.label, minlength=2))
    steps = np.ceil(sizes / EXCERPT_ROWS).astype(int).clip(min=1)
    parts: list[Rows] = []
    for part in sample.map(lambda rows: _thinned(rows, steps)):
        parts.append(part)
        if part.windows is not None and sum(map(len, parts)) > 2 * EXCERPT_ROWS:
            break
    return _joined(parts)


def _thinned(rows: Rows, steps: Any) -> Rows:
    rows = replace(rows, ids=None)
    if rows.windows is not None or steps.max() == 1:
        return rows
    # By chance, not by position, which may follow the rhythm of the table's own order.
    step = np.where(rows.label, steps[1], steps[0]).astype(np.float64)
    weighted = replace(rows, weight=step if rows.weight is None else step * rows.weight)
    return weighted.take(np.random.default_rng(len(rows)).random(len(rows)) * step < 1)


def _joined(parts: Sequence[Rows]) -> Rows:
    fields = {name: [getattr(part, name) for part in parts] for name in Rows.__dataclass_fields__}
    del fields["windows"]
    rows = Rows(**{name: _join(values) for name, values in fields.items()})
    if not (windows := [part.windows for part in parts if part.windows is not None]):
        return rows
    streams = accumulate((len(part.starts) for part in parts), initial=0)
    before = list(accumulate(map(len, parts), initial=0))
    first, beyond = (
        np.concatenate([getattr(p.timeline, edge) + n for p, n in zip(parts, before, strict=False)])
        for edge in ("first", "beyond")
    )
    joined = {
        key: _join([getattr(w, key) for w in windows]) for key in ("start", "end", "at", "number")
    }
    stream = np.concatenate([w.stream + n for w, n in zip(windows, streams, strict=False)])
    return replace(rows, windows=Windows(stream, **joined, rows=(first, beyond)))


def _join(values: Sequence[Any]) -> Any:
    if isinstance(values[0], np.ndarray):
        return np.concatenate(values)
    if isinstance(values[0], dict):
        return {name: _join([value[name] for value in values]) for name in values[0]}
    if isinstance(values[0], Groups):
        each = [pd.Categorical.from_codes(groups.codes, groups.names) for groups in values]
        return Groups.of(pd.Series(pd.api.types.union_categoricals(each)))
    return values[0]
