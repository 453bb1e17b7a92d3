"""Pydantic's errors, reworded to name the place and the fix."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from opmetrics.errors import suggestion
from opmetrics.policy.conflicts import ConflictError
from opmetrics.policy.document import Document, Keys
from opmetrics.policy.section import Section


def explain(error: ValidationError, root: type[BaseModel], document: Document) -> Iterator[str]:
    """One sentence for each problem."""
    known = list(key_paths(root))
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


def key_paths(model: type[BaseModel], above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Every key that the model accepts, at any depth."""
    for name, field in model.model_fields.items():
        yield (*above, name)
        for section in _sections(field.annotation):
            yield from key_paths(section, (*above, name))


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
