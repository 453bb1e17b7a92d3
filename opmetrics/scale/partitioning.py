"""The first pass: validate each chunk, and deal its rows into buckets by a stable hash.

Rows go by entity if there is one, and otherwise by id. So a bucket has whole entities, and the
same rows of every model, however each model's files were partitioned.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Ints
from opmetrics.scale.chunks import Chunk
from opmetrics.scale.scratch import Scratch
from opmetrics.tables.checks.leakage import training_ids
from opmetrics.tables.checks.validation import validate_raw_table
from opmetrics.tables.columns import Column
from opmetrics.tables.hashing import stable_hash
from opmetrics.tables.io.raw_table import Origin
from opmetrics.tables.layout import Layout
from opmetrics.tables.pulling import PulledTable
from opmetrics.tables.splitting import FEW_ENTITIES
from opmetrics.tables.table import Provenance, Table, concatenate

POSITION = "position"
"""The column that says where a scattered row was in its table."""


@dataclass(frozen=True, eq=False)
class PartitionedChunk:
    """What the first pass learnt of one chunk."""

    head: Table
    """Its first row, with all that a table knows besides its rows."""
    sizes: Ints
    sha256: str
    champion_sha256: str
    """Empty unless the table holds both models."""
    entities: frozenset[str]
    """Enough of them to tell whether the whole table has few."""


@dataclass(frozen=True, eq=False)
class Partitioner:
    scratch: Scratch
    buckets: int
    layout: Layout
    expectations: bool

    def partition(self, name: str, chunk: Chunk, asked: PulledTable) -> PartitionedChunk:
        typed = validate_raw_table(chunk.read(asked.wanted), asked, self.layout, self.expectations)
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
        theirs = table.champion_sha256 if "champion_score" in frame else ""
        return PartitionedChunk(head, sizes, table.sha256, theirs, frozenset(entities))

    def partition_training_ids(self, name: str, chunk: Chunk, column: Column) -> None:
        self._scatter(name, training_ids(chunk.read([column.name]), column).to_frame("id"), "id")

    def _scatter(self, name: str, frame: pd.DataFrame, key: str) -> Ints:
        # The hash's top bit halves the rows into splits, so its remainder is independent of that.
        bucket = (stable_hash(frame[key]) % np.uint64(self.buckets)).astype(np.intp)
        return self.scratch.scatter(name, frame, bucket, self.buckets)


@dataclass(frozen=True, eq=False)
class PartitionedTable:
    """One model's table, in buckets."""

    files: list[str]
    blank: Table
    sizes: Ints
    provenance: Provenance
    champion_sha256: str
    entities: int
    """Exact if they are few."""

    @classmethod
    def of(
        cls, files: list[str], partitioned: Sequence[PartitionedChunk], source: str
    ) -> "PartitionedTable":
        whole = concatenate([part.head for part in partitioned])  # refuses files that do not agree
        sizes = np.sum([part.sizes for part in partitioned], axis=0)
        digest = hashlib.sha256("".join(part.sha256 for part in partitioned).encode()).hexdigest()
        blank = replace(whole, frame=whole.frame.head(0), validation=(), shown=source)
        return cls(
            files,
            replace(blank, warnings=tuple(dict.fromkeys(whole.warnings))[:10]),
            sizes,
            Provenance(source, int(sizes.sum()), digest, _merged(whole.validation, source)),
            hashlib.sha256(
                "".join(part.champion_sha256 for part in partitioned).encode()
            ).hexdigest(),
            len(frozenset().union(*(part.entities for part in partitioned))),
        )

    def bucket(self, scratch: Scratch, bucket: int, suffix: str = "") -> Table:
        frame = scratch.gather([name + suffix for name in self.files], bucket)
        order = frame.pop(POSITION).to_numpy()
        columns = {key: column for key, column in self.blank.columns.items() if key in frame}
        return replace(self.blank, frame=frame, columns=columns, order=order)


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
