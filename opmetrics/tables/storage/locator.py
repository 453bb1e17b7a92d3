"""Finds a version's tables from the policy's templates, and chooses its last batch."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from opmetrics.errors import InputError
from opmetrics.notation import MONTH_NUMBERS, can_be_date
from opmetrics.policy import Policy
from opmetrics.policy.sources import Location, SplitLocations, StoredTable, varies_by
from opmetrics.tables.raw_table import Split
from opmetrics.tables.storage.address import Address, storage_failures
from opmetrics.tables.storage.files import connect, matching
from opmetrics.tables.storage.lakes import logged_table


def address_of(uri: str, policy: Policy | None = None) -> Address:
    """A path or URI as it was typed, in which `#name` is a sheet or a database's table."""
    address = Address(uri) if policy is None else Address(uri, policy.reading, model=policy.model)
    match = re.fullmatch(r"(.+)#([^#@/]+)", uri)
    if match and (address.is_database or match[1].lower().endswith((".xlsx", ".xlsm"))):
        return replace(address, uri=match[1], table=match[2])
    return address


@dataclass(frozen=True)
class Locator:
    """Turns a policy's templates, and paths that a caller gives, into addresses."""

    policy: Policy

    def source(self, given: Any) -> Any:
        """The address of a path or URI that a caller gave. A frame or an address stays as it is."""
        if not isinstance(given, str | os.PathLike):
            return given
        return address_of(os.fspath(given), self.policy)

    def locate(
        self, location: Location, version: int | None = None, batch: str | None = None
    ) -> Address:
        """Fill in a template, and anchor a relative path at the policy's folder."""

        def filled(template: str) -> str:
            for key, value in (("version", version), ("batch", batch)):
                template = template if value is None else template.replace(f"{{{key}}}", str(value))
            return template

        stored = StoredTable(uri=location) if isinstance(location, str) else location
        address = address_of(filled(stored.uri or ""), self.policy)
        return replace(
            address,
            uri=_anchored(address, self.policy.folder),
            table=filled(stored.table) if stored.table else address.table,
            query=stored.query,
            block=stored.block,
            version=version,
            batch=batch,
        )

    def predictions(self, version: int, batch: str | None) -> dict[Split | None, Address]:
        """Where one version's predictions are, by the split that each table holds (None: both)."""
        found = templates(self.policy)
        return {split: self.locate(template, version, batch) for split, template in found.items()}

    def events(self, version: int | None = None, batch: str | None = None) -> Address | None:
        """Where the events table is, if the policy has one."""
        table = self.policy.events.table
        return None if table is None else self.locate(table, version, batch)

    def choose_batch(
        self, version: int, batch: str | None, recorded: str | None = None
    ) -> str | None:
        """The batch that was asked for, or else the last that the version has.

        Where storage cannot be searched for batches, the version's `recorded` one serves.
        """
        name = self.policy.name
        batched = [t for t in templates(self.policy).values() if varies_by(t, "batch")]
        if batch is not None:
            if not batched:
                raise InputError(f"{name}: predictions has no {{batch}} to put {batch} in.")
            is_plain = re.fullmatch(r"[^/\\*?\[\]{}#]+", batch) and "::" not in batch
            if not is_plain or batch in (".", ".."):
                raise InputError(
                    f'"{batch}" cannot name a batch. Give one plain file or folder name.'
                )
            return batch
        if not batched:
            return None
        address = self.locate(batched[-1], version)
        if address.is_database or address.scheme == "runs" or "{batch}" not in address.uri:
            if recorded is not None:
                return recorded
            raise InputError(f"{name}: only files can be searched for a batch. Pass --batch.")
        if not (batches := _list_batches(address.resolved())):
            raise InputError(
                f"{address.name}: version {version} has no batch. Write its predictions there."
            )
        return last_batch(batches, address.name)


def templates(policy: Policy) -> dict[Split | None, Location]:
    """The templates of the predictions, or of the features, by the split that each holds."""
    if (tables := policy.predictions or policy.features) is None:
        raise InputError(
            f"{policy.name}: predictions is missing. Say where each version's predictions are, "
            "such as predictions: preds/v{version}.parquet"
        )
    if isinstance(tables, SplitLocations):
        return {"calibration": tables.calibration, "test": tables.test}
    return {None: tables}


def has_table_per_version(policy: Policy) -> bool:
    """Whether each version's predictions are kept apart from every other version's."""
    return all(varies_by(template, "version") for template in templates(policy).values())


def _anchored(address: Address, folder: Path) -> str:
    scheme, _, path = address.uri.partition(":///")
    if path and scheme.partition("+")[0] == "sqlite":
        return f"{scheme}:///{folder / path}"
    if scheme == "duckdb" and (folder / path.partition("?")[0]).is_file():
        return f"{scheme}:///{folder / path}"
    if address.scheme or not address.uri:
        return address.uri
    return str(folder / Path(address.uri).expanduser())


def _list_batches(address: Address) -> list[str]:
    """Each name that, put in place of `{batch}`, makes the address lead to a file."""
    with storage_failures(address, address.name):
        filesystem, path = connect(address)
        folder, _, start = path[: path.index("{batch}")].rpartition("/")
        shape, *below = path[len(folder) + 1 :].split("/")
        first, *rest = map(re.escape, shape.split("{batch}"))
        named = re.compile(first + "(.+)" + r"(?:\1)".join(rest).replace(r"\*", ".*"))
        if not address.is_web and (table := logged_table(filesystem, folder, address.name)):
            folders = path.removeprefix(table.root).strip("/").replace("{batch}", "*").split("/")
            files = table.files(folders, address.name)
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


Numbers = tuple[int, ...]

_YEARS = range(1970, 2100)
_DAY_MONTH_ORDERS = ((2, 1, 0), (2, 0, 1))
"""Where the year, the month and the day stand in 04/03/2026, day first and month first."""


def last_batch(names: Sequence[str], place: str) -> str:
    """The last batch, by the numbers and dates in the names. Any doubt is an error."""
    if len(names) == 1:
        return names[0]
    parsed = [_parse(name) for name in names]
    lasts = set()
    if _have_one_form([words for words, _ in parsed]):
        for keys in _readings(parsed):
            lasts |= {name for name, key in zip(names, keys, strict=True) if key == max(keys)}
    if len(lasts) == 1:
        return lasts.pop()
    listed = ", ".join(sorted(lasts or names)[-6:])
    raise InputError(
        f"{place}: cannot tell which is the last batch among {listed}. Pass --batch, or name all "
        "batches alike, by a number or by a date such as 2026-03-04."
    )


def _parse(name: str) -> tuple[tuple[str, ...], Numbers]:
    """The text before, between and after a name's numbers, and those numbers.

    A month's name counts as its number, and leaves a mark in the text before it.
    """
    words, numbers = [""], list[int]()
    for token in re.findall(r"[0-9]+|[^\W\d_]+", name.lower()):
        if token in MONTH_NUMBERS:
            words[-1] += "<month>"
            found: Numbers = (MONTH_NUMBERS[token],)
        elif not token.isdecimal():
            words[-1] += token
            continue
        elif len(token) == 8 and int(token[4:]) in _YEARS:  # 04032026, as no month is 19 or 20
            found = int(token[:2]), int(token[2:4]), int(token[4:])
        else:
            found = (int(token),)
        numbers += found
        words += [""] * len(found)
    return tuple(words), tuple(numbers)


def _have_one_form(forms: Sequence[tuple[str, ...]]) -> bool:
    """Whether the names differ only in their numbers, of which some may have more at the end."""
    befores = zip_longest(*(form[:-1] for form in forms))
    alike = all(len(set(each) - {None}) == 1 for each in befores)
    return alike and len({form[-1] for form in forms}) == 1 and min(map(len, forms)) > 1


def _readings(parsed: Sequence[tuple[tuple[str, ...], Numbers]]) -> Iterator[list[Numbers]]:
    """Each way to read all the names, as keys whose most significant number comes first."""
    numbers, shortest = [each for _, each in parsed], min(len(each) for _, each in parsed)
    month = next((i for i, word in enumerate(parsed[0][0]) if word.endswith("<month>")), None)
    year = next((i for i in range(shortest) if all(each[i] in _YEARS for each in numbers)), None)
    is_short_date = shortest >= 3 and all(max(each[:3]) < 100 for each in numbers)
    if year is None and month is not None and not is_short_date:
        return  # with no year, January may follow December
    if year == 0 or (year is None and not is_short_date):
        yield numbers
        return
    if year == 1:  # 52-2025 or Q4-2025
        yield [(each[1], each[0], *each[2:]) for each in numbers]
        return
    orders = _DAY_MONTH_ORDERS if year is not None else ((0, 1, 2), *_DAY_MONTH_ORDERS)
    at, found = (year or 2) - 2, False
    for order in orders:
        dates = [tuple(each[at + i] for i in order) for each in numbers]
        is_valid = all(can_be_date(day, month) for _, month, day in dates)
        if is_valid and month in (None, at + order[1]):
            found = True
            yield [(*n[:at], *date, *n[at + 3 :]) for date, n in zip(dates, numbers, strict=True)]
    if not found and year is None and month is None:  # such as 1.0.10, which is no date
        yield numbers
