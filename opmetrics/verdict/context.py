"""What the registry adds to an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from opmetrics.decision.decision import Decision
from opmetrics.policy import Policy
from opmetrics.results.result import ScoreSample
from opmetrics.verdict.safeguards.codes import Observation


@dataclass(frozen=True)
class RegistryContext:
    """The versions, the live decision and the history. The defaults mean that there is none."""

    versions: Mapping[str, int] = field(default_factory=dict)
    """The version of each model in the dataset."""
    live: Decision | None = None
    """The champion's decision, exactly as production applies it."""
    live_version: int | None = None
    """The version that production runs, with a recorded decision or without."""
    is_first: bool = False
    """Whether there is no champion, so that the challenger must beat having no model."""
    batch: str | None = None
    recorded: Sequence[ScoreSample] = ()
    """What recent records know of the versions' tables, newest first."""
    previous: Policy | None = None
    """The policy with the inputs that a person last confirmed.

    It is None for a first model, and where those inputs do not fit the rest of today's policy.
    """
    unattended: bool = False
    """Whether the inputs may have changed without a person there to see the outcome."""
    observed: Sequence[Observation] = ()
    """What the watch has already seen."""
    later_look: bool = False
    """Whether a schedule is judging again a version that was inconclusive before."""

    def was_graded(self, model: str) -> bool:
        """Whether the newest record of a model's version shows that its scores were graded."""
        own = (each for each in self.recorded if each.version == self.versions.get(model))
        return next((each.form == "graded" for each in own), False)
