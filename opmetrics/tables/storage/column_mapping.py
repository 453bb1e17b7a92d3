"""The columns of a Delta table whose files store them under other names."""

from dataclasses import dataclass

import pyarrow as pa

_STORED_NAME = b"delta.columnMapping.physicalName"


@dataclass(frozen=True, eq=False)
class ColumnMapping:
    """A table's schema, in which each field says how the files know it."""

    schema: pa.Schema
    by_id: bool
    """Whether a file's column is known by its field id, and not by its name."""

    def headers(self, stored: pa.Schema) -> dict[str, str]:
        """The table's name for each column of a file. A column that was dropped has none."""
        key = b"delta.columnMapping.id" if self.by_id else _STORED_NAME
        names = {field.metadata[key]: field.name for field in self.schema}
        keys = {
            each.name: (each.metadata or {}).get(b"PARQUET:field_id")
            if self.by_id
            else each.name.encode()
            for each in stored
        }
        return {name: names[key] for name, key in keys.items() if key in names}

    def with_field_names(self, header: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """A column, with the table's names for the fields of any structs in it."""
        kind = self.schema.field(header).type
        if (stored := _as_stored(kind)) == kind:
            return column
        return pa.chunked_array([chunk.cast(stored).view(kind) for chunk in column.chunks], kind)


def _as_stored(kind: pa.DataType) -> pa.DataType:
    def field(each: pa.Field) -> pa.Field:
        name = (each.metadata or {}).get(_STORED_NAME, each.name)
        return each.with_name(name).with_type(_as_stored(each.type))

    if pa.types.is_struct(kind):
        return pa.struct(map(field, kind))
    if pa.types.is_map(kind):
        return pa.map_(field(kind.key_field), field(kind.item_field))
    return pa.list_(field(kind.value_field)) if pa.types.is_list(kind) else kind
