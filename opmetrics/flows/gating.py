"""The gate: judge a version against what is live, and move the alias only if it earns it."""

from dataclasses import dataclass, field
from pathlib import Path

from prefect import flow

from opmetrics.errors import InputError, redact
from opmetrics.evaluation.assessment import Standing
from opmetrics.evaluation.kind import Derived
from opmetrics.evaluation.result import Result
from opmetrics.flows.ending import end
from opmetrics.flows.loading import load_dataset
from opmetrics.policy import Policy
from opmetrics.registry.live import Live, State, until_committed
from opmetrics.registry.records import Inputs, digest, public_policy
from opmetrics.registry.versions import needs_stand_in, register_stand_ins, require_plausible_first
from opmetrics.tables.dataset import BASELINE, CHALLENGER, CHAMPION
from opmetrics.tables.locating import choose_batch, templates
from opmetrics.tasks import derive_decision, judge_models, registry


@flow(name="opmetrics-gate", persist_result=False)
def gate(
    policy: str | Path,
    version: int,
    *,
    batch: str | None = None,
    override: str | None = None,
    dry_run: bool = False,
    first: bool = False,
) -> Result:
    """Judge a model version on cost, and promote it if it passes.

    A refusal ends the run as Blocked or Inconclusive, and raises `BlockedError` or
    `InconclusiveError` to the caller.

    Args:
        policy: The policy file.
        version: The challenger's version in MLflow.
        batch: The held-out rows to use. Default: the last that the version has.
        override: A reason to promote whatever the verdict. It is recorded with your name.
        dry_run: Log the verdict, but change nothing.
        first: Confirm that there is no champion yet, where that looks like a typo.
    """
    if override is not None and not override.strip():
        raise InputError("An override needs a reason, which is kept in the history. Give one.")
    if version < 1:
        raise InputError(f"{version} is not a version. MLflow numbers them from 1.")
    request = _Gate(Path(policy), version, batch, override and redact(override), dry_run, first)
    return end(until_committed(request.attempt))


@dataclass
class _Gate:
    path: Path
    version: int
    batch: str | None
    override: str | None
    dry_run: bool
    first: bool
    champions_met: set[int | None] = field(default_factory=set)

    def attempt(self) -> Result:
        """Judge against the champion of this moment, and act if it still is the champion."""
        policy = Policy.load(self.path)
        live = Live.of(policy)
        templates(policy)
        state = live.state() if self.dry_run else registry.resolve_alias(live)[0]
        self._require_known_champion(live, state, policy)
        unregistered = needs_stand_in(live, self.version)
        batch = choose_batch(policy, self.version, self.batch)
        if state.version == self.version:
            return self._already_live(live, policy, state, batch)

        result = self._judge(policy, state, batch).model_copy(update={"alias": live.alias})
        if unregistered:
            note = (
                f"MLflow had no {live.model} v{self.version}, so a stand-in with no model is used."
            )
            result = result.model_copy(update={"warnings": (*result.warnings, note)})
        if self.dry_run:
            return registry.log_dry_run(live, policy, result)
        if unregistered:
            register_stand_ins(live, self.version)
        inputs = Inputs.of(policy, None, result)
        if result.verdict != "promote" and self.override is None:
            seen = digest(public_policy(policy), self.version, state.head, inputs.to_dict())
            return registry.log_refusal(live, policy, result, seen, of_version=True)
        logged = registry.log_pending(live, policy, result)
        if result.verdict == "promote" or self.override is None:
            return registry.publish(live, state, logged, "promoted", result.reason, inputs)
        return registry.publish(live, state, logged, "overridden", self.override, inputs)

    def _require_known_champion(self, live: Live, state: State, policy: Policy) -> None:
        if not (self.first and state.version is None):
            live.require_ours(state)
            if state.version is None:
                require_plausible_first(live)
        self.champions_met.add(state.version)
        if policy.columns.champion_score and len(self.champions_met - {self.version}) > 1:
            raise InputError(
                f"{live} moved to v{state.version} during this gate, so the column "
                f'"{policy.columns.champion_score}" no longer holds the champion\'s scores. '
                "Score the new champion, and run the gate again."
            )

    def _judge(self, policy: Policy, state: State, batch: str | None) -> Result:
        versions = {CHALLENGER: self.version}
        if state.version is not None:
            versions[CHAMPION] = state.version
        if (baseline := policy.gate.baseline) is not None and baseline not in versions.values():
            versions[BASELINE] = baseline
        live = state.record.decision if state.record else None
        data = load_dataset(policy, versions, batch, live)
        decisions = {model: derive_decision(policy, data, model) for model in versions}
        return judge_models(policy, data, decisions, Standing(versions, live, live is None, batch))

    def _already_live(self, live: Live, policy: Policy, state: State, batch: str | None) -> Result:
        assert state.record is not None
        versions, decision = {CHALLENGER: self.version}, state.record.decision
        data = load_dataset(policy, versions, batch, decision)
        standing = Standing(versions, batch=batch)
        result = judge_models(policy, data, {CHALLENGER: Derived(decision)}, standing)
        reason = f"v{self.version} is already @{live.alias}. {result.reason}"
        return result.model_copy(update={"alias": live.alias, "reason": reason})
