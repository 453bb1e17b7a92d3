"""The workers that process partitions, and the scratch folder in which they share them."""

import pickle
import tempfile
import uuid
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from opmetrics.errors import ServiceError
from opmetrics.metrics.arrays import Ints
from opmetrics.policy.sections import Scale
from opmetrics.tables.limits import available_bytes
from opmetrics.tables.storage.address import Address, reason
from opmetrics.tables.storage.files import connect
from opmetrics.tables.storage.locator import Locator
from opmetrics.threads import in_threads, with_progress

A = TypeVar("A")
T = TypeVar("T")

_BYTES_A_ROW = 400
"""The memory to allow one thread for each row of its partition, with room to spare."""


class Workers(Protocol):
    """Runs the work on chunks and partitions: `ThisProcess`, or a `Cluster` on Dask.

    Rows pass between calls through scratch storage, which every worker must be able to reach.
    """

    def map(self, function: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        """Call a function on each item, perhaps in parallel and on other machines.

        Args:
            function: Takes one item. It and its result must be picklable, though lambdas and
                closures are allowed. It must be safe to repeat, since a cluster reruns the work
                of a lost worker.
            items: Small picklable values, such as the names of partitions.

        Returns:
            The results in the order of `items`. Work starts only as the iterator is consumed,
            and few results are held at a time. An error in `function` is raised by the iterator.

        Raises:
            ServiceError: The cluster failed.
        """
        ...

    def close(self) -> None:
        """Release any connection, but leave the cluster running. Do not call `map` afterwards."""
        ...


class ThisProcess:
    """`Workers` that are threads of the calling process: as many as its cores and memory allow."""

    def __init__(self, partition_rows: int) -> None:
        self._most = available_bytes() // (partition_rows * _BYTES_A_ROW)

    def map(self, function: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        return in_threads(function, items, self._most)

    def close(self) -> None:
        """Nothing is held open."""


def make_workers(scale: Scale) -> Workers:
    """This process, or the Dask cluster at the policy's scheduler."""
    if scale.scheduler is None:
        return ThisProcess(scale.partition_rows)
    from opmetrics.clients.dask_cluster import Cluster

    return Cluster(scale.scheduler)


_NAMES = pa.dictionary(pa.int32(), pa.large_string())


@dataclass(frozen=True)
class Scratch:
    """A temporary folder that belongs to one evaluation."""

    address: Address

    @classmethod
    def create(cls, locator: Locator) -> Self:
        policy = locator.policy
        parent = locator.locate((policy.scale and policy.scale.scratch) or tempfile.gettempdir())
        scratch = cls(replace(parent, uri=f"{parent.uri.rstrip('/')}/opmetrics-{uuid.uuid4().hex}"))
        with scratch._store() as (filesystem, folder):
            filesystem.makedirs(folder, exist_ok=True)
            if not parent.scheme and not (policy.scale and policy.scale.scratch):
                filesystem.chmod(folder, 0o700)  # other users share the temporary folder
        return scratch

    def put(self, name: str, value: Any) -> None:
        with self._open(name, "wb") as file:
            pickle.dump(value, file, protocol=5)

    def get(self, name: str) -> Any:
        with self._open(name, "rb") as file:
            return pickle.load(file)

    def scatter(self, name: str, frame: pd.DataFrame, bucket: Ints, buckets: int) -> Ints:
        """Store a frame as one Arrow batch for each bucket, in order. Returns their sizes."""
        batch = pa.Table.from_pandas(frame, preserve_index=False).combine_chunks()
        types = [f.with_type(_NAMES) if pa.types.is_dictionary(f.type) else f for f in batch.schema]
        order = np.argsort(bucket.astype(np.min_scalar_type(buckets)), kind="stable")
        [batch] = batch.cast(pa.schema(types)).take(order).to_batches()
        sizes = np.bincount(bucket, minlength=buckets)
        with self._open(name, "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
            for end, size in zip(np.cumsum(sizes), sizes, strict=True):
                writer.write_batch(batch.slice(end - size, size))
        return sizes

    def gather(self, names: list[str], bucket: int) -> pd.DataFrame:
        """One bucket's rows of the scattered frames, in their order."""
        parts = []
        for name in names:
            with self._open(name, "rb") as file:
                parts.append(pa.table(pa.ipc.open_file(file).get_batch(bucket)))
        if len({part.schema for part in parts}) > 1:  # ids that are numbers in some files only
            parts = [_with_text_ids(part).select(parts[0].column_names) for part in parts]
        frame: pd.DataFrame = pa.concat_tables(parts).to_pandas(split_blocks=True)
        for key in frame.select_dtypes("category"):
            used = frame[key].cat.remove_unused_categories()
            frame[key] = used.cat.reorder_categories(used.cat.categories.sort_values())
        return frame

    def discard(self, names: list[str]) -> None:
        with self._store() as (filesystem, folder):
            filesystem.rm([f"{folder}/{name}" for name in names])

    def remove(self) -> None:
        with suppress(ServiceError), self._store() as (filesystem, folder):
            filesystem.rm(folder, recursive=True)

    @contextmanager
    def _open(self, name: str, mode: str) -> Iterator[Any]:
        with self._store() as (filesystem, folder):
            options = {"cache_type": "none"} if self.address.scheme and mode == "rb" else {}
            with filesystem.open(f"{folder}/{name}", mode, **options) as file:
                yield file

    @contextmanager
    def _store(self) -> Iterator[tuple[Any, str]]:
        try:
            yield connect(self.address)
        except (OSError, EOFError, pa.ArrowInvalid, pickle.UnpicklingError) as error:
            raise ServiceError(
                f"Scratch storage at {self.address.name} failed: {reason(error, self.address)}. "
                "Set scale.scratch to a place with room, which every worker can use."
            ) from None


def _with_text_ids(part: pa.Table) -> pa.Table:
    if "id" not in part.column_names:
        return part
    return part.set_column(part.column_names.index("id"), "id", part["id"].cast(pa.large_string()))


class Workspace:
    """Workers and their scratch folder, closed and removed when this is garbage collected."""

    def __init__(self, workers: Workers, scratch: Scratch) -> None:
        self.workers, self.scratch = workers, scratch
        self.close = weakref.finalize(self, _close, workers, scratch)

    def map(self, function: Callable[[A], T], items: Collection[A], what: str) -> Iterator[T]:
        """`Workers.map`, whose progress is counted in `what`, such as partitions."""
        return with_progress(self.workers.map(function, items), len(items), what)


def _close(workers: Workers, scratch: Scratch) -> None:
    workers.close()
    scratch.remove()
