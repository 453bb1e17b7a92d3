"""The section of a policy on how labels come about."""

from opmetrics.policy.quantities import Span
from opmetrics.policy.section import Name, Section


class Labelling(Section):
    """How rows come to [have a label](labels.md)."""

    probability: Name | None = None
    """A column, in `labels` or the predictions: the chance that the row was picked for a label."""
    mature_after: Span | None = None
    """Younger rows have no final label yet, and are left out. Needs dates in `columns.time`."""
