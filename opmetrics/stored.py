"""Plain data that is stored as strict JSON, under a format number."""

import json
import math
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from opmetrics.errors import InputError

FORMAT = 1

_NUMBERS = re.compile(r"\[\n([-+.,\de\s]+)\]")  # a list of them, which is put on one line


def _defined(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


Figure = Annotated[int | float | None, AfterValidator(_defined)]
"""A number, or None where it is undefined."""


class Data(BaseModel):
    """A frozen part of a stored document."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    def to_dict(self) -> dict[str, Any]:
        """The content as plain JSON values."""
        content: dict[str, Any] = json.loads(self.model_dump_json())
        return content


class Stored(Data):
    """A document that later versions must be able to open."""

    format: int = FORMAT

    def to_json(self) -> str:
        text = json.dumps(self.to_dict(), indent=2, allow_nan=False)
        return _NUMBERS.sub(lambda match: f"[{' '.join(match[1].split())}]", text)

    @classmethod
    def from_json(cls, text: str | bytes, name: str = "the text") -> Self:
        """Read a stored document, refusing a format that this version does not know."""
        what = cls.__name__.lower()
        try:
            content = json.loads(text)
            found = content["format"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{name}: is not a {what} that opmetrics wrote.") from None
        if type(found) is not int or found != FORMAT:
            raise InputError(
                f"{name}: is a {what} of format {found!r}, and this version of opmetrics reads "
                f"format {FORMAT}. Upgrade opmetrics."
            )
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "content"
            raise InputError(f"{name}: is not a valid {what} ({place}: {first['msg']}).") from None
