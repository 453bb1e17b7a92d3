"""Plain data that is stored as strict JSON, under a format number."""

import json
import math
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from opmetrics.errors import InputError

FORMAT = 1

_NUMBERS = re.compile(r"\[\n([-+.,\de\s]+)\]")  # a list of numbers, to be put on one line


def _defined(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


Figure = Annotated[int | float | None, AfterValidator(_defined)]
"""A number, or None where it is undefined."""


class Data(BaseModel):
    """A frozen part of a stored document."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    def to_dict(self) -> dict[str, Any]:
        """Give the content as plain JSON values.

        Returns:
            Nested dicts and lists, in which an undefined number is None.

        Example:
            >>> from opmetrics import Decision
            >>> Decision(rule="fixed", threshold=0.25).to_dict()["threshold"]
            0.25
        """
        content: dict[str, Any] = json.loads(self.model_dump_json())
        return content


class Stored(Data):
    """A document with a format number, which later releases must still be able to read."""

    format: int = FORMAT

    def to_json(self) -> str:
        """Give the content as strict JSON, which `from_json` reads back.

        Returns:
            Indented text with a `format` number. An undefined number is null, never NaN.

        Example:
            >>> from opmetrics import Decision
            >>> json.loads(Decision(rule="fixed", threshold=0.25).to_json())["format"]
            1
        """
        text = json.dumps(self.to_dict(), indent=2, allow_nan=False)
        return _NUMBERS.sub(lambda match: f"[{' '.join(match[1].split())}]", text)

    @classmethod
    def from_json(cls, text: str | bytes, name: str = "the text") -> Self:
        """Read what `to_json` wrote, in this release or an earlier one.

        Args:
            text: The JSON.
            name: What an error calls the text, such as its file's name.

        Returns:
            An instance of the class that it is called on, such as a `Result` or a `Decision`.

        Raises:
            InputError: The text is not such a document, or has a format that this release does
                not know.

        Example:
            >>> from opmetrics import Decision
            >>> Decision.from_json(Decision(rule="fixed", threshold=0.25).to_json()).threshold
            0.25
        """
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


class Strict(Data):
    """A part of a stored decision. Unknown keys are refused, as they could change the decision."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
