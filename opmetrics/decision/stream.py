"""Decides live rows one at a time, with the same alarms and pages as the evaluation."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from opmetrics.decision.inputs import column, is_missing, is_pandas
from opmetrics.decision.times import read_time
from opmetrics.errors import InputError
from opmetrics.metrics.episodes import Paging, Persistence


@dataclass(frozen=True)
class Step:
    """The outcome for one row. As a boolean, it is true if the row alarms."""

    alarm: bool
    page: bool
    """Whether the row begins an episode, which is when to notify someone."""
    action: str | None = None
    """For `kind: actions`, the action to take. Every action but the first counts as an alarm."""

    def __bool__(self) -> bool:
        return self.alarm


@dataclass(frozen=True)
class EpisodeRules:
    """How the rows of one entity become alarms and pages."""

    persistence: Persistence
    paging: Paging
    columns: Mapping[str, str]
    """The names of a row's `entity` and `time` columns."""


@dataclass
class _EntityState:
    recent: deque[bool]
    time: float = -math.inf
    alarming: bool = False
    last_alarm: float | None = None
    run_began: float = 0.0
    repeat: float = 0.0


class OnlineDecider:
    """Applies a decision row by row, and remembers recent rows. `Decision.stream` makes one.

    It is not for use by several threads at once.
    """

    def __init__(
        self, alone: Callable[[Any, Hashable], Step], episodes: EpisodeRules | None
    ) -> None:
        """`alone` decides one row of an entity. `episodes` adds persistence and paging to it."""
        self._alone, self._episodes = alone, episodes
        self._entities: dict[Hashable, _EntityState] = {}

    def update(self, row: Any, *, entity: Hashable = None, time: Any = None) -> Step:
        """Decide the next row. A row that is refused changes no state.

        Args:
            row: A raw score, or a mapping or Series with the columns that the policy named.
            entity: The device, patient or machine. Events need it, here or in `row`, unless
                the policy named no entity.
            time: A date or a number, on the policy's clock. Events need it, here or in `row`.

        Returns:
            A step with `alarm`, and with `page`, which is true on the first row of an episode.
            For `kind: actions` it also has the `action`.

        Raises:
            InputError: The score is missing, impossible or a class label, the entity or the time
                is missing, or the entity's clock steps back.
        """
        row = row.to_dict() if is_pandas(row, "Series") else row
        step = self._alone(row, entity)
        if (rules := self._episodes) is None:
            return step
        has_entities = "entity" in rules.columns
        if isinstance(row, Mapping):
            if entity is None and has_entities:
                entity = column(row, rules.columns["entity"])
            time = column(row, rules.columns["time"]) if time is None else time
        if (has_entities and is_missing(entity)) or time is None:
            raise InputError("A stream of events needs each row's entity and time. Pass both.")
        now = read_time(time)
        state = self._entities.setdefault(entity, _EntityState(deque(maxlen=rules.persistence.n)))
        if now < state.time:
            raise InputError(
                f'The clock of "{entity}" steps back to {time}. Send its rows in time order, '
                "or call forget() for it to start afresh."
            )
        if rules.paging.is_gap(state.time, now):
            state.recent.clear()
            state.alarming = False
        state.time = now
        state.recent.append(step.alarm)
        alarm = sum(state.recent) >= rules.persistence.k
        page = alarm and _begins_episode(state, rules.paging)
        state.alarming = alarm
        return Step(alarm, page)

    def forget(self, entity: Hashable) -> None:
        """Drop an entity's recent rows, such as after its repair or retirement.

        Args:
            entity: As it was given to `update`. One that was never seen is no error.
        """
        self._entities.pop(entity, None)


def _begins_episode(state: _EntityState, paging: Paging) -> bool:
    """Note an alarm at the entity's present time, and say whether it pages someone."""
    near = state.last_alarm is not None and bool(paging.joins(state.last_alarm, state.time))
    if not (goes_on := state.alarming or near):
        state.run_began = state.time
    before, state.repeat = state.repeat, float(paging.repeat(state.run_began, state.time))
    state.last_alarm = state.time
    return not goes_on or state.repeat != before
