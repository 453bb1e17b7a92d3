"""What `init` asks about a regression."""

from collections.abc import Mapping
from typing import Any

from opmetrics.kinds.drafting import Draft
from opmetrics.policy.draft import Example


class RegressionDraft(Draft):
    costs = {"under": "one prediction that is too low", "over": "one that is too high"}
    own_flags = ("tolerance",)

    def meaning(self, columns: Mapping[str, str]) -> dict[str, Any]:
        prices = (self.given[key] or "" for key in self.costs)
        if not self.given["tolerance"] and any(price.lower().endswith("unit") for price in prices):
            return {"tolerance": Example("0")}
        question = "How far may a prediction be off (a number or a percentage)?"
        return {"tolerance": self.answer("tolerance", question)}

    def operation(self, columns: Mapping[str, str]) -> dict[str, Any]:
        return {"volume": Example("10000 per week")}
