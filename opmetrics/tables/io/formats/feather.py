"""Feather, which is Arrow's own file format, and Arrow's stream format."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.feather

from opmetrics.errors import InputError
from opmetrics.tables.io.arrow import read_batches
from opmetrics.tables.io.memory import MemoryMeter
from opmetrics.tables.io.raw_table import RawTable, Wanted, choose_headers

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def is_feather(content: bytes) -> bool:
    return content.startswith((b"ARROW1\0\0", b"FEA1\0\0\0\0", _END_OF_STREAM[:4]))


def read_feather(content: bytes, wanted: Wanted, name: str, meter: MemoryMeter) -> RawTable:
    meter.add(len(content))
    try:
        return read_batches(*_opened(content, wanted, name), wanted, name, meter)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name}: is not a whole Arrow file ({error}). Write it again.") from None


def _opened(content: bytes, wanted: Wanted, name: str) -> tuple[pa.Schema, Iterable[Any]]:
    """The schema, and batches in which only the wanted columns need have been unpacked."""
    if content.startswith(b"FEA1"):
        table = pyarrow.feather.read_table(pa.BufferReader(content))
        return table.schema, table.to_batches()
    is_file = content.startswith(b"ARROW1")
    if not (is_file or content.endswith(_END_OF_STREAM)):
        raise OSError("its stream has no end")
    open_ = pa.ipc.open_file if is_file else pa.ipc.open_stream
    schema = open_(content).schema
    fields = [schema.get_field_index(each) for each in choose_headers(schema.names, wanted, name)]
    reader = open_(content, options=pa.ipc.IpcReadOptions(included_fields=fields))
    return schema, map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
