"""Comparing names as people mean them."""

import unicodedata
from numbers import Integral, Real

_TRUTH = dict.fromkeys(("true", "yes"), "1") | dict.fromkeys(("false", "no"), "0")


def fold(header: object) -> str:
    """The form in which headers and labels are compared: `Part ID` is `part_id`."""
    return "_".join(unicodedata.normalize("NFKC", str(header)).casefold().split())


def spelling(value: object) -> str:
    """The name of a cell's group: 7, 7.0 and "7" are one, and "007" is another."""
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    return unicodedata.normalize("NFC", str(value).strip())


def label_key(label: object) -> str:
    """The form in which labels are compared: any case, and TRUE, yes and 1.0 all as "1"."""
    text = fold(label)
    try:
        return spelling(float(text.replace(",", ".")))
    except ValueError:
        return _TRUTH.get(text, text)
