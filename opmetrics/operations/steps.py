"""Marking the functions that a flow runs as Prefect tasks. Elsewhere they are plain calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Wrapper = Callable[[Callable[..., Any]], Callable[..., Any]]

READING_STEPS: set[Callable[..., Any]] = set()

_wrapper: ContextVar[Wrapper | None] = ContextVar("step_wrapper", default=None)


def step(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a function as one step of an operation. A step within a step is a plain call."""

    @wraps(function)
    def marked(*args: P.args, **kwargs: P.kwargs) -> T:
        if (wrap := _wrapper.get()) is None:
            return function(*args, **kwargs)
        with steps_wrapped_by(None):
            result: T = wrap(marked)(*args, **kwargs)
        return result

    return marked


def reading_step(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a step that writes nothing, so that a flow may retry it when storage fails."""
    marked = step(function)
    READING_STEPS.add(marked)
    return marked


@contextmanager
def steps_wrapped_by(wrapper: Wrapper | None) -> Iterator[None]:
    """Within the block, call `wrapper(step)` in place of each step."""
    token = _wrapper.set(wrapper)
    try:
        yield
    finally:
        _wrapper.reset(token)
