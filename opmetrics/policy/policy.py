"""The `Policy` class, which loads and validates a policy, and explains what is wrong with one."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import BaseModel, PrivateAttr, ValidationError, model_validator
from pydantic_core import ErrorDetails

from opmetrics.errors import InputError, suggestion
from opmetrics.policy.base import Section
from opmetrics.policy.conflicts import ConflictError, conflicts
from opmetrics.policy.costs import ActionCosts
from opmetrics.policy.document import Document, Keys, read_document
from opmetrics.policy.keys import PolicyKeys
from opmetrics.policy.sections import Gate, Labelling, Safeguards
from opmetrics.uris import public_values


class Policy(PolicyKeys):
    """Where predictions are, what errors cost, and how many alerts the operators can take.

    Get one from `load` or `model_validate`. It is immutable, and each of its keys is an attribute:
    see docs/reference/policy.md. Only `costs` is required. Unknown keys, and keys that contradict
    each other, are refused.

    Example:
        >>> policy = Policy.model_validate({"costs": {"false_positive": 50, "false_negative": 450}})
        >>> policy.costs.false_negative, policy.gate.margin
        (450.0, 0.05)
    """

    _path: Path | None = PrivateAttr(default=None)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a policy from a YAML file.

        Args:
            path: The file. Relative paths in it are relative to its folder.

        Returns:
            The policy.

        Raises:
            InputError: The file cannot be read, or is not a valid policy. Each of `problems`
                names its place in the file.

        Example:
            >>> import tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     path = Path(folder, "policy.yaml")
            ...     _ = path.write_text("costs: {false_positive: 50, false_negative: 450}")
            ...     Policy.load(path).costs.false_positive
            50.0
        """
        policy = cls._from_document(read_document(Path(path)))
        policy._path = Path(path).absolute()
        return policy

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        """Build a policy from a mapping.

        Args:
            obj: The keys of the YAML file. Relative paths are relative to the working folder.
            **options: Passed on to pydantic's `model_validate`.

        Returns:
            The policy.

        Raises:
            InputError: A key is unknown, missing or wrong, or contradicts another.

        Example:
            >>> costs = {"false_positive": 50, "false_negative": 450}
            >>> Policy.model_validate({"costs": costs, "base_rate": "2%"}).base_rate
            0.02
        """
        return cls._from_document(Document("policy", obj), **options)

    @classmethod
    def _from_document(cls, document: Document, **options: Any) -> Self:
        try:
            return super().model_validate(document.content, **options)
        except ValidationError as error:
            raise InputError(*_explain(error, cls, document)) from None

    def changed(self, **keys: Any) -> Self:
        """A validated copy of this policy, with other values for some top-level keys."""
        return self.changed_by(self.name, keys)

    def changed_by(self, place: str, keys: Mapping[str, Any]) -> Self:
        """Like `changed`, but errors name the `place` that the values came from."""
        policy = self._from_document(Document(place, self.to_dict() | dict(keys)))
        policy._path = self._path
        return policy

    def with_costs(self, place: str, costs: Mapping[str, Any]) -> Self:
        """A copy with some costs replaced. Errors name the `place` that the costs came from."""
        if not isinstance(self.costs, ActionCosts):
            return self.changed_by(place, {"costs": self.to_dict()["costs"] | dict(costs)})
        try:
            merged = self.costs.merged(costs, self.classes)
        except ValueError as error:
            raise InputError(f"{place}: {error}. Correct it, or add it to {self.name}.") from None
        return self.changed_by(place, {"costs": merged})

    def to_dict(self) -> dict[str, Any]:
        """Give the keys that were set, without the defaults.

        Returns:
            Plain JSON values, which `model_validate` reads back.

        Example:
            >>> costs = {"false_positive": 50, "false_negative": 450}
            >>> Policy.model_validate({"costs": costs}).to_dict()
            {'costs': {'false_positive': 50.0, 'false_negative': 450.0}}
        """
        return self.model_dump(mode="json", exclude_unset=True)

    @property
    def name(self) -> str:
        """The name of this policy in messages."""
        return "policy" if self._path is None else self._path.name

    @property
    def folder(self) -> Path:
        """The folder against which its relative paths are resolved."""
        return Path.cwd() if self._path is None else self._path.parent

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if found := list(conflicts(self)):
            raise ConflictError(found)
        return self


PolicyLike = Policy | Mapping[str, Any] | str | os.PathLike[str]


def as_policy(policy: PolicyLike) -> Policy:
    """Make a `Policy` from a mapping or a file. A `Policy` is returned as it is."""
    if isinstance(policy, Policy):
        return policy
    return Policy.model_validate(policy) if isinstance(policy, Mapping) else Policy.load(policy)


def _explain(error: ValidationError, root: type[BaseModel], document: Document) -> Iterator[str]:
    """Reword each of pydantic's errors as a sentence that names the place and the fix."""
    known = list(_key_paths(root))
    for detail in error.errors():
        # Parts in angle brackets name the member of a union, not a key.
        keys = tuple(key for key in detail["loc"] if not str(key).startswith(("<", "[key]")))
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, ConflictError):
            for key, message in cause.conflicts:
                yield f"{document.place(tuple(key.split('.')))}: {key}: {message}"
            continue
        path = ".".join(map(str, keys))
        message = _message(detail, keys, known).rstrip(".")
        stop = "" if message.endswith("?") else "."
        yield f"{document.place(keys)}: {path}{': ' if path else ''}{message}{stop}"


def _key_paths(model: type[BaseModel], above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Every key that the model accepts, at any depth."""
    for name, field in model.model_fields.items():
        yield (*above, name)
        for section in _sections(field.annotation):
            yield from _key_paths(section, (*above, name))


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for member in get_args(annotation):
        yield from _sections(member)


def _message(detail: ErrorDetails, keys: Keys, known: list[tuple[str, ...]]) -> str:
    inside = ", ".join(dict.fromkeys(path[-1] for path in known if path[:-1] == keys))
    match detail["type"]:
        case "extra_forbidden":
            return f"unknown key.{_nearest(keys, known)}"
        case "missing":
            return f"is required. Add it{f', with keys from: {inside}' if inside else ''}"
        case "value_error":
            return str(detail["ctx"]["error"])
        case "literal_error":
            choices = detail["ctx"]["expected"].replace("'", "")
            return f'"{detail["input"]}" is not allowed. Use {choices}'
        case "model_type":
            return f"must hold keys and values. Its keys are: {inside}"
        case _ if detail["input"] is None:
            return "has no value. Give it one, or remove the key"
        case _:
            return detail["msg"].replace("Input should", "must", 1)


def _nearest(keys: Keys, known: list[tuple[str, ...]]) -> str:
    beside = list(dict.fromkeys(path[-1] for path in known if path[:-1] == keys[:-1]))
    if elsewhere := [path for path in known if path[-1] == keys[-1] and path != keys]:
        return f' Did you mean "{".".join(elsewhere[0])}"?'
    return suggestion(str(keys[-1]).lower(), beside) or f" The keys here are: {', '.join(beside)}"


def public_policy(policy: Policy) -> dict[str, Any]:
    """The policy with its defaults filled in, and no secret."""
    filled = policy.model_dump(mode="json")
    # Naming the id or split column makes it required, so their defaults are left out.
    for key in {"id", "split"} - policy.columns.model_fields_set:
        del filled["columns"][key]
    return {key: public_values(value) for key, value in filled.items()}


_UNSET_BY_DEFAULT = (
    *("capacity", "columns.scores", "threshold.by", "threshold.top", "threshold.timezone"),
    *("events.before", "events.after", "events.time_unit"),
)


def hashed_policy(policy: Policy) -> dict[str, Any]:
    """The same, less each key that came after release 0.1 while it has its default.

    A hash of it stays the same across upgrades, so a schedule still knows its past refusals.
    """
    keys = public_policy(policy)
    for name, default in (("safeguards", Safeguards()), ("labelling", Labelling())):
        if getattr(policy, name).model_dump() == default.model_dump():
            del keys[name]
    for name in ("when_unproven", "rows", "parity"):
        if getattr(policy.gate, name) == getattr(Gate(), name):
            del keys["gate"][name]
    del keys["gate"]["candidates"], keys["gate"]["approval"]  # neither has a say in the verdict
    for *section, name in (path.split(".") for path in _UNSET_BY_DEFAULT):
        holder = keys[section[0]] if section else keys
        if holder[name] is None:
            del holder[name]
    return keys
