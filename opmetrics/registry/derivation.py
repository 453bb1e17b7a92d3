"""How a version was scored when its decision was derived, which is how it must be scored again."""

from dataclasses import dataclass
from typing import Any, Self

from opmetrics.clients.mlflow_search import find_version
from opmetrics.decision.decision import Decision, is_graded
from opmetrics.registry.live import Live
from opmetrics.registry.records import Record
from opmetrics.registry.storage.ancestry import features_of, origin_of, was_scored_without_record
from opmetrics.registry.storage.entry import DerivedIn


@dataclass(frozen=True)
class Derivation:
    """A decision, and the record in which it was derived."""

    live: Live
    decision: Decision
    origin: DerivedIn

    @classmethod
    def of(cls, live: Live, record: Record) -> Self:
        return cls(live, record.decision, origin_of(live.reader, live.entry(record)))

    @classmethod
    def of_version(cls, live: Live, version: int) -> Self | None:
        """That of a version's last decision under the alias, or None if it was never live."""
        found = find_version(live.connection, live.model, version)
        record = None if found is None else live.record_of(found)
        return None if record is None else cls.of(live, record)

    @property
    def settings(self) -> dict[str, Any]:
        return self.origin.inputs.settings

    @property
    def read_predictions_as_logits(self) -> bool:
        """Whether the gate took a booster's `predict` for logits, as release 0.1 did."""
        is_old = was_scored_without_record(self.origin, self.decision)
        return is_old and self.decision.score_type == "logit"

    def features(self) -> tuple[str, ...] | None:
        """The columns that the gate gave a model that names none. None if it never scored it."""
        return features_of(self.live.reader, self.origin, self.decision)

    def carried_over(self, decision: Decision) -> Decision:
        """A hand-set decision for the same version, with what is known of the version's scores."""
        features = decision.features or self.features()
        graded = decision.graded or is_graded(self.decision)
        return decision.model_copy(update={"features": features, "graded": graded})
