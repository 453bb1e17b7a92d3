"""The top-level keys of a policy, and what follows from them."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    PrivateAttr,
    Tag,
    WithJsonSchema,
)

from opmetrics.metrics.calibrator import Method, ScoreType
from opmetrics.metrics.costs import Costs
from opmetrics.names import fold
from opmetrics.policy.events import EventOptions
from opmetrics.policy.labelling import Labelling
from opmetrics.policy.quantities import Duration, Fraction, Frequency
from opmetrics.policy.regression import BandCosts, Regions, Tolerance
from opmetrics.policy.safeguards import Safeguards
from opmetrics.policy.scale import Scale
from opmetrics.policy.section import ANY_CASE, Name, Section
from opmetrics.policy.sections import CellCosts, Columns, Gate, Leakage, Threshold, WatchOptions
from opmetrics.policy.serving import Cascade, Latency
from opmetrics.policy.sources import Location, Predictions, Reading, Uri

Label = Annotated[
    Name, BeforeValidator(str), WithJsonSchema({"type": ["boolean", "number", "string"]})
]


def _model_name(name: str) -> str:
    if set(name) & set("/:@"):
        raise ValueError(f'"{name}" holds one of / : @. Give the registered model\'s bare name')
    return name


def _alias(alias: str) -> str:
    if not re.fullmatch(r"[\w-]{1,200}", alias) or re.fullmatch(r"(?i)latest|v\d+", alias):
        raise ValueError(f'MLflow does not allow the alias "{alias}". Use a word such as champion')
    return alias


def _form_of_costs(costs: Any) -> str:
    banded = isinstance(costs, dict) and {"under", "over"} & set(costs)
    return "<band>" if banded or isinstance(costs, BandCosts) else "<cells>"


AnyCosts = Annotated[
    Annotated[CellCosts, Tag("<cells>")] | Annotated[BandCosts, Tag("<band>")],
    Discriminator(_form_of_costs),
]
ModelName = Annotated[Name, AfterValidator(_model_name)]
Alias = Annotated[Name, AfterValidator(_alias)]


@dataclass(frozen=True)
class TimeBlocks:
    """Blocks of time that were found from the data. Each includes its upper edge."""

    edges: tuple[float, ...]


class PolicyKeys(Section):
    """Keys that are each valid. `Policy` also checks that they make sense together."""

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
    kind: Annotated[Literal["classification", "events", "regression"], ANY_CASE] = "classification"
    """The kind of problem."""
    columns: Columns = Columns()
    positive_label: Label | None = None
    """The label that an alarm is for. Needed unless labels are 0/1, true/false or yes/no."""
    score_type: Annotated[ScoreType, ANY_CASE] = "probability"
    """What the scores are. Higher always means more likely positive."""
    costs: AnyCosts
    costs_variable: Name | None = None
    """A Prefect Variable whose costs replace those above, so that others can edit them."""
    cost_unit: Name | None = None
    """A label for costs, such as USD or hours."""
    base_rate: Fraction | None = None
    """The share of positives in deployment. Default: the sample's."""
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

    def with_time_blocks(self, blocks: TimeBlocks) -> Self:
        """This policy with blocks as its units. They are no key, and so are never stored."""
        policy = self.model_copy()
        policy._time_blocks = blocks
        return policy

    @property
    def unit(self) -> Literal["row", "entity"] | Duration | TimeBlocks:
        """What the bounds treat as independent."""
        has_entities = self.columns.entity or self.kind == "events"  # one stream is one entity
        return self._time_blocks or self.gate.unit or ("entity" if has_entities else "row")

    @property
    def sorts_by_label(self) -> bool:
        """Whether some rows may have no final label."""
        return bool(self.labels or self.labelling.probability or self.labelling.mature_after)

    @property
    def cell_costs(self) -> CellCosts:
        """The costs of a kind that alarms."""
        assert isinstance(self.costs, CellCosts)
        return self.costs

    @property
    def fixed_costs(self) -> Costs:
        """The costs as numbers. Only for a policy in which no cost is a column."""
        return Costs(**dict(self.cell_costs))

    @property
    def cuts_probability(self) -> bool:
        """Whether the threshold comes from the costs' cut on the calibrated probability."""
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
        if self.threshold.value is not None or self.kind == "regression":
            return self.events.persistence == "auto"
        return self.threshold.has_limits or not self.cuts_probability

    @property
    def fits_anything(self) -> bool:
        """Whether deriving a decision reads calibration rows."""
        return self.searches or (self.calibration != "none" and self.kind != "regression")
