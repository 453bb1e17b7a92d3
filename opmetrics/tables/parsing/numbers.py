"""Numbers as people write them: 0,8 and 1,234.5 and 12% and 1 234,5 €."""

from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from opmetrics.metrics.arrays import Floats

Mark = Literal["point", "comma"]

PLAIN = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"
_SPACES = " \u00a0\u202f\u2009"
_APOSTROPHES = "'\u2019"
_CURRENCIES = "$€£¥₹"


def parse_numbers(text: "pd.Series[str]", mark: Mark) -> Floats:
    """The nearest float64 to each cell, or NaN where it is no number with that decimal mark."""
    if mark == "point" and (plain := text.str.fullmatch(PLAIN)).all():
        return _cast(text, plain)
    decimal, thousands = (".", ",") if mark == "point" else (",", ".")
    text = _undecorated(text)
    groups = f"[{thousands}{_SPACES}{_APOSTROPHES}]"
    whole = f"[+-]?[1-9][0-9]{{0,2}}({groups}[0-9]{{3}})+"
    grouped = text.str.fullmatch(f"{whole}([{decimal}][0-9]*)?%?")
    text = text.mask(grouped, text[grouped].str.replace(groups, "", regex=True))
    misplaced = text.str.contains(thousands, regex=False)
    text = text.str.replace(decimal, ".", regex=False).str.replace("%$", "e-2", regex=True)
    return _cast(text, text.str.fullmatch(PLAIN) & ~misplaced)


def _undecorated(text: "pd.Series[str]") -> "pd.Series[str]":
    """Without the column's currency sign. Two different signs stay, and so are refused."""
    if (wide := text.str.contains("[\uff10-\uff19]")).any():  # digits from an East Asian keyboard
        text = text.mask(wide, text[wide].str.normalize("NFKC"))
    signs = [sign for sign in _CURRENCIES if text.str.contains(sign, regex=False).any()]
    if len(signs) == 1:
        sign = f"[{_SPACES}]?[{signs[0]}][{_SPACES}]?"
        text = text.str.replace(f"^(-?){sign}|{sign}$", r"\1", regex=True)
    text = text.str.replace(f"[{_SPACES}]%$", "%", regex=True)
    return text.str.replace("\u2212", "-", regex=False)


def _cast(text: "pd.Series[str]", readable: "pd.Series[bool]") -> Floats:
    cells = pa.array(text.where(readable))
    return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))
