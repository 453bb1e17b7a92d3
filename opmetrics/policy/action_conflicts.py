"""The ways in which the keys of `kind: actions` can contradict each other."""

from collections.abc import Iterable, Iterator, Sequence

from opmetrics.errors import suggestion
from opmetrics.names import find_name, fold
from opmetrics.policy.actions import ActionCosts
from opmetrics.policy.keys import PolicyKeys
from opmetrics.policy.quantities import Rate

Conflict = tuple[str, str]
"""The key to look at, and a sentence on what is wrong with it."""


def action_conflicts(policy: PolicyKeys) -> Iterator[Conflict]:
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
