"""How much of each class some rows have, and a sample with every class in it."""

from dataclasses import replace

import numpy as np

from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.bound import Weighting
from opmetrics.policy import Policy
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows


def class_sizes(sample: Sample, classes: int) -> Floats:
    """The number of rows of each class, and under that their weight."""

    def sizes(rows: Rows) -> Floats:
        counts = np.bincount(rows.label, minlength=classes)
        weights = counts if rows.weight is None else np.bincount(rows.label, rows.weight, classes)
        return np.array([counts, weights], dtype=np.float64)

    return sample.remembered(class_sizes, lambda: sample.sum(sizes))


def deployed_weighting(sizes: Floats, policy: Policy) -> Weighting:
    """From the weight of each class in a sample."""
    if (shares := policy.class_shares) is None:
        return Weighting.as_sampled(sizes)
    return Weighting.at_shares(sizes, shares)


def of_each_class(sample: Sample, classes: int, most: int) -> Rows:
    """About `most` rows of each class at most, whose weights make up for the rest."""
    stands_for = (class_sizes(sample, classes)[0] / most).clip(min=1)

    def sampled(rows: Rows) -> Rows:
        rows, label = replace(rows, ids=None), rows.label.view(np.int8)
        if stands_for.max() > 1:
            chances = (1 / stands_for).astype(np.float32)[label]
            rows = rows.where(np.random.default_rng(0).random(len(rows), np.float32) < chances)
        return replace(rows, weight=rows.weighted(stands_for[rows.label.view(np.int8)]))

    key = (of_each_class, sample.model, most)
    return sample.remembered(key, lambda: Rows.concatenate(list(sample.map(sampled))))
