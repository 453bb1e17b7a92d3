"""Reads any source into raw tables: one for each file, frame or query."""

import codecs
import io
import os
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from fsspec.compression import compr

from opmetrics.decoding import decode
from opmetrics.errors import InputError
from opmetrics.names import fold
from opmetrics.policy import Policy
from opmetrics.tables.formats.arrow import is_feather, read_feather
from opmetrics.tables.formats.delimited import read_delimited
from opmetrics.tables.formats.frames import Frame, read_frame
from opmetrics.tables.formats.jsonlines import read_json
from opmetrics.tables.formats.parquet import read_parquet
from opmetrics.tables.formats.workbook import is_workbook, read_workbook
from opmetrics.tables.limits import TEXT_FACTOR, MemoryMeter, require_fits
from opmetrics.tables.raw_table import RawTable, Wanted, choose_headers
from opmetrics.tables.storage.address import Address
from opmetrics.tables.storage.files import StoredFile, list_files
from opmetrics.tables.storage.locator import address_of
from opmetrics.threads import with_progress

Source = Frame | str | os.PathLike[str] | Address

_NEVER_BLANK = r"(?i)\.(gz|bz2|xz|zstd?|zip|xls[xm]|feather|arrows?|ipc)$"
"""Formats in which even a table with no rows takes some bytes."""
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]": "bz2", rb"\xfd7zXZ": "xz"}
"""The first bytes of each, and its name in fsspec."""


class _BlankFileError(InputError):
    """A text file has nothing in it, as when Spark writes a partition that has no rows."""


def read_raw_tables(
    source: Source, wanted: Wanted, name: str, policy: Policy | None = None
) -> list[RawTable]:
    """Read the `wanted` columns that the source has. Messages call a frame `name`.

    An `Address` carries its own reading settings. Any other source takes those of `policy`.
    """
    if not isinstance(source, str | os.PathLike | Address):
        raw_table = read_frame(source, wanted, name)
        return [raw_table if policy is None else replace(raw_table, reading=policy.reading)]
    address = source if isinstance(source, Address) else address_of(os.fspath(source), policy)
    address = address.resolved()
    if address.is_database:
        from opmetrics.tables.formats.sql import read_sql

        return [replace(read_sql(address, wanted), reading=address.reading)]
    files = list_files(address)
    require_fits(files, wanted)
    return _read_parts(files, wanted, MemoryMeter(address.name))


def _read_parts(files: Sequence[StoredFile], wanted: Wanted, meter: MemoryMeter) -> list[RawTable]:
    """Spark and Dask write a file even for a partition with no rows. Such files are skipped."""
    parts, blanks = [], []
    files = [file for file in files if not file.is_empty] or files[:1]
    for file in with_progress(files, len(files), "files"):
        try:
            parts.append(read_file(file, wanted, meter=meter))
        except _BlankFileError as error:
            blanks.append(error)
    if not parts:
        raise InputError(*blanks[0].problems)
    # A lone line that is not the others' header may be a row, so that file stays, to be refused.
    headers = {part.headers for part in parts if part.origin.rows}
    return [part for part in parts if part.origin.rows or part.headers not in headers]


def read_file(
    file: StoredFile,
    wanted: Wanted,
    row_groups: Sequence[int] | None = None,
    meter: MemoryMeter | None = None,
) -> RawTable:
    """One file, or some row groups of a Parquet file, with the columns that its folders give."""
    meter = meter or MemoryMeter(file.name)
    if file.footer is None:
        raw_table = _read_other(file, wanted, meter)
    else:
        raw_table = read_parquet(file, wanted, row_groups, meter)
    stored = set(map(fold, raw_table.headers)) if file.partitions else set()
    given = tuple(key for key in file.partitions if fold(key) not in stored)
    for key in choose_headers(given, wanted, file.name):
        value = file.partitions[key]
        codes = np.full(raw_table.origin.rows, -1 if value is None else 0, dtype=np.int8)
        raw_table.frame[key] = pd.Categorical.from_codes(codes, pd.Index([value or ""]))
    headers = (*raw_table.headers, *given)
    return replace(raw_table, headers=headers, reading=file.address.reading, folder_columns=given)


def _read_other(file: StoredFile, wanted: Wanted, meter: MemoryMeter) -> RawTable:
    stored = file.content()
    if not stored and re.search(_NEVER_BLANK, file.path):
        raise InputError(f"{file.name}: is cut short or damaged (it has no bytes). Write it again.")
    content = _decompress(stored, file.name, meter)
    if is_workbook(content):
        return read_workbook(content, wanted, file.name, file.address.table, meter)
    if file.address.table:
        raise InputError(f"{file.name}: is no workbook or database, so it has no table to name.")
    if is_feather(content):
        return read_feather(content, wanted, file.name, meter)
    meter.add(len(content) * TEXT_FACTOR if content is stored else 0)
    text = _as_utf8(content, file.address.reading.encoding, file.name)
    is_json = re.match(rb'\s*(\[\s*)?\{\s*"', text) or re.search(r"(?i)\.(nd)?jsonl?$", file.path)
    if re.fullmatch(rb"\s*+(\[\s*\]\s*)?", text):
        fix = "one object for each row" if is_json else "a header line and the rows"
        raise _BlankFileError(f"{file.name}: is empty. Write {fix}.")
    return (read_json if is_json else read_delimited)(text, wanted, file.name, meter)


def _decompress(content: bytes, name: str, meter: MemoryMeter) -> bytes:
    """Undo gzip, bzip2, xz, Zstandard or zip, which are known by their first bytes."""
    unpacked = io.BytesIO()
    try:
        if (stream := _decompressor(content, name)) is None:
            return content
        while chunk := stream.read(1 << 22):
            meter.add(len(chunk) * TEXT_FACTOR)
            unpacked.write(chunk)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the codecs' errors share no base class
        raise InputError(f"{name}: is cut short or damaged ({error}). Write it again.") from None
    return unpacked.getvalue()


def _decompressor(content: bytes, name: str) -> Any:
    file = io.BytesIO(content)
    for start, compression in _COMPRESSIONS.items():
        if re.match(start, content):
            return compr[compression](file, mode="rb")
    if content.startswith(b"\x28\xb5\x2f\xfd"):  # fsspec would need a further package for it
        return pa.input_stream(pa.py_buffer(content), compression="zstd")
    if not content.startswith(b"PK\x03\x04") or is_workbook(content):
        return None
    archive = zipfile.ZipFile(file)
    members = [m for m in archive.namelist() if not re.search(r"/$|^__MACOSX/", m)]
    if len(members) != 1:
        raise InputError(
            f"{name}: holds {len(members)} files. Unpack it, or save the table as CSV or xlsx."
        )
    return archive.open(members[0])


def _as_utf8(content: bytes, encoding: str | None, name: str) -> bytes:
    """UTF-8 with Unix line ends. `encoding` is for a file that is not Unicode."""
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name}: is an old or encrypted Excel file. Save it as plain xlsx.")
    if not content.isascii() or b"\0" in content[:4]:
        content = _decoded(content, encoding, name).encode()
    if (at := content.find(b"\0")) >= 0:
        line = content.count(b"\n", 0, at) + 1
        raise InputError(
            f"{name}, line {line}: has a NUL byte, so it is damaged or not text. "
            "Save the table as Parquet, Feather, CSV, JSON Lines or xlsx."
        )
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _decoded(content: bytes, stated: str | None, name: str) -> str:
    text = decode(content, stated or "cp1252")
    if text is None and stated:  # the library lacks a few of Python's encodings
        with suppress(UnicodeError):
            return content.decode(stated)
    is_legacy = text is None or not text.encoding.startswith("utf")
    if is_legacy and b"\0" in content[:4]:
        raise InputError(f"{name}: is cut short, or is not all UTF-16 or UTF-32. Write it again.")
    if text is None or (is_legacy and _would_be_garbled(content, stated)):
        raise InputError(
            f"{name}: is text in neither UTF-8 nor {stated or 'cp1252'}. Save it as UTF-8, or set "
            "reading.encoding to its encoding, such as cp1251 or cp932."
        )
    return str(text)


def _would_be_garbled(content: bytes, stated: str | None) -> bool:
    """Almost any bytes fit cp1252, even another script's or those of a file that is part UTF-8."""
    if stated:
        return content.startswith(codecs.BOM_UTF8)
    return (
        bool(re.search(rb"[\x80-\xff]{4}", content))
        or not content.decode(errors="ignore").isascii()
    )
