"""Running a function on each partition, in this process or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

from opmetrics.policy.sections import Scale

A = TypeVar("A")
T = TypeVar("T")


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
    """`Workers` that handle one item at a time, in the calling process."""

    def map(self, function: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        return map(function, items)

    def close(self) -> None:
        """Nothing is held open."""


def make_workers(scale: Scale) -> Workers:
    """This process, or the Dask cluster at the policy's scheduler."""
    if scale.scheduler is None:
        return ThisProcess()
    from opmetrics.clients.dask_cluster import Cluster

    return Cluster(scale.scheduler)
