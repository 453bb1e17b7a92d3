"""What `init` asks about a classifier."""

from collections.abc import Mapping
from typing import Any

from opmetrics.kinds.alarms.drafting import meaning_of_classes, threshold_keys
from opmetrics.kinds.drafting import Draft
from opmetrics.policy.draft import Example


class ClassificationDraft(Draft):
    costs = {"false_positive": "one false alarm", "false_negative": "one miss"}
    own_flags = ("positive_label", "by")

    def meaning(self, columns: Mapping[str, str]) -> dict[str, Any]:
        return meaning_of_classes(self, columns)

    def operation(self, columns: Mapping[str, str]) -> dict[str, Any]:
        return {
            "base_rate": Example("1%"),
            "volume": Example("10000 per week"),
            "threshold": threshold_keys(self),
        }
