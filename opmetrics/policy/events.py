"""The section of a policy for `kind: events`."""

from typing import Annotated, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from opmetrics.decision.persistence import Persistence, parse_persistence
from opmetrics.policy.quantities import (
    NUMBER_OR_TEXT,
    WRITTEN,
    Duration,
    Frequency,
    Span,
    parse_duration,
)
from opmetrics.policy.section import Name, Section, keyword_or
from opmetrics.policy.serving import Timed
from opmetrics.policy.sources import Location

_TEXT = WithJsonSchema({"type": "string"})
RuleOrAuto = Annotated[
    Persistence | Literal["auto"],
    PlainValidator(keyword_or("auto", parse_persistence)),
    _TEXT,
    WRITTEN,
]
SpanOrNever = Annotated[
    Duration | Literal["never"],
    PlainValidator(keyword_or("never", parse_duration)),
    NUMBER_OR_TEXT,
    WRITTEN,
]


class EventColumns(Section):
    """What the columns of the events table are called."""

    entity: Name | None = None
    """Default: as in the predictions."""
    start: Name = "start"
    """When the event begins. Without this column, it begins at `at`."""
    end: Name = "end"
    """When it ends. Without this column, it ends at `at`."""
    at: Name | None = None
    """The moment that lead time is counted to. Default, and where empty: the event's end."""


class EventOptions(Section):
    """What an event is, and how alarms become pages."""

    table: Location | None = None
    """One row for each event. Default: each run of positive labels is one."""
    columns: EventColumns = EventColumns()
    before: Span | None = None
    """An alarm counts for an event from this long before its start. Default: 0."""
    after: Span | None = None
    """And until this long after its end. Default: 0."""
    time_unit: Timed | None = None
    """What a numeric time counts, such as `day` or `s`. Durations may then have units."""
    persistence: RuleOrAuto = Field(default="1/1", validate_default=True)
    """`k/n` alarms when k of the last n rows reach the threshold; `auto` chooses k and n too."""
    merge_within: Span = Field(default=0, validate_default=True)
    """Runs of alarms at most this far apart are one episode."""
    realert_after: SpanOrNever | None = None
    """How often a long alarm pages again, or `never`. Default: [from the events](events.md)."""
    min_lead: Span | None = None
    """The action deadline: an alarm later than this before `at` counts as a miss."""
    rate: Frequency | None = None
    """Events for each entity in deployment, such as `1 per 30d`. Default: the sample's."""
    max_gap: Span | None = None
    """A longer gap between two rows ends any run, and adds only this to the observed time."""
