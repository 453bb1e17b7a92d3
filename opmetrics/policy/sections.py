"""The sections of a policy, other than its costs and the locations of its tables."""

import itertools
import math
import re
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PlainValidator,
    PositiveInt,
    Tag,
    WithJsonSchema,
    model_validator,
)

from opmetrics.decision.queue import Queue
from opmetrics.errors import suggestion
from opmetrics.metrics.episodes import Persistence, parse_persistence
from opmetrics.names import fold
from opmetrics.policy.base import ANY_CASE, Name, Names, Section, keyword_or, listed
from opmetrics.policy.costs import ClassColumns
from opmetrics.policy.quantities import (
    NUMBER_OR_TEXT,
    WRITTEN,
    Budget,
    Confidence,
    Duration,
    Floor,
    Fraction,
    Frequency,
    Margin,
    Number,
    Positive,
    Rate,
    Span,
    parse_duration,
    positive,
)
from opmetrics.policy.sources import Location


def _each_once(names: tuple[str, ...]) -> tuple[str, ...] | str:
    """Refuse a column that is listed twice. A list of one column is that column."""
    if len(set(map(fold, names))) < len(names):
        raise ValueError("lists a column twice. Name each column once")
    return names if len(names) > 1 else names[0]


IdColumns = Annotated[
    Annotated[Name, Tag("<one>")]
    | Annotated[
        tuple[Name, ...], Field(min_length=1), AfterValidator(_each_once), Tag("<several>")
    ],
    Discriminator(lambda names: "<several>" if isinstance(names, list | tuple) else "<one>"),
]


class Columns(Section):
    """What the table's columns are called."""

    id: IdColumns | None = "id"
    """The row's id, which pairs the two models' rows: a column, or
    [a list of columns](tables.md#ids). Without ids, rows pair by position."""
    label: Name = "label"
    """What really happened: the class or, for regression, the true value."""
    score: Name = "score"
    """The model's raw output."""
    scores: ClassColumns | None = None
    """For [actions](../how-to/actions.md), in place of `score`: each true class, and its column."""
    champion_score: Name | None = None
    """The champion's output, where one table holds both models."""
    split: Name | None = "split"
    """Says `calibration` or `test` for each row. Without it a stable hash halves the rows."""
    entity: Name | None = None
    """The device, patient or machine: the unit of splits and bounds."""
    time: Name | None = None
    """Dates, or numbers such as a cycle count."""
    weight: Name | None = None
    """Multiplies the row's counts and costs."""
    second_score: Name | None = None
    """A cascade's second stage, on every row."""
    latency: Name | None = None
    """How long the model took for the row, in `latency.unit`."""

    def sole(self, key: str) -> str | None:
        """The one column that a key names. None for an id of several, which may be features."""
        return name if isinstance(name := getattr(self, key), str) else None


def _whole_places(rate: Rate) -> Rate:
    places, hours = rate.frequency * rate.period.length, rate.period.length / 3600
    if rate.per_entity or not math.isclose(places, round(places)):
        raise ValueError(
            f'"{rate}" must be a whole number of places for all rows, as in 60 per day'
        )
    if not rate.period.dated or hours not in (1, 2, 3, 4, 6, 8, 12, 24, 168):
        raise ValueError(f'the period of "{rate}" must be a week, a day or hours that divide a day')
    return rate


def _known_zone(name: str) -> str:
    if name not in (zones := available_timezones()):
        raise ValueError(
            f'"{name}" is no time zone, such as Europe/Paris.{suggestion(name, zones)}'
        )
    return name


Places = Annotated[Frequency, AfterValidator(_whole_places)]


class Threshold(Section):
    """How the threshold is chosen, and the limits that it must meet."""

    rule: Annotated[Literal["min_cost", "sweep", "use_budget"], ANY_CASE] = "min_cost"
    """`min_cost` uses calibrated probabilities, `sweep` tries every threshold, and `use_budget`
    takes the lowest threshold that the alert budget allows."""
    value: Number | None = None
    """Instead of a rule: a fixed threshold on the raw score."""
    by: Name | None = None
    """A column, such as the site. Each value gets [its own threshold](../how-to/segments.md)."""
    top: Places | None = None
    """Instead of a threshold: a [queue](../how-to/queue.md) of a size such as `60 per day`."""
    timezone: Annotated[Name, AfterValidator(_known_zone)] | None = None
    """The clock by which a queue's periods begin, such as `Europe/Paris`. Default: UTC."""
    alert_budget: Budget | None = None
    """The most alerts, true and false together: a rate, or a share of the rows."""
    min_recall: Floor | None = None
    """The least share of positives to catch."""
    min_precision: Floor | None = None
    """The least share of alerts that are true, at the deployed base rate."""
    confidence: Confidence | None = 0.95
    """The confidence that each limit holds on new rows. `null` checks the sample only."""

    @model_validator(mode="after")
    def _one_way_to_choose(self) -> Self:
        if self.value is not None and self.rule != "min_cost":
            raise ValueError("has both a rule and a fixed value. Remove one")
        if self.value is not None and self.by is not None:
            raise ValueError("by derives a threshold for each segment, so it has no fixed value")
        if self.rule == "use_budget" and self.alert_budget is None:
            raise ValueError("the rule use_budget needs an alert_budget, such as 15 per 8h")
        if self.timezone is not None and self.top is None:
            raise ValueError("timezone is the clock of a queue. Set top, or remove it")
        return self

    @property
    def queue(self) -> Queue | None:
        if self.top is None:
            return None
        length, zone = self.top.period.length, self.timezone or "UTC"
        places = round(self.top.frequency * length)
        return Queue(places=places, hours=round(length / 3600), timezone=zone)

    @property
    def has_limits(self) -> bool:
        return (self.alert_budget, self.min_recall, self.min_precision) != (None, None, None)


def _parse_unit(value: object) -> str | Duration:
    if (word := str(value).strip().lower()) in ("row", "entity"):
        return word
    try:
        duration = parse_duration(value)
        positive(duration.length)
    except ValueError:
        raise ValueError(f'"{value}" is not row, entity or a duration such as 1d') from None
    return duration


Unit = Annotated[
    Literal["row", "entity"] | Duration, PlainValidator(_parse_unit), NUMBER_OR_TEXT, WRITTEN
]


def _parse_alias(value: object, otherwise: str) -> str:
    if not re.fullmatch(r"@[\w-]+", alias := str(value).strip()):
        raise ValueError(f'"{value}" is not {otherwise} or an alias such as "@champion"')
    return alias


def _parse_candidates(value: object) -> str:
    word = str(value).strip().lower()
    return word if word in ("newest", "all") else _parse_alias(value, "newest, all")


def _parse_version(value: object) -> int | str:
    number = re.fullmatch(r"([1-9]\d*)(\.0)?", str(value).strip())
    return int(number[1]) if number else _parse_alias(value, "a version's number")


_TEXT = WithJsonSchema({"type": "string"})
Candidates = Annotated[str, PlainValidator(_parse_candidates), _TEXT]
VersionOrAlias = Annotated[int | str, PlainValidator(_parse_version), NUMBER_OR_TEXT]


def _above_one(ratio: float) -> float:
    if ratio <= 1:
        raise ValueError(f"{ratio:g} must be over 1. For the four-fifths rule, write 1.25")
    return ratio


class Parity(Section):
    """A limit on how far a rate may differ [between groups](../how-to/groups.md)."""

    by: Annotated[Names, Field(min_length=1)]
    """A column, or several that are crossed."""
    metric: Annotated[Literal["alert_rate", "fpr", "recall"], ANY_CASE]
    """The rate to compare."""
    max_ratio: Annotated[Number, AfterValidator(_above_one)]
    """The most that one group's rate may be, as a multiple of another's."""


Parities = Annotated[
    tuple[Parity, ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, dict) else value,
        json_schema_input_type=list[Parity] | Parity,
    ),
]


class Gate(Section):
    """What a challenger must do to be promoted."""

    margin: Margin = 0.05
    """The non-inferiority margin: how much more the challenger's errors may cost, at worst."""
    confidence: Confidence = 0.95
    """The confidence of each one-sided bound."""
    when_unproven: Annotated[Literal["keep", "ship"], ANY_CASE] = "keep"
    """With `ship`, a challenger that looks good, on too few rows to be sure, is promoted
    [on the estimate](../explanation/verdict.md#shipping-on-the-estimate)."""
    unit: Unit | None = None
    """What is independent: `row`, `entity` or a duration. Default:
    [found from the table](../explanation/formula.md#independent-units)."""
    slices: Names = ()
    """Columns to group by. A challenger that is clearly beyond the margin in a group is blocked."""
    parity: Parities = ()
    """One limit between groups, or a list of them. A breach blocks if chance cannot explain it."""
    approval: Annotated[Literal["none", "required"], ANY_CASE] = "none"
    """With `required`, a change that passes waits for [approval](../how-to/approval.md)."""
    rows: Annotated[Literal["halves", "all"], ANY_CASE] = "halves"
    """With `all`, a [small table](../explanation/thresholds.md#small-tables) with no split column
    is not halved."""
    candidates: Candidates = "newest"
    """What a gate with no version judges: the `newest` version, `all` new ones, or `"@alias"`."""
    baseline: VersionOrAlias | None = None
    """A version or an `"@alias"` that the challenger must match too, because margins compound."""
    worst_miss: Positive | None = None
    """If errors differ in cost, the cost of the costliest error that the sample may lack.
    A regression takes it only with costs per unit."""


class Leakage(Section):
    """What the test rows may not share with other rows."""

    columns: Names = ()
    """Columns whose values must not span the splits."""
    allow_shared_entities: bool = False
    """Whether an entity may have both calibration and test rows."""
    training: Location | None = None
    """A table of the ids that each version was trained on."""


class WatchOptions(Section):
    """The rows that production scored, which `watch` and `actuals` read."""

    recent: Location | None = None
    """The scores that production gave, optionally with `{version}`, and any labels."""
    apply_unlabelled: bool = False
    """Whether a rate estimated without labels is applied, and not only suggested."""


class Regions(Section):
    """The operating regions by which errors are reported. Default: fifths of the truth."""

    column: Name | None = None
    """Each of its values is a region, unless `edges` cut it. Default: the truth."""
    edges: tuple[Number, ...] = ()
    """Ascending cuts. A region includes its upper edge."""

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if any(low >= high for low, high in itertools.pairwise(self.edges)):
            raise ValueError("edges must ascend")
        return self


class Labelling(Section):
    """How rows are chosen for [labelling](../how-to/labels.md), and when a label is final."""

    probability: Name | None = None
    """A column, in `labels` or the predictions: the chance that the row was picked for a label."""
    mature_after: Span | None = None
    """The age at which a label is final. Newer rows are left out. Needs dates in `columns.time`."""


def _timed(duration: Duration) -> Duration:
    if not duration.dated or not duration.length:
        raise ValueError(f'"{duration}" needs a unit and a length above zero, as in 200ms')
    return duration


Timed = Annotated[Span, AfterValidator(_timed)]


class Latency(Section):
    """How fast a model must answer. A model that clearly exceeds a ceiling is blocked."""

    unit: Timed
    """What `columns.latency` is measured in, such as `ms` or `s`."""
    p50: Timed | None = None
    """A ceiling on the median."""
    p95: Timed | None = None
    """A ceiling on the 95th percentile."""
    p99: Timed | None = None
    """A ceiling on the 99th percentile."""
    deadline: Timed | None = None
    """An answer that takes longer is late."""
    max_late: Fraction | None = None
    """A ceiling on the share of late answers."""
    workers: PositiveInt | None = None
    """How many rows are scored at once. If this is set, the model must keep up with `volume`."""

    @model_validator(mode="after")
    def _late_is_defined(self) -> Self:
        if self.max_late is not None and self.deadline is None:
            raise ValueError("max_late needs a deadline, such as 200ms")
        return self


def _not_negative(cost: float) -> float:
    if cost < 0:
        raise ValueError(f"{cost:g} is negative. Give costs as positive amounts")
    return cost


class Cascade(Section):
    """A cheap first score picks the rows that an expensive second score decides."""

    escalation_cost: Annotated[Number, AfterValidator(_not_negative)]
    """What it costs to get `columns.second_score` for one row."""
    escalate_at: Number | None = None
    """A fixed threshold on the first score. Default: chosen together with the second's."""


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
    """An alarm counts for an event until this long after its end. Default: 0."""
    time_unit: Timed | None = None
    """What a numeric time counts, such as `day` or `s`. Durations may then have units."""
    persistence: RuleOrAuto = Field(default="1/1", validate_default=True)
    """`k/n` alarms when k of the last n rows reach the threshold; `auto` chooses k and n too."""
    merge_within: Span = Field(default=0, validate_default=True)
    """Runs of alarms at most this far apart are one episode."""
    realert_after: SpanOrNever | None = None
    """How often a long alarm pages again, or `never`. Default: [see events](kinds.md#events)."""
    min_lead: Span | None = None
    """The action deadline: an alarm later than this before `at` counts as a miss."""
    rate: Frequency | None = None
    """Events for each entity in deployment, such as `1 per 30d`. Default: the sample's."""
    max_gap: Span | None = None
    """A longer gap between rows ends a run of alarms, and adds only this much to observed time."""


Code = Literal[
    "inverted_scores",
    "same_scores",
    "wrong_table",
    "uninformative",
    "unlabelled_disagreements",
    "unanswered_rows",
    "alarms_on_all_or_none",
    "labels_contradict_scores",
    "unscored_champion",
    "costs_reveal_label",
    "class_scores",
    "top_class_scores",
    "no_signal",
    "wrong_scale",
    "too_good",
    "unverified_scoring",
    "repeated_rows",
    "selective_labels",
    "wrong_probabilities",
    "balanced_weights",
    "incomplete_events",
    "large_change",
    "new_rows_differ",
]


class Safeguards(Section):
    """What to do when a table may not be what it claims to be."""

    strict: bool = False
    """Whether a finding that is only a suspicion also stops a promotion or a new threshold."""
    accept: Annotated[
        tuple[Annotated[Code, ANY_CASE], ...],
        BeforeValidator(listed, json_schema_input_type=list[Code] | Code),
    ] = ()
    """The [codes](safeguards.md) that you have looked into. They are still recorded."""


class Scale(Section):
    """Read Parquet one partition at a time. This is automatic for a table too large for memory."""

    partition_rows: PositiveInt = 2_000_000
    """About how many rows are in memory at once, in each process."""
    scratch: Name | None = None
    """A folder or URI for the partitions. Default: the system's temporary folder."""
    scheduler: Name | None = None
    """The address of a Dask scheduler, whose workers then do the reading and counting."""

    @model_validator(mode="after")
    def _workers_share_scratch(self) -> Self:
        if self.scheduler and not self.scratch:
            raise ValueError("a scheduler needs scratch: a folder or URI that every worker can use")
        return self
