"""From Parquet files of any size to a dataset that the evaluation reads like any other."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.policy.scale import Scale
from opmetrics.scale.chunks import Files, chunks_of, parquet_files
from opmetrics.scale.gathering import Gathered, Gatherer
from opmetrics.scale.partitions import OnScratch, Workspace
from opmetrics.scale.scattering import Dealer, Scattered
from opmetrics.scale.scratch import Scratch
from opmetrics.scale.workers import hire
from opmetrics.tables.columns import MODEL_KEYS, Column, needed_columns
from opmetrics.tables.dataset import CHALLENGER, CHAMPION, Dataset, load_events
from opmetrics.tables.expectations import load_suite
from opmetrics.tables.reading import Source
from opmetrics.tables.splitting import id_column, split_problems
from opmetrics.tables.storage.memory import available_bytes
from opmetrics.tables.table import concatenate, require_same_columns
from opmetrics.tables.validation import Pulled

_BYTES_PER_CELL = 40  # while a bucket is paired and split


def stream(
    files: Mapping[str, Files],
    policy: Policy,
    *,
    champion: bool,
    numbers: Iterable[str] = (),
    training: Sequence[Source] = (),
    events: Source | None = None,
    expectations: bool = True,
) -> Dataset:
    """Validate, pair and split each model's files. `champion`: the challenger's hold it too."""
    scale, suite = policy.scale or Scale(), load_suite(policy)
    asked = {
        model: Pulled(
            (),
            needed_columns(policy, champion=champion and model == CHALLENGER, numbers=numbers),
            suite,
        )
        for model in files
    }
    event_table, workers = load_events(policy, events), hire(scale)
    workspace = Workspace(workers, Scratch.create(policy))
    try:
        rows = sum(file.footer.num_rows for _, file in files[CHALLENGER] if file.footer)
        buckets = math.ceil(rows / scale.partition_rows)
        dealer = Dealer(workspace.scratch, buckets, policy, expectations)
        tables = {m: _scatter(workspace, dealer, m, files[m], asked[m], scale) for m in files}
        _require_pairable(tables, scale)
        trained = _scatter_training(workspace, dealer, training, tables[CHALLENGER], scale)
        gatherer = Gatherer(workspace.scratch, tables, trained, event_table, policy)
        found = dict(enumerate(workers.map(gatherer.gather, range(buckets))))
        workspace.scratch.discard([name for table in tables.values() for name in table.files])
        data = _dataset(workspace, tables, {b: g for b, g in found.items() if g}, policy)
        if policy.kind != "events":
            return data
        census = reduce(operator.add, (g.census for g in found.values() if g and g.census))
        return data.of_streams(census, event_table, tables[CHALLENGER].blank)
    except BaseException:
        workspace.close()
        raise


def _scatter(
    workspace: Workspace, dealer: Dealer, model: str, files: Files, asked: Pulled, scale: Scale
) -> Scattered:
    chunks = {
        f"{model}-{n}": chunk for n, chunk in enumerate(chunks_of(files, scale.partition_rows))
    }
    dealt = list(workspace.workers.map(lambda item: dealer.deal(*item, asked), chunks.items()))
    source = " and ".join(dict.fromkeys(file.address.name for _, file in files))
    return Scattered.of(list(chunks), dealt, source)


def _scatter_training(
    workspace: Workspace, dealer: Dealer, sources: Sequence[Source], ours: Scattered, scale: Scale
) -> dict[str, list[str]]:
    def scatter(number: int, files: Files, column: Column) -> list[str]:
        chunks = {
            f"training{number}-{n}": c for n, c in enumerate(chunks_of(files, scale.partition_rows))
        }
        list(
            workspace.workers.map(
                lambda item: dealer.deal_training_ids(*item, column), chunks.items()
            )
        )
        return list(chunks)

    listed = [parquet_files({None: source}, dealer.policy) for source in sources]
    return {
        files[0][1].address.name: scatter(number, files, id_column(ours.blank))
        for number, files in enumerate(listed)
    }


def _require_pairable(tables: Mapping[str, Scattered], scale: Scale) -> None:
    ours = tables[CHALLENGER]
    for table in tables.values():
        require_same_columns(ours.blank, table.blank, ignore=MODEL_KEYS)
    largest = int(ours.sizes.max())
    needed = largest * len(tables) * len(ours.blank.columns) * _BYTES_PER_CELL
    if scale.scheduler is None and needed > available_bytes():
        raise InputError(
            f"{ours.blank.name}: a partition of {largest:,} rows does not fit in memory. Lower "
            "scale.partition_rows; but an entity's rows stay together, so split one that long."
        )


def _dataset(
    workspace: Workspace,
    tables: Mapping[str, Scattered],
    found: Mapping[int, Gathered],
    policy: Policy,
) -> Dataset:
    ours = tables[CHALLENGER]
    witness = concatenate([gathered.witness for gathered in found.values()])
    is_test = np.concatenate([gathered.witness_is_test for gathered in found.values()])
    if problems := split_problems(replace(witness, shown=ours.blank.name), is_test, policy):
        raise InputError(*problems)
    provenance = {model: table.provenance for model, table in tables.items()}
    if "champion_score" in ours.blank.columns:
        provenance[CHAMPION] = replace(ours.provenance, sha256=ours.champion_sha256)
    sizes = {
        split: {f"{split}-{bucket}": gathered.rows[split] for bucket, gathered in found.items()}
        for split in ("calibration", "test")
    }
    # Each partition may have found the same fault in its own rows, so one speaks for all.
    of_rows = max((gathered.witness.warnings for gathered in found.values()), key=len)
    warnings = [
        *of_rows,
        *(warning for table in tables.values() for warning in table.blank.warnings),
    ]
    return Dataset(
        calibration=OnScratch(workspace, sizes["calibration"]),
        test=OnScratch(workspace, sizes["test"]),
        calibration_rows=sum(sizes["calibration"].values()),
        test_rows=sum(sizes["test"].values()),
        provenance=provenance,
        warnings=tuple(dict.fromkeys(warnings)),
    )
