"""The result of an evaluation. The terminal, Markdown, HTML and MLflow are views of it."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from opmetrics.decision.decision import Decision
from opmetrics.metrics.reliability import Reliability
from opmetrics.results.report_data import ReportData
from opmetrics.stored import Data, Figure, Stored

Outcome = Literal["pass", "fail", "inconclusive"]
Verdict = Literal["promote", "block", "inconclusive"]
Basis = Literal["proof", "estimate"]
Action = Literal["promoted", "overridden", "rethresholded", "proposed", "rejected", "none"]
Metrics = dict[str, Figure]


class Check(Data):
    name: str
    outcome: Outcome
    message: str


class Finding(Data):
    """A problem that a safeguard found in the tables."""

    code: str
    holds: bool
    """Whether the finding stops a promotion or a new threshold."""
    accepted: bool = False
    """Whether the policy lists its code in `safeguards.accept`."""
    message: str


class Comparison(Data):
    """The challenger's cost per row minus the rival's, with its confidence bounds."""

    difference: Figure
    lower: Figure
    upper: Figure
    upper_beyond_margin: Figure
    """The upper bound of the difference minus the margin. It must be at most 0 to promote."""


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
    """About how many more positives would give a verdict, if the difference stays the same."""
    more_labels: Figure = None
    """About how many requested labels would give a verdict, if there are unlabelled rows."""


class Rival(Data):
    """A decision that the challenger was compared with, such as the champion's, and the outcome."""

    name: str
    version: int | None = None
    outcome: Outcome
    on_estimate: bool = False
    """Whether the challenger passes only because `gate.when_unproven` is `ship`."""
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


ALTERNATIVE_NAMES = {
    "half": "0.5",
    "best_f1": "best F1",
    "one_threshold": "one for all",
    "never": "never alarm",
    "always": "always alarm",
    "at_random": "fill the queue at random",
}
"""The display name of each alternative, by its code."""
_FIRST_RELEASE_CODES = {
    "0.5": "half",
    "best F1": "best_f1",
    "never alarm": "never",
    "always alarm": "always",
}


class Alternative(Data):
    """What the same scores would have given at another threshold."""

    name: str
    code: str
    threshold: Figure
    metrics: Metrics
    breaks_limits: bool = False
    """Whether the test rows prove that this threshold would break one of the policy's limits."""

    @model_validator(mode="before")
    @classmethod
    def _code_of_first_release(cls, keys: Any) -> Any:
        """Derive the code from the name, because release 0.1 stored only the name."""
        if not isinstance(keys, dict) or "code" in keys:
            return keys
        return keys | {"code": _FIRST_RELEASE_CODES.get(keys.get("name", ""), "")}


class Calibration(Data):
    """Reliability on the test rows, at their own base rate. None where scores only rank."""

    before: Reliability | None
    after: Reliability | None


class Region(Data):
    """A regression's errors in one operating region."""

    name: str
    column: str | None = None
    value: str | None = None
    """The two parts of the name: what was cut into regions, and this region's value or range."""
    rows: Figure
    metrics: Metrics


class ScoreBand(Data):
    """The raw scores that get one action: from `lowest` up to the next band's."""

    action: str
    lowest: Figure
    """None for the first band."""


class ActionTable(Data):
    """What was done with the test rows, by action (first index) and true class (second)."""

    actions: tuple[str, ...]
    classes: tuple[str, ...]
    rows: tuple[tuple[float, ...], ...]
    costs: tuple[tuple[float, ...], ...]
    """The total cost of the rows in each cell."""
    bands: tuple[ScoreBand, ...] = ()
    """With two classes, the actions in order of the second class's score."""


class GroupCost(Data):
    """What one model's errors cost in a slice, or on an entity."""

    column: str
    value: str
    is_entity: bool
    rows: int
    positives: int
    loss_per_row: Figure
    share: Figure
    """The group's share of the cost of all the model's errors."""


class Group(Data):
    """How one model does on the test rows that have one value of a column."""

    column: str
    value: str
    rows: int
    metrics: Metrics
    """`alert_rate`, `fpr`, `recall`, `precision` and `cost_per_row`, at the deployed base rate."""
    share: Figure = None
    """Its share of the deployed rows."""


class Disparity(Data):
    """The highest rate among the groups of one parity limit, over the lowest."""

    column: str
    metric: str
    ratio: Figure
    max_ratio: float


class ModelResult(Data):
    """One model's decision, and its metrics under that decision."""

    version: int | None = None
    threshold: Figure
    decision: Decision
    metrics: Metrics
    cost_error: Figure = None
    """The standard error of `cost_per_row`, for a challenger that was judged."""
    cost_parts: dict[str, Figure] = {}
    """`cost_per_row` by the kind of error, or by the action."""
    alternatives: tuple[Alternative, ...] = ()
    calibration: Calibration | None = None
    regions: tuple[Region, ...] = ()
    leads: tuple[float, ...] = ()
    """The lead time of each detected event, ascending; of more than 101, their percentiles."""
    actions: ActionTable | None = None
    unseen_segments: tuple[str, ...] = ()
    """The segments that have test rows but no calibration rows, up to 1,000 of them."""
    groups: tuple[Group, ...] = ()
    """For a classifier: each parity group, slice and segment."""
    parity: tuple[Disparity, ...] = ()
    breakdown: tuple[GroupCost, ...] = ()
    """For a model with no champion: each slice, and the costliest entities."""

    @property
    def has_band(self) -> bool:
        """Whether at least 1% of a regression's predictions are within tolerance."""
        return (self.metrics.get("within_tolerance") or 0) >= 0.01


class Corner(Data):
    """The verdict's rule at one combination of the ends of the costs' ranges."""

    prices: dict[str, float]
    in_words: str
    passes: bool
    comparison: Comparison
    """With the rival against which the challenger does worst at these prices."""


class Candidate(Data):
    """One model of a search, as it did on the calibration rows."""

    name: str
    version: int | None = None
    cost_per_row: Figure = None
    chosen: bool = False
    threshold: str = ""
    """In words."""
    metrics: Metrics = {}
    passed_over: str | None = None
    """Which limits it cannot meet, if any."""


Form = Literal["constant", "classes", "top_class", "graded"]
"""One value; two; probabilities of which none is under 0.5; or any other scores."""


class ScoreSample(Data):
    """What a record keeps of one version's table. The tuples have one entry for each row."""

    version: int
    batch: str | None
    form: Form
    positive_share: float | None = None
    hashes: tuple[int, ...]
    """Ascending hashes of the rows' ids."""
    truth: tuple[float, ...]
    scores: tuple[float, ...]
    second_scores: tuple[float, ...] | None = None
    times: tuple[float, ...] | None = None
    class_scores: tuple[tuple[float, ...], ...] = ()
    """Where each class has a score, a tuple for each class."""


class TableSummary(Data):
    source: str
    rows: int
    sha256: str
    validation: tuple[dict[str, Any], ...]
    """An entry for each expectation; empty if Great Expectations was skipped."""


class DataSummary(Data):
    calibration_rows: int
    test_rows: int
    unit: str
    """The unit that the confidence bounds treat as independent, in words."""
    dated: bool = True
    """Whether delays and lead times are in seconds. Otherwise they are in steps of unknown size."""
    batch: str | None = None
    tables: dict[str, TableSummary]


class Terms(Data):
    """The prices and the date of the evaluation, in words."""

    prices: tuple[str, ...]
    """One phrase for each price, such as `a miss 450`."""
    date: str
    """The day of the evaluation, in UTC."""


class Override(Data):
    by: str
    reason: str


class Answer(Data):
    """A person's approval or rejection of a proposal."""

    by: str
    """The name that was stated, or else the account."""
    account: str
    reason: str
    proposal: str
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Run(Data):
    """Where the result was logged in MLflow."""

    id: str
    experiment_id: str
    champion_id: str | None = None
    url: str | None = None
    compare_url: str | None = None


class Result(Stored):
    """The cost and the metrics of one or two models and, for a comparison, the verdict.

    It is immutable plain data. `to_dict` and `to_json` give all of it, and `from_json` reads it
    back. An undefined number is None.

    Attributes:
        format: The number of the stored format, which is 1.
        verdict: `promote`, `block` or `inconclusive`. None where nothing was compared.
        basis: Why a model is promoted: `proof` if it passed the non-inferiority test, and
            `estimate` if only its estimated cost passed. None for any other verdict.
        action: What was done: `promoted`, `overridden`, `rethresholded`, `proposed`, `rejected` or
            `none`.
        dry_run: Whether this was a dry run, which changes nothing whatever the verdict.
        reason: Why, in sentences for people. The wording may change, as may that of all sentences.
        findings: What the safeguards saw in the tables, each with `code`, `holds`, `accepted` and
            `message`. Where `holds` is true, the finding turns `promote` into `inconclusive`.
        diagnosis: Where the task metric and the cost disagree, and what was measured to help.
        warnings: What the reader should know of the inputs.
        checks: Each with `name`, `outcome` (`pass`, `fail` or `inconclusive`) and `message`.
        comparison: The challenger's cost per row minus the champion's: `difference`, its bounds
            `lower` and `upper`, and `upper_beyond_margin`, which must be at most 0 to promote.
        challenger: Its `version`, `threshold`, `decision`, `metrics` (docs/reference/metrics.md)
            and `groups`. A lone model, and a re-threshold's new decision, is the
            challenger.
        champion: The same for the champion, if there is one.
        candidates: After a search, its models from the best down. Each has `name`, `chosen`, and
            `cost_per_row` and `metrics` on the calibration rows. The chosen one is the challenger.
        rivals: Each decision that the challenger was compared with, such as the champion with a new
            threshold, and the champion as it runs today. Each has `name`, `outcome`, `comparison`
            and `slices`.
        decided_by: The name of the entry of `rivals` against which the challenger did worst.
        corners: Where costs are ranges, each combination of their ends, with its `prices`, its
            `comparison` and whether it `passes`.
        kind: From the policy, as are `model`, `alias`, `cost_unit`, `rows_per_week` and
            `confidence`.
        data: `calibration_rows`, `test_rows`, `batch`, and in `tables` each one's `source`,
            `rows` and `sha256`.
        terms: The `prices` in words, and the `date` of the evaluation.
        by: Who asked the gate or the re-threshold, if that was not a dry run.
        needs_approval: Whether the change would go ahead but for `gate.approval: required`.
        proposal: The id under which it can be approved, if it was stored as a proposal.
        approval: Who approved it (`by`, and the `account`), why (`reason`) and when (`at`).
        rejection: The same, if a person rejected it.
        override: Who overrode the verdict (`by`) and why (`reason`), if anyone did.
        run: Where the result was logged in MLflow, if it was: `id`, `experiment_id`, `champion_id`,
            `url` and `compare_url`.
        exhibits: What the report draws. Its content is not public.

    Example:
        >>> import opmetrics
        >>> import pandas as pd
        >>> table = pd.DataFrame({"label": [1, 1, 0, 0, 0], "score": [0.9, 0.05, 0.3, 0.02, 0.01]})
        >>> policy = {"costs": {"false_positive": 50, "false_negative": 450}, "calibration": "none"}
        >>> result = opmetrics.evaluate(policy, table, validate=False)
        >>> result.verdict, result.challenger.metrics["recall"]
        (None, 0.5)
        >>> Result.from_json(result.to_json()).to_dict()["data"]["test_rows"]
        5
    """

    verdict: Verdict | None = None
    basis: Basis | None = None
    action: Action = "none"
    dry_run: bool = False
    reason: str
    findings: tuple[Finding, ...] = ()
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
    candidates: tuple[Candidate, ...] = ()
    rivals: tuple[Rival, ...] = ()
    decided_by: str | None = None
    corners: tuple[Corner, ...] = ()
    data: DataSummary
    terms: Terms | None = None
    diagnosis: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    by: str | None = None
    override: Override | None = None
    needs_approval: bool = False
    proposal: str | None = None
    approval: Answer | None = None
    rejection: Answer | None = None
    run: Run | None = None
    exhibits: ReportData | None = None

    @property
    def deciding_rival(self) -> Rival | None:
        return next((rival for rival in self.rivals if rival.name == self.decided_by), None)

    @property
    def is_rethreshold(self) -> bool:
        """Whether the result compares a version's new decision with the same version's live one."""
        version = self.challenger.version
        return (
            version is not None and self.champion is not None and self.champion.version == version
        )

    @property
    def is_held(self) -> bool:
        return any(finding.holds for finding in self.findings)

    @property
    def is_refused(self) -> bool:
        """Whether the verdict stops the change, and nobody overrode it or approved it."""
        return self.verdict in ("block", "inconclusive") and not (self.override or self.approval)

    @property
    def went_live(self) -> bool:
        return self.action in ("promoted", "overridden", "rethresholded")

    def with_warnings(self, *warnings: str) -> Self:
        return self.model_copy(update={"warnings": (*self.warnings, *warnings)})
