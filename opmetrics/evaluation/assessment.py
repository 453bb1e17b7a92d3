"""From derived decisions to the result: confirming them on the test rows and judging them."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field

from opmetrics.evaluation.contest import Contender
from opmetrics.evaluation.contrast import with_contrast
from opmetrics.evaluation.curves import trace
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.diagnosis import diagnose
from opmetrics.evaluation.gate import conclude, judge
from opmetrics.evaluation.kind import Derived, Kind
from opmetrics.evaluation.latency import confirm_latency, latency_metrics
from opmetrics.evaluation.limits import Confirmed
from opmetrics.evaluation.phrases import Money, number, threshold_text
from opmetrics.evaluation.result import Check, DataSummary, ModelResult, Result, Source
from opmetrics.evaluation.units import unit_name
from opmetrics.tables.dataset import BASELINE, CHALLENGER, CHAMPION, Dataset


@dataclass(frozen=True)
class Standing:
    """What the registry adds to an evaluation."""

    versions: Mapping[str, int] = field(default_factory=dict)
    """The version of each model in the dataset."""
    live: Decision | None = None
    """The champion's decision, exactly as production applies it."""
    is_first: bool = False
    """Whether there is no champion, so that the challenger must beat having no model."""
    batch: str | None = None


def assess(kind: Kind, data: Dataset, derived: Mapping[str, Derived], standing: Standing) -> Result:
    """Measure each model's decision and, if the challenger has a rival, give the verdict."""
    policy, money = kind.policy, Money.of(kind.policy)
    models = {
        model: _describe(kind, data, model, derived[model], standing)
        for model in (CHALLENGER, CHAMPION)
        if model in derived
    }
    challenger = models[CHALLENGER]
    test = data.sample(CHALLENGER)
    if unmet := derived[CHALLENGER].unmet:
        confirmed = [Confirmed(Check(name="limits", outcome="fail", message=unmet))]
    else:
        confirmed = kind.confirm_limits(test, challenger.decision)
    confirmed += confirm_latency(test, policy, challenger.metrics)
    checks = [c.check for c in confirmed]
    contenders, excused = _contenders(kind, data, derived, standing)
    warnings = [
        *data.warnings,
        *kind.doubts(test),
        *(kind.notes if contenders or checks else ()),
        *(c.check.message for c in confirmed if c.doubtful),
        *_doubts(kind, derived, challenger, gated=bool(contenders)),
        *excused,
        *_twins(data),
    ]
    at_threshold = f"At threshold {threshold_text(challenger.decision)} the"
    opening = "The" if policy.kind == "regression" else at_threshold
    result = Result(
        reason=f"{opening} model costs {money(challenger.metrics['cost_per_row'])}.",
        kind=policy.kind,
        model=policy.model,
        cost_unit=policy.cost_unit,
        rows_per_week=money.rows_per_week,
        confidence=policy.gate.confidence,
        checks=tuple(checks),
        challenger=challenger,
        champion=models.get(CHAMPION),
        data=DataSummary(
            calibration_rows=data.calibration_rows,
            test_rows=data.test_rows,
            unit=unit_name(policy),
            dated=data.fleet is None or data.fleet.dated,
            batch=standing.batch,
            tables={model: Source(**asdict(origin)) for model, origin in data.provenance.items()},
        ),
        diagnosis=diagnose(kind, data, models),
        warnings=tuple(warnings),
        exhibits=trace(kind, data, models),
    )
    if not contenders:
        return result
    judgement = judge(kind, data, challenger.decision, contenders)
    verdict, reason = conclude([*judgement.checks, *checks])
    result = result.model_copy(
        update={
            "verdict": verdict,
            "reason": reason,
            "checks": (*judgement.checks, *checks),
            "comparison": judgement.rivals[0].comparison,
            "rivals": judgement.rivals,
            "decided_by": judgement.decided_by,
            "warnings": (*warnings, *judgement.warnings),
        }
    )
    deciding = next(c for c in contenders if c.name == judgement.decided_by)
    return with_contrast(result, kind, data, deciding)


def _describe(
    kind: Kind, data: Dataset, model: str, derived: Derived, standing: Standing
) -> ModelResult:
    described = kind.describe(data.sample(model), derived)
    speed = latency_metrics(data.sample(model), kind.policy)
    described = ModelResult(**dict(described) | {"metrics": described.metrics | speed})
    if (version := standing.versions.get(model)) is None:
        return described
    decision = described.decision.model_copy(
        update={"model": kind.policy.model, "version": version}
    )
    return described.model_copy(update={"version": version, "decision": decision})


def _contenders(
    kind: Kind, data: Dataset, derived: Mapping[str, Derived], standing: Standing
) -> tuple[list[Contender], list[str]]:
    """The rivals, and a warning for the live decision if it is not one."""
    versions, contenders, excused = standing.versions, [], []
    if CHAMPION in derived:
        decision = derived[CHAMPION].decision
        contenders.append(Contender("champion", CHAMPION, decision, versions.get(CHAMPION)))
    elif standing.is_first:
        name, decision = kind.no_model(data.sample(CHALLENGER))
        contenders.append(Contender(name, CHALLENGER, decision, is_model=False))
    if standing.live is not None:
        confirmed = kind.confirm_limits(data.sample(CHAMPION), standing.live)
        broken = [c.check.message for c in confirmed if c.check.outcome == "fail"]
        if broken:
            excused.append(f"The champion as it runs today is no rival. {' '.join(broken)}")
        else:
            contenders.append(Contender("live", CHAMPION, standing.live, versions.get(CHAMPION)))
    if BASELINE in derived:
        decision = derived[BASELINE].decision
        contenders.append(Contender("baseline", BASELINE, decision, versions.get(BASELINE)))
    return contenders, excused


def _doubts(
    kind: Kind, derived: Mapping[str, Derived], challenger: ModelResult, *, gated: bool
) -> Iterator[str]:
    for model, its in derived.items():
        name = model if gated else "model"
        yield from (f"The {name}: {warning}" for warning in its.warnings)
        if its.unmet and model != CHALLENGER:
            yield f"The {name} is judged without the limits, as it cannot meet them. {its.unmet}"
    if gated and challenger.decision.rule == "fixed":
        yield (
            "threshold.value is fixed, but a new version's scores need not mean what the old "
            "one's did. Remove it to derive each version's threshold from the costs."
        )
    latency, busy = kind.policy.latency, challenger.metrics.get("utilization") or 0
    if latency and not latency.workers and busy > 1:
        yield f"Keeping up with the volume takes {number(busy)} workers. Set latency.workers."
    cost = challenger.metrics["cost_per_row"]
    for other in challenger.alternatives:
        theirs = other.metrics["cost_per_row"]
        if (
            other.name.endswith(" alarm")
            and None not in (cost, theirs)
            and (theirs or 0) < (cost or 0)
        ):
            money = Money.of(kind.policy)
            yield f'"{other.name}" would be cheaper: {money(theirs)} against {money.bare(cost)}.'


def _twins(data: Dataset) -> Iterator[str]:
    ours, theirs = data.provenance[CHALLENGER], data.provenance.get(CHAMPION)
    if theirs is not None and ours.sha256 == theirs.sha256:
        yield (
            "Challenger and champion have the very same scores. Check that each was "
            "scored by its own version, and not through the alias."
        )
