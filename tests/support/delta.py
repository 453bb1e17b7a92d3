"""Changes to a Delta table that `deltalake` cannot make, written as the Delta protocol says."""

import json
import struct
import uuid
import zlib
from pathlib import Path
from urllib.parse import unquote

import pyarrow.parquet

VECTORS = {"delta.enableDeletionVectors": "true"}
MAPPING = {"delta.columnMapping.mode": "name"}

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def _z85(content):
    words = struct.iter_unpack(">I", content + b"\0" * (-len(content) % 4))
    return "".join(_Z85[word // 85**place % 85] for (word,) in words for place in range(4, -1, -1))


def _bitmap(positions):
    """A portable 64-bit Roaring bitmap with one array container, after Delta's magic number."""
    assert len(positions) <= 4096
    head = struct.pack("<iqIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(positions) - 1, 16)
    return head + struct.pack(f"<{len(positions)}H", *positions)


def actions(table, kind):
    logs = sorted(Path(table, "_delta_log").glob("*.json"))
    entries = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    return [entry[kind] for entry in entries if kind in entry]


def commit(table, *entries):
    log = Path(table, "_delta_log")
    version = len(list(log.glob("*.json")))
    (log / f"{version:020}.json").write_text("\n".join(map(json.dumps, entries)))


def mark_deleted(table, ids, *, folder="", inline=False):
    """Mark rows as deleted by their first column, in a table that was only added to."""
    entries = []
    for add in actions(table, "add"):
        stored = pyarrow.parquet.ParquetFile(Path(table, unquote(add["path"]))).read()[0]
        if not (positions := [at for at, each in enumerate(stored.to_pylist()) if each in ids]):
            continue
        bitmap, name = _bitmap(positions), uuid.uuid4()
        vector = {"sizeInBytes": len(bitmap), "cardinality": len(positions)}
        if inline:
            vector |= {"storageType": "i", "pathOrInlineDv": _z85(bitmap)}
        else:
            vector |= {"storageType": "u", "pathOrInlineDv": folder + _z85(name.bytes), "offset": 1}
            size, checksum = (struct.pack(">I", n) for n in (len(bitmap), zlib.crc32(bitmap)))
            Path(table, folder).mkdir(exist_ok=True)
            file = Path(table, folder, f"deletion_vector_{name}.bin")
            file.write_bytes(b"\1" + size + bitmap + checksum)
        entries += [{"remove": {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}}]
        entries += [{"add": add | {"deletionVector": vector}}]
    commit(table, *entries)


def rename_columns(table, **names):
    """Rename columns of a table with column mapping. None drops one."""
    metadata = actions(table, "metaData")[-1]
    schema = json.loads(metadata["schemaString"])
    fields = [each | {"name": names.get(each["name"], each["name"])} for each in schema["fields"]]
    schema["fields"] = [each for each in fields if each["name"]]
    commit(table, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
