"""The proposals that wait for a person: at most one promotion and one threshold for an alias.

A proposal is stored in the run of its verdict. A tag of the registered model points to it, and is
changed only under the claim that a commit takes. So a proposal cannot be both approved and
rejected, or be approved after another has superseded it.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Literal, Self, cast, get_args

Sort = Literal["promotion", "threshold"]
Status = Literal["waiting", "superseding", "approved", "rejected", "withdrawn"]
"""A proposal is `superseding` if it waits in place of one that nobody had answered."""

_TAG = "opmetrics.proposal."
_NO_PARENT = "none"


@dataclass(frozen=True)
class Pointer:
    """The latest proposal of one sort."""

    sort: Sort
    id: str
    """The MLflow run that holds it."""
    parent: str | None
    """The id of the record that it would follow."""
    version: int
    status: Status

    @classmethod
    def read(cls, tags: Mapping[str, str], alias: str) -> tuple[Self, ...]:
        """The pointers among a registered model's tags. One that was mangled points to nothing."""
        found = []
        for sort in get_args(Sort):
            match tags.get(f"{_TAG}{alias}.{sort}", "").split():
                case [run, parent, version, status] if version.isdecimal():
                    follows = None if parent == _NO_PARENT else parent
                    found.append(cls(sort, run, follows, int(version), cast(Status, status)))
        return tuple(found)

    def tag(self, alias: str) -> tuple[str, str]:
        value = " ".join(str(each or _NO_PARENT) for each in astuple(self)[1:])
        return f"{_TAG}{alias}.{self.sort}", value

    @property
    def is_open(self) -> bool:
        return self.status in ("waiting", "superseding")
