"""Reads Parquet files of any size into a dataset, in two passes over buckets of rows.

The first pass validates each chunk, and sorts its rows into buckets by a stable hash. The second
pass pairs and splits each bucket, with the same code as for a table in memory.

Rows go by entity if there is one, and otherwise by id. So a bucket has whole entities, and the
same rows of every model, however each model's files were partitioned.
"""

import hashlib
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools, Ints
from opmetrics.names import CHALLENGER, CHAMPION
from opmetrics.policy import Policy
from opmetrics.policy.sections import Scale
from opmetrics.tables.checks.expectations import ExpectationResult, load_suite
from opmetrics.tables.checks.validation import repeats, validate_labelled
from opmetrics.tables.columns import GROUP, MODEL_KEYS, Column, names_of
from opmetrics.tables.dataset import Dataset, for_each_model, paired_columns
from opmetrics.tables.formats.parquet import origin_of
from opmetrics.tables.ids import stable_hash
from opmetrics.tables.layout import Layout
from opmetrics.tables.limits import available_bytes
from opmetrics.tables.out_of_core.chunks import Chunk, Files, chunks_of, parquet_files
from opmetrics.tables.out_of_core.partitions import OnScratch
from opmetrics.tables.out_of_core.suites import check_whole, divide_suite
from opmetrics.tables.out_of_core.workspace import Scratch, Workspace, make_workers
from opmetrics.tables.parsing.typed import absent_labels, ambiguous_labels
from opmetrics.tables.predictions import PulledTable
from opmetrics.tables.reader import Source
from opmetrics.tables.splits import (
    FEW_ENTITIES,
    halved_neighbours,
    id_column,
    mark_test_rows,
    on_halving,
    split_problems,
    trained_on,
    training_ids,
)
from opmetrics.tables.storage.locator import Locator
from opmetrics.tables.table import Provenance, Table, concatenate, require_same_columns

_BYTES_PER_CELL = 40  # while a bucket is paired and split
_POSITION = "position"
"""The column that says where a scattered row was in its table."""


def read_out_of_core(
    files: Mapping[str, Files],
    layout: Layout,
    locator: Locator,
    *,
    champion: bool,
    numbers: Iterable[str] = (),
    training: Sequence[Source] = (),
    expectations: bool = True,
) -> Dataset:
    """Validate, pair and split each model's files.

    `champion` says that the challenger's files also hold the champion's scores.
    """
    scale, suite = layout.policy.scale or Scale(), load_suite(locator)
    pulled = {
        model: PulledTable(
            columns=layout.columns(champion=champion and model == CHALLENGER, numbers=numbers),
            suite=suite if expectations else None,
        )
        for model in files
    }
    workspace = Workspace(make_workers(scale), Scratch.create(locator))
    try:
        rows = sum(file.footer.num_rows for _, file in files[CHALLENGER] if file.footer)
        buckets = math.ceil(rows / scale.partition_rows)
        partitioner = _Partitioner(workspace.scratch, buckets, layout, expectations)
        tables = {
            model: _scatter(workspace, partitioner, model, files[model], pulled[model], scale)
            for model in files
        }
        if problems := [p for t in tables.values() for p in ambiguous_labels(t.blank, layout)]:
            raise InputError(*problems)
        _require_pairable(tables, scale)
        trained = _scatter_training(workspace, partitioner, training, tables[CHALLENGER], scale)
        gatherer = _Gatherer(workspace.scratch, tables, trained, layout)
        found = dict(enumerate(workspace.map(gatherer.gather, range(buckets), "partitions")))
        workspace.scratch.discard([name for table in tables.values() for name in table.files])
        return _dataset(workspace, tables, {b: g for b, g in found.items() if g}, layout)
    except BaseException:
        workspace.close()
        raise


@dataclass(frozen=True, eq=False)
class _PartitionedChunk:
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
class _Partitioner:
    scratch: Scratch
    buckets: int
    layout: Layout
    expectations: bool

    def partition(self, name: str, chunk: Chunk, pulled: PulledTable) -> _PartitionedChunk:
        pulled = replace(pulled, raw_tables=[chunk.read(pulled.wanted)])
        table = validate_labelled(pulled, self.layout, self.expectations, is_whole=False)
        frame = table.frame.assign(**{_POSITION: np.arange(chunk.first, chunk.first + chunk.rows)})
        key = next(key for key in ("entity", "id", _POSITION) if key in frame)
        sizes = self._scatter(name, frame, key)
        if key == "entity" and "id" in frame:  # an id may be repeated under another entity
            self._scatter(f"{name}-ids", frame.filter(["id", "entity", "split", _POSITION]), "id")
        entities = list(frame["entity"].cat.categories[:FEW_ENTITIES] if "entity" in frame else ())
        origins = (origin_of(chunk.file, chunk.groups),)
        head = replace(table, frame=table.frame.head(1).copy(deep=True), origins=origins)
        # A chunk is likelier than a bucket to hold rows that are neighbours in time.
        head = replace(head, warnings=(*head.warnings, *halved_neighbours(table, self.layout)))
        champion_sha256 = table.champion_sha256 if "champion_score" in frame else ""
        return _PartitionedChunk(head, sizes, table.sha256, champion_sha256, frozenset(entities))

    def partition_training_ids(self, name: str, chunk: Chunk, column: Column) -> None:
        ids = training_ids(chunk.read(names_of([column])), column)
        self._scatter(name, ids.to_frame("id"), "id")

    def _scatter(self, name: str, frame: pd.DataFrame, key: str) -> Ints:
        # The split is chosen by the hash's top bit, so the bucket is chosen by its remainder.
        bucket = (stable_hash(frame[key]) % np.uint64(self.buckets)).astype(np.intp)
        return self.scratch.scatter(name, frame, bucket, self.buckets)


@dataclass(frozen=True, eq=False)
class _PartitionedTable:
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
        cls, files: list[str], parts: Sequence[_PartitionedChunk], source: str
    ) -> "_PartitionedTable":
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

    def with_results(self, results: Sequence[ExpectationResult]) -> "_PartitionedTable":
        """The table with what the suite found in the whole of it. A critical failure refuses it."""
        failed = [result for result in results if not result.success]
        if problems := [result.message for result in failed if result.critical]:
            raise InputError(*problems)
        warnings = (*self.blank.warnings, *(result.message for result in failed))
        validation = (*self.provenance.validation, *map(asdict, results))
        return replace(
            self,
            blank=replace(self.blank, warnings=warnings),
            provenance=replace(self.provenance, validation=validation),
        )

    def bucket(self, scratch: Scratch, bucket: int, suffix: str = "") -> Table:
        frame = scratch.gather([name + suffix for name in self.files], bucket)
        order = frame.pop(_POSITION).to_numpy()
        columns = {key: column for key, column in self.blank.columns.items() if key in frame}
        return replace(self.blank, frame=frame, columns=columns, order=order)


def _joint_digest(digests: Iterable[str]) -> str:
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _merged(findings: Sequence[dict[str, Any]], source: str) -> tuple[dict[str, Any], ...]:
    """One entry for each expectation: its first failure if any, and how many chunks it saw."""
    merged: dict[str, dict[str, Any]] = {}
    for finding in findings:
        key = repr([finding[name] for name in ("suite", "expectation", "arguments")])
        kept = merged.setdefault(key, finding | {"table": source, "found": "", "partitions": 0})
        kept |= finding if kept["success"] and not finding["success"] else {}
        kept["partitions"] += 1
    return tuple(merged.values())


@dataclass(frozen=True, eq=False)
class _Gathered:
    """What the second pass learnt of one bucket."""

    rows: dict[str, int]
    """The number of rows in each split."""
    witness: Table
    """A few of its rows, which are enough to check for leaks and empty splits across buckets."""
    witness_is_test: Bools
    statistics: Any
    """The bucket's `Splits.statistics`."""


@dataclass(frozen=True, eq=False)
class _Gatherer:
    scratch: Scratch
    tables: Mapping[str, _PartitionedTable]
    training: Mapping[str, list[str]]
    """For each training table, the scratch files that hold its ids."""
    layout: Layout

    def gather(self, bucket: int) -> _Gathered | None:
        """Store the bucket's paired rows of each split. None if it has no rows."""
        try:
            return self._gather(bucket)
        except InputError as error:
            buckets = len(self.tables[CHALLENGER].sizes)
            note = f" Counts are of one of {buckets:,} partitions." if buckets > 1 else ""
            raise InputError(*(problem + note for problem in error.problems)) from None

    def _gather(self, bucket: int) -> _Gathered | None:
        tables = {model: table.bucket(self.scratch, bucket) for model, table in self.tables.items()}
        if "id" in tables[CHALLENGER].columns:
            self._check_ids(bucket, tables)
        if not any(len(table.frame) for table in tables.values()):
            return None
        reference, own = paired_columns(tables, self.layout)
        is_test = mark_test_rows(reference, self.layout, self.tables[CHALLENGER].entities)
        splits = self.layout.split(reference, is_test)
        calibration, test = for_each_model(splits, own)
        self.scratch.put(f"calibration-{bucket}", calibration)
        self.scratch.put(f"test-{bucket}", test)
        shown = _witnesses(reference, is_test, self.layout.policy)
        witness = replace(
            reference,
            frame=reference.frame.take(shown),
            order=None,
            origins=(),
            warnings=(*reference.warnings, *splits.warnings),
        )
        rows = {"calibration": len(splits.calibration), "test": len(splits.test)}
        return _Gathered(rows, witness, is_test[shown], splits.statistics)

    def _check_ids(self, bucket: int, tables: Mapping[str, Table]) -> None:
        challenger = self.tables[CHALLENGER]
        if "entity" in challenger.blank.columns:
            tables = {
                model: t.bucket(self.scratch, bucket, "-ids") for model, t in self.tables.items()
            }
        problems = [problem for table in tables.values() for problem in repeats(table)]
        if self.training:
            is_test = mark_test_rows(tables[CHALLENGER], self.layout, challenger.entities)
            for name, files in self.training.items():
                ids = self.scratch.gather(files, bucket)["id"]
                problems += trained_on(tables[CHALLENGER], is_test, ids, name)
        if problems:
            raise InputError(*problems)


def _witnesses(table: Table, is_test: Bools, policy: Policy) -> np.typing.NDArray[np.intp]:
    """The few rows that can show a leak across buckets.

    Each split gives one row of each group, and its rows of least and greatest time and weight.
    """
    frame, shown = table.frame, []
    groups = ["entity", *(GROUP + name for name in policy.leakage.columns)]
    for rows in (np.flatnonzero(is_test), np.flatnonzero(~is_test)):
        shown.append(rows[:1])
        for key in frame.columns.intersection(groups):
            shown.append(rows[~frame[key].take(rows).duplicated().to_numpy()])
        for key in frame.columns.intersection(["time", "weight"]) if len(rows) else ():
            values = frame[key].take(rows)
            shown.append(rows[[values.argmin(), values.argmax()]])
    return np.unique(np.concatenate(shown))


def _scatter(
    workspace: Workspace,
    partitioner: _Partitioner,
    model: str,
    files: Files,
    pulled: PulledTable,
    scale: Scale,
) -> _PartitionedTable:
    pulled, whole = divide_suite(pulled, files)
    chunks = {
        f"{model}-{n}": chunk for n, chunk in enumerate(chunks_of(files, scale.partition_rows))
    }
    parts = workspace.map(
        lambda item: partitioner.partition(*item, pulled), chunks.items(), "chunks"
    )
    source = " and ".join(dict.fromkeys(file.address.name for _, file in files))
    table = _PartitionedTable.of(list(chunks), list(parts), source)
    return table.with_results(check_whole(whole, files))


def _scatter_training(
    workspace: Workspace,
    partitioner: _Partitioner,
    sources: Sequence[Source],
    challenger: _PartitionedTable,
    scale: Scale,
) -> dict[str, list[str]]:
    def scatter(number: int, files: Files, column: Column) -> list[str]:
        chunks = {
            f"training{number}-{n}": c for n, c in enumerate(chunks_of(files, scale.partition_rows))
        }
        partition = partitioner.partition_training_ids
        list(workspace.map(lambda item: partition(*item, column), chunks.items(), "chunks"))
        return list(chunks)

    listed = [parquet_files({None: source}, partitioner.layout.policy) for source in sources]
    return {
        files[0][1].address.name: scatter(number, files, id_column(challenger.blank))
        for number, files in enumerate(listed)
    }


def _require_pairable(tables: Mapping[str, _PartitionedTable], scale: Scale) -> None:
    challenger = tables[CHALLENGER]
    for table in tables.values():
        require_same_columns(challenger.blank, table.blank, ignore=MODEL_KEYS)
    largest = int(challenger.sizes.max())
    needed = largest * len(tables) * len(challenger.blank.columns) * _BYTES_PER_CELL
    if scale.scheduler is None and needed > available_bytes():
        raise InputError(
            f"{challenger.blank.name}: a partition of {largest:,} rows does not fit in memory. "
            "Lower scale.partition_rows; but an entity's rows stay together, so split one that "
            "long."
        )


def _dataset(
    workspace: Workspace,
    tables: Mapping[str, _PartitionedTable],
    found: Mapping[int, _Gathered],
    layout: Layout,
) -> Dataset:
    challenger = tables[CHALLENGER]
    witness = concatenate([gathered.witness for gathered in found.values()])
    is_test = np.concatenate([gathered.witness_is_test for gathered in found.values()])
    witness = replace(witness, shown=challenger.blank.name)
    if problems := [*absent_labels(witness, layout), *split_problems(witness, is_test, layout)]:
        raise InputError(*problems)
    provenance = {model: table.provenance for model, table in tables.items()}
    if "champion_score" in challenger.blank.columns:
        provenance[CHAMPION] = replace(challenger.provenance, sha256=challenger.champion_sha256)
    sizes = {
        split: {f"{split}-{bucket}": gathered.rows[split] for bucket, gathered in found.items()}
        for split in ("calibration", "test")
    }
    # Partitions tend to repeat the same warnings, so only the longest list is kept.
    row_warnings = max((gathered.witness.warnings for gathered in found.values()), key=len)
    bucket_statistics = [each.statistics for each in found.values() if each.statistics is not None]
    statistics = reduce(operator.add, bucket_statistics) if bucket_statistics else None
    side_tables, side_table_warnings = layout.side_tables(statistics, challenger.blank)
    warnings = [
        *row_warnings,
        *(warning for table in tables.values() for warning in table.blank.warnings),
        *side_table_warnings,
        *on_halving(challenger.blank, layout.policy),
    ]
    return Dataset(
        calibration=OnScratch(workspace, sizes["calibration"]),
        test=OnScratch(workspace, sizes["test"]),
        calibration_rows=sum(sizes["calibration"].values()),
        test_rows=sum(sizes["test"].values()),
        provenance=provenance,
        side_tables=side_tables,
        warnings=tuple(dict.fromkeys(warnings)),
        statistics=statistics,
    )
