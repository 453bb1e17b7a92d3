"""The result of an evaluation. The terminal, Markdown, HTML and MLflow are views of it."""

from typing import Any, Literal

from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.exhibits import Exhibits
from opmetrics.evaluation.stored import Data, Figure, Stored
from opmetrics.metrics.reliability import Reliability

Outcome = Literal["pass", "fail", "inconclusive"]
Verdict = Literal["promote", "block", "inconclusive"]
Action = Literal["promoted", "overridden", "rethresholded", "none"]
Metrics = dict[str, Figure]


class Check(Data):
    name: str
    outcome: Outcome
    message: str


class Comparison(Data):
    """Challenger minus rival, in cost per row."""

    difference: Figure
    lower: Figure
    upper: Figure
    upper_beyond_margin: Figure
    """The upper bound after granting the margin. It must be at most 0 to promote."""


class Slice(Data):
    """One group of the test rows. Costs are per row of the group."""

    column: str
    value: str
    rows: int
    positives: int
    challenger_loss: Figure
    rival_loss: Figure
    lower_beyond_margin: Figure
    """Above 0, the challenger is proven worse here by more than the margin."""
    blocks: bool


class Advice(Data):
    """What would settle an inconclusive comparison."""

    margin_that_passes: Figure = None
    more_events: Figure = None
    """About how many more positives would decide it, if the difference stays as it is."""


class Rival(Data):
    """One decision that the challenger was held against."""

    name: str
    version: int | None = None
    outcome: Outcome
    message: str
    comparison: Comparison
    margin: float
    allowance: Figure
    """The margin in cost per row."""
    alike: bool
    """Whether the two decide every test row the same."""
    threshold: Figure
    decision: Decision
    metrics: Metrics
    slices: tuple[Slice, ...] = ()
    advice: Advice | None = None


class Alternative(Data):
    """What the same scores would have given at another threshold."""

    name: str
    threshold: Figure
    metrics: Metrics


class Calibration(Data):
    """Reliability on the test rows, at their own base rate. None where scores only rank."""

    before: Reliability | None
    after: Reliability | None


class Region(Data):
    """A regression's errors in one operating region."""

    name: str
    rows: Figure
    metrics: Metrics


class ModelResult(Data):
    """One model at the one threshold of its decision."""

    version: int | None = None
    threshold: Figure
    decision: Decision
    metrics: Metrics
    alternatives: tuple[Alternative, ...] = ()
    calibration: Calibration | None = None
    regions: tuple[Region, ...] = ()
    leads: tuple[float, ...] = ()
    """The lead time of each detected event, ascending; of more than 101, their percentiles."""


class Source(Data):
    source: str
    rows: int
    sha256: str
    validation: tuple[dict[str, Any], ...]
    """An entry for each expectation; empty if Great Expectations was skipped."""


class DataSummary(Data):
    calibration_rows: int
    test_rows: int
    unit: str
    """What the bounds treat as independent."""
    dated: bool = True
    """Whether delays and leads are in seconds, and not in steps of a numeric time column."""
    batch: str | None = None
    tables: dict[str, Source]


class Override(Data):
    by: str
    reason: str


class Run(Data):
    """Where the result was logged in MLflow."""

    id: str
    experiment_id: str
    champion_id: str | None = None
    url: str | None = None
    compare_url: str | None = None


class Result(Stored):
    """Paired metrics for one or two models and, with a rival, the verdict."""

    verdict: Verdict | None = None
    action: Action = "none"
    reason: str
    kind: str
    model: str | None = None
    alias: str | None = None
    cost_unit: str | None = None
    rows_per_week: float | None = None
    confidence: float
    checks: tuple[Check, ...] = ()
    comparison: Comparison | None = None
    challenger: ModelResult
    champion: ModelResult | None = None
    rivals: tuple[Rival, ...] = ()
    decided_by: str | None = None
    """The name of the rival against which the challenger did worst."""
    data: DataSummary
    diagnosis: tuple[str, ...] = ()
    """Where the task metric and the cost disagree, and what was measured to help."""
    warnings: tuple[str, ...] = ()
    override: Override | None = None
    run: Run | None = None
    exhibits: Exhibits | None = None

    @property
    def deciding_rival(self) -> Rival | None:
        return next((rival for rival in self.rivals if rival.name == self.decided_by), None)
