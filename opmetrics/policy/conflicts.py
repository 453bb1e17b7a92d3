"""Finds the keys of a policy that contradict each other, so that no key is silently ignored."""

from collections.abc import Iterable, Iterator, Sequence

from opmetrics.errors import suggestion
from opmetrics.metrics.calibrators import NEED_ODDS
from opmetrics.names import find_name, fold
from opmetrics.policy.costs import ActionCosts, BandCosts, CellCosts
from opmetrics.policy.keys import PolicyKeys
from opmetrics.policy.quantities import Duration, Rate
from opmetrics.policy.sections import EventOptions, Regions, Threshold
from opmetrics.policy.sources import varies_by

Conflict = tuple[str, str]
"""The key to look at, and a sentence on what is wrong with it."""


class ConflictError(ValueError):
    def __init__(self, found: list[Conflict]) -> None:
        super().__init__(" ".join(f"{key}: {message}" for key, message in found))
        self.conflicts = found


def conflicts(policy: PolicyKeys) -> Iterator[Conflict]:
    """Every way in which the policy's keys contradict each other."""
    yield from _foreign_keys(policy)
    yield from _columns(policy)
    yield from _sources(policy)
    yield from _serving(policy)
    if policy.gate.candidates == f"@{policy.alias}":
        yield "gate.candidates", "is the alias that the gate moves. Name the one that feeds it."
    if policy.kind == "actions":
        yield from _actions(policy)
        yield from _scores(policy)
        return
    if isinstance(policy.costs, ActionCosts):
        yield "costs", "a cost for each action and class needs kind: actions."
        return
    if isinstance(policy.base_rate, dict):
        yield "base_rate", "each class's share needs kind: actions. Give that of the positives."
    if policy.kind == "regression":
        if not isinstance(policy.costs, BandCosts):
            yield "costs", "regression prices a prediction outside the band. Give under and over."
        if not (isinstance(policy.costs, BandCosts) and policy.costs.by_size):
            yield from _set_prices(policy)
        return
    if not isinstance(policy.costs, CellCosts):
        yield (
            "costs",
            "under and over need kind: regression. Give false_positive and false_negative.",
        )
        return
    yield from _scores(policy)
    yield from _segments(policy)
    yield from _queue(policy)
    yield from (
        _event_settings(policy, policy.costs) if policy.kind == "events" else _row_budget(policy)
    )


def _foreign_keys(policy: PolicyKeys) -> Iterator[Conflict]:
    alarms, rows = ("classification", "events"), ("classification",)
    scored, unlimited = (*alarms, "actions"), Threshold(confidence=policy.threshold.confidence)
    usual = unlimited if policy.capacity else Threshold()  # a capacity is assured as a budget is
    for key, is_set, kinds in (
        ("columns.scores", policy.columns.scores, ("actions",)),
        ("capacity", policy.capacity, ("actions",)),
        ("events", policy.events.model_dump() != EventOptions().model_dump(), ("events",)),
        ("tolerance", policy.tolerance, ("regression",)),
        ("regions", policy.regions.model_dump() != Regions().model_dump(), ("regression",)),
        ("threshold", policy.threshold.model_dump() != usual.model_dump(), alarms),
        ("gate.parity", policy.gate.parity, rows),
        ("threshold.top", policy.threshold.top, rows),
        ("calibration", policy.calibration not in ("auto", "none"), scored),
        ("positive_label", policy.positive_label, scored),
        ("cascade", policy.cascade, alarms),
        ("base_rate", policy.base_rate, (*rows, "actions")),
        ("labelling.probability", policy.labelling.probability, rows),
        ("gate.worst_miss", policy.gate.worst_miss, (*alarms, "regression")),
        ("columns.weight", policy.columns.weight, (*rows, "regression", "actions")),
    ):
        if is_set and policy.kind not in kinds:
            instead = " Use events.rate." if (key, policy.kind) == ("base_rate", "events") else ""
            yield key, f"is for kind: {' or '.join(kinds)}, and this is {policy.kind}.{instead}"


def _set_prices(policy: PolicyKeys) -> Iterator[Conflict]:
    if policy.tolerance is None:
        yield (
            "tolerance",
            "is required for regression. Give a number or a percentage, or price errors by their "
            "size, as in under: 10 per unit.",
        )
    if policy.gate.worst_miss:
        yield "gate.worst_miss", "is for a regression whose costs are per unit. Remove it."


def _columns(policy: PolicyKeys) -> Iterator[Conflict]:
    columns = policy.columns
    if policy.gate.unit == "entity" and not columns.entity:
        yield "gate.unit", "entity needs columns.entity."
    if isinstance(policy.unit, Duration) and not columns.time:
        yield "gate.unit", f"blocks of {policy.unit} need columns.time."
    if policy.leakage.training and not columns.id:
        yield "leakage.training", "needs columns.id."
    named = [(key, name.casefold()) for key, name in columns if isinstance(name, str)]
    for key in (
        key for key, name in named if name == (policy.labelling.probability or "").casefold()
    ):
        yield "labelling.probability", f"is the same column as columns.{key}. Name another."
    for key, name in named:
        others = [other for other, its in named if its == name and other != key]
        if key.endswith("score") and {"label", "score"} & set(others):
            yield f"columns.{key}", f"is the same column as columns.{others[0]}. Name another."


def _sources(policy: PolicyKeys) -> Iterator[Conflict]:
    if policy.features and policy.predictions:
        yield "features", "stands in for predictions. Remove one of the two."
    for key in ("champion_score", "second_score", "latency"):
        if policy.features and getattr(policy.columns, key):
            yield f"columns.{key}", "is a model's own, so it needs predictions, not features."
    if policy.labels and not policy.columns.id:
        yield "labels", "needs columns.id, by which they are joined."
    if policy.labelling.probability and not policy.columns.id:
        yield "labelling.probability", "needs columns.id."
    if (wait := policy.labelling.mature_after) and not (wait.dated and policy.columns.time):
        yield "labelling.mature_after", "needs a duration such as 30d, and dates in columns.time."
    if policy.labels and policy.events.table:
        yield "labels", "has no use where events.table says what happened. Remove one of the two."
    if policy.labels and varies_by(policy.labels, "version"):
        yield "labels", "must be the same for every model. Remove the version."


def _serving(policy: PolicyKeys) -> Iterator[Conflict]:
    columns, cascade, latency = policy.columns, policy.cascade, policy.latency
    if policy.volume and (policy.volume.per_entity or not policy.volume.period.dated):
        yield "volume", "give the rows of the whole fleet in a period, such as 10000 per week."
    if bool(columns.latency) != bool(latency):
        yield "latency", "columns.latency and latency.unit (such as ms) go together. Set both."
    if latency and latency.workers and not policy.volume:
        yield "latency.workers", "needs the volume to keep up with, such as 10000 per hour."
    if bool(columns.second_score) != bool(cascade):
        yield "cascade", "columns.second_score and cascade.escalation_cost go together. Set both."
    if cascade and policy.threshold.value is not None and policy.events.persistence == "auto":
        yield "events.persistence", "with a fixed cascade, give a fixed rule too, such as 2/3."
    if cascade and columns.champion_score:
        yield (
            "cascade",
            "each model has two scores, so each needs its own table, not champion_score.",
        )
    if cascade and policy.threshold.value is not None and cascade.escalate_at is None:
        yield "threshold.value", "fixes a cascade's second stage, so set cascade.escalate_at too."


def _scores(policy: PolicyKeys) -> Iterator[Conflict]:
    needs_probabilities = policy.cuts_probability or policy.kind == "actions"
    ranks_only = policy.calibration == "none" and not needs_probabilities
    if policy.score_type == "score" and policy.calibration in NEED_ODDS and not ranks_only:
        yield (
            "calibration",
            f"{policy.calibration} reads scores as probabilities or logits, but "
            "score_type is score. Use calibration: auto"
            + ("." if policy.kind == "actions" else ", or threshold: {rule: sweep}."),
        )
    if policy.calibrated_at and not (policy.calibration == "none" and policy.base_rate):
        yield "calibrated_at", "applies only with calibration: none and a base_rate."
    fixed = {
        "threshold.value": policy.threshold.value,
        "cascade.escalate_at": policy.cascade.escalate_at if policy.cascade else None,
    }
    for key, value in fixed.items():
        if value is not None and policy.score_type == "probability" and not 0 <= value <= 1:
            yield (
                key,
                f"{value:g} is not a probability. If the scores are not probabilities "
                "either, set score_type: logit or score.",
            )


def _segments(policy: PolicyKeys) -> Iterator[Conflict]:
    if (by := policy.threshold.by) is None:
        return
    if policy.cascade:
        yield "threshold.by", "is not supported with a cascade. Remove one of the two."
    if policy.costs.columns and policy.kind != "events" and policy.threshold.rule == "min_cost":
        yield (
            "threshold.by",
            "is not supported where each row's own costs set its threshold. Set threshold.rule: "
            "sweep, under which they only price the errors.",
        )
    for key in ("id", "label", "score", "champion_score", "split"):
        if fold(by) == fold(policy.columns.sole(key) or ""):
            yield "threshold.by", f"is the same column as columns.{key}. Name another."
    if fold(by) in map(fold, policy.leakage.columns):
        yield "threshold.by", "needs each segment in both splits, which leakage.columns forbids."


def _queue(policy: PolicyKeys) -> Iterator[Conflict]:
    if (threshold := policy.threshold).top is None:
        return
    if not policy.columns.time:
        yield "threshold.top", "needs columns.time, with the date of each row."
    whole, alone = "needs every row of its periods", "decides by rank alone"
    for key, is_set, why in (
        ("base_rate", policy.base_rate, whole),
        ("columns.weight", policy.columns.weight, whole),
        ("labelling.probability", policy.labelling.probability, whole),
        ("scale", policy.scale, "cannot be read out of core"),
        ("gate.unit", policy.gate.unit, "takes its periods as independent"),
        ("cascade", policy.cascade, alone),
        ("threshold.rule", threshold.rule != "min_cost", alone),
        ("threshold.value", threshold.value is not None, alone),
        *(
            (f"threshold.{name}", getattr(threshold, name), alone)
            for name in ("by", "alert_budget", "min_recall", "min_precision")
        ),
    ):
        if is_set:
            yield key, f"does not go with threshold.top, since a queue {why}. Remove one of them."


def _row_budget(policy: PolicyKeys) -> Iterator[Conflict]:
    if not isinstance(budget := policy.threshold.alert_budget, Rate):
        return
    if budget.per_entity or not budget.period.dated:
        yield "threshold.alert_budget", "give it for the whole fleet, such as 15 per 8h."
    elif policy.volume is None:
        yield (
            "threshold.alert_budget",
            f"{budget} needs the rows scored in that time. Set volume, such as 10000 per week.",
        )


def _event_settings(policy: PolicyKeys, costs: CellCosts) -> Iterator[Conflict]:
    events, threshold = policy.events, policy.threshold
    if not policy.columns.time:
        yield "kind", "events needs columns.time, and columns.entity if there are several streams."
    if events.columns.entity and not policy.columns.entity:
        yield "events.columns.entity", "needs columns.entity, the same column of the predictions."
    by_event = isinstance(costs.false_negative, str)
    if len(costs.columns) > by_event or costs.true_negative:
        yield (
            "costs",
            "episodes and events are priced, not rows. Give numbers, and no true_negative. Only "
            "false_negative may name a column, of events.table.",
        )
    elif by_event and events.table is None:
        yield "costs.false_negative", "can name a column of events.table only, which is not set."
    if policy.gate.worst_miss and not by_event:
        yield "gate.worst_miss", "is for events whose costs differ. Remove it."
    if policy.gate.unit == "row":
        yield "gate.unit", "the rows of a stream are not independent. Use entity, or a duration."
    if isinstance(threshold.alert_budget, float):
        yield "threshold.alert_budget", "counts episodes. Give a rate, such as 5 per shift."
    if events.realert_after == "never" and (
        threshold.value is None or events.persistence == "auto"
    ):
        yield (
            "events.realert_after",
            "with never, one endless alarm would catch every event for "
            "free, so nothing can be chosen. Give a duration, or fix threshold and persistence.",
        )
    if events.table is None and events.columns.model_dump() != EventOptions().columns.model_dump():
        yield "events.columns", "names the columns of events.table, which is not set."


def _actions(policy: PolicyKeys) -> Iterator[Conflict]:
    if not isinstance(costs := policy.costs, ActionCosts):
        yield "costs", "must give each action's cost, as in pass: {ok: 0, faulty: 200}."
        return
    scored = _one_score(policy) if policy.columns.scores is None else _score_for_each(policy)
    if unclear := list(scored):
        yield from unclear
        return
    classes, incomplete = policy.classes, list[Conflict]()
    for action, cost in costs:
        if isinstance(cost, dict):
            incomplete += _every_class(f"costs.{action}", "cost", list(cost), classes)
    yield from incomplete
    if not incomplete and not policy.capacity:
        table = costs.table(classes)
        if (cheapest := tuple(map(min, *table))) in table:
            action = costs.actions[table.index(cheapest)]
            yield "costs", f'"{action}" is cheapest for every class, so no model could help.'
    if isinstance(policy.base_rate, dict):
        yield from _every_class("base_rate", "share", list(policy.base_rate), classes)
    elif policy.base_rate is not None and policy.columns.scores is not None:
        yield "base_rate", f"give each class's share, as in {{{classes[0]}: 90%, ...}}."
    yield from _capacities(policy)


def _one_score(policy: PolicyKeys) -> Iterator[Conflict]:
    names = policy.action_costs.named_classes
    if len(names) != 2:
        found = f"name the classes {', '.join(names)}" if names else "name no class"
        yield (
            "costs",
            f"{found}, and one score tells two apart. Give an action a cost for each of two "
            "classes, or each class its column in columns.scores.",
        )
    elif isinstance(label := policy.positive_label or "1", tuple) or not find_name(label, names):
        yield "positive_label", f"must be the class that the score is for: {' or '.join(names)}."


def _score_for_each(policy: PolicyKeys) -> Iterator[Conflict]:
    columns = policy.columns
    assert columns.scores is not None
    for key, is_set in (
        ("columns.score", columns.score != "score"),
        ("columns.champion_score", columns.champion_score),
        ("positive_label", policy.positive_label),
        ("calibrated_at", policy.calibrated_at),
    ):
        if is_set:
            yield key, "is for one score, and is not supported with columns.scores. Remove it."
    if policy.score_type == "score":
        yield "score_type", "with columns.scores, must be probability or logit."
    if policy.calibration not in ("auto", "temperature", "none"):
        yield "calibration", f"{policy.calibration} is for one score. Use auto or none."
    names = [fold(name) for name in (columns.label, *columns.scores.values())]
    if len(set(names)) < len(names):
        yield (
            "columns.scores",
            "needs a column of its own for each class, apart from the label. If one column holds a "
            "list of scores, write each entry to a column of the table.",
        )


def _every_class(
    key: str, what: str, named: Sequence[str], classes: Sequence[str]
) -> Iterator[Conflict]:
    yield from _unknown(key, "classes", named, classes)
    for name in (name for name in classes if find_name(name, named) is None):
        yield key, f'has no {what} for the class "{name}". Give one for every class.'


def _unknown(key: str, what: str, named: Iterable[str], known: Sequence[str]) -> Iterator[Conflict]:
    for name in (name for name in named if find_name(name, known) is None):
        hint = suggestion(name, list(known))
        yield f"{key}.{name}", f"is none of the {what} {', '.join(known)}.{hint}"


def _capacities(policy: PolicyKeys) -> Iterator[Conflict]:
    capacity, actions, shares = policy.capacity or {}, policy.action_costs.actions, []
    yield from _unknown("capacity", "actions", capacity, actions)
    for action, budget in capacity.items():
        if not isinstance(budget, Rate):
            shares.append(budget)
        elif budget.per_entity or not budget.period.dated:
            yield f"capacity.{action}", "give it for the whole operation, such as 200 per day."
        elif policy.volume is None:
            yield f"capacity.{action}", f"{budget} needs volume, such as 10000 per week."
        else:
            shares.append(budget.frequency / policy.volume.frequency)
    if len(shares) == len(actions) and sum(shares) <= 1:
        yield (
            "capacity",
            f"cannot be met: every row needs an action, and all of them together may take only "
            f"{sum(shares):.1%} of the rows. Raise one, or leave one action without a capacity.",
        )
