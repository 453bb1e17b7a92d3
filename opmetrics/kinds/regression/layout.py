"""The tables of a regression, whose truth and predictions are numbers."""

from opmetrics.tables.columns import Column, Role
from opmetrics.tables.layout import Layout, named_columns


class RegressionLayout(Layout):
    def roles(self) -> dict[str, Role]:
        return super().roles() | dict.fromkeys(("label", "score", "champion_score"), "number")

    def own_columns(self) -> list[Column]:
        policy = self.policy
        columns = named_columns(policy.costs, "costs", "amount")
        columns += named_columns(policy.tolerance, "tolerance", "amount")
        if region := policy.regions.column:
            role: Role = "number" if policy.regions.edges else "group"
            columns.append(Column(f"{role}:{region}", region, role, "regions.column"))
        return columns
