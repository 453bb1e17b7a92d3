"""Which columns a model is given, in which order, and of which types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.names import fold
from opmetrics.serving.categories import as_text, plain

NEVER_INPUTS = ("id", "label", "split", "weight", "champion_score")
"""The keys of `columns` that are always withheld from a model that does not name its inputs."""


@dataclass(frozen=True)
class ModelInputs:
    """What a model takes. Messages call the model `uri`."""

    uri: str
    names: tuple[str, ...] | None
    """The columns in order, where the model or its record says."""
    is_named: bool
    """Whether the model itself names them."""
    types: Mapping[str, str]
    """MLflow's name for the type of each input, if the model has a signature."""
    count: int | None
    """How many columns the model was trained on, if it says."""
    takes_arrays: bool
    """Whether rows without column names may be read by position."""

    @classmethod
    def of(
        cls, uri: str, schema: Any, trained_on: Sequence[str], count: int | None, takes_arrays: bool
    ) -> Self:
        """From the model's signature and the names that it was trained on, which come first."""
        has_names = schema is not None and not schema.is_tensor_spec() and schema.has_input_names()
        types = {
            str(column.name): getattr(column.type, "name", "")
            for column in (schema.inputs if has_names else ())
        }
        signed = {name: _match(name, list(types)) for name in trained_on}
        if trained_on and (not types or None not in signed.values()):
            names = tuple(trained_on)
            types = {name: types[as_signed] for name, as_signed in signed.items() if as_signed}
        else:
            names = tuple(types)
        return cls(uri, names or None, bool(names), types, count, takes_arrays and not types)

    def choose(
        self, headers: Sequence[Any], reserved: Collection[str | None], table: str
    ) -> dict[Any, Any]:
        """The header in a table of each input, in the model's order.

        Where the inputs have no names, they are all the columns but the `reserved` ones and an
        index that pandas wrote, in the table's order.
        """
        if self.names is not None:
            is_array = list(map(str, headers)) == list(map(str, range(len(self.names))))
            if is_array and self.takes_arrays and set(self.names) != set(map(str, headers)):
                return dict(zip(self.names, headers, strict=True))
            return {name: self.header(name, headers, table) for name in self.names}
        taken = {fold(name) for name in reserved if name}
        chosen = [h for h in headers if fold(h) not in taken and not _is_index(str(h))]
        if not chosen or self.count not in (None, len(chosen)):
            raise InputError(
                f"{table}: {self.uri} does not name its inputs, and would be given {len(chosen)} "
                f"columns ({', '.join(map(str, chosen))}), but it takes {self.count or 'some'}. "
                "Give only those that it was trained on, in order, or log it with a signature."
            )
        return {header: self.header(header, headers, table) for header in chosen}

    def header(self, name: str, headers: Sequence[Any], table: str) -> Any:
        """The one header that is an input's name."""
        if (found := _match(name, headers)) is not None:
            return found
        if sum(fold(header) == fold(name) for header in headers) > 1:
            raise InputError(f'{table}: two columns are called "{name}". Rename one.')
        raise InputError(f'{table}: no column "{name}", which {self.uri} takes. Add it.')

    def typed(self, features: pd.DataFrame) -> pd.DataFrame:
        """The features as the signature types them, whatever types pandas gave to these rows."""
        features = features.copy(deep=False)
        for name in features.columns:
            try:
                features[name] = _typed(features[name], self.types.get(name))
            except (TypeError, ValueError) as error:
                raise InputError(
                    f'{self.uri} takes "{name}" as {self.types.get(name)}, which the column is not '
                    f"({error}). Correct the column, or the model's signature."
                ) from None
        return features


def _match(name: str, headers: Sequence[Any]) -> Any:
    """The only header that is `name` exactly, or else but for case and spaces. None if none is."""
    alike = [h for h in headers if h == name] or [h for h in headers if fold(h) == fold(name)]
    return alike[0] if len(alike) == 1 else None


def _is_index(header: str) -> bool:
    return header.startswith(("Unnamed: ", "__index_level_"))


def _typed(column: "pd.Series[Any]", kind: str | None) -> "pd.Series[Any]":
    if column.dtype == object:  # encoders take None and NaN for two different categories
        column = column.where(column.notna(), np.nan)
        column = column.infer_objects() if column.isna().all() else column
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if kind in ("double", "float"):
        return column.astype(np.float64 if kind == "double" else np.float32)
    if kind in ("integer", "long") and not is_categorical:
        numbers = pd.to_numeric(column, downcast="integer")  # never lossy
        is_long = kind == "long" and numbers.dtype.kind == "i" and not numbers.hasnans
        return numbers.astype(np.int64) if is_long else numbers
    if kind == "string" and plain(column).dtype.kind in "iuf":
        return as_text(column)
    if kind == "datetime" and column.dtype.kind == "O":
        return pd.to_datetime(plain(column), utc=True, format="ISO8601").dt.tz_localize(None)
    return column
