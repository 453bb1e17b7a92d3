"""A classifier's rates and cost in each group of rows, and the limits on their ratio.

A group's rate is a binomial share, at Kish's effective size. With entities, the size is the one
that their spread implies, less an allowance for there being few (Korn and Graubard 1998).
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.alarms.confusion import escalation_costs, reached
from opmetrics.kinds.thresholds.limits import LimitCheck
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.costs import RowCosts, class_weights
from opmetrics.metrics.intervals import proportion
from opmetrics.policy import Policy
from opmetrics.policy.sections import Parity
from opmetrics.results.phrases import joined, listed, number, percent
from opmetrics.results.result import Check, Disparity, Group
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Groups, Rows

MOST_PARITY_GROUPS = 50
_MOST_KEPT = 1_000
_LEAST_SIZE = 20
_RATES = {"alert_rate": "alert rate", "fpr": "false-positive rate", "recall": "recall"}


def describe_groups(test: Sample, decision: Decision, policy: Policy) -> Iterator[Group]:
    """The groups of each parity limit, slice and segment. Of a column, the 1,000 largest."""
    named = [*policy.gate.slices, *filter(None, [policy.threshold.by])]
    for by in dict.fromkeys([*(each.by for each in policy.gate.parity), *zip(named)]):
        sums = _sums(test, decision, policy, by)
        metrics = pd.DataFrame({name: _rate(sums, name) for name in _RATES})
        metrics["precision"] = sums["recall", "hits"] / sums["alert_rate", "hits"]
        metrics["cost_per_row"] = sums["all", "cost"] / sums["alert_rate", "weight"]
        shares = sums["alert_rate", "weight"] / sums["alert_rate", "weight"].sum()
        rows = sums["all", "rows"].nlargest(_MOST_KEPT).sort_index()
        for value, count in rows.items():
            found = metrics.loc[str(value)].to_dict()
            share = shares[str(value)]
            yield Group(column=", ".join(by), value=value, rows=count, metrics=found, share=share)


def describe_parity(test: Sample, decision: Decision, policy: Policy) -> Iterator[Disparity]:
    for limit in policy.gate.parity:
        rates = _rate(_sums(test, decision, policy, limit.by), limit.metric)
        yield Disparity(
            column=", ".join(limit.by),
            metric=limit.metric,
            ratio=_ratio(rates),
            max_ratio=limit.max_ratio,
        )


def check_parity(test: Sample, decision: Decision, policy: Policy, limit: Parity) -> LimitCheck:
    """Fail if one group's rate is proven to be over `max_ratio` times another's."""
    sums, by = _sums(test, decision, policy, limit.by), joined(limit.by)
    if not 2 <= len(sums) <= MOST_PARITY_GROUPS:
        raise InputError(
            f"gate.parity compares from 2 to {MOST_PARITY_GROUPS} groups, and the test rows have "
            f"{len(sums):,} by {by}. Check the column, or merge its values."
        )
    what, most = _RATES[limit.metric], number(limit.max_ratio)
    rates = _rate(sums, limit.metric).dropna()
    if len(rates) < 2:
        message = f"The {what} is known for fewer than two groups by {by}. Add test rows."
        return LimitCheck(Check(name="parity", outcome="inconclusive", message=message))
    confidence = 1 - (1 - policy.gate.confidence) / len(sums)
    size = _effective_size(sums.loc[rates.index], limit.metric, policy, confidence)
    bounds = proportion(rates * size, size, confidence)
    lower, upper = np.where(size > 0, bounds.lower, 0), np.where(size > 0, bounds.upper, 1)
    is_proven = lower.max() > limit.max_ratio * upper.min()
    high, low = (lower.argmax(), upper.argmin()) if is_proven else (rates.argmax(), rates.argmin())
    names = rates.index.to_numpy()
    seen = (
        f'By {by}, the {what} is {percent(rates.iloc[high])} for "{names[high]}" and '
        f'{percent(rates.iloc[low])} for "{names[low]}".'
    )
    if is_proven:
        message = f"{seen} That breaks the limit of {most} times by more than chance explains."
        return LimitCheck(Check(name="parity", outcome="fail", message=message))
    is_seen = bool(rates.max() > limit.max_ratio * rates.min())
    message = f"{seen} That is within the limit of {most} times, which does not make it fair."
    if is_seen:
        message = f"{seen} That is over the limit of {most} times, though chance could explain it."
    small = sums.index.difference(rates.index[size >= _LEAST_SIZE])
    if len(small):
        message += f" There are too few rows to tell for {listed(list(small))}."
    check = Check(name="parity", outcome="pass", message=message)
    return LimitCheck(check, doubtful=is_seen or bool(len(small)))


def _rate(sums: pd.DataFrame, name: str) -> "pd.Series[float]":
    return sums[name, "hits"] / sums[name, "weight"]


def _ratio(rates: "pd.Series[float]") -> float | None:
    return float(rates.max() / rates.min()) if rates.min() > 0 else None


def _effective_size(sums: pd.DataFrame, name: str, policy: Policy, confidence: float) -> Floats:
    """How many independent rows would measure each group's rate as well as its own rows do."""
    rate, own = _rate(sums, name), sums[name]
    size = own["weight"] ** 2 / own["squares"]
    if policy.columns.entity:
        entities = own["weight"] ** 2 / own["weight by weight"]
        spread = own["hits by hits"] - 2 * rate * own["hits by weight"]
        spread = (spread + rate**2 * own["weight by weight"]).clip(lower=0)
        implied = (rate * (1 - rate) * own["weight"] ** 2 / spread).fillna(entities)
        allowance = (ndtri(confidence) / stdtrit((entities - 1).to_numpy(), confidence)) ** 2
        size = np.minimum(size, implied * np.nan_to_num(allowance))
    return np.nan_to_num(np.asarray(size, dtype=np.float64))


def _sums(test: Sample, decision: Decision, policy: Policy, by: Sequence[str]) -> pd.DataFrame:
    """A row of sums for each group. Its columns are keyed by a rate, and what is summed for it."""
    of_class = 1.0, 1.0
    if policy.positive_rate is not None:
        curve = test.curve()
        of_class = class_weights(curve.negatives.total, curve.positives.total, policy.positive_rate)
    parts = test.map(
        partial(_sums_of_rows, decision=decision, policy=policy, by=by, scale=of_class)
    )
    return reduce(lambda one, other: one.add(other, fill_value=0), parts).sort_index()


def _sums_of_rows(
    rows: Rows, decision: Decision, policy: Policy, by: Sequence[str], scale: tuple[float, float]
) -> pd.DataFrame:
    groups = reduce(_crossed, (rows.groups[name] for name in by))
    alarms, deployed = reached(rows, decision), np.where(rows.label, scale[1], scale[0])
    costs = RowCosts.of(policy.cell_costs, rows.numbers)
    cost = np.where(rows.label, costs.true_positive, costs.true_negative)
    cost = rows.weighted(cost + costs.of_error(rows.label) * (alarms != rows.label))
    cost = deployed * (cost + escalation_costs(rows, decision, policy))
    add = partial(np.bincount, minlength=len(groups.names))
    sums = {("all", "rows"): add(groups.codes), ("all", "cost"): add(groups.codes, cost)}
    if (entity := rows.entity if policy.gate.parity else None) is not None:
        pairs = groups.codes.astype(np.int64) * len(entity.names) + entity.codes
        _, first, units = np.unique(pairs, return_index=True, return_inverse=True)
    for name, counts in zip(
        _RATES, (np.ones(len(rows), bool), ~rows.label, rows.label), strict=True
    ):
        weight = rows.weights * deployed * counts
        terms = {"hits": weight * alarms, "weight": weight, "squares": weight**2}
        sums |= {(name, key): add(groups.codes, term) for key, term in terms.items()}
        if entity is not None:  # all the rows of one entity are in this partition
            each = {key: np.bincount(units, terms[key]) for key in ("hits", "weight")}
            for a, b in (("hits", "hits"), ("hits", "weight"), ("weight", "weight")):
                sums[name, f"{a} by {b}"] = add(groups.codes[first], each[a] * each[b])
    frame = pd.DataFrame(sums, index=groups.names.astype(object))
    return frame[frame["all", "rows"] > 0]


def _crossed(one: Groups, other: Groups) -> Groups:
    """The groups by both columns, under names such as `female, north`."""
    count = len(other.names)
    pairs, codes = np.unique(one.codes.astype(np.int64) * count + other.codes, return_inverse=True)
    last = [f'"{name}"' if "," in name else name for name in other.names[pairs % count]]
    names = map(", ".join, zip(one.names[pairs // count], last, strict=True))
    return Groups(codes, pd.Index(list(names)))
