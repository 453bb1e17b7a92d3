"""The policy as a whole, and the rules that span its sections."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    ModelWrapValidatorHandler,
    PrivateAttr,
    Tag,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from opmetrics.errors import InputError
from opmetrics.metrics.calibrator import Method, ScoreType
from opmetrics.metrics.costs import Costs
from opmetrics.policy.conflicts import conflicts
from opmetrics.policy.document import Document, read_document
from opmetrics.policy.events import Events
from opmetrics.policy.explain import explain
from opmetrics.policy.quantities import Duration, Fraction, Frequency
from opmetrics.policy.regression import BandCosts, Regions, Tolerance
from opmetrics.policy.scale import Scale
from opmetrics.policy.section import ANY_CASE, Name, Section
from opmetrics.policy.sections import CellCosts, Columns, Gate, Leakage, Threshold, Watch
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


class Policy(Section):
    """Where predictions are, what errors cost, and what the operator can absorb.

    >>> policy = Policy.model_validate({"costs": {"false_positive": 50, "false_negative": 450}})
    >>> policy.gate.margin
    0.05
    """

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
    events: Events = Events()
    tolerance: Tolerance | None = None
    """For regression: how far a prediction may be off, either way or `{under, over}`."""
    regions: Regions = Regions()
    cascade: Cascade | None = None
    latency: Latency | None = None
    gate: Gate = Gate()
    leakage: Leakage = Leakage()
    scale: Scale | None = None
    watch: Watch = Watch()
    expectations: Uri | None = None
    """Your own Great Expectations suite, as JSON."""

    _path: Path | None = PrivateAttr(default=None)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a YAML file. The paths in it are relative to its folder."""
        policy = cls._from_document(read_document(Path(path)))
        policy._path = Path(path).absolute()
        return policy

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        """Build a policy from a mapping with the keys of the YAML file."""
        return cls._from_document(Document("policy", obj), **options)

    @classmethod
    def _from_document(cls, document: Document, **options: Any) -> Self:
        try:
            return super().model_validate(document.content, **options)
        except ValidationError as error:
            raise InputError(*explain(error, cls, document)) from None

    def changed(self, **keys: Any) -> Self:
        """This policy with other values for some top-level keys, checked again."""
        policy = self._from_document(Document(self.name, self.to_dict() | keys))
        policy._path = self._path
        return policy

    def to_dict(self) -> dict[str, Any]:
        """The keys that were set, in a form that `model_validate` reads back."""
        return self.model_dump(mode="json", exclude_unset=True)

    @property
    def name(self) -> str:
        """What messages call this policy."""
        return "policy" if self._path is None else self._path.name

    @property
    def folder(self) -> Path:
        """What its relative paths are relative to."""
        return Path.cwd() if self._path is None else self._path.parent

    @property
    def unit(self) -> Literal["row", "entity"] | Duration:
        """What the bounds treat as independent."""
        return self.gate.unit or ("entity" if self.columns.entity else "row")

    @property
    def cell_costs(self) -> CellCosts:
        """The costs of a kind that alarms."""
        assert isinstance(self.costs, CellCosts)
        return self.costs

    @property
    def fixed_costs(self) -> Costs:
        """The same, where none is a column."""
        return Costs(**dict(self.cell_costs))

    @property
    def cuts_probability(self) -> bool:
        """Whether the threshold starts where an alarm pays, given its calibrated probability."""
        by_cost = self.threshold.value is None and self.threshold.rule == "min_cost"
        return by_cost and self.kind == "classification" and self.cascade is None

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

    @model_validator(mode="wrap")
    @classmethod
    def _consistent(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        policy = handler(data)
        if problems := list(conflicts(policy)):
            raise InputError(*problems)
        return policy
