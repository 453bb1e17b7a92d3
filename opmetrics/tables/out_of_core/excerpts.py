"""Rows in memory that stand for a larger table, for the fits that need rows and not sums."""

from dataclasses import replace

import numpy as np

from opmetrics.metrics.arrays import Ints
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

EXCERPT_ROWS = 1_000_000
"""About how many rows of each class an excerpt keeps at most."""


def excerpt_of(sample: Sample) -> Rows:
    """Every row if they are few; else a weighted sample of each class, or some whole entities."""
    counts = list(sample.map(lambda rows: np.bincount(rows.label)))
    sizes = np.zeros(max(1, *map(len, counts)))
    for count in counts:
        sizes[: len(count)] += count
    steps = np.ceil(sizes / EXCERPT_ROWS).astype(int).clip(min=1)
    parts: list[Rows] = []
    for part in sample.map(lambda rows: _thinned(rows, steps)):
        parts.append(part)
        if not part.independent and sum(map(len, parts)) > 2 * EXCERPT_ROWS:
            break
    return type(parts[0]).concatenate(parts)


def _thinned(rows: Rows, steps: Ints) -> Rows:
    """One in every `steps[k]` rows of class k, with its weight raised to match."""
    rows = replace(rows, ids=None)
    if not rows.independent or steps.max() == 1:
        return rows
    # Rows are drawn at random, since every nth row would be a biased sample of a periodic table.
    step = steps[rows.label.astype(np.intp)].astype(np.float64)
    weighted = replace(rows, weight=rows.weighted(step))
    return weighted.take(np.random.default_rng(len(rows)).random(len(rows)) * step < 1)
