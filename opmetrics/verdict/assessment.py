"""From fitted decisions to the result: measuring them on the test rows, and judging them."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.base import Kind
from opmetrics.kinds.core import FittedDecision
from opmetrics.kinds.thresholds.limits import LimitCheck, breaches
from opmetrics.names import BASELINE, CHALLENGER, CHAMPION
from opmetrics.results.phrases import Money, decision_phrase, number
from opmetrics.results.result import (
    Check,
    DataSummary,
    ModelResult,
    Result,
    TableSummary,
    Terms,
    Verdict,
)
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.partitions import Sample
from opmetrics.tables.units import unit_name
from opmetrics.verdict.analysis import (
    at_stated_volume,
    break_down,
    trace_curves,
    with_disagreements,
)
from opmetrics.verdict.comparison import RivalDecision
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.cost_ranges import across_ranges
from opmetrics.verdict.diagnosis import diagnose
from opmetrics.verdict.latency import check_latency, latency_metrics
from opmetrics.verdict.safeguards import review
from opmetrics.verdict.safeguards.leakage import reads_the_label
from opmetrics.verdict.verdict import Judgement, judge, with_verdict

_OPTIMISM_ALLOWANCE = 1.3
"""Under `gate.rows: all`, a stated cost is about half a standard error too low. Widening the error
by this factor keeps `actuals` from calling that an overrun."""


def assess(
    kind: Kind, data: Dataset, fitted: Mapping[str, FittedDecision], context: RegistryContext
) -> Result:
    """Measure each model's decision and, if the challenger has a rival, give the verdict."""
    decision = fitted[CHALLENGER].decision
    seen = review.review_tables(kind, data, decision, context)
    rivals, excused = _rivals(kind, data, fitted, context)
    limits = check_limits(kind, data.test_sample(CHALLENGER), fitted[CHALLENGER])
    result = measure(kind, data, fitted, context, limits, gated=bool(rivals)).with_warnings(
        *excused
    )
    if not rivals:
        return result.model_copy(update={"findings": review.findings(seen, kind.policy)})
    later, others = context.later_look, result.checks
    judgement = across_ranges(
        kind, lambda at: judge(at, data, decision, rivals, later_look=later, others=others)
    )
    checks = (*judgement.checks, *result.checks)
    result = with_judgement(result.model_copy(update={"checks": checks}), kind, data, judgement)
    seen += review.review_comparison(kind, data, decision, rivals, context)
    seen += review.review_promotion(
        kind, data, result.challenger.metrics, judgement.rivals, context
    )
    result = result.with_warnings(*judgement.warnings)

    def explain(verdict: Verdict, reason: str) -> str:
        if verdict == "inconclusive" and data.could_use_all_rows:
            reason += " Only half of the rows were test rows. To judge on all, set gate.rows: all."
        return reason

    return with_verdict(result, checks, review.findings(seen, kind.policy), explain=explain)


def check_limits(kind: Kind, test: Sample, fitted: FittedDecision) -> list[LimitCheck]:
    """The policy's limits on the test rows, or one failure if no threshold could meet them."""
    if fitted.unmet:
        return [LimitCheck(Check(name="limits", outcome="fail", message=fitted.unmet))]
    return kind.check_limits(test, fitted.decision)


def measure(
    kind: Kind,
    data: Dataset,
    fitted: Mapping[str, FittedDecision],
    context: RegistryContext,
    limits: list[LimitCheck],
    *,
    gated: bool,
) -> Result:
    """A result with no verdict: the models' metrics, and the checks of limits and latency."""
    policy, money, test = kind.policy, Money.of(kind.policy), data.test_sample(CHALLENGER)
    models = data.on_each_model(
        lambda model: describe(kind, data, model, fitted[model], context.versions.get(model)),
        *(model for model in (CHALLENGER, CHAMPION) if model in fitted),
    )
    challenger = models[CHALLENGER]
    if CHAMPION not in models and context.live is None:
        breakdown = break_down(kind, test, challenger.decision)
        challenger = challenger.model_copy(update={"breakdown": breakdown})
    checked = [*limits, *check_latency(test, policy, challenger.metrics)]
    warnings = [
        *data.warnings,
        *kind.check_test_rows(test, challenger),
        *(kind.notes if gated or checked else ()),
        *(each.check.message for each in checked if each.doubtful),
        *_doubts(kind, fitted, challenger, gated=gated),
    ]
    opening = "The"
    if kind.words.has_threshold:
        opening = f"With {decision_phrase(challenger.decision)}, the"
    diagnosis, remedy = diagnose(kind, data, models)
    return Result(
        reason=f"{opening} model costs {money(challenger.metrics['cost_per_row'])}.",
        kind=policy.kind,
        model=policy.model,
        cost_unit=policy.cost_unit,
        rows_per_week=money.rows_per_week,
        confidence=policy.gate.confidence,
        checks=tuple(each.check for each in checked),
        challenger=challenger,
        champion=models.get(CHAMPION),
        data=DataSummary(
            calibration_rows=data.calibration_rows,
            test_rows=data.test_rows,
            unit=unit_name(policy),
            dated=kind.dated,
            batch=context.batch,
            tables={name: TableSummary(**asdict(table)) for name, table in data.tables.items()},
        ),
        terms=Terms(prices=tuple(kind.prices()), date=f"{datetime.now(UTC):%Y-%m-%d}"),
        diagnosis=diagnosis,
        warnings=tuple(warnings),
        exhibits=trace_curves(kind, data, models).model_copy(update={"remedy": remedy}),
    )


def with_judgement(result: Result, kind: Kind, data: Dataset, judgement: Judgement) -> Result:
    """The result with its rivals, and with where and why it differs from the deciding one."""
    deciding = judgement.deciding
    error = deciding.own_error()
    if kind.policy.fits_anything and not data.calibration_rows:
        error *= _OPTIMISM_ALLOWANCE
    update = {
        "challenger": ModelResult(**dict(result.challenger) | {"cost_error": error}),
        "comparison": judgement.rivals[0].comparison,
        "rivals": judgement.rivals,
        "corners": judgement.corners,
        "decided_by": deciding.rival.name,
        "confidence": judgement.confidence,
        "data": result.data.model_copy(update={"unit": judgement.unit}),
    }
    judged = result.model_copy(update=update)
    return with_disagreements(
        judged, kind, data, deciding.rival.model, deciding.totals, deciding.weighting
    )


def excuses(kind: Kind, data: Dataset, model: str, live: Decision) -> list[str]:
    """Why the live decision need not be matched: it breaks a limit, or it reads the label."""
    leak = reads_the_label(kind.policy, data, live)
    return [*breaches(kind.check_limits(data.test_sample(model), live)), *filter(None, [leak])]


def describe(
    kind: Kind, data: Dataset, model: str, fitted: FittedDecision, version: int | None
) -> ModelResult:
    """One model's metrics on the test rows, and all that a report shows beside them."""
    described = kind.describe(test := data.test_sample(model), fitted)
    metrics = at_stated_volume(described.metrics, data) | latency_metrics(test, kind.policy)
    described = ModelResult(**dict(described) | {"metrics": metrics})
    if version is None:
        return described
    owner = {"model": kind.policy.model, "version": version}
    decision = described.decision.model_copy(update=owner)
    return described.model_copy(update={"version": version, "decision": decision})


def _rivals(
    kind: Kind, data: Dataset, fitted: Mapping[str, FittedDecision], context: RegistryContext
) -> tuple[list[RivalDecision], list[str]]:
    """The rivals, and a warning for the live decision if it is not one."""
    versions, rivals, excused = context.versions, [], []
    if CHAMPION in fitted:
        decision = fitted[CHAMPION].decision
        rivals.append(RivalDecision("champion", CHAMPION, decision, versions.get(CHAMPION)))
    elif context.is_first:
        name, decision = kind.no_model(data.test_sample(CHALLENGER))
        rivals.append(RivalDecision(name, CHALLENGER, decision, is_model=False))
    if context.live is not None:
        if broken := excuses(kind, data, served := data.as_served(CHAMPION), context.live):
            excused.append(f"The champion as it runs today is not compared. {' '.join(broken)}")
        else:
            rivals.append(RivalDecision("live", served, context.live, versions.get(CHAMPION)))
    if BASELINE in fitted:
        decision = fitted[BASELINE].decision
        baseline = RivalDecision("baseline", BASELINE, decision, versions.get(BASELINE))
        # The first rival leads the result, and a baseline says more than having no model does.
        rivals.insert(0 if context.is_first else len(rivals), baseline)
    return rivals, excused


def _doubts(
    kind: Kind, fitted: Mapping[str, FittedDecision], challenger: ModelResult, *, gated: bool
) -> Iterator[str]:
    for model, its in fitted.items():
        name = model if gated else "model"
        yield from (f"For the {name}, {warning}" for warning in its.warnings)
        if its.unmet and model != CHALLENGER:
            yield f"The {name} is judged without the limits, as it cannot meet them. {its.unmet}"
    if gated and challenger.decision.rule == "fixed":
        yield (
            "The threshold is fixed, but a new version's scores need not mean what the old one's "
            "did. Remove threshold.value to derive each version's threshold from the costs."
        )
    latency, busy = kind.policy.latency, challenger.metrics.get("utilization") or 0
    if latency and not latency.workers and busy > 1:
        yield f"Keeping up with the volume takes {number(busy)} workers. Set latency.workers."
    money, cost = Money.of(kind.policy), challenger.metrics["cost_per_row"]
    for other in challenger.alternatives:
        without = other.metrics["cost_per_row"] if other.code in ("never", "always") else None
        if cost is not None and without is not None and without < cost and not other.breaks_limits:
            yield f'"{other.name}" would be cheaper: {money(without)} against {money.bare(cost)}.'


def fit_decision(kind: Kind, data: Dataset, model: str) -> FittedDecision:
    """Fit one model's calibrator and threshold on the calibration rows.

    Under `gate.rows: all` there are none, and the test rows serve.
    """
    on_all = kind.policy.gate.rows == "all" and not data.calibration_rows
    try:
        fitted = kind.fit(data.test_sample(model) if on_all else data.calibration_sample(model))
    except InputError as error:
        source = data.provenance[model].source
        raise InputError(*(f"{source}: {problem}" for problem in error.problems)) from None
    if (scored := data.provenance[model].scored_here) is None:
        return fitted
    return replace(fitted, decision=fitted.decision.model_copy(update=scored.decision_keys))
