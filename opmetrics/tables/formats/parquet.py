"""Parquet, whole or some row groups at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from opmetrics.metrics.arrays import Ints
from opmetrics.tables.formats.arrow import needed_by, raw_table_of
from opmetrics.tables.limits import MemoryMeter, longest_known
from opmetrics.tables.raw_table import Origin, RawTable, Wanted, choose_headers
from opmetrics.tables.storage.files import StoredFile

_WRITTEN_OUT = {
    **dict.fromkeys((pa.string(), pa.large_string(), pa.string_view()), pa.large_string()),
    **dict.fromkeys((pa.binary(), pa.large_binary(), pa.binary_view()), pa.large_binary()),
}
_LONG_TEXT = 256
"""Bytes in a cell, on average."""
_ROWS_IN_A_STEP = 1_024


def read_parquet(
    file: StoredFile, wanted: Wanted, groups: Sequence[int] | None, meter: MemoryMeter
) -> RawTable:
    """The wanted columns of some row groups (None: all), numbered as they are in the file."""
    footer = file.footer
    assert footer is not None
    is_whole = groups is None and file.deleted is None
    groups = range(footer.num_row_groups) if groups is None else groups
    origin = Origin(file.name, footer.num_rows) if is_whole else origin_of(file, groups)
    with file.opened() as stream:
        schema = pyarrow.parquet.ParquetFile(stream, metadata=footer).schema_arrow
        headers = file.mapping.headers(schema) if file.mapping else {}
        if file.mapping:
            named = set(choose_headers(headers.values(), wanted, file.name))
            chosen = [stored for stored, header in headers.items() if header in named]
        else:
            chosen = choose_headers(schema.names, wanted, file.name)
        columns = _read_columns(file, stream, schema, chosen, groups, wanted, meter)
        if file.deleted is not None:
            kept = ~np.isin(_positions([file.spans[group] for group in groups]), file.deleted)
            columns = {header: column.filter(kept) for header, column in columns.items()}
        for rows in set(map(len, columns.values())) - {origin.rows}:
            raise pa.ArrowInvalid(f"it has {rows:,} of its {origin.rows:,} rows")
        if mapping := file.mapping:
            columns = {
                headers[stored]: mapping.with_field_names(headers[stored], column)
                for stored, column in columns.items()
            }
            schema = pa.schema(map(mapping.schema.field, headers.values()))
    return raw_table_of(columns, schema, wanted, origin, footer.num_rows)


def _read_columns(
    file: StoredFile,
    stream: Any,
    schema: pa.Schema,
    chosen: Sequence[str],
    groups: Sequence[int],
    wanted: Wanted,
    meter: MemoryMeter,
) -> dict[str, pa.ChunkedArray]:
    footer = file.footer
    texts = {header for header in chosen if schema.field(header).type in _WRITTEN_OUT}
    repeating = _repeating(footer, groups, texts)
    unbounded = _unbounded(footer, groups, schema, set(chosen) - set(repeating))
    reader = pyarrow.parquet.ParquetFile(
        stream,
        metadata=footer,
        read_dictionary=repeating,
        pre_buffer=not file.is_local,  # fewer requests, for more memory
        page_checksum_verification=True,
    )
    table = reader.read_row_groups(groups, [h for h in chosen if h not in unbounded])
    meter.add(sum(needed_by(c, wanted) for each in table.columns for c in each.chunks))
    columns = {
        h: _read_in_steps(reader, groups, h, wanted, meter) if h in unbounded else table[h]
        for h in chosen
    }
    for header in repeating:
        kind = _WRITTEN_OUT[schema.field(header).type]
        chunks = [c.dictionary.cast(kind).take(c.indices) for c in columns[header].chunks]
        columns[header] = pa.chunked_array(chunks, kind)
    return columns


def _repeating(footer: Any, groups: Sequence[int], texts: set[str]) -> list[str]:
    """The dictionary-encoded text columns, whose size must be measured before they are decoded."""

    def may_repeat(chunk: Any) -> bool:
        longest = longest_known(chunk)
        # A writer may cut a long text's statistics to 64 bytes.
        is_written_out = (
            longest is not None
            and longest < 64
            and longest * chunk.num_values <= chunk.total_uncompressed_size
        )
        return chunk.has_dictionary_page and not is_written_out

    found = []
    for at in range(footer.num_columns):
        if (header := footer.schema.column(at).path) in texts:
            chunks = [footer.row_group(group).column(at) for group in groups]
            has_delta = any("DELTA" in each for chunk in chunks for each in chunk.encodings)
            found += [header] if any(map(may_repeat, chunks)) and not has_delta else []
    return found


def _unbounded(
    footer: Any, groups: Sequence[int], schema: pa.Schema, headers: set[str]
) -> set[str]:
    """The columns of text that is long, or whose length the footer does not tell."""

    def may_be_long(chunk: Any) -> bool:
        is_long = chunk.total_uncompressed_size > _LONG_TEXT * chunk.num_values
        return is_long or "DELTA_BYTE_ARRAY" in chunk.encodings  # this stores a shared start once

    found = set()
    for at in range(footer.num_columns):
        leaf = footer.schema.column(at)
        header = leaf.path if leaf.path in headers else leaf.path.partition(".")[0]
        if leaf.physical_type != "BYTE_ARRAY" or header not in headers:
            continue
        kind, chunks = schema.field(header).type, (footer.row_group(g).column(at) for g in groups)
        if kind.num_fields or (kind in _WRITTEN_OUT and any(map(may_be_long, chunks))):
            found.add(header)
    return found


def _read_in_steps(
    reader: Any, groups: Sequence[int], header: str, wanted: Wanted, meter: MemoryMeter
) -> pa.ChunkedArray:
    """Read one column in small batches, and check after each that it still fits in memory."""
    chunks = []
    for group in groups:
        for batch in reader.iter_batches(_ROWS_IN_A_STEP, [group], [header]):
            chunks.append(batch.column(header))
            meter.add(needed_by(chunks[-1], wanted))
    return pa.chunked_array(chunks, reader.schema_arrow.field(header).type)


def origin_of(file: StoredFile, groups: Sequence[int]) -> Origin:
    """Where the rows of some row groups are in their file, but for those that were deleted."""
    spans = [file.spans[group] for group in groups]
    positions: range | Ints = range(spans[0].start, spans[-1].stop) if spans else range(0)
    if file.deleted is not None or len(positions) != sum(map(len, spans)):
        deleted = np.arange(0) if file.deleted is None else file.deleted
        positions = np.setdiff1d(_positions(spans), deleted, assume_unique=True)
    return Origin(file.name, len(positions), positions=positions)


def _positions(spans: Sequence[range]) -> Ints:
    return np.concatenate([np.arange(0), *(np.arange(span.start, span.stop) for span in spans)])
