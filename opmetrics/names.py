"""Compares headers, labels and group names, ignoring letter case and other ways to write them."""

import re
import unicodedata
from collections.abc import Sequence
from numbers import Integral, Real

_TRUTH = dict.fromkeys(("true", "yes"), "1") | dict.fromkeys(("false", "no"), "0")
_LIST_OF_ONE = re.compile(r"\[ *(?:'([^']*)'|\"([^\"]*)\"|([^, ]+)) *\]")


def fold(header: object) -> str:
    """The form in which headers and labels are compared: `Part ID` is `part_id`."""
    return "_".join(unicodedata.normalize("NFKC", str(header)).casefold().split())


def spelling(value: object) -> str:
    """The name of a cell's group: 7, 7.0 and "7" are one, and "007" is another."""
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    return unicodedata.normalize("NFC", str(value).strip())


def label_key(label: object) -> str:
    """The form in which labels are compared: any case, and TRUE, yes, 1.0 and [1] as "1"."""
    listed = _LIST_OF_ONE.fullmatch(str(label))
    text = fold(listed[listed.lastindex or 0] if listed else label)
    try:
        return spelling(float(text.replace(",", ".")))
    except ValueError:
        return _TRUTH.get(text, text)


def find_name(name: object, among: Sequence[str]) -> str | None:
    """The spelling that a class or an action has among some names."""
    key = label_key(name)
    return next((each for each in among if label_key(each) == key), None)
