"""Sentences on where the task metric and the cost disagree, and on what would help."""

from collections.abc import Iterator, Mapping
from typing import Any

from opmetrics.errors import InputError
from opmetrics.kinds.base import Kind
from opmetrics.names import CHALLENGER
from opmetrics.policy import Policy
from opmetrics.results.catalog import METRICS
from opmetrics.results.phrases import Money, cut_text, decision_phrase, joined, percent
from opmetrics.results.report_data import MeasuredRemedy
from opmetrics.results.result import Metrics, ModelResult
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.partitions import Sample
from opmetrics.verdict.safeguards.leakage import segments_reveal_label

WORTH_SAYING = 0.05
"""A difference is mentioned only if it exceeds this share of the cost."""

_HINDSIGHT = " It was chosen on these same rows, so expect less."
_TASK = ("auroc", "f1", "average_precision", "mae", "rmse", "likeliest_accuracy")


_Found = tuple[str, MeasuredRemedy]
"""A remedy's sentence, and the remedy."""


def diagnose(
    kind: Kind, data: Dataset, models: Mapping[str, ModelResult]
) -> tuple[tuple[str, ...], MeasuredRemedy | None]:
    """Explain where the task metrics and the cost disagree, and give the challenger's remedy."""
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
    freer = list(_remedy(kind, data, subject, model))
    found = [*freer, *_other_remedies(kind, data, subject, model, name)]
    remedies = [sentence for sentence, _ in found]
    own = [each for _, each in found if subject == CHALLENGER]
    best = min(own, key=lambda each: each.cost_per_row, default=None)
    if model.regions:
        cheaper = models[by_cost[0]] if sentences else None
        return (*sentences, *_region(name, model, cheaper), *remedies), best
    if freer and not sentences and not kind.words.has_threshold:
        sentences.append(f"{name.capitalize()} costs {money(_cost(model.metrics))}.")
    elif freer and not sentences:
        auroc = METRICS["auroc"].text(model.metrics["auroc"])
        sentences.append(
            f"With {decision_phrase(model.decision)}, {name} costs "
            f"{money(_cost(model.metrics))}, which its AUROC of {auroc} cannot show."
        )
    elif sentences and not remedies and kind.words.has_threshold:
        remedies = ["Its threshold already follows from the costs, so only a better model helps."]
        if kind.freer_policy() is not None:
            remedies = ["No other threshold or rule that was tried makes it much cheaper."]
    return (*sentences, *remedies, *_best_f1(models[CHALLENGER], money)), best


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


def _remedy(kind: Kind, data: Dataset, subject: str, model: ModelResult) -> Iterator[_Found]:
    """Say what the same scores would cost under the kind's freer policy, if it is clearly less."""
    if (freer := kind.freer_policy()) is None:
        return
    test, hindsight = data.test_sample(subject), not data.calibration_rows
    try:
        rows = test if hindsight else data.calibration_sample(subject)
        found = type(kind)(freer, data.statistics).fit(
            rows if len(rows.partitions) == 1 else Sample.of(rows.excerpt())
        )
    except InputError:  # too few rows to fit on, which the policy itself did not ask for
        return
    old, new = model.decision, found.decision
    metrics = kind.metrics(test, new)
    if found.unmet or not _clearly_less(_cost(metrics), _cost(model.metrics)):
        return
    remedy = kind.name_remedy(old, new)
    caveat = _HINDSIGHT * hindsight
    cost = Money.of(kind.policy)(_cost(metrics))
    said = f"{remedy} brings that to {cost}{_why(kind, metrics, model.metrics)}.{caveat}"
    settings = dict(_changed_keys(kind.policy, freer))
    yield said, _in_policy(settings, _cost(metrics), in_hindsight=hindsight)


def _changed_keys(policy: Policy, freer: Policy) -> Iterator[tuple[str, Any]]:
    """Each key in which the freer policy differs, with its value there."""
    old, new = (each.model_dump(mode="json") for each in (policy, freer))
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old[key], dict):
            yield from ((f"{key}.{k}", v) for k, v in value.items() if v != old[key].get(k))
        elif value != old[key] and (key, value) != ("calibration", "none"):  # that only saves time
            yield key, value


def _in_policy(settings: dict[str, Any], cost: float, *, in_hindsight: bool) -> MeasuredRemedy:
    stated = [f"`{key}: {value}`" for key, value in settings.items() if value is not None]
    removed = [f"`{key}`" for key, value in settings.items() if value is None]
    verbs = (("set", stated), ("remove", removed))
    step = " and ".join(f"{verb} {joined(keys)}" for verb, keys in verbs if keys)
    return MeasuredRemedy(
        step=f"In the policy, {step}",
        settings=settings,
        cost_per_row=cost,
        in_hindsight=in_hindsight,
    )


def _other_remedies(
    kind: Kind, data: Dataset, subject: str, model: ModelResult, name: str
) -> Iterator[_Found]:
    money, cost = Money.of(kind.policy), _cost(model.metrics)
    samples = data.calibration_sample(subject), data.test_sample(subject)
    for remedy in kind.remedies(*samples, model):
        if remedy.segments and segments_reveal_label(kind.policy, data, remedy.segments):
            continue
        if _clearly_less(remedy.cost_per_row, cost):
            left, hindsight = remedy.cost_per_row, remedy.in_hindsight
            said = (
                f"{remedy.change} would bring {name}'s cost from {money.bare(cost)} to "
                f"{money(left)}.{_HINDSIGHT * hindsight}"
            )
            if remedy.segments:
                yield (
                    said,
                    _in_policy({"threshold.by": remedy.segments}, left, in_hindsight=hindsight),
                )
            else:
                step = remedy.step or f"Try {remedy.change[0].lower()}{remedy.change[1:]}"
                yield said, MeasuredRemedy(step=step, cost_per_row=left, in_hindsight=hindsight)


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
        where = "loses most to the other model" if cheaper else "costs most"
        yield (
            f"{name.capitalize()} {where} in the region {worst.name}, which has "
            f"{percent((worst.rows or 0) / rows)} of the rows and "
            f"{percent((worst.metrics['cost_total'] or 0) / total)} of its cost."
        )
