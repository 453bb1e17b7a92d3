"""The models' roles, and how headers, labels and group names are compared."""

import re
import unicodedata
import uuid
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral, Real

CHALLENGER, CHAMPION, BASELINE = "challenger", "champion", "baseline"
"""The roles of the models in one evaluation."""
LIVE = "live"
"""The live version as production scores it, where the gate scores it in another way."""

_TRUTH = dict.fromkeys(("true", "yes"), "1") | dict.fromkeys(("false", "no"), "0")
_LIST_OF_ONE = re.compile(r"\[ *(?:'([^']*)'|\"([^\"]*)\"|([^, ]+)) *\]")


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
