"""Sentences on where the task metric and the cost disagree, and on what would help."""

from collections.abc import Iterator, Mapping

from opmetrics.errors import InputError
from opmetrics.kinds.base import Kind
from opmetrics.names import CHALLENGER
from opmetrics.results.catalog import METRICS
from opmetrics.results.phrases import Money, cut_text, decision_phrase, percent
from opmetrics.results.result import Metrics, ModelResult
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.partitions import Sample
from opmetrics.verdict.safeguards.leakage import segments_reveal_label

WORTH_SAYING = 0.05
"""A difference is mentioned only if it exceeds this share of the cost."""

_HINDSIGHT = " It was chosen on these same rows, so expect less."
_TASK = ("auroc", "f1", "average_precision", "mae", "rmse", "likeliest_accuracy")


def diagnose(kind: Kind, data: Dataset, models: Mapping[str, ModelResult]) -> tuple[str, ...]:
    """Explain where the task metrics and the cost disagree, and what would lower the cost."""
    money, sentences, subject = Money.of(kind.policy), [], CHALLENGER
    by_cost = sorted(models, key=lambda model: _cost(models[model].metrics))
    cheap, costly = models[by_cost[0]].metrics, models[by_cost[-1]].metrics
    if flattering := _flattering(costly, cheap):
        subject = by_cost[-1]
        sentences.append(
            f"The {subject} has the better {flattering}, yet costs {money(_cost(costly))} "
            f"against {money.bare(_cost(cheap))}{_why(kind, costly, cheap)}."
        )
    name, model = f"the {subject}" if len(models) > 1 else "the model", models[subject]
    others = list(_other_remedies(kind, data, subject, model, name))
    if model.regions:
        cheaper = models[by_cost[0]] if sentences else None
        return (*sentences, *_region(name, model, cheaper), *others)
    remedy = _remedy(kind, data, subject, model)
    if remedy and not sentences and not kind.words.has_threshold:
        sentences.append(f"{name.capitalize()} costs {money(_cost(model.metrics))}.")
    elif remedy and not sentences:
        auroc = METRICS["auroc"].text(model.metrics["auroc"])
        sentences.append(
            f"With {decision_phrase(model.decision)}, {name} costs "
            f"{money(_cost(model.metrics))}, which its AUROC of {auroc} cannot show."
        )
    elif sentences and not (remedy or others) and kind.words.has_threshold:
        remedy = "Its threshold already follows from the costs, so only a better model helps."
        if kind.freer_policy() is not None:
            remedy = "No other threshold or rule that was tried makes it much cheaper."
    return (*sentences, *filter(None, [remedy]), *others, *_best_f1(models[CHALLENGER], money))


def _cost(metrics: Metrics) -> float:
    return metrics["cost_per_row"] or 0.0


def _clearly_less(cost: float, than: float) -> bool:
    return than - cost > WORTH_SAYING * abs(than)


def _against(key: str, one: Metrics, other: Metrics) -> str:
    return f"{METRICS[key].text(one[key])} against {METRICS[key].text(other[key])}"


def _flattering(costly: Metrics, cheap: Metrics) -> str | None:
    """The task metrics by which the costlier model looks better than the cheaper one."""
    better = [
        f"{METRICS[key].name} ({_against(key, costly, cheap)})"
        for key in _TASK
        if (of_costly := costly.get(key)) is not None
        and (of_cheap := cheap.get(key)) is not None
        and METRICS[key].text(of_costly) != METRICS[key].text(of_cheap)
        and (of_costly > of_cheap) == (METRICS[key].better == "higher")
    ]
    return " and ".join(better[:2]) if _clearly_less(_cost(cheap), _cost(costly)) else None


def _why(kind: Kind, one: Metrics, other: Metrics) -> str:
    """The error metrics that explain two costs, worded as the end of a sentence."""
    keys = kind.words.error_metrics
    errors = ", ".join(f"{METRICS[key].name} {_against(key, one, other)}" for key in keys)
    return f": {errors}" if errors else ""


def _remedy(kind: Kind, data: Dataset, subject: str, model: ModelResult) -> str | None:
    """Say what the same scores would cost under the kind's freer policy, if it is clearly less."""
    if (freer := kind.freer_policy()) is None:
        return None
    test, hindsight = data.test_sample(subject), not data.calibration_rows
    try:
        rows = test if hindsight else data.calibration_sample(subject)
        found = type(kind)(freer, data.statistics).fit(
            rows if len(rows.partitions) == 1 else Sample.of(rows.excerpt())
        )
    except InputError:  # too few rows to fit on, which the policy itself did not ask for
        return None
    old, new = model.decision, found.decision
    metrics = kind.metrics(test, new)
    if found.unmet or not _clearly_less(_cost(metrics), _cost(model.metrics)):
        return None
    remedy = kind.name_remedy(old, new)
    caveat = _HINDSIGHT * hindsight
    cost = Money.of(kind.policy)(_cost(metrics))
    return f"{remedy} brings that to {cost}{_why(kind, metrics, model.metrics)}.{caveat}"


def _other_remedies(
    kind: Kind, data: Dataset, subject: str, model: ModelResult, name: str
) -> Iterator[str]:
    money, cost = Money.of(kind.policy), _cost(model.metrics)
    samples = data.calibration_sample(subject), data.test_sample(subject)
    for remedy in kind.remedies(*samples, model):
        if remedy.segments and segments_reveal_label(kind.policy, data, remedy.segments):
            continue
        if _clearly_less(remedy.cost_per_row, cost):
            yield (
                f"{remedy.change} would bring {name}'s cost from {money.bare(cost)} to "
                f"{money(remedy.cost_per_row)}.{_HINDSIGHT * remedy.in_hindsight}"
            )


def _best_f1(model: ModelResult, money: Money) -> Iterator[str]:
    for other in model.alternatives:
        if (
            other.code == "best_f1"
            and (other.metrics["f1"] or 0) > (model.metrics["f1"] or 0)
            and _clearly_less(_cost(model.metrics), _cost(other.metrics))
        ):
            yield (
                f"A threshold of {cut_text(other.threshold)} would give a better F1 "
                f"({_against('f1', other.metrics, model.metrics)}), but cost "
                f"{money(_cost(other.metrics))} against {money.bare(_cost(model.metrics))}."
            )


def _region(name: str, model: ModelResult, cheaper: ModelResult | None) -> Iterator[str]:
    """Name the region whose cost most exceeds the cheaper model's, or its share of the rows."""
    rows, total = sum(r.rows or 0 for r in model.regions), model.metrics["cost_total"] or 0
    usual = [total * (region.rows or 0) / rows for region in model.regions]
    if cheaper is not None:
        usual = [region.metrics["cost_total"] or 0 for region in cheaper.regions]
    excess = [(r.metrics["cost_total"] or 0) - u for r, u in zip(model.regions, usual, strict=True)]
    worst = model.regions[excess.index(max(excess))]
    if cheaper is not None or max(excess) > 2 * WORTH_SAYING * total:
        where = "loses most to its rival" if cheaper else "is dearest"
        yield (
            f"{name.capitalize()} {where} in the region {worst.name}, which has "
            f"{percent((worst.rows or 0) / rows)} of the rows and "
            f"{percent((worst.metrics['cost_total'] or 0) / total)} of its cost."
        )
