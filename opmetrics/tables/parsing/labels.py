"""Reading the two columns whose cells are one of a few words: the label and the split."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opmetrics.errors import suggestion
from opmetrics.metrics.arrays import Bools
from opmetrics.names import fold, label_key
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.table import Table

_NO_LABEL = ("nan", "na", "n/a", "#n/a", "null", "?")


def read_labels(cells: Cells, positive_label: str | None) -> tuple[Bools, str | None]:
    """Which rows are positive, and what the other label is."""
    groups = cells.groups()
    names = list(groups.categories)
    keys = [label_key(name) for name in names]

    def rows_with(wanted: set[str]) -> Bools:
        return np.asarray(np.array([*(key in wanted for key in keys), False])[groups.codes])

    positive = "1" if positive_label is None else label_key(positive_label)
    unknown = set(keys) & set(_NO_LABEL) - {positive}
    if unknown:
        cells.refuse(rows_with(unknown), "is not a label", "Label the row, or remove it.")
    others = set(keys) - {positive} - unknown
    listed = ", ".join(f'"{name}"' for name in names[:8]) + (", ..." if len(names) > 8 else "")
    column = f'{cells.raw_table.origin.name}, column "{cells.header}"'
    if positive_label is None and others - {"0"} and not {"0", "1"} <= set(keys):
        cells.problems.append(
            f"{column}: the labels are {listed}. Set positive_label to the one to alarm on."
        )
    elif positive not in keys and len(others) > 1:
        cells.problems.append(
            f'{column}: no label is "{positive_label}". Set positive_label to one of {listed}.'
        )
    elif len(others) > 1:
        commonest = max(sorted(others), key=lambda key: np.count_nonzero(rows_with({key})))
        negative = "0" if positive_label is None else commonest
        rule = f"is a third label, among {listed}"
        fix = "Map every label to one of two, or list those to alarm on in positive_label."
        cells.refuse(rows_with(others - {negative}), rule, fix)
    return rows_with({positive}), min(others, default=None)


def read_listed_labels(cells: Cells, positive_labels: Sequence[str]) -> tuple[Bools, set[str]]:
    """Which rows have one of the labels, and all labels that occur."""
    groups = cells.groups()
    keys, positive = [*map(label_key, groups.categories)], set(map(label_key, positive_labels))
    unknown = np.isin([*keys, ""], [*set(_NO_LABEL) - positive])[groups.codes]
    cells.refuse(unknown, "is not a label", "Label the row, or remove it.")
    return np.isin([*keys, ""], [*positive])[groups.codes], set(keys)


def absent_labels(table: Table, layout: Layout) -> Iterator[str]:
    """A misspelt entry of `positive_label` would silently make its class a negative one."""
    if not isinstance(listed := layout.policy.positive_label, tuple):
        return
    others = sorted(table.labels - set(map(label_key, listed)))
    for name in (name for name in listed if label_key(name) not in table.labels):
        if len(others) > 1:
            yield (
                f'{table.name}: no label is "{name}". Correct it in positive_label, or remove it. '
                f"The other labels are {', '.join(others[:8])}.{suggestion(name, others)}"
            )


def read_classes(cells: Cells, classes: Sequence[str]) -> NDArray[Any]:
    """Each row's index among the classes, as a boolean where there are two."""
    groups, index = cells.groups(), {label_key(name): k for k, name in enumerate(classes)}
    found = [index.get(label_key(name), -1) for name in groups.categories]
    codes: NDArray[Any] = np.array([*found, 0], dtype=np.int8)[groups.codes]
    fix = f"The policy has costs for {', '.join(classes)}. Add this class, or correct the label."
    cells.refuse(codes < 0, "is a class with no cost", fix)
    return codes > 0 if len(classes) == 2 else codes


def read_split(cells: Cells) -> Bools:
    """Which rows are test rows."""
    groups = cells.groups()
    words = np.array([*map(fold, groups.categories), ""])
    cells.refuse(
        (~np.isin(words, ["calibration", "test", ""]))[groups.codes],
        'is neither "calibration" nor "test"',
        "Rename it, and keep the rows that a model was trained on out of this table.",
    )
    is_test: Bools = (words == "test")[groups.codes]
    return is_test
