"""Warnings on how a model's episodes and events were counted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opmetrics.errors import InputError
from opmetrics.kinds.events.counting import Coverage
from opmetrics.kinds.events.episodes import EpisodeCounter
from opmetrics.kinds.events.settings import EventSettings
from opmetrics.kinds.events.statistics import EntityStatistics
from opmetrics.policy import Policy
from opmetrics.results.phrases import counted, duration, percent
from opmetrics.results.result import ModelResult
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_MANY_REPEATS = 0.25  # of the false episodes


def on_uncatchable(
    coverage: Coverage, model: ModelResult, policy: Policy, statistics: EntityStatistics
) -> Iterator[str]:
    """Raises `InputError` where the windows are such that no event could be caught."""
    if not coverage.uncatchable:
        return
    lead, catchable = policy.events.min_lead, coverage.events - coverage.uncatchable
    ahead = "" if lead is None else f" at least events.min_lead ({lead}) ahead"
    found = (
        f"{coverage.uncatchable:,} of {coverage.events:,} test events have no row in their "
        f"window{ahead}"
    )
    if not catchable and (lead is not None or not statistics.typical_window):
        raise InputError(
            f"{found}, so no model could catch one, and never alarming would win. Start the "
            f"windows earlier with events.before{'' if lead is None else ', or shorten min_lead'}."
        )
    caught = model.metrics["events_in_time"] or 0
    shares = f" This one catches {percent(caught / coverage.events)} of all in time"
    shares += f", and {percent(caught / catchable)} of the others." if catchable else "."
    yield f"{found}, so every model misses them.{shares}"


def on_unscored(model: ModelResult, statistics: EntityStatistics) -> Iterator[str]:
    if (left_out := statistics.listed_events - len(statistics.scored_events)) > 0:
        unscored = counted(left_out, "event that was", "events that were")
        yield (
            f"Event recall is {percent(model.metrics['event_recall'])} without the {unscored} not "
            f"scored, and {percent(model.metrics['listed_event_recall'])} if such events count as "
            "missed."
        )


def on_repeats(
    test: Sample, model: ModelResult, policy: Policy, settings: EventSettings
) -> Iterator[str]:
    """Where the default for paging again, which nobody chose, makes many of the false episodes."""
    paging, false = model.decision.paging, model.metrics["false_episodes"] or 0
    if policy.events.realert_after is not None or not (paging and paging.realert_after and false):
        return

    def paged_once(rows: Rows) -> int:
        counter = EpisodeCounter(rows, policy, settings)
        alarms = np.flatnonzero(counter.alarms(model.decision))
        return int(counter.episodes(alarms, replace(paging, realert_after=None)).is_false.sum())

    if (repeats := false - test.sum(paged_once)) >= _MANY_REPEATS * false:
        every = duration(settings.reported(paging.realert_after), settings.seconds is not None)
        yield (
            f"{repeats:,.0f} of the {false:,.0f} false episodes are repeats of a long alarm, which "
            f"by default pages again every {every}. Set events.realert_after to what yours does."
        )
