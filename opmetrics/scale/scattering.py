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
from opmetrics.policy import Policy
from opmetrics.scale.chunks import Chunk
from opmetrics.scale.scratch import Scratch
from opmetrics.tables.columns import Column
from opmetrics.tables.dataset import Provenance
from opmetrics.tables.hashing import stable_hash
from opmetrics.tables.sheet import Origin
from opmetrics.tables.splitting import training_ids
from opmetrics.tables.streams import FEW_ENTITIES
from opmetrics.tables.table import Table, concatenate
from opmetrics.tables.validation import Pulled, validate_sheet

POSITION = "position"
"""The column that says where a scattered row was in its table."""


@dataclass(frozen=True, eq=False)
class Dealt:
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
class Dealer:
    scratch: Scratch
    buckets: int
    policy: Policy
    expectations: bool

    def deal(self, name: str, chunk: Chunk, asked: Pulled) -> Dealt:
        typed = validate_sheet(chunk.read(asked.wanted), asked, self.policy, self.expectations)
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
        return Dealt(head, sizes, table.sha256, theirs, frozenset(entities))

    def deal_training_ids(self, name: str, chunk: Chunk, column: Column) -> None:
        self._scatter(name, training_ids(chunk.read([column.name]), column).to_frame("id"), "id")

    def _scatter(self, name: str, frame: pd.DataFrame, key: str) -> Ints:
        # The hash's top bit halves the rows into splits, so its remainder is independent of that.
        bucket = (stable_hash(frame[key]) % np.uint64(self.buckets)).astype(np.intp)
        return self.scratch.scatter(name, frame, bucket, self.buckets)


@dataclass(frozen=True, eq=False)
class Scattered:
    """One model's table, in buckets."""

    files: list[str]
    blank: Table
    sizes: Ints
    provenance: Provenance
    champion_sha256: str
    entities: int
    """Exact if they are few."""

    @classmethod
    def of(cls, files: list[str], dealt: Sequence[Dealt], source: str) -> "Scattered":
        whole = concatenate([part.head for part in dealt])  # refuses files that do not agree
        sizes = np.sum([part.sizes for part in dealt], axis=0)
        digest = hashlib.sha256("".join(part.sha256 for part in dealt).encode()).hexdigest()
        blank = replace(whole, frame=whole.frame.head(0), validation=(), shown=source)
        return cls(
            files,
            replace(blank, warnings=tuple(dict.fromkeys(whole.warnings))[:10]),
            sizes,
            Provenance(source, int(sizes.sum()), digest, _merged(whole.validation, source)),
            hashlib.sha256("".join(part.champion_sha256 for part in dealt).encode()).hexdigest(),
            len(frozenset().union(*(part.entities for part in dealt))),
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
