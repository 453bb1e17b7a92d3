"""What an operation has to tell, and who hears it.

A flow listens, and turns the news into Prefect's events and artifacts. Without a flow nobody does.
MLflow's pages need no listener: `Live.commit` brings them up to date with every change.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from opmetrics.monitoring.actuals import Actuals
from opmetrics.monitoring.base_rate import RateReading
from opmetrics.policy import Policy
from opmetrics.registry.records import Record
from opmetrics.results.result import Result


@dataclass(frozen=True)
class RateNews:
    """The base rate that the watch measured."""

    policy: Policy
    reading: RateReading
    suggested: Result | None
    """A new threshold that was only judged, because the rate was measured without labels."""
    dry_run: bool


@dataclass(frozen=True)
class Skipped:
    """Why a run had nothing to do."""

    why: str


@dataclass(frozen=True)
class Notice:
    """What a person should know of the live model, though nothing has changed."""

    policy: Policy
    message: str


News = Result | Record | Actuals | RateNews | Notice | Skipped
"""A `Record` is a change that went live with no result to show for it in this run."""

_listener: ContextVar[Callable[[News], None] | None] = ContextVar("listener", default=None)


def announce(news: News | None) -> None:
    if news is not None and (listener := _listener.get()) is not None:
        listener(news)


@contextmanager
def heard_by(listener: Callable[[News], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
