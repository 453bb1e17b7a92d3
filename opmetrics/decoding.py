"""Turns the bytes of a table or a policy file into text."""

import codecs
import math

from charset_normalizer import CharsetMatch, from_bytes
from charset_normalizer.utils import iana_name


def decode(content: bytes, *legacy_encodings: str) -> CharsetMatch | None:
    """The content as Unicode, or else in the first legacy encoding that fits all of its bytes.

    The library's own ranking is not used, since it is made for prose. In a table of figures it
    takes some valid UTF-8 for cp1252, and rejects some valid cp1252.

    >>> str(decode(b"Z\\xfcrich", "cp1252"))
    'Zürich'
    """
    allowed = ["utf_32", "utf_16"]  # these two need a byte order mark
    if content[:2].count(0) == 1:  # UTF-16 without that mark
        allowed.append("utf_16_le" if content[0] else "utf_16_be")
    allowed += ["utf_8", *(iana_name(codecs.lookup(name).name, False) for name in legacy_encodings)]
    fits = from_bytes(content, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False)
    return next(
        (fit for name in allowed for fit in fits if name in fit.could_be_from_charset), None
    )
