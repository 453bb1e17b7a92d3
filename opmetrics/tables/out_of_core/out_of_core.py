"""From Parquet files of any size to a dataset that the evaluation reads like any other."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from opmetrics.errors import InputError
from opmetrics.policy.sections import Scale
from opmetrics.tables.checks.expectations import load_suite
from opmetrics.tables.checks.leakage import id_column, split_problems
from opmetrics.tables.columns import MODEL_KEYS, Column
from opmetrics.tables.dataset import CHALLENGER, CHAMPION, Dataset
from opmetrics.tables.io.locating import Locator
from opmetrics.tables.io.memory import available_bytes
from opmetrics.tables.io.reading import Source
from opmetrics.tables.layout import Layout
from opmetrics.tables.out_of_core.chunks import Files, chunks_of, parquet_files
from opmetrics.tables.out_of_core.gathering import Gathered, Gatherer
from opmetrics.tables.out_of_core.partitioning import PartitionedTable, Partitioner
from opmetrics.tables.out_of_core.partitions import OnScratch, Workspace
from opmetrics.tables.out_of_core.scratch import Scratch
from opmetrics.tables.out_of_core.workers import make_workers
from opmetrics.tables.parsing.labels import absent_labels
from opmetrics.tables.pulling import PulledTable
from opmetrics.tables.splitting import needless_halving
from opmetrics.tables.table import concatenate, require_same_columns

_BYTES_PER_CELL = 40  # while a bucket is paired and split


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
            (), layout.columns(champion=champion and model == CHALLENGER, numbers=numbers), suite
        )
        for model in files
    }
    workers = make_workers(scale)
    workspace = Workspace(workers, Scratch.create(locator))
    try:
        rows = sum(file.footer.num_rows for _, file in files[CHALLENGER] if file.footer)
        buckets = math.ceil(rows / scale.partition_rows)
        partitioner = Partitioner(workspace.scratch, buckets, layout, expectations)
        tables = {
            model: _scatter(workspace, partitioner, model, files[model], pulled[model], scale)
            for model in files
        }
        _require_pairable(tables, scale)
        trained = _scatter_training(workspace, partitioner, training, tables[CHALLENGER], scale)
        gatherer = Gatherer(workspace.scratch, tables, trained, layout)
        found = dict(enumerate(workers.map(gatherer.gather, range(buckets))))
        workspace.scratch.discard([name for table in tables.values() for name in table.files])
        return _dataset(workspace, tables, {b: g for b, g in found.items() if g}, layout)
    except BaseException:
        workspace.close()
        raise


def _scatter(
    workspace: Workspace,
    partitioner: Partitioner,
    model: str,
    files: Files,
    pulled: PulledTable,
    scale: Scale,
) -> PartitionedTable:
    chunks = {
        f"{model}-{n}": chunk for n, chunk in enumerate(chunks_of(files, scale.partition_rows))
    }
    parts = workspace.workers.map(lambda item: partitioner.partition(*item, pulled), chunks.items())
    source = " and ".join(dict.fromkeys(file.address.name for _, file in files))
    return PartitionedTable.of(list(chunks), list(parts), source)


def _scatter_training(
    workspace: Workspace,
    partitioner: Partitioner,
    sources: Sequence[Source],
    challenger: PartitionedTable,
    scale: Scale,
) -> dict[str, list[str]]:
    def scatter(number: int, files: Files, column: Column) -> list[str]:
        chunks = {
            f"training{number}-{n}": c for n, c in enumerate(chunks_of(files, scale.partition_rows))
        }
        partition = partitioner.partition_training_ids
        list(workspace.workers.map(lambda item: partition(*item, column), chunks.items()))
        return list(chunks)

    listed = [parquet_files({None: source}, partitioner.layout.policy) for source in sources]
    return {
        files[0][1].address.name: scatter(number, files, id_column(challenger.blank))
        for number, files in enumerate(listed)
    }


def _require_pairable(tables: Mapping[str, PartitionedTable], scale: Scale) -> None:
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
    tables: Mapping[str, PartitionedTable],
    found: Mapping[int, Gathered],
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
        *needless_halving(challenger.blank, layout.policy),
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
