"""The models' roles, and how headers, labels and group names are compared."""

import re
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from numbers import Integral, Real

CHALLENGER, CHAMPION, BASELINE = "challenger", "champion", "baseline"
"""The roles of the models in one evaluation."""
LIVE = "live"
"""The live version as production scores it, where the gate scores it in another way."""

_TRUTH = dict.fromkeys(("true", "yes"), "1") | dict.fromkeys(("false", "no"), "0")
_LIST_OF_ONE = re.compile(r"\[ *(?:'([^']*)'|\"([^\"]*)\"|([^, ]+)) *\]")

_DECIMAL_COMMA = re.compile(r"[+-]?(\d+,\d*|,\d+)(e[+-]?\d+)?")
_WHOLE = re.compile(r"\+?(-?\d+)(\.0)?")


def fold(header: object) -> str:
    """The form in which headers and labels are compared: `Part ID` is `part_id`."""
    return "_".join(unicodedata.normalize("NFKC", str(header)).casefold().split())


def spelling(value: object) -> str:
    """The name of a cell's group: 7, 7.0 and "7" are one, and "007" is another."""
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    text = spell_bytes(bytes(value)) if isinstance(value, bytes | bytearray) else str(value)
    return unicodedata.normalize("NFC", text.strip())


def spell_bytes(cell: bytes) -> str:
    """Bytes as the text that they hold, or else as a UUID or in hexadecimal."""
    with suppress(UnicodeError):
        if (text := cell.decode()).isprintable():
            return text
    return str(uuid.UUID(bytes=cell)) if len(cell) == 16 else f"0x{cell.hex()}"


def label_key(label: object) -> str:
    """The form in which labels are compared: any case, and TRUE, yes, 1.0 and [1] as "1"."""
    text = _as_written(label)
    for read in (int, float) if "_" not in text else ():  # Python would read 1_2 as 12
        with suppress(ValueError):
            return spelling(read(text))
    return text


def _as_written(label: object) -> str:
    """`label_key`, except that a number keeps its zeros, apart from the one in 1.0."""
    listed = _LIST_OF_ONE.fullmatch(str(label))
    text = fold(listed[listed.lastindex or 0] if listed else label)
    text = text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else _TRUTH.get(text, text)


def may_be_two_codes(one: object, other: object) -> bool:
    """Whether two texts spell one fraction in two ways, as the codes 250.1 and 250.10 do."""
    key = label_key(one)
    is_fraction = key == label_key(other) and re.fullmatch(r"-?\d+\.\d+", key)
    return bool(is_fraction) and _as_written(one) != _as_written(other)


def confused_labels(labels: Iterable[str], named: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pairs of spellings that would count as the same `named` label, but may be two codes.

    A label that is one of the `named` as it is written is never in doubt.
    """
    stated = set(map(_as_written, named))
    alike: dict[str, dict[str, str]] = {label_key(name): {} for name in named}
    for label in sorted(labels):
        alike.get(label_key(label), {}).setdefault(_as_written(label), label)
    for found in alike.values():
        if len(found) > 1 and found.keys() - stated:
            first, second, *_ = found.values()
            yield first, second


def find_name(name: object, among: Sequence[str]) -> str | None:
    """The spelling that a class or an action has among some names."""
    key = label_key(name)
    return next((each for each in among if label_key(each) == key), None)
