"""The sections of a policy that every kind of problem shares."""

from typing import Annotated, Literal, Self

from pydantic import PlainValidator, PositiveInt, model_validator

from opmetrics.metrics.costs import senseless_costs
from opmetrics.policy.actions import ClassColumns
from opmetrics.policy.quantities import (
    NUMBER_OR_TEXT,
    WRITTEN,
    Amount,
    Budget,
    Confidence,
    Duration,
    Floor,
    Margin,
    Number,
    Positive,
    parse_duration,
    positive,
)
from opmetrics.policy.section import ANY_CASE, Name, Names, Section
from opmetrics.policy.sources import Location


class Columns(Section):
    """What the table's columns are called."""

    id: Name | None = "id"
    """Pairs the two models' rows. Without it they pair by position."""
    label: Name = "label"
    """What really happened: the class or, for regression, the true value."""
    score: Name = "score"
    """The model's raw output."""
    scores: ClassColumns | None = None
    """For [actions](actions.md), in place of `score`: each true class, and its column."""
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


class CellCosts(Section):
    """What each outcome costs: a number, or the name of a column."""

    false_positive: Amount
    """A false alarm."""
    false_negative: Amount
    """A miss."""
    true_positive: Amount = 0.0
    """A true alarm. Negative for a gain."""
    true_negative: Amount = 0.0
    """A row rightly left alone. Negative for a gain."""

    @model_validator(mode="after")
    def _errors_cost_something(self) -> Self:
        if problems := senseless_costs(dict(self)):
            raise ValueError(" ".join(problems))
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(cost for _, cost in self if isinstance(cost, str))


class Threshold(Section):
    """How the threshold is chosen, and the limits that it must meet."""

    rule: Annotated[Literal["min_cost", "sweep", "use_budget"], ANY_CASE] = "min_cost"
    """From calibrated probabilities, by trying every cut, or as low as the budget allows."""
    value: Number | None = None
    """Instead of a rule: a fixed threshold on the raw score."""
    by: Name | None = None
    """A column, such as the site, for each of whose values there is [a threshold](segments.md)."""
    alert_budget: Budget | None = None
    """The most alerts, true and false together: a rate, or a share of the rows."""
    min_recall: Floor | None = None
    """The least share of positives to catch."""
    min_precision: Floor | None = None
    """The least share of alerts that are true, at the deployed base rate."""
    confidence: Confidence | None = 0.95
    """How sure each limit is to hold on fresh rows. `null` meets it on the sample only."""

    @model_validator(mode="after")
    def _one_way_to_choose(self) -> Self:
        if self.value is not None and self.rule != "min_cost":
            raise ValueError("has both a rule and a fixed value. Remove one")
        if self.value is not None and self.by is not None:
            raise ValueError("by derives a threshold for each segment, so it has no fixed value")
        if self.rule == "use_budget" and self.alert_budget is None:
            raise ValueError("the rule use_budget needs an alert_budget, such as 15 per 8h")
        return self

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


class Gate(Section):
    """What a challenger must prove."""

    margin: Margin = 0.05
    """How much more the challenger's errors may cost than its rival's, at worst."""
    confidence: Confidence = 0.95
    """The confidence of each one-sided bound."""
    when_unproven: Annotated[Literal["keep", "ship"], ANY_CASE] = "keep"
    """Whether a challenger that looks good, but is not proven, [ships](gate.md#the-estimate)."""
    unit: Unit | None = None
    """What is independent: `row`, `entity` or a duration. Default: [found](gate.md#units)."""
    slices: Names = ()
    """Columns to group by. A challenger proven worse beyond the margin in any group is blocked."""
    baseline: PositiveInt | None = None
    """A pinned version that must be matched too, because margins compound."""
    worst_miss: Positive | None = None
    """Where errors differ in cost, the dearest that could occur but is not in the sample."""


class Leakage(Section):
    """What the test rows may not share with other rows."""

    columns: Names = ()
    """Columns whose values must not span the splits."""
    allow_shared_entities: bool = False
    """Whether an entity may have both calibration and test rows."""
    training: Location | None = None
    """A table of the ids that each version was trained on."""


class WatchOptions(Section):
    """Production's own rows, for the watch and the actuals."""

    recent: Location | None = None
    """The scores that production gave, optionally with `{version}`, and any labels."""
    apply_unlabelled: bool = False
    """Whether a rate estimated without labels is applied, and not only proposed."""
