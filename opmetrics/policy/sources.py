"""The sections of a policy on where tables are kept, and how to read ambiguous text in them."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Tag, model_validator

from opmetrics.policy.base import ANY_CASE, Name, Section


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _block(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", name):
        raise ValueError("must be a block's type and name, such as aws-credentials/production")
    return name


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f'"{name}" is not an encoding. Use one such as cp1251 or cp932') from None
    return name


Uri = Annotated[Name, BeforeValidator(_as_text)]
"""A path or URI, in which `{version}` and `{batch}` are filled in."""


class StoredTable(Section):
    """The location of a table that needs more than a path or URI, such as a query."""

    uri: Uri | None = None
    """A file, folder, glob or SQLAlchemy URI. A database's may come from the block instead."""
    table: Name | None = None
    """The table of a database, or the sheet of a workbook. `URI#name` says the same."""
    query: Name | None = None
    """Instead of a table: SQL, in which `:version` and `:batch` are bound parameters."""
    block: Annotated[Name, AfterValidator(_block)] | None = None
    """The Prefect block that holds the credentials, as `type/name`."""

    @model_validator(mode="after")
    def _names_one_table(self) -> Self:
        if self.table and self.query:
            raise ValueError("has both a table and a query. Remove one")
        if not self.uri and not (self.block and (self.table or self.query)):
            raise ValueError("needs a uri, or a block with a table or a query")
        return self


class SplitLocations(Section):
    """Calibration and test rows that are kept apart."""

    calibration: "Location"
    """The rows on which the calibrator and the threshold are fitted."""
    test: "Location"
    """The rows on which the models are judged."""


def _form(value: Any) -> str:
    return "<stored>" if isinstance(value, dict | Section) else "<uri>"


def _form_or_split(value: Any) -> str:
    has_splits = isinstance(value, dict) and value.keys() & SplitLocations.model_fields
    return "<split>" if has_splits or isinstance(value, SplitLocations) else _form(value)


_Uri = Annotated[Uri, Tag("<uri>")]
_Stored = Annotated[StoredTable, Tag("<stored>")]
Location = Annotated[_Uri | _Stored, Discriminator(_form)]
SplitLocations.model_rebuild()
Predictions = Annotated[
    _Uri | _Stored | Annotated[SplitLocations, Tag("<split>")], Discriminator(_form_or_split)
]


def varies_by(location: Location, key: Literal["version", "batch"]) -> bool:
    """Whether the location has a placeholder for the version, or for the batch."""
    stored = StoredTable(uri=location) if isinstance(location, str) else location
    text = f"{stored.uri} {stored.table} {stored.query}"
    if key == "version" and "{run_id}" in text:
        return True
    return f"{{{key}}}" in text or bool(re.search(rf"(?<![:\w]):{key}\b", stored.query or ""))


class Reading(Section):
    """How to read ambiguous text. Set a key only when an error message asks for it."""

    decimal: Annotated[Literal["point", "comma"], ANY_CASE] | None = None
    """The decimal mark: `1,234` is 1234 with `point`, and 1.234 with `comma`."""
    dates: Annotated[Literal["day_first", "month_first", "spreadsheet"], ANY_CASE] | None = None
    """What 03/04/2026 means; or `spreadsheet`, where times are serial numbers such as 46085.5."""
    encoding: Annotated[Name, AfterValidator(_encoding)] | None = None
    """The encoding of text files that are not UTF-8 or UTF-16. Default: cp1252 (Western)."""
