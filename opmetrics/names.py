"""Comparing names as people mean them."""

import unicodedata


def fold(header: object) -> str:
    """The form in which headers and labels are compared: `Part ID` is `part_id`."""
    return "_".join(unicodedata.normalize("NFKC", str(header)).casefold().split())
