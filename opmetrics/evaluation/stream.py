"""Applying a decision to live rows, one at a time, with the same alarms as the evaluation."""

import math
from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from opmetrics.errors import InputError
from opmetrics.evaluation.frames import clock, column
from opmetrics.metrics.episodes import Paging

if TYPE_CHECKING:
    from opmetrics.evaluation.decision import Decision


@dataclass(frozen=True)
class Step:
    """What one row did. It is true if the row alarms."""

    alarm: bool
    page: bool
    """Whether the row begins an episode, which is when to notify someone."""

    def __bool__(self) -> bool:
        return self.alarm


@dataclass
class _Entity:
    recent: deque[bool]
    time: float = -math.inf
    alarming: bool = False
    last_alarm: float | None = None
    run_began: float = 0.0
    repeat: float = 0.0


class Stream:
    """A decision with the recent rows of each entity. Not for use by several threads at once.

    >>> from opmetrics import Decision
    >>> stream = Decision(kind="events", rule="fixed", threshold=0.5, persistence="2/3").stream()
    >>> [stream.update(s, entity="pump", time=t).page for t, s in enumerate([0.9, 0.1, 0.8, 0.7])]
    [False, False, True, False]
    """

    def __init__(self, decision: "Decision") -> None:
        self._decision = decision
        self._entities: dict[Hashable, _Entity] = {}

    def update(
        self, row: float | Mapping[str, Any], *, entity: Hashable = None, time: Any = None
    ) -> Step:
        """Decide a score, or a row with the policy's columns. A refused row changes no state."""
        decision = self._decision
        row = row.to_dict() if isinstance(row, pd.Series) else row
        reached = bool(decision.reaches(row).item())
        if decision.kind != "events":
            return Step(reached, reached)
        if isinstance(row, Mapping):
            entity = column(row, decision.columns["entity"]) if entity is None else entity
            time = column(row, decision.columns["time"]) if time is None else time
        if entity is None or pd.isna(entity) or time is None:
            raise InputError("A stream of events needs each row's entity and time. Pass both.")
        now = float(clock([time])[0])
        k, n = decision.persistence
        state = self._entities.setdefault(entity, _Entity(deque(maxlen=n)))
        if now < state.time:
            raise InputError(
                f'The clock of "{entity}" steps back to {time}. Send its rows in time order, '
                "or call forget() for it to start afresh."
            )
        state.time = now
        state.recent.append(reached)
        alarm = sum(state.recent) >= k
        page = alarm and _pages(state, decision.paging or Paging())
        state.alarming = alarm
        return Step(alarm, page)

    def forget(self, entity: Hashable) -> None:
        """Drop an entity's recent rows, such as after its repair or retirement."""
        self._entities.pop(entity, None)


def _pages(state: _Entity, paging: Paging) -> bool:
    near = state.last_alarm is not None and bool(paging.joins(state.last_alarm, state.time))
    if not (goes_on := state.alarming or near):
        state.run_began = state.time
    before, state.repeat = state.repeat, float(paging.repeat(state.run_began, state.time))
    state.last_alarm = state.time
    return not goes_on or state.repeat != before
