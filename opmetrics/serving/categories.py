"""Categories by their values, so that no score depends on the levels that a frame has."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.names import label_key


def plain(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """The values of a categorical column, and any other column as it is."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    return pd.Series(np.asarray(column), index=column.index, name=column.name)


def as_text(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Numbers as a file spells them: 7.0 is "7"."""
    spelt = plain(column).map(lambda n: str(n).removesuffix(".0"), na_action="ignore")
    return spelt.astype("str").where(spelt.notna())  # pandas 2 would spell a missing value too


def is_text(values: "pd.Series[Any] | pd.Index[Any]") -> bool:
    """Whether any value is neither a number nor missing."""
    return not all(map(is_number, values.dropna().unique()))


def is_number(value: object) -> bool:
    """Whether a value is a number or a truth value, or spells one."""
    try:
        float(label_key(value))
    except ValueError:
        return False
    return True


def with_levels(
    column: "pd.Series[Any]", levels: "pd.Index[Any]", *, keep_unseen: bool = False
) -> "pd.Series[Any]":
    """A column as a categorical with the levels of training. Other values become missing.

    A value also matches the level that it is written as: `10`, `10.0` and `"10"` are one. With
    `keep_unseen`, other values become further levels.
    """
    codes, distinct = pd.factorize(column)
    find = _finder(levels)
    found = np.array([*map(find, distinct), -1])  # the code -1, of a missing value, reads the last
    if keep_unseen and (unseen := np.flatnonzero(found[:-1] < 0)).size:
        found[unseen] = len(levels) + np.arange(len(unseen))
        levels = levels.append(pd.Index(np.asarray(distinct)[unseen]))
    return pd.Series(pd.Categorical.from_codes(found[codes], levels), index=column.index)


def _finder(levels: "pd.Index[Any]") -> Callable[[Any], int]:
    """A function from a value to the position of its level, or -1."""
    exact = {level: at for at, level in enumerate(levels)}
    spelt: dict[tuple[bool, str], int] = {}
    for at, level in enumerate(levels):
        is_string = isinstance(level, str)
        key = (is_string, label_key(level))
        spelt[key] = -1 if key in spelt else at
    trimmed = {level.strip(): at for level, at in exact.items() if isinstance(level, str)}

    def find(value: Any) -> int:
        if value in exact:
            return exact[value]
        if not isinstance(value, str):
            return spelt.get((True, label_key(value)), -1)
        return trimmed.get(value.strip(), spelt.get((False, label_key(value)), -1))

    return find
