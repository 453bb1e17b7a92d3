"""Deriving, judging and publishing a new threshold, for the re-threshold and the watch."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from opmetrics.flows.judging import inputs_hash, stamped
from opmetrics.kinds.lookup import KINDS, kind_of
from opmetrics.operations.inputs import InForce
from opmetrics.registry import runs
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.live import Live, State
from opmetrics.results.result import Result
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tasks import derive_decision, registry
from opmetrics.tasks.stages import judge_threshold
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards.codes import UNATTENDED_ONLY, Observation
from opmetrics.verdict.safeguards.identity import sample_scores


def what_changed(state: State, in_force: InForce) -> str | None:
    """A sentence on the inputs that differ from those of the live record."""
    assert state.record is not None
    kind = in_force.policy.kind
    if state.record.decision.kind == kind and not KINDS[kind].fits_decisions:
        return None
    changes = state.record.inputs.changes(in_force.policy)
    return f"Changed: {'; '.join(changes)}." if changes else None


@dataclass(frozen=True)
class ThresholdChange:
    """Its methods take what `load_champion` gives."""

    path: Path
    live: Live
    state: State
    in_force: InForce
    cause: str
    dry_run: bool
    unattended: bool
    observed: tuple[Observation, ...] = ()
    """What the watch's own safeguards saw."""

    def make(
        self, data: Dataset, context: RegistryContext, override: str | None = None
    ) -> Result | None:
        """Log the new decision, and publish it if it passes. None if that repeats a refusal."""
        live, state, policy = self.live, self.state, self.in_force.policy
        assert state.version is not None
        seen = inputs_hash(policy, state.version, state, data)
        if self.unattended and runs.already_refused(live.connection, live.model, seen):
            return None
        result = self._judge(data, context)
        if result.verdict == "inconclusive" and override is None:
            result = self._as_proposal(result)
        if self.dry_run:
            return registry.log_dry_run(live, policy, result)
        if result.verdict != "promote" and override is None:
            return registry.log_refusal(live, policy, result, {runs.INPUTS_TAG: seen})
        return registry.publish(
            live,
            state,
            registry.log_pending(live, policy, result),
            "rethresholded",
            result.reason,
            Inputs.of(policy, self.in_force.measured, result),
            sample_scores(kind_of(policy, data), data, context.versions, context.batch),
            override=None if result.verdict == "promote" else override,
            unattended=self.unattended,
        )

    def propose(self, data: Dataset, context: RegistryContext) -> Result:
        """Judge the new decision, and neither log nor publish it."""
        result = self._judge(data, context)
        return result if result.verdict == "block" else self._as_proposal(result)

    def _judge(self, data: Dataset, context: RegistryContext) -> Result:
        policy = self.in_force.policy
        context = replace(context, unattended=self.unattended, observed=self.observed)
        fitted = derive_decision(policy, data, CHALLENGER)
        return stamped(judge_threshold(policy, data, fitted, context, self.cause), self.in_force)

    def _as_proposal(self, result: Result) -> Result:
        """The result, with the command by which a person would apply it."""
        assert self.state.record is not None
        words = ["opmetrics", "rethreshold", str(self.path.absolute())]
        measured = self.in_force.measured
        if measured is not None and measured != self.state.record.inputs.measured:
            words += ["--base-rate", repr(measured.base_rate)]
        if what_changed(self.state, self.in_force) is None:
            words.append("--force")
        if any(each.holds and each.code not in UNATTENDED_ONLY for each in result.findings):
            words += ["--override", "REASON"]
        how = f"The live threshold stays. To apply the new one, run `{shlex.join(words)}`."
        return result.model_copy(update={"reason": f"{result.reason} {how}"})
