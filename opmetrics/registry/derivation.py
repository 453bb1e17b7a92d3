"""How a version was scored when its decision was derived, which is how it must be scored again."""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

from opmetrics.decision.decision import Decision, is_graded
from opmetrics.errors import InputError
from opmetrics.registry.live import RECORD_TAG, Live
from opmetrics.registry.records import Record
from opmetrics.tables.dataset import CHALLENGER

LAST_DECISION = "its last decision"
"""In the reason of an adoption that copied an earlier record. Stored records have these words."""

# Release 0.1 stored these two facts only in its wording, which can no longer change.
_SCORED = " scored by v{version}"
_COLUMNS = r"/{version} does not name its inputs, .* in this order: (.*)\. Log it with a signature"


@dataclass(frozen=True)
class Derivation:
    """The record in which a decision was derived."""

    live: Live
    record: Record

    @classmethod
    def of(cls, live: Live, record: Record) -> Self:
        """Follow a record that copied its decision back to the one that derived it.

        A rollback's inputs are those of the day of the rollback, and an adoption may copy them.
        """
        while (earlier := _copied_from(live, record)) is not None:
            record = earlier
        return cls(live, record)

    @classmethod
    def of_version(cls, live: Live, version: int) -> Self | None:
        """That of a version's last decision under the alias, or None if it was never live."""
        found = live.connection.call(lambda c: c.get_model_version(live.model, str(version)))
        if (record_id := found.tags.get(RECORD_TAG + live.alias)) is None:
            return None
        try:
            record = live.record_of(version, record_id)
        except InputError:  # a version that was copied from another model has that model's tags
            return None
        return cls.of(live, record)

    @property
    def settings(self) -> dict[str, Any]:
        return self.record.inputs.settings

    @property
    def read_predictions_as_logits(self) -> bool:
        """Whether the gate took a booster's `predict` for logits, as release 0.1 did."""
        return self._scored_without_record and self.record.decision.score_type == "logit"

    def features(self) -> tuple[str, ...] | None:
        """The columns that the gate gave a model that names none. None if it never scored it."""
        if not self._scored_without_record:
            return self.record.decision.features
        result = json.loads(self.live.connection.read_text(self.record.id, "result.json"))
        listed = re.compile(_COLUMNS.format(version=self.record.version))
        found = next(filter(None, map(listed.search, result["warnings"])), None)
        return None if found is None else tuple(found[1].split(", "))

    def carried_over(self, decision: Decision) -> Decision:
        """A hand-set decision for the same version, with what is known of the version's scores."""
        known = self.record.decision
        features = decision.features or self.features()
        graded = decision.graded or is_graded(known)
        return decision.model_copy(update={"features": features, "graded": graded})

    @property
    def _scored_without_record(self) -> bool:
        table, scored = self.record.inputs.data.get(CHALLENGER), self.record.version
        was_scored = table is not None and _SCORED.format(version=scored) in table.source
        return was_scored and self.record.decision.features is None


def _copied_from(live: Live, record: Record) -> Record | None:
    if record.restores is not None:
        return live.record(record.restores)
    at = record.parent if record.action == "adopted" and LAST_DECISION in record.reason else None
    while at is not None:
        if (earlier := live.record(at)).version == record.version:
            return earlier
        at = earlier.parent
    return None
