"""A Dask cluster, through prefect-dask. Dask itself reruns what a lost worker was doing."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TypeVar

from opmetrics.errors import InputError, ServiceError

A = TypeVar("A")
T = TypeVar("T")

PATIENCE_SECONDS = 30
"""How long to wait for the scheduler to answer, or for an empty cluster to get a worker."""


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from prefect_dask.client import PrefectDaskClient
        except ImportError:
            raise InputError("scale.scheduler needs Dask. Run: pip install prefect-dask") from None
        self._address = address
        with self._failures():
            self._client: Any = PrefectDaskClient(
                address, timeout=PATIENCE_SECONDS, set_as_default=False
            )

    def map(self, function: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        with self._failures():
            ahead, running = 2 * sum(self._client.nthreads().values()) + 2, deque[Any]()
            for item in items:
                running.append(self._client.submit(function, item, pure=False))
                if len(running) > ahead:
                    yield self._result(running.popleft())
            while running:
                yield self._result(running.popleft())

    def close(self) -> None:
        self._client.close()

    def _result(self, future: Any) -> Any:
        last_had_workers = time.monotonic()
        while True:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if future.status == "error":  # the task's own timeout, not the wait's
                    raise
            if self._client.nthreads():
                last_had_workers = time.monotonic()
            elif time.monotonic() - last_had_workers > PATIENCE_SECONDS:
                raise OSError("it has no workers")

    @contextmanager
    def _failures(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except (OSError, CancelledError, KilledWorker) as error:
            raise ServiceError(f"Dask at {self._address} failed: {error}") from None
