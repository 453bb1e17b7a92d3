"""From stored bytes to plain text: compression, encodings and line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from typing import Any

import pyarrow as pa

from opmetrics.errors import InputError
from opmetrics.tables.io.memory import TEXT_FACTOR, MemoryMeter

_DAMAGE = (
    *(EOFError, OSError, RuntimeError, ValueError),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile),
)
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]


def is_workbook(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04") and b"xl/workbook." in content


def decompress(content: bytes, name: str, meter: MemoryMeter) -> bytes:
    """Undo gzip, bzip2, xz, Zstandard or zip, which are known by their first bytes."""
    unpacked = io.BytesIO()
    try:
        if (stream := _opened(content, name)) is None:
            return content
        while chunk := stream.read(1 << 22):
            meter.add(len(chunk) * TEXT_FACTOR)
            unpacked.write(chunk)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{name}: is cut short or damaged ({error}). Write it again.") from None
    return unpacked.getvalue()


def _opened(content: bytes, name: str) -> Any:
    file = io.BytesIO(content)
    if content.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file)
    if re.match(b"BZh[1-9]", content):
        return bz2.BZ2File(file)
    if content.startswith(b"\xfd7zXZ"):
        return lzma.LZMAFile(file)
    if content.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.CompressedInputStream(pa.BufferReader(content), "zstd")
    if not content.startswith(b"PK\x03\x04") or is_workbook(content):
        return None
    archive = zipfile.ZipFile(file)
    members = [m for m in archive.namelist() if not re.search(r"/$|^__MACOSX/", m)]
    if len(members) != 1:
        raise InputError(
            f"{name}: holds {len(members)} files. Unpack it, or save the table as CSV or xlsx."
        )
    return archive.open(members[0])


def as_utf8(content: bytes, encoding: str | None, name: str) -> bytes:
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


def _looks_western(content: bytes) -> bool:
    """Whether cp1252 is a safe guess.

    It is not if many high bytes come in a row, as in other scripts, or if part is valid UTF-8.
    """
    return not re.search(rb"[\x80-\xff]{4}", content) and content.decode(errors="ignore").isascii()


def _decoded(content: bytes, declared: str | None, name: str) -> str:
    marked = next((encoding for mark, encoding in _MARKS if content.startswith(mark)), None)
    if marked is None and content[:2].count(0) == 1:
        marked = "utf-16-le" if content[0] else "utf-16-be"
    for encoding in [marked] if marked else ["utf-8", declared or "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeError:
            continue
        if encoding == "cp1252" and not declared and not _looks_western(content):
            break
        return text
    if marked:
        raise InputError(f"{name}: is cut short, or is not all {marked}. Write it again.")
    raise InputError(
        f"{name}: is text in neither UTF-8 nor {declared or 'cp1252'}. Save it as UTF-8, or set "
        "reading.encoding to its encoding, such as cp1251 or cp932."
    )
