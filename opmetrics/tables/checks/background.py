"""Runs Great Expectations in a second process, while the command evaluates large tables.

Importing it takes as long as evaluating ten million rows, and holds the interpreter's lock, so a
thread would gain nothing. The contract's own rules are still applied first, so bad cells are
refused before anything is computed from them. No result is given until Great Expectations agrees.
"""

import gc
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from opmetrics.errors import InputError, ServiceError

if TYPE_CHECKING:
    from opmetrics.tables.checks.expectations import Engine, ExpectationResult

Results = list["ExpectationResult"]
Start = Callable[[str, Callable[["Engine"], Results]], None]

_ANSWER_FOLLOWS = b"opmetrics answers\n"
"""Sets each answer apart from whatever else the process prints, such as a tracer's banner."""

_process: ContextVar["subprocess.Popen[bytes] | None"] = ContextVar("gx_process", default=None)
starter: ContextVar[Start | None] = ContextVar("background_validation", default=None)
"""Starts the validation of a named table in the background, where that is allowed."""


@contextmanager
def second_process() -> Iterator[None]:
    """Start the process that one `validating_meanwhile` in this block will use."""
    command = [sys.executable, "-P", "-W", "ignore", "-m", __name__]
    pipe = subprocess.PIPE
    # In a session of its own it gets no Ctrl-C. It is killed here, or ends when its input does.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as process:
        assert process.stdin
        token = _process.set(process)
        try:
            yield
        finally:
            _process.reset(token)
            process.kill()
            with suppress(BrokenPipeError):  # rows that it never read must not hide our own error
                process.stdin.close()


def stop_second_process() -> None:
    """Free its memory, once it is plain that no table will be given to it."""
    if process := _process.get():
        process.kill()


@contextmanager
def validating_meanwhile() -> Iterator[dict[str, Results]]:
    """Give a mapping that, once the block has ended, has what was found in each table.

    Without a `second_process`, tables are validated as they are read, and the mapping stays empty.

    Raises:
        InputError: An expectation failed.
        ServiceError: The second process ended early.
    """
    found: dict[str, Results] = {}
    if (process := _process.get()) is None:
        yield found
        return

    def ask(*arguments: Any) -> Any:
        assert process.stdin and process.stdout
        try:
            pickle.dump(arguments, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            for line in process.stdout:
                if line.endswith(_ANSWER_FOLLOWS):
                    break
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            process.kill()
            raise ServiceError(
                f"The process that runs Great Expectations ended with status {process.wait()}, so "
                "the tables were not validated. If it ran out of memory, set scale in the policy."
            ) from None

    started: list[tuple[str, Future[Results]]] = []
    pool = ThreadPoolExecutor(1)
    token = starter.set(lambda table, job: started.append((table, pool.submit(job, ask))))
    try:
        yield found
        for table, future in started:
            found[table] = future.result()
            if problems := [result.message for result in found[table] if not result.success]:
                raise InputError(*problems)
    finally:
        starter.reset(token)
        process.kill()
        pool.shutdown(cancel_futures=True)


def _serve() -> None:
    gc.disable()  # the import makes a million objects, and no garbage
    from opmetrics.tables.checks.gx_engine import validate_entries, validator_class

    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    validator_class()
    gc.freeze()
    gc.enable()
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        found = validate_entries(*pickle.load(sys.stdin.buffer))
        answers.write(_ANSWER_FOLLOWS + pickle.dumps(found))
        answers.flush()
        gc.collect()  # a validator keeps its frame in a cycle


if __name__ == "__main__":
    _serve()
