"""The columns of a Delta table whose files store them under other names."""

from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True, eq=False)
class ColumnMapping:
    """A table's schema, in which each field says how the files know it."""

    schema: pa.Schema
    by_id: bool
    """Whether a file's column is known by its field id, and not by its name."""

    def headers(self, stored: pa.Schema) -> dict[str, str]:
        """The table's name for each column of a file. A column that was dropped has none."""
        if not self.by_id:
            names = {_stored_name(field): field.name for field in self.schema}
            return {name: names[name] for name in stored.names if name in names}
        names = {_note(field, "delta.columnMapping.id"): field.name for field in self.schema}
        ids = {field.name: _note(field, "PARQUET:field_id") for field in stored}
        return {name: names[key] for name, key in ids.items() if key and key in names}

    def with_field_names(self, header: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """A column, with the table's names for the fields of any structs in it."""
        kind = self.schema.field(header).type
        if (stored := _as_stored(kind)) == kind:
            return column
        return pa.chunked_array([chunk.cast(stored).view(kind) for chunk in column.chunks], kind)


def _note(field: pa.Field, key: str) -> str:
    return str((field.metadata or {}).get(key.encode(), b""), "utf-8")


def _stored_name(field: pa.Field) -> str:
    return _note(field, "delta.columnMapping.physicalName") or str(field.name)


def _as_stored(kind: pa.DataType) -> pa.DataType:
    def field(each: pa.Field) -> pa.Field:
        return each.with_name(_stored_name(each)).with_type(_as_stored(each.type))

    if pa.types.is_struct(kind):
        return pa.struct(map(field, kind))
    if pa.types.is_map(kind):
        return pa.map_(field(kind.key_field), field(kind.item_field))
    return pa.list_(field(kind.value_field)) if pa.types.is_list(kind) else kind
