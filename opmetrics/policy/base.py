"""The base class of a policy's sections, and the field types that they share."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, WithJsonSchema

from opmetrics.uris import public_values


class Section(BaseModel):
    """A frozen mapping that refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,  # a URI may hold a password
    )

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        """Hide secrets in the repr, because Prefect logs the parameters that it refuses."""
        return ((name, public_values(value)) for name, value in super().__repr_args__())


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def keyword_or(keyword: str, parse: Callable[[object], Any]) -> Callable[[object], Any]:
    """A parser that also accepts one word, such as `auto`."""
    return lambda value: keyword if _folded(value) == keyword else parse(value)


ANY_CASE = BeforeValidator(_folded)
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed, json_schema_input_type=list[str] | str)]
Label = Annotated[
    Name, BeforeValidator(str), WithJsonSchema({"type": ["boolean", "number", "string"]})
]
