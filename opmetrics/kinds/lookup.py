"""The kinds of problem, by the name that a policy gives them."""

from opmetrics.kinds.actions.kind import Actions
from opmetrics.kinds.base import Kind
from opmetrics.kinds.classification.kind import Classification
from opmetrics.kinds.events.kind import Events
from opmetrics.kinds.regression.kind import Regression
from opmetrics.policy import Policy
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.layout import Layout

KINDS: dict[str, type[Kind]] = {
    "classification": Classification,
    "events": Events,
    "regression": Regression,
    "actions": Actions,
}


def kind_of(policy: Policy, data: Dataset | None = None) -> Kind:
    return KINDS[policy.kind](policy, None if data is None else data.statistics)


def layout_of(policy: Policy) -> Layout:
    return KINDS[policy.kind].layout(policy)
