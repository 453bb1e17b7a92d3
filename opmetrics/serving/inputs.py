"""Which columns a model is given, in which order, and of which types."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.names import fold
from opmetrics.notation import BEFORE_OFFSET, OFFSET
from opmetrics.serving.categories import as_text, plain, with_levels
from opmetrics.serving.method import ScoringMethod

NEVER_INPUTS = ("id", "label", "split", "weight", "champion_score")
"""The keys of `columns` that are always withheld from a model that does not name its inputs."""

_ZONE = rf"{BEFORE_OFFSET}({OFFSET})$"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MOST_LEVELS = 1_000
_TYPE_NAMES: dict[Any, str] = {
    np.dtype(np.float64): "double",
    np.dtype(np.float32): "float",
    np.dtype(np.int64): "long",
    np.dtype(np.bool_): "boolean",
}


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
    usual_types: Mapping[str, str] = field(default_factory=dict)
    """The types that the gate gave. Unlike a signature's, they are not enforced."""
    levels: Mapping[str, "pd.Index[Any]"] = field(default_factory=dict)
    """The levels of each column that the gate gave as a categorical."""
    keeps_offsets: bool = True
    """Whether a date keeps the offset that it was written with. Release 0.2 converted it to UTC."""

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

    def following(self, method: ScoringMethod) -> Self:
        """These inputs, with what the gate recorded of them."""
        recorded = method.inputs or {}
        names = self.names or tuple(recorded) or None
        headers = {name: _match(name, list(recorded)) for name in names or ()}
        usual = {name: recorded[header] for name, header in headers.items() if header}
        levels = {n: pd.Index(method.levels[h]) for n, h in headers.items() if h in method.levels}
        return replace(
            self, names=names, usual_types=usual, levels=levels, keeps_offsets=not method.is_old
        )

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
                "Give only those that it was trained on, in order, or name them in its signature."
            )
        return {header: self.header(header, headers, table) for header in chosen}

    def header(self, name: str, headers: Sequence[Any], table: str) -> Any:
        """The one header that is an input's name."""
        if (found := _match(name, headers)) is not None:
            return found
        if sum(fold(header) == fold(name) for header in headers) > 1:
            raise InputError(f'{table}: two columns are called "{name}". Rename one.')
        raise InputError(f'{table}: no column "{name}", which {self.uri} takes. Add it.')

    def type_of(self, name: str) -> str:
        return self.types.get(name) or self.usual_types.get(name, "")

    def typed(self, features: pd.DataFrame) -> pd.DataFrame:
        """The features in the model's types, whatever types pandas gave to these rows."""
        changed = {}
        for name, dtype in zip(features.columns.tolist(), features.dtypes.tolist(), strict=True):
            kind = self.type_of(name)
            if name in self.levels:
                changed[name] = with_levels(features[name], self.levels[name], keep_unseen=True)
                continue
            if dtype.kind in "bif" and kind in ("", _TYPE_NAMES.get(dtype)):
                continue
            try:
                column = plain(features[name]) if self.usual_types.get(name) else features[name]
                changed[name] = _typed(column, kind, self.keeps_offsets)
            except (TypeError, ValueError) as error:
                if name in self.types:
                    raise InputError(
                        f'{self.uri} takes "{name}" as {kind}, which the column is not ({error}). '
                        "Correct the column, or the model's signature."
                    ) from None
        return with_columns(features, changed)

    def rows_by_offset(self, features: pd.DataFrame) -> list[Any]:
        """The positions of the rows whose dates share their offsets. Empty if all rows do.

        A column of pandas has one time zone, so rows from before and after a change of the clocks
        are scored apart.
        """
        if len(features) == 1 or not self.keeps_offsets:
            return []
        dates = [name for name in features.columns if self.type_of(name) == "datetime"]
        written = [features[name] for name in dates if features[name].dtype.kind == "O"]
        if not written:
            return []
        offsets = [plain(each).astype(str).str.extract(_ZONE)[0].fillna("") for each in written]
        groups = features.groupby([each.to_numpy() for each in offsets]).indices
        return list(groups.values()) if len(groups) > 1 else []

    def with_dates_found(self, features: pd.DataFrame) -> Self | None:
        """These inputs, with each text column that holds dates read as dates. None if none does."""
        first = {name: column.dropna().head(1).tolist() for name, column in features.items()}
        dates = {
            str(name): "datetime"
            for name, cells in first.items()
            if name not in self.types and self.type_of(str(name)) != "datetime"
            if cells and features[name].dtype.kind == "O" and _ISO_DATE.match(str(cells[0]))
        }
        return replace(self, usual_types={**self.usual_types, **dates}) if dates else None

    def types_in(self, features: pd.DataFrame) -> list[str]:
        """MLflow's name for the type in which each column reaches the model, or else ""."""
        return [
            ""
            if isinstance(column.dtype, pd.CategoricalDtype)
            else self.type_of(str(name)) or _type_name(column)
            for name, column in features.items()
        ]


def levels_of(column: "pd.Series[Any]") -> tuple[Any, ...] | None:
    """A categorical's levels, if they are plain values and few enough for a record to keep."""
    if not isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.ordered:
        return None
    levels = tuple(column.dtype.categories.tolist())
    is_plain = all(isinstance(level, str | int | float) for level in levels)
    return levels if is_plain and len(levels) <= _MOST_LEVELS else None


def with_columns(frame: pd.DataFrame, columns: Mapping[Any, Any]) -> pd.DataFrame:
    """A frame with some columns replaced. Unlike `assign`, it takes headers that are not text."""
    frame = frame.copy(deep=False) if columns else frame
    for name, column in columns.items():
        frame[name] = column
    return frame


def _match(name: str, headers: Sequence[Any]) -> Any:
    """The only header that is `name` exactly, or else but for case and spaces. None if none is."""
    if headers.count(name) == 1:
        return name
    alike = [header for header in headers if fold(header) == fold(name)]
    return alike[0] if len(alike) == 1 else None


def _is_index(header: str) -> bool:
    return header.startswith(("Unnamed: ", "__index_level_"))


def _type_name(column: "pd.Series[Any]") -> str:
    if not column.count():
        return ""
    if column.dtype.kind == "M":
        return "datetime"
    return (
        "string"
        if pd.api.types.infer_dtype(column) == "string"
        else _TYPE_NAMES.get(column.dtype, "")
    )


def _typed(column: "pd.Series[Any]", kind: str, keeps_offsets: bool) -> "pd.Series[Any]":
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
    if kind == "datetime" and (column.dtype.kind == "O" or not column.count()):
        if keeps_offsets:
            return pd.to_datetime(plain(column), format="ISO8601")
        return pd.to_datetime(plain(column), utc=True, format="ISO8601").dt.tz_localize(None)
    return column
