"""Reading the two columns whose cells are one of two words: the label and the split."""

import numpy as np

from opmetrics.metrics.arrays import Bools
from opmetrics.names import fold, label_key
from opmetrics.tables.parsing.cells import Cells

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
        cells.refuse(rows_with(others - {negative}), rule, "Map every label to one of two.")
    return rows_with({positive}), min(others, default=None)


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
