"""A small sample of each class, on which the safeguards compare distributions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opmetrics.kinds.skill import PROOF
from opmetrics.metrics.arrays import Bools, Floats, Ints
from opmetrics.metrics.ranked import Ranked
from opmetrics.names import CHALLENGER
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.partitions import Paired, Sample
from opmetrics.tables.rows import Rows

_ROWS_OF_A_CLASS = 20_000
_LEAST_ROWS_OF_A_PARTITION = 200


def even_sample(sample: Sample) -> Rows:
    """Evenly spaced rows of each class, whose weights make up for those that are left out."""
    partitions = sample.partitions
    most = max(_ROWS_OF_A_CLASS // len(partitions), _LEAST_ROWS_OF_A_PARTITION)

    def sampled(paired: Paired) -> dict[str, Rows]:
        label = paired[CHALLENGER].label
        last = int(label.max(initial=0))
        classes = [label == k for k in np.arange(last + 1).astype(label.dtype)]
        kept = [evenly_spaced(chosen, most) for chosen in classes]
        sizes, kept_sizes = np.array([*map(np.count_nonzero, classes)]), np.array([*map(len, kept)])
        at, stands_for = np.concatenate(kept), np.repeat(sizes / kept_sizes.clip(1), kept_sizes)
        taken = {model: replace(rows, ids=None).take(at) for model, rows in paired.items()}
        return {m: replace(rows, weight=rows.weighted(stands_for)) for m, rows in taken.items()}

    def of_every_model() -> Mapping[str, Rows]:
        parts = list(partitions.map(sampled))
        return {model: Rows.concatenate([part[model] for part in parts]) for model in parts[0]}

    return sample.remembered(even_sample, of_every_model)[sample.model]


def evenly_spaced(chosen: Bools, most: int) -> Ints:
    """The positions of every nth chosen row, with n such that there are at most `most`."""
    count = np.count_nonzero(chosen)
    ranks = np.arange(0, count, count // most + 1)
    if count < 0.9 * len(chosen):
        return np.flatnonzero(chosen)[ranks]
    # It is quicker to list the few other rows. A position is a rank plus the others before it.
    others = np.flatnonzero(~chosen)
    return ranks + np.searchsorted(others - np.arange(len(others)), ranks, "right")


def both_splits(data: Dataset, model: str) -> Rows:
    return Rows.concatenate([even_sample(sample) for sample in data.samples(model)])


def positive_share(data: Dataset) -> float:
    rows = both_splits(data, CHALLENGER)
    return float(np.average(rows.label != 0, weights=rows.weight))


@dataclass(frozen=True, eq=False)
class ClassScores:
    """The scores of one class, and how many independent rows they are worth."""

    ranked: Ranked
    size: float

    @classmethod
    def of(cls, scores: Floats, weights: Floats | None, units: float = math.inf) -> Self:
        ranked = Ranked.sort(scores.copy(), weights)
        return cls(ranked, min(ranked.total**2 / ranked.squares, units) if ranked.total else 0)

    @classmethod
    def of_each_class(cls, rows: Rows, names: Sequence[str]) -> dict[str, Self]:
        found = {}
        for k, name in enumerate(names):
            each = rows.where(rows.label == k)
            units = math.inf if each.entity is None else len(np.unique(each.entity.codes))
            found[name] = cls.of(each.score, each.weight, units)
        return found

    @property
    def median(self) -> float:
        below = self.ranked.total - self.ranked.reaching(self.ranked.values, "right")
        return float(self.ranked.values[np.searchsorted(below, self.ranked.total / 2)])

    def proven_distance(self, other: "ClassScores") -> float:
        """A lower limit on the Kolmogorov-Smirnov distance between the two distributions."""
        if not (self.size and other.size):
            return 0.0
        cuts = np.concatenate([self.ranked.values, other.ranked.values])
        one, two = (each.ranked.reaching(cuts) / each.ranked.total for each in (self, other))
        noise = math.sqrt(math.log(2 / (1 - PROOF)) / 2 * (1 / self.size + 1 / other.size))
        return float(np.abs(one - two).max()) - noise
