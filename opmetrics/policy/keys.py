"""The top-level keys of a policy, and what follows from them."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    ValidationInfo,
    field_validator,
)

from opmetrics.decision.decision import KindName
from opmetrics.decision.queue import Queue
from opmetrics.metrics.calibrators import Method, ScoreType
from opmetrics.metrics.costs import Costs
from opmetrics.names import find_name, fold
from opmetrics.policy.base import ANY_CASE, Label, Name, Section
from opmetrics.policy.costs import (
    ActionCosts,
    BandCosts,
    Capacities,
    CellCosts,
    ClassShares,
    CostRange,
    Tolerance,
    in_order,
    one_or_each,
)
from opmetrics.policy.quantities import Duration, Fraction, Frequency
from opmetrics.policy.sections import (
    Cascade,
    Columns,
    EventOptions,
    Gate,
    Labelling,
    Latency,
    Leakage,
    Regions,
    Safeguards,
    Scale,
    Threshold,
    WatchOptions,
)
from opmetrics.policy.sources import Location, Predictions, Reading, Uri


def _model_name(name: str) -> str:
    if set(name) & set("/:@"):
        raise ValueError(f'"{name}" holds one of / : @. Give the registered model\'s bare name')
    return name


def _alias(alias: str) -> str:
    if not re.fullmatch(r"[\w-]{1,200}", alias) or re.fullmatch(r"(?i)latest|v\d+", alias):
        raise ValueError(f'MLflow does not allow the alias "{alias}". Use a word such as champion')
    return alias


class _KeyedByAction(dict[Any, Any]):
    """Marks a mapping of costs whose keys are the names of actions."""


def _form_of_costs(costs: Any) -> str:
    if isinstance(costs, _KeyedByAction | ActionCosts):
        return "<actions>"
    banded = isinstance(costs, dict) and {"under", "over"} & set(costs)
    return "<band>" if banded or isinstance(costs, BandCosts) else "<cells>"


AnyCosts = Annotated[
    Annotated[CellCosts, Tag("<cells>")]
    | Annotated[BandCosts, Tag("<band>")]
    | Annotated[ActionCosts, Tag("<actions>")],
    Discriminator(_form_of_costs),
]
BaseRate = Annotated[
    Annotated[Fraction, Tag("<one>")] | Annotated[ClassShares, Tag("<each>")],
    Discriminator(one_or_each),
]
Labels = Annotated[
    Annotated[Label, Tag("<one>")]
    | Annotated[tuple[Label, ...], Field(min_length=1), Tag("<several>")],
    Discriminator(lambda labels: "<several>" if isinstance(labels, list | tuple) else "<one>"),
]
ModelName = Annotated[Name, AfterValidator(_model_name)]
Alias = Annotated[Name, AfterValidator(_alias)]


@dataclass(frozen=True)
class TimeBlocks:
    """Blocks of time that were found from the data. Each includes its upper edge."""

    edges: tuple[float, ...]


class PolicyKeys(Section):
    """The top-level keys, each validated alone. `Policy` also checks that they agree."""

    model: ModelName | None = None
    """The registered model in MLflow."""
    alias: Alias = "champion"
    """The alias that production loads."""
    predictions: Predictions | None = None
    """Where each version's predictions are, with `{version}` and optionally `{batch}`."""
    features: Predictions | None = None
    """Instead of predictions: a table on which the gate scores each registered version."""
    labels: Location | None = None
    """A table of ids and labels, if those arrive apart. Rows with no label yet are left out."""
    labelling: Labelling = Labelling()
    reading: Reading = Reading()
    kind: Annotated[KindName, ANY_CASE] = "classification"
    """The kind of problem."""
    columns: Columns = Columns()
    positive_label: Labels | None = None
    """The label that an alarm is for, if there are two. With more, give a list, such as
    `[dent]`, and all others are negative. Labels of 0/1, true/false or yes/no do not need it."""
    score_type: Annotated[ScoreType, ANY_CASE] = "probability"
    """What the scores are. Higher always means more likely positive."""
    costs: AnyCosts
    costs_variable: Name | None = None
    """A Prefect Variable whose costs replace those above, so that others can edit them."""
    capacity: Capacities | None = None
    """For actions: the most rows that each may take, as a rate or a share."""
    cost_unit: Name | None = None
    """A label for costs, such as USD or hours."""
    base_rate: BaseRate | None = None
    """The share of positives in deployment or, for actions, each class's. Default: the sample's."""
    volume: Frequency | None = None
    """How many rows are scored in deployment, such as `10000 per week`."""
    calibration: Annotated[Method, ANY_CASE] = "auto"
    """How scores become probabilities."""
    calibrated_at: Fraction | None = None
    """With `calibration: none`, the base rate at which the scores are true probabilities."""
    threshold: Threshold = Threshold()
    events: EventOptions = EventOptions()
    tolerance: Tolerance | None = None
    """For regression: how far a prediction may be off, either way or `{under, over}`.
    With a cost per unit, the default is 0."""
    regions: Regions = Regions()
    cascade: Cascade | None = None
    latency: Latency | None = None
    gate: Gate = Gate()
    safeguards: Safeguards = Safeguards()
    leakage: Leakage = Leakage()
    scale: Scale | None = None
    watch: WatchOptions = WatchOptions()
    expectations: Uri | None = None
    """Your own Great Expectations suite, as JSON."""

    _time_blocks: TimeBlocks | None = PrivateAttr(default=None)
    _halved_for: str | None = PrivateAttr(default=None)

    @field_validator("costs", mode="before")
    @classmethod
    def _mark_actions(cls, costs: Any, info: ValidationInfo) -> Any:
        if not isinstance(costs, dict):
            return costs
        is_table = any(isinstance(cost, dict) for cost in costs.values())
        is_table &= not costs.keys() <= CellCosts.model_fields.keys()
        return _KeyedByAction(costs) if is_table or info.data.get("kind") == "actions" else costs

    @field_validator("capacity", mode="before")
    @classmethod
    def _capacity_is_of_actions(cls, capacity: Any) -> Any:
        if isinstance(capacity, str | int | float):
            raise ValueError(
                "is for each action of kind: actions, as in {review: 60 per day}. For a "
                "classifier's queue, write threshold: {top: 60 per day}"
            )
        return capacity

    def with_time_blocks(self, blocks: TimeBlocks) -> Self:
        """A copy whose units are blocks of time. The blocks are not a key, and are never stored."""
        policy = self.model_copy()
        policy._time_blocks = blocks
        return policy

    def halved_for(self, purpose: str) -> Self:
        """A copy that sets calibration rows aside whatever its keys say, as `a search` needs."""
        policy = self.model_copy()
        policy._halved_for = purpose
        return policy

    @property
    def unit(self) -> Literal["row", "entity"] | Duration | TimeBlocks | Queue:
        """The unit that the confidence bounds treat as independent."""
        has_entities = self.columns.entity or self.kind == "events"  # one stream is one entity
        stated = self._time_blocks or self.threshold.queue or self.gate.unit
        return stated or ("entity" if has_entities else "row")

    @property
    def sorts_by_label(self) -> bool:
        """Whether some rows may have no final label."""
        return bool(self.labels or self.labelling.probability or self.labelling.mature_after)

    @property
    def cell_costs(self) -> CellCosts:
        """The costs of the four outcomes, for classification and events."""
        assert isinstance(self.costs, CellCosts)
        return self.costs

    @property
    def cost_ranges(self) -> dict[str, CostRange]:
        return self.costs.ranges if isinstance(self.costs, CellCosts) else {}

    @property
    def action_costs(self) -> ActionCosts:
        assert isinstance(self.costs, ActionCosts)
        return self.costs

    @property
    def classes(self) -> tuple[str, ...]:
        """The true classes of `kind: actions`. With a single score, the positive class is last."""
        if self.columns.scores is not None:
            return tuple(self.columns.scores)
        names = self.action_costs.named_classes
        positive = find_name(self.positive_label or "1", names)
        return tuple(sorted(names, key=lambda name: name == positive))

    @property
    def class_shares(self) -> tuple[float, ...] | None:
        """Each class's stated share in deployment."""
        if not isinstance(stated := self.base_rate, dict):
            return None if stated is None else (1 - stated, stated)
        return tuple(share / sum(stated.values()) for share in in_order(stated, self.classes))

    @property
    def positive_rate(self) -> float | None:
        """The stated share of positives in deployment, where there are two classes."""
        shares = self.class_shares
        return shares[1] if shares is not None and len(shares) == 2 else None

    @property
    def has_limits(self) -> bool:
        return self.threshold.has_limits or bool(self.capacity)

    @property
    def fixed_costs(self) -> Costs:
        """The costs as numbers. Only for a policy in which no cost is a column."""
        return Costs(**dict(self.cell_costs))

    @property
    def cuts_probability(self) -> bool:
        """Whether the threshold is the score whose probability is `Costs.probability_cut`."""
        by_cost = self.threshold.value is None and self.threshold.rule == "min_cost"
        # A shifted score is no probability until it has been calibrated.
        by_cost &= self.threshold.by is None or self.calibration != "none"
        return by_cost and self.kind == "classification" and self.cascade is None

    @property
    def entities_are_segments(self) -> bool:
        """Whether each entity has a threshold of its own, and so needs rows in both splits."""
        by, entity = self.threshold.by, self.columns.entity
        return by is not None and entity is not None and fold(by) == fold(entity)

    @property
    def searches(self) -> bool:
        """Whether thresholds or rules are tried on the calibration rows."""
        if self.kind == "actions":
            return bool(self.capacity)
        if self.threshold.value is not None or self.kind == "regression":
            return self.events.persistence == "auto"
        return self.threshold.has_limits or not self.cuts_probability

    @property
    def fits_anything(self) -> bool:
        """Whether deriving a decision reads calibration rows."""
        return self.searches or (self.calibration != "none" and self.kind != "regression")

    @property
    def sets_rows_aside(self) -> bool:
        """Whether a table with no split column is halved into calibration and test rows."""
        has_to = self.gate.rows == "halves" or self.needs_halves_for is not None
        return self._halved_for is not None or (self.fits_anything and has_to)

    @property
    def needs_halves_for(self) -> str | None:
        """What rules out `gate.rows: all`, whose error rate holds only for one simple threshold."""
        reasons = {
            f"kind: {self.kind}": self.kind != "classification",
            "a threshold that is searched for or has limits": self.searches or self.has_limits,
            "a cascade": self.cascade,
            "threshold.by": self.threshold.by,
            "costs for each row": self.costs.columns,
            "rows that are not independent": self.unit != "row",
            "weighted rows": self.columns.weight or self.labelling.probability,
            "isotonic calibration": self.calibration == "isotonic",
        }
        return self._halved_for or next(filter(reasons.get, reasons), None)
