"""Finding the batches that a version has on storage."""

import glob
import re

from opmetrics.tables.io.address import Address
from opmetrics.tables.io.failures import storage_failures
from opmetrics.tables.io.files import connect, matching
from opmetrics.tables.io.lakes import delta_files, delta_root


def list_batches(address: Address) -> list[str]:
    """Each name that, put in place of `{batch}`, makes the address lead to a file."""
    with storage_failures(address, address.name):
        filesystem, path = connect(address)
        folder, _, start = path[: path.index("{batch}")].rpartition("/")
        shape, *below = path[len(folder) + 1 :].split("/")
        first, *rest = map(re.escape, shape.split("{batch}"))
        named = re.compile(first + "(.+)" + r"(?:\1)".join(rest).replace(r"\*", ".*"))
        if not address.is_web and (table := delta_root(filesystem, folder, address.name)):
            folders = path.removeprefix(table).strip("/").replace("{batch}", "*").split("/")
            files = delta_files(filesystem, table, folders, address.name)
            names = {f"{k}={v}" for file in files for k, v in file.partitions.items() if v}
            return sorted(match[1] for match in map(named.fullmatch, names) if match)
        root, pattern = {"name": folder, "type": "directory"}, f"{glob.escape(start)}*"
        try:
            entries = list(matching(filesystem, root, [pattern]))
        except FileNotFoundError:
            return []
        return [
            match[1]
            for entry in entries
            if (match := named.fullmatch(entry["name"].rstrip("/").rpartition("/")[2]))
            and any(
                matching(
                    filesystem,
                    entry,
                    [part.replace("{batch}", match[1]) for part in below if part],
                    into_tables=True,
                )
            )
        ]
