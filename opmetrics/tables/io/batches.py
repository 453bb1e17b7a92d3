"""Finding the batches that a version has on storage."""

import glob
import re

from opmetrics.tables.io.address import Address
from opmetrics.tables.io.failures import storage_failures
from opmetrics.tables.io.files import connect, matching


def list_batches(address: Address) -> list[str]:
    """Each name that, put in place of `{batch}`, makes the address lead to a file."""
    with storage_failures(address, address.name):
        filesystem, path = connect(address)
        folder, _, start = path[: path.index("{batch}")].rpartition("/")
        shape, *below = path[len(folder) + 1 :].split("/")
        first, *rest = map(re.escape, shape.split("{batch}"))
        named = re.compile(first + "(.+)" + r"(?:\1)".join(rest).replace(r"\*", ".*"))
        root, pattern = {"name": folder, "type": "directory"}, f"{glob.escape(start)}*"
        try:
            entries = list(matching(filesystem, root, [pattern]))
        except FileNotFoundError:
            return []
        return [
            match[1]
            for entry in entries
            if (match := named.fullmatch(entry["name"].rstrip("/").rpartition("/")[2]))
            and any(matching(filesystem, entry, [p.replace("{batch}", match[1]) for p in below]))
        ]
