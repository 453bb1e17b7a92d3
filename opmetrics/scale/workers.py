"""Who runs a function on each partition: this process, or a cluster."""

from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import entry_points
from typing import Protocol, TypeVar

from opmetrics.policy.scale import Scale

A = TypeVar("A")
T = TypeVar("T")


class Workers(Protocol):
    def map(self, function: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        """The results in order, of which only a few are held at a time."""
        ...

    def close(self) -> None: ...


class ThisProcess:
    def map(self, function: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        return map(function, items)

    def close(self) -> None:
        """Nothing is held open."""


def hire(scale: Scale) -> Workers:
    """A cluster needs Prefect, so a layer above supplies it, as an entry point."""
    if scale.scheduler is None:
        return ThisProcess()
    cluster: Workers = entry_points(group="opmetrics.resolvers")["cluster"].load()(scale.scheduler)
    return cluster
