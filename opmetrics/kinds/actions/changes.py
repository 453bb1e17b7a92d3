"""How far the costs and the classes' shares have moved between two policies."""

from collections.abc import Mapping

from opmetrics.kinds.base import InputChange
from opmetrics.metrics.arrays import Floats
from opmetrics.names import label_key
from opmetrics.policy import Policy
from opmetrics.results.phrases import number


def change_between(before: Policy, now: Policy, sizes: Floats) -> InputChange:
    """The most by which the ratio of two costs has moved, times the same for two shares.

    `sizes` is the weight of each class in the table, which stands in where no share is stated.
    """
    factor, moves = 1.0, list[str]()
    if [*map(label_key, before.classes)] == [*map(label_key, now.classes)]:
        shares = _shares(before, sizes), _shares(now, sizes)
    else:
        shares = {}, {}
    for old, new in ((_costs(before), _costs(now)), shares):
        # A cost of 0 has no ratio, so it counts as the smallest one that there was.
        least = min((abs(value) for value in old.values() if value), default=1.0)
        factors = [1.0]
        for name in (name for name in new if old.get(name, new[name]) != new[name]):
            factors.append((abs(new[name]) or least) / (abs(old[name]) or least))
            moves.append(f"{name} from {number(old[name])} to {number(new[name])}")
        factor *= max(factors) / min(factors)
    return InputChange(factor, moves)


def _costs(policy: Policy) -> Mapping[str, float]:
    costs = policy.action_costs
    return {
        f'the cost of "{action}" for "{name}"': cost
        for action, row in zip(costs.actions, costs.table(policy.classes), strict=True)
        for name, cost in zip(policy.classes, row, strict=True)
    }


def _shares(policy: Policy, sizes: Floats) -> Mapping[str, float]:
    shares = policy.class_shares or (sizes / sizes.sum()).tolist()
    return {f'the share of "{name}"': x for name, x in zip(policy.classes, shares, strict=True)}
