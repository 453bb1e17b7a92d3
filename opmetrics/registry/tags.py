"""The tags that say what is live, and copies of a record that are spread over tags.

A copy is a record's JSON, compressed and cut into numbered pieces. The first piece starts with the
record's id and the number of pieces. A copy that is incomplete, or is a mix of two, fails its
checksum and counts as absent.
"""

import base64
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

RECORD_TAG = "opmetrics.record."
"""With the alias appended, the tag of a model version that holds the id of its record."""
HEAD_TAG = "opmetrics.head."
"""With the alias appended, the registered model's tag for the last record whose writer finished."""
ACTION_TAG = "opmetrics.action"
"""On a run, what was done. It is absent or `none` until the run's record is committed."""
IS_COMMITTED = f"tags.`{ACTION_TAG}` != 'none'"
ROOT_TAG = "opmetrics.history"
"""On the run of a committed record, the id of the oldest record of its history."""

STAND_IN_TAG = "opmetrics.predictions_only"
"""On a version that holds no model, and stands in for prediction files."""
MOST_IN_RUN = 8
"""How many pieces a run's copy may have. MLflow's list of runs loads every tag of every run."""

RUN_PLACE = "opmetrics.copy."
"""A place is the start of the names of a copy's tags. A run has this one."""

_PIECE = 4_950  # with the header, this fits the 5,000 characters of older databases' columns
_HEADER = re.compile(r"(\w+):(\d{1,6}):")


@dataclass(frozen=True)
class Copy:
    record_id: str
    packed: str

    @classmethod
    def of(cls, record_id: str, text: str) -> Self:
        return cls(record_id, base64.b64encode(zlib.compress(text.encode(), 9)).decode())

    @classmethod
    def read(cls, tags: Mapping[str, str], place: str) -> Self | None:
        first = tags.get(f"{place}0", "")
        if (header := _HEADER.match(first)) is None:
            return None
        others = (tags.get(f"{place}{number}", "") for number in range(1, int(header[2])))
        return cls(header[1], first[header.end() :] + "".join(others))

    def text(self) -> str | None:
        """The record's JSON, or None if the copy is not whole."""
        try:
            return zlib.decompress(base64.b64decode(self.packed)).decode()
        except (ValueError, zlib.error):
            return None

    def fits(self, most: int) -> bool:
        return len(self.packed) <= most * _PIECE

    def tags(self, place: str) -> dict[str, str]:
        pieces = [self.packed[at : at + _PIECE] for at in range(0, len(self.packed), _PIECE)]
        pieces[0] = f"{self.record_id}:{len(pieces)}:{pieces[0]}"
        return {f"{place}{number}": piece for number, piece in enumerate(pieces)}


def version_places(alias: str) -> tuple[str, str]:
    """A version has two places for each alias, so a new copy never overwrites the live one."""
    return f"{RUN_PLACE}{alias}.a.", f"{RUN_PLACE}{alias}.b."


def copies(tags: Mapping[str, str], alias: str) -> Iterator[Copy]:
    """The copies in the tags of a version or a run."""
    return filter(None, (Copy.read(tags, place) for place in (RUN_PLACE, *version_places(alias))))


def place_of_current(tags: Mapping[str, str], alias: str) -> str | None:
    """Where a version has a whole copy of the record that it points to."""
    for place in version_places(alias):
        copy = Copy.read(tags, place)
        if copy and copy.record_id == tags.get(RECORD_TAG + alias) and copy.text() is not None:
            return place
    return None


def free_place(tags: Mapping[str, str], alias: str) -> str:
    first, second = version_places(alias)
    return second if place_of_current(tags, alias) == first else first
