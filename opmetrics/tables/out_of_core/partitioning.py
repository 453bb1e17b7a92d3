"""The first pass: validate each chunk, and sort its rows into buckets by a stable hash.

Rows go by entity if there is one, and otherwise by id. So a bucket has whole entities, and the
same rows of every model, however each model's files were partitioned.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Ints
from opmetrics.tables.checks.leakage import training_ids
from opmetrics.tables.checks.validation import validate_raw_table
from opmetrics.tables.columns import Column
from opmetrics.tables.hashing import stable_hash
from opmetrics.tables.io.raw_table import Origin
from opmetrics.tables.layout import Layout
from opmetrics.tables.out_of_core.chunks import Chunk
from opmetrics.tables.out_of_core.scratch import Scratch
from opmetrics.tables.pulling import PulledTable
from opmetrics.tables.splitting import FEW_ENTITIES
from opmetrics.tables.table import Provenance, Table, concatenate

POSITION = "position"
"""The column that says where a scattered row was in its table."""


@dataclass(frozen=True, eq=False)
class PartitionedChunk:
    """What the first pass learnt of one chunk."""

    head: Table
    """The chunk as a table cut to its first row, which keeps its columns and warnings."""
    sizes: Ints
    sha256: str
    champion_sha256: str
    """Empty unless the table holds both models."""
    entities: frozenset[str]
    """Up to `FEW_ENTITIES` of its entities: enough to tell whether the whole table has fewer."""


@dataclass(frozen=True, eq=False)
class Partitioner:
    scratch: Scratch
    buckets: int
    layout: Layout
    expectations: bool

    def partition(self, name: str, chunk: Chunk, pulled: PulledTable) -> PartitionedChunk:
        typed = validate_raw_table(
            chunk.read(pulled.wanted), pulled, self.layout, self.expectations
        )
        if typed.problems:
            raise InputError(*typed.problems)
        table = typed.table
        frame = table.frame.assign(**{POSITION: np.arange(chunk.first, chunk.first + chunk.rows)})
        key = next(key for key in ("entity", "id", POSITION) if key in frame)
        sizes = self._scatter(name, frame, key)
        if key == "entity" and "id" in frame:  # an id may be repeated under another entity
            self._scatter(f"{name}-ids", frame.filter(["id", "entity", "split", POSITION]), "id")
        entities = list(frame["entity"].cat.categories[:FEW_ENTITIES] if "entity" in frame else ())
        head = replace(table, frame=table.frame.head(1).copy(deep=True), origins=(_origin(chunk),))
        champion_sha256 = table.champion_sha256 if "champion_score" in frame else ""
        return PartitionedChunk(head, sizes, table.sha256, champion_sha256, frozenset(entities))

    def partition_training_ids(self, name: str, chunk: Chunk, column: Column) -> None:
        self._scatter(name, training_ids(chunk.read([column.name]), column).to_frame("id"), "id")

    def _scatter(self, name: str, frame: pd.DataFrame, key: str) -> Ints:
        # The split is chosen by the hash's top bit, so the bucket is chosen by its remainder.
        bucket = (stable_hash(frame[key]) % np.uint64(self.buckets)).astype(np.intp)
        return self.scratch.scatter(name, frame, bucket, self.buckets)


@dataclass(frozen=True, eq=False)
class PartitionedTable:
    """One model's table, in buckets."""

    files: list[str]
    blank: Table
    """The table with its columns and warnings, but no rows."""
    sizes: Ints
    provenance: Provenance
    champion_sha256: str
    entities: int
    """The number of entities. It is exact below `FEW_ENTITIES`, and otherwise a lower bound."""

    @classmethod
    def of(
        cls, files: list[str], parts: Sequence[PartitionedChunk], source: str
    ) -> "PartitionedTable":
        whole = concatenate([part.head for part in parts])  # refuses files that do not agree
        sizes = np.sum([part.sizes for part in parts], axis=0)
        digest = _joint_digest(part.sha256 for part in parts)
        blank = replace(whole, frame=whole.frame.head(0), validation=(), shown=source)
        return cls(
            files,
            replace(blank, warnings=tuple(dict.fromkeys(whole.warnings))[:10]),
            sizes,
            Provenance(source, int(sizes.sum()), digest, _merged(whole.validation, source)),
            _joint_digest(part.champion_sha256 for part in parts),
            len(frozenset().union(*(part.entities for part in parts))),
        )

    def bucket(self, scratch: Scratch, bucket: int, suffix: str = "") -> Table:
        frame = scratch.gather([name + suffix for name in self.files], bucket)
        order = frame.pop(POSITION).to_numpy()
        columns = {key: column for key, column in self.blank.columns.items() if key in frame}
        return replace(self.blank, frame=frame, columns=columns, order=order)


def _joint_digest(digests: Iterable[str]) -> str:
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _origin(chunk: Chunk) -> Origin:
    footer = chunk.file.footer
    assert footer is not None
    before = sum(footer.row_group(group).num_rows for group in range(chunk.groups[0]))
    return Origin(chunk.file.name, chunk.rows, positions=range(before, before + chunk.rows))


def _merged(findings: Sequence[dict[str, Any]], source: str) -> tuple[dict[str, Any], ...]:
    """One entry for each expectation: its first failure if any, and how many chunks it saw."""
    merged: dict[str, dict[str, Any]] = {}
    for finding in findings:
        key = repr([finding[name] for name in ("suite", "expectation", "arguments")])
        kept = merged.setdefault(key, finding | {"table": source, "found": "", "partitions": 0})
        kept |= finding if kept["success"] and not finding["success"] else {}
        kept["partitions"] += 1
    return tuple(merged.values())
