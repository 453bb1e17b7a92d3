"""One split's paired rows on scratch storage, read a partition at a time."""

import copy
import uuid
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Ints
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import class_of
from opmetrics.metrics.sketches import PartitionScores, Pools, merge_pools, merge_scores
from opmetrics.tables.limits import available_bytes
from opmetrics.tables.out_of_core.workspace import Workspace
from opmetrics.tables.partitions import Paired, Sample
from opmetrics.tables.rows import Rows

T = TypeVar("T")

_BYTES_PER_POSITIVE = 200  # its score, its pools, and what a curve derives from them


class OnScratch:
    """`Partitions` that are files in a scratch folder."""

    def __init__(self, workspace: Workspace, rows: dict[str, int]) -> None:
        """`rows` has each stored partition's size. If all are empty, one of them is kept."""
        self._workspace = workspace
        self._names = [name for name, size in rows.items() if size] or list(rows)[:1]
        self.memo: dict[Hashable, Any] = {}
        self.unlabelled = None
        self._read: Callable[[str], Paired] = workspace.scratch.get

    def __len__(self) -> int:
        return len(self._names)

    def map(self, function: Callable[[Paired], T]) -> Iterator[T]:
        read = self._read
        return self._workspace.map(lambda name: function(read(name)), self._names, "partitions")

    def transformed(self, model: str, function: Callable[[Rows], Rows]) -> "OnScratch":
        view, read = copy.copy(self), self._read
        view.memo, view._read = {}, lambda name: {model: function(read(name)[model])}
        return view

    def excerpt(self, model: str) -> Rows:
        return _excerpt_of(Sample(self, model))

    def curve(self, model: str) -> Curve:
        def scores_of(paired: Paired) -> PartitionScores:
            return PartitionScores.of(
                paired[model].label, paired[model].score, paired[model].weight
            )

        parts, kept, room = [], 0, available_bytes() // _BYTES_PER_POSITIVE
        for found in self.map(scores_of):
            parts.append(found)
            if (kept := kept + len(found.positives.values)) > room:
                raise InputError(
                    f"Streaming keeps every positive in memory, and a split has more than the "
                    f"{room:,} that fit. Use a larger machine, or a sample with columns.weight."
                )
        positives, cuts = merge_scores(parts)
        scratch, name = self._workspace.scratch, f"cuts-{uuid.uuid4().hex}"
        scratch.put(name, cuts)

        def pool(paired: Paired) -> Pools:
            rows = paired[model]
            return Pools.of(class_of(~rows.label, rows.score, rows.weight), scratch.get(name))

        return Curve.of(merge_pools(self.map(pool), cuts), positives)


EXCERPT_ROWS = 1_000_000
"""About how many rows of each class an excerpt keeps at most."""


def _excerpt_of(sample: Sample) -> Rows:
    """All rows if they are few, or else a weighted sample of each class, or some whole entities."""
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
