"""Working on several things at once, and saying how far long work has come.

NumPy and Arrow release the interpreter's lock, so threads are enough to use several cores.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Event
from typing import TypeVar

A = TypeVar("A")
T = TypeVar("T")

MANY_ROWS = 500_000
"""On fewer rows than this, threads gain nothing."""

_watcher: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@cache
def cores() -> int:
    """How many cores this process may use, within a container's limit."""
    from joblib import cpu_count

    return int(cpu_count())


def keep_arrow_within_cores() -> None:
    """Lower the number of Arrow's threads to `cores`, since Arrow sees no container's limit."""
    import pyarrow as pa

    if pa.cpu_count() > cores():
        pa.set_cpu_count(cores())


def in_threads(function: Callable[[A], T], items: Iterable[A], most: int) -> Iterator[T]:
    """Like `map`, with up to `most` items under way at once.

    Results and errors come in the order of `items`, so neither depends on the number of threads.
    Whenever the iteration ends, no thread is still at work.
    """
    if most <= 1 or (count := min(most, cores())) <= 1:
        yield from map(function, items)
        return
    under_way, abandoned = deque[Future[T]](), Event()
    context = copy_context()
    context.run(_abandoned.set, abandoned)
    with ThreadPoolExecutor(count) as pool:
        try:
            for item in items:
                if len(under_way) == count:
                    yield under_way.popleft().result()
                under_way.append(pool.submit(context.copy().run, function, item))
            while under_way:
                yield under_way.popleft().result()
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    """End a thread of `in_threads` whose result nobody waits for, as after Ctrl-C.

    Only the main thread gets Ctrl-C, so a long search calls this between its rounds.
    """
    if (abandoned := _abandoned.get()) is not None and abandoned.is_set():
        raise CancelledError


def with_progress(items: Iterable[T], total: int, what: str) -> Iterator[T]:
    """The items, with a note such as `3 of 20 candidates` for whoever watches."""
    watcher = _watcher.get() if total > 1 else None
    for done, item in enumerate(items):
        if watcher is not None:
            watcher(f"{done:,} of {total:,} {what}")
        yield item
    if watcher is not None:
        watcher("")


@contextmanager
def progress_shown_by(watcher: Callable[[str], None]) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
