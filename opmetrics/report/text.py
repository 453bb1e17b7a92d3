"""Escapes control codes and markup in users' text, so that it is safe to print."""

import re

from rich.text import Text

WIDTH = 80

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str, style: str = "") -> Text:
    """Text in which neither rich's markup nor a terminal's control codes are acted on."""
    return Text(printable(text), style)


def printable(text: str) -> str:
    """Text with its control codes spelt out."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
