"""Who runs a function on each partition: this process, or a cluster."""

from collections.abc import Callable, Iterable, Iterator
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


def make_workers(scale: Scale, connect: Callable[[str], Workers]) -> Workers:
    """This process, or the cluster that `connect` finds at the policy's scheduler."""
    return ThisProcess() if scale.scheduler is None else connect(scale.scheduler)
