"""Lets Great Expectations check a large table while the evaluation goes on.

Importing it takes as long as evaluating ten million rows. The contract's own rules are still
applied first, so bad cells are refused before anything is computed from them, and no result is
given until Great Expectations has agreed.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

from opmetrics.errors import InputError
from opmetrics.tables.checks.expectations import ExpectationResult
from opmetrics.threads import MANY_ROWS, cores

Results = list[ExpectationResult]
Start = Callable[[str, Callable[[], Results]], None]

_start: ContextVar[Start | None] = ContextVar("background_validation", default=None)


@contextmanager
def validating_meanwhile() -> Iterator[dict[str, Results]]:
    """Give a mapping that, once the block has ended, has what was found in each table.

    Raises:
        InputError: An expectation failed.
    """
    started: list[tuple[str, Future[Results]]] = []
    found: dict[str, Results] = {}
    pool = ThreadPoolExecutor(1)
    token = _start.set(lambda table, job: started.append((table, pool.submit(job))))
    try:
        yield found
        for table, future in started:
            found[table] = future.result()
            if problems := [result.message for result in found[table] if not result.success]:
                raise InputError(*problems)
    finally:
        _start.reset(token)
        pool.shutdown(cancel_futures=True)


def starter_for(rows: int) -> Start | None:
    """What starts the validation of a table in the background, if that is allowed and worth it."""
    return _start.get() if rows >= MANY_ROWS and cores() > 1 else None
