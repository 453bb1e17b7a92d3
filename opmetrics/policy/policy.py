"""The policy as a whole: loading it, and checking that its keys agree."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationError, model_validator

from opmetrics.errors import InputError
from opmetrics.policy.conflicts import ConflictError, conflicts
from opmetrics.policy.document import Document, read_document
from opmetrics.policy.explain import explain
from opmetrics.policy.keys import PolicyKeys


class Policy(PolicyKeys):
    """Where predictions are, what errors cost, and what the operator can absorb.

    >>> policy = Policy.model_validate({"costs": {"false_positive": 50, "false_negative": 450}})
    >>> policy.gate.margin
    0.05
    """

    _path: Path | None = PrivateAttr(default=None)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a YAML file. The paths in it are relative to its folder."""
        policy = cls._from_document(read_document(Path(path)))
        policy._path = Path(path).absolute()
        return policy

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        """Build a policy from a mapping with the keys of the YAML file."""
        return cls._from_document(Document("policy", obj), **options)

    @classmethod
    def _from_document(cls, document: Document, **options: Any) -> Self:
        try:
            return super().model_validate(document.content, **options)
        except ValidationError as error:
            raise InputError(*explain(error, cls, document)) from None

    def changed(self, **keys: Any) -> Self:
        """This policy with other values for some top-level keys, checked again."""
        return self.changed_by(self.name, keys)

    def changed_by(self, place: str, keys: Mapping[str, Any]) -> Self:
        """The same, where errors are to name the `place` that the values came from."""
        policy = self._from_document(Document(place, self.to_dict() | dict(keys)))
        policy._path = self._path
        return policy

    def to_dict(self) -> dict[str, Any]:
        """The keys that were set, in a form that `model_validate` reads back."""
        return self.model_dump(mode="json", exclude_unset=True)

    @property
    def name(self) -> str:
        """What messages call this policy."""
        return "policy" if self._path is None else self._path.name

    @property
    def folder(self) -> Path:
        """What its relative paths are relative to."""
        return Path.cwd() if self._path is None else self._path.parent

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if found := list(conflicts(self)):
            raise ConflictError(found)
        return self


PolicyLike = Policy | Mapping[str, Any] | str | os.PathLike[str]


def as_policy(policy: PolicyLike) -> Policy:
    """A policy as it is, built from a mapping, or read from a file."""
    if isinstance(policy, Policy):
        return policy
    return Policy.model_validate(policy) if isinstance(policy, Mapping) else Policy.load(policy)
