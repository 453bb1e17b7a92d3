"""The kind of problem that a policy names."""

from opmetrics.evaluation.classification.kind import Classification
from opmetrics.evaluation.events.kind import Events
from opmetrics.evaluation.kind import Kind
from opmetrics.evaluation.regression import Regression
from opmetrics.policy import Policy
from opmetrics.tables.dataset import Dataset


def kind_of(policy: Policy, data: Dataset | None) -> Kind:
    """Without data, the kind can only give its `fixed` decision."""
    if policy.kind == "events":
        return Events(policy, data.fleet if data else None)
    return Regression(policy) if policy.kind == "regression" else Classification(policy)
