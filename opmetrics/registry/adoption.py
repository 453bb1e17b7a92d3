"""Recording a champion that is already live."""

from dataclasses import replace
from functools import partial

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.evaluation import fit_decision
from opmetrics.kinds.lookup import kind_of
from opmetrics.loading import Resolvers, Stages, load_versions
from opmetrics.policy import Policy
from opmetrics.registry import runs
from opmetrics.registry.derivation import LAST_DECISION, Derivation
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.live import Live, State, until_committed
from opmetrics.registry.records import Record
from opmetrics.registry.scoring import score_versions
from opmetrics.registry.versions import needs_stand_in, register_stand_ins, shares_one_table
from opmetrics.tables.dataset import CHALLENGER
from opmetrics.tables.io.locating import Locator


def adopt(
    policy: Policy, resolvers: Resolvers, threshold: float | None = None, version: int | None = None
) -> Record:
    """Record the aliased version with a hand-set threshold, its last decision, or a derived one.

    `version` is for a live model that has no alias yet. Adopting again with the same decision
    adds no record.
    """
    live = Live.of(policy)
    return until_committed(lambda: _attempt(live, policy, resolvers, threshold, version))


def _attempt(
    live: Live, policy: Policy, resolvers: Resolvers, threshold: float | None, version: int | None
) -> Record:
    state, _ = live.settle()
    version = _live_version(live, state, version)
    unregistered = needs_stand_in(live, version)
    if measured := state.record.inputs.measured_for(policy) if state.record else None:
        policy = policy.changed(base_rate=measured.base_rate)
    inputs = Inputs.of(policy, measured)
    if threshold is not None:
        if policy.events.persistence == "auto":
            raise InputError(
                "events.persistence is auto. To adopt, state the live rule, such as 1/1."
            )
        by_hand = policy.changed(
            threshold={"value": threshold}, calibration="none", calibrated_at=None
        )
        decision = _derived(by_hand, version, resolvers)
        if state.record is not None:
            decision = Derivation.of(live, state.record).carried_over(decision)
        how = f"the hand-set threshold {threshold:g}"
    elif state.record is not None:
        decision, inputs, how = state.record.decision, state.record.inputs, LAST_DECISION
    else:
        decision, how = _derived(policy, version, resolvers), "the decision that the policy gives"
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
        reason=f"Adopted as it was live, with {how}.",
        inputs=inputs,
    )
    live.commit(record, state)
    return record


def _live_version(live: Live, state: State, asked: int | None) -> int:
    if state.version is None:
        if asked is None:
            raise InputError(
                f"MLflow at {live.connection.name} has no {live}. Say which version is live with "
                "--version, or promote a first model with `opmetrics gate`."
            )
        return asked
    if asked not in (None, state.version):
        raise InputError(
            f"{live} points to v{state.version}, and adopt records only what is live. "
            f"Use `opmetrics gate --version {asked}` to replace it."
        )
    return state.version


def _derived(policy: Policy, version: int, resolvers: Resolvers) -> Decision:
    if (fixed := kind_of(policy).fixed_decision()) is not None:
        return fixed
    if policy.fits_anything and shares_one_table(policy):
        raise InputError(
            f"{policy.name}: predictions has no {{version}}, so its scores may be a challenger's. "
            "Pass the live --threshold."
        )
    # A model that is already live is recorded even if its training ids are no longer at hand.
    policy = policy.changed(leakage=policy.to_dict().get("leakage", {}) | {"training": None})
    stages = replace(Stages.plain(resolvers), score_features=partial(score_versions, resolvers))
    batch = Locator(policy, resolvers).choose_batch(version, None)
    data = load_versions(policy, {CHALLENGER: version}, batch, None, stages)
    fitted = fit_decision(policy, data, CHALLENGER)
    if fitted.unmet:
        raise InputError(f"{policy.name}: {fitted.unmet} Or pass the live --threshold.")
    return fitted.decision
