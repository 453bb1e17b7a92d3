"""Recording a champion that is already live."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.lookup import kind_of
from opmetrics.operations.loading import load_versions
from opmetrics.policy import Policy
from opmetrics.registry import runs
from opmetrics.registry.derivation import Derivation
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.live import Live, State, until_committed
from opmetrics.registry.records import Record
from opmetrics.registry.storage.ancestry import LAST_DECISION
from opmetrics.registry.tables import recorded_scores, shares_one_table
from opmetrics.registry.versions import in_production, needs_stand_in, register_stand_ins
from opmetrics.results.phrases import threshold_text
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.storage.locator import Locator, has_table_per_version
from opmetrics.verdict.assessment import fit_decision
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards.identity import ScoreSample, sample_scores
from opmetrics.verdict.safeguards.review import findings, review_tables


def adopt(policy: Policy, threshold: float | None = None, version: int | None = None) -> Record:
    """Record the aliased version with a hand-set threshold, its last decision, or a derived one.

    `version` is for a live model that has no alias yet, and is not alone in the Production stage.
    Adopting again with the same decision adds no record.
    """
    live = Live.of(policy)
    return until_committed(lambda: _attempt(live, policy, threshold, version))


def _attempt(live: Live, policy: Policy, threshold: float | None, version: int | None) -> Record:
    state, _ = live.settle()
    version = _live_version(live, state, version)
    unregistered = needs_stand_in(live, version)
    if measured := state.record.inputs.measured_for(policy) if state.record else None:
        policy = policy.changed(base_rate=measured.base_rate)
    adopter = _Adopter(policy, version, recorded_scores(live, state))
    inputs = Inputs.of(policy, measured)
    if threshold is not None:
        decision, scores = adopter.by_hand(threshold)
        how = f"the hand-set threshold {threshold:g}"
        if state.record is not None:
            decision = Derivation.of(live, state.record).carried_over(decision)
    elif (last := state.record) is not None and last.decision.kind == policy.kind:
        decision, scores, inputs, how = last.decision, last.scores, last.inputs, LAST_DECISION
    else:
        (decision, scores), how = adopter.derived(), "the decision that the policy gives"
    decision = decision.model_copy(update={"model": live.model, "version": version})
    if not state.moved_by_hand and state.record is not None and state.record.decision == decision:
        return state.record

    if unregistered:
        register_stand_ins(live, version)
    record = Record(
        id=runs.start_run(live.connection, live.model, f"v{version} adopt (pending)", {}).id,
        parent=state.head,
        action="adopted",
        model=live.model,
        alias=live.alias,
        version=version,
        decision=decision,
        reason=_reason(state, how),
        inputs=inputs,
        scores=scores,
    )
    return live.commit(record, state)


def _reason(state: State, how: str) -> str:
    if state.moved_by_hand or state.record is None:
        return f"Adopted as it was live, with {how}."
    return f"Adopted {how}, in place of the recorded {threshold_text(state.record.decision)}."


def _live_version(live: Live, state: State, asked: int | None) -> int:
    if state.version is None and asked is not None:
        return asked
    if state.version is None and state.head is not None:  # a stage may be years out of date by now
        raise InputError(f"{live} was removed by hand. Say which version is live with --version.")
    if state.version is None:
        return _in_production_stage(live)
    if asked not in (None, state.version):
        raise InputError(
            f"{live} points to v{state.version}, and adopt records only what is live. "
            f"Use `opmetrics gate --version {asked}` to replace it."
        )
    return state.version


def _in_production_stage(live: Live) -> int:
    if len(staged := in_production(live)) == 1:
        return staged[0]
    found = ", ".join(f"v{each}" for each in staged) or "no version"
    other_fix = "" if staged else ", or promote a first model with `opmetrics gate`"
    raise InputError(
        f"MLflow at {live.connection.registry.name} has no {live}, and has {found} in the "
        f"Production stage. Say which version is live with --version{other_fix}."
    )


Adopted = tuple[Decision, tuple[ScoreSample, ...]]
"""A decision, and a sample of its version's table if that was read."""


@dataclass(frozen=True)
class _Adopter:
    policy: Policy
    version: int
    recorded: Sequence[ScoreSample]

    def by_hand(self, threshold: float) -> Adopted:
        if self.policy.events.persistence == "auto":
            raise InputError(
                "events.persistence is auto. To adopt, state the live rule, such as 1/1."
            )
        policy = self.policy.changed(
            threshold={"value": threshold}, calibration="none", calibrated_at=None
        )
        return replace(self, policy=policy).derived()

    def derived(self) -> Adopted:
        """The policy's decision. If it is fitted on the table, the safeguards must pass that."""
        policy = self.policy
        if (fixed := kind_of(policy).fixed_decision()) is not None:
            # What is live can be recorded before its predictions exist, and then has no sample.
            with suppress(InputError):
                if not policy.features and has_table_per_version(policy):
                    return fixed, self._sample(*self._load())
            return fixed, ()
        if policy.fits_anything and shares_one_table(policy):
            raise InputError(
                f"{policy.name}: predictions has no {{version}}, so its scores may be a "
                "challenger's. Pass the live --threshold."
            )
        data, batch = self._load()
        fitted = fit_decision(kind_of(policy, data), data, CHALLENGER)
        problems = [fitted.unmet] if fitted.unmet else []
        if policy.fits_anything:
            context = RegistryContext(
                {CHALLENGER: self.version}, batch=batch, recorded=self.recorded
            )
            seen = review_tables(kind_of(policy, data), data, fitted.decision, context)
            problems += [finding.message for finding in findings(seen, policy) if finding.holds]
        if problems:
            raise InputError(
                *(f"{policy.name}: {p} Or pass the live --threshold." for p in problems)
            )
        return fitted.decision, () if shares_one_table(policy) else self._sample(data, batch)

    def _load(self) -> tuple[Dataset, str | None]:
        # A model that is already live is recorded even if its training ids are no longer at hand.
        leakage = self.policy.to_dict().get("leakage", {}) | {"training": None}
        policy = self.policy.changed(leakage=leakage)
        batch = Locator(policy).choose_batch(self.version, None)
        return load_versions(policy, {CHALLENGER: self.version}, batch, None), batch

    def _sample(self, data: Dataset, batch: str | None) -> tuple[ScoreSample, ...]:
        return sample_scores(kind_of(self.policy, data), data, {CHALLENGER: self.version}, batch)
