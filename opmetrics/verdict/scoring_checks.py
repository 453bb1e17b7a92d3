"""Checks that the gate has scored a model rightly, before it believes the scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.names import label_key
from opmetrics.serving.scorer import Scorer

_CHECKED_ROWS = 24
_OF_SPREAD, _OF_VALUE = 1e-3, 1e-5  # what float32 arithmetic may differ by between batches
_LEAST_CLASS_ROWS = 10
_STANDARD_ERRORS = 4
_LEAST_PROBABILITY = 1e-6


def checked_rows(rows: int) -> Ints:
    """Some positions, shuffled: a table is often already in the order that a model sorts by."""
    return np.random.default_rng(0).choice(rows, min(rows, _CHECKED_ROWS), replace=False)


def are_alike(ours: Floats, theirs: Floats, scores: Floats) -> bool:
    """Whether two sets of scores differ by no more than rounding, for a model with `scores`."""
    low, high = np.nanquantile(scores, [0.01, 0.99]) if np.isfinite(scores).any() else (0, 0)
    return np.allclose(ours, theirs, _OF_VALUE, _OF_SPREAD * (high - low), equal_nan=True)


def check_row_order(scorer: Scorer, features: pd.DataFrame, scores: Floats) -> str | None:
    """Compare some rows' scores in the whole table, in a shuffled batch, and alone.

    Returns:
        None if they agree, and else why the scoring could not be verified.

    Raises:
        InputError: The model returns the right scores on the wrong rows.
    """
    rows = checked_rows(len(features))
    try:
        batch = scorer.read(features.iloc[rows]).scores
        alone = np.concatenate([scorer.read(features.iloc[[row]]).scores for row in rows])
    except InputError as error:
        return f"It cannot score a few rows apart from the rest. {error}"
    if not are_alike(batch, alone, scores):
        if are_alike(np.sort(batch, axis=0), np.sort(alone, axis=0), scores):
            raise InputError(
                f"{scorer.uri} returns its scores in another order than that of the rows. Make it "
                "keep their order, or return beside each score the input that it sorts by."
            )
    elif are_alike(scores[rows], alone, scores):
        return None
    return "A row that is scored alone gets another score than it gets among other rows."


def better_order(scores: Floats, truth: Ints, *, are_probabilities: bool) -> Ints | None:
    """The column of each class, if another matching than today's clearly fits the labels better.

    A matching is worth the sum, over the classes, of the mean log-probability that a class's rows
    give to its column. Each column counts once, so the classes' shares cancel.
    """
    logs = np.log(scores.clip(_LEAST_PROBABILITY)) if are_probabilities else scores
    is_known = np.isfinite(logs).all(axis=1)
    rows = [logs[is_known & (truth == each)] for each in range(logs.shape[1])]
    ample = np.flatnonzero([len(each) >= _LEAST_CLASS_ROWS for each in rows])
    order = np.arange(len(rows))
    if len(ample) < 2:
        return None
    worth = np.array([rows[each][:, ample].mean(axis=0) for each in ample])
    order[ample] = ample[linear_sum_assignment(worth, maximize=True)[1]]
    gains = [rows[each][:, order[each]] - rows[each][:, each] for each in ample]
    error = np.sqrt(sum(gain.var() / len(gain) for gain in gains))
    return order if sum(gain.mean() for gain in gains) > _STANDARD_ERRORS * error else None


def check_class_order(scorer: Scorer, scores: Floats, labels: Sequence[str]) -> None:
    """Refuse the order that was assumed for a model's numbered classes, if the labels deny it."""
    output = scorer.output
    are_probabilities = output.score_type == "probability"
    if classes := list(output.classes):
        codes = pd.Index([*map(label_key, classes)]).get_indexer(pd.Index(labels))
        order = better_order(scores, codes, are_probabilities=are_probabilities)
        if order is not None:
            raise InputError(
                f"{scorer.uri} only numbers its classes, so they were taken in the order of "
                "columns.scores. The labels show another order. List them there as "
                f"{', '.join(classes[each] for each in np.argsort(order))}."
            )
        return
    pair = np.column_stack([1 - scores if are_probabilities else -scores, scores])
    is_positive = np.isin(labels, output.positive_keys).astype(np.intp)
    if better_order(pair, is_positive, are_probabilities=are_probabilities) is not None:
        raise InputError(
            f"{scorer.uri} only numbers its classes, so they were taken in sorted order "
            f"({', '.join(scorer.method.classes)}), as a label encoder has them. The labels show "
            "another order. Write the model's own numbers in the label column, and give the "
            "positive one as positive_label."
        )
