"""Recording a champion that is already live."""

from contextlib import ExitStack, suppress

from opmetrics.decision.decision import Decision, is_graded
from opmetrics.errors import InputError
from opmetrics.kinds.lookup import kind_of
from opmetrics.names import CHALLENGER
from opmetrics.operations.announcements import announce
from opmetrics.operations.current import Current, attempted
from opmetrics.operations.loading import load_versions
from opmetrics.operations.proposals import Proposal, publish
from opmetrics.policy import Policy, PolicyLike, as_policy
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.known_tables import recorded_scores, shares_one_table
from opmetrics.registry.live import Live
from opmetrics.registry.live_reader import State
from opmetrics.registry.records import Record
from opmetrics.registry.versions import (
    in_production,
    needs_stand_in,
    register_stand_ins,
    require_version_number,
)
from opmetrics.results.phrases import threshold_text
from opmetrics.results.result import ScoreSample
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.storage.locator import Locator, has_table_per_version
from opmetrics.verdict.assessment import fit_decision
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards.identity import sample_scores
from opmetrics.verdict.safeguards.review import findings, review_tables


def adopt(policy: PolicyLike, threshold: float | None = None, version: int | None = None) -> Record:
    """Record a champion that is already live, as it is, so that the gate can judge against it.

    Use it to start with a model that is in production, after an alias was moved by hand, and when
    the live record is lost. Adopting the same decision again adds no entry.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`. With `costs_variable`, the costs are read from Prefect.
        threshold: The raw-score threshold that production applies. Without it, the version keeps
            its last decision, or if it has none, gets the one that the policy gives.
        version: The live version, if it has no alias yet. It is then given the alias. Default:
            the one version that is in the Production stage, unless the alias has a history.

    Returns:
        The entry that is now live, as in `history`.

    Raises:
        InputError: The policy or the version's table is wrong, nothing says which version is live,
            or `version` is not the one that has the alias.
        ServiceError: MLflow, Prefect or a store failed.

    Example:
        >>> entry = adopt("policy.yaml", threshold=0.37, version=6)
        >>> entry.action, entry.version, entry.decision.threshold
        ('adopted', 6, 0.37)
    """
    require_version_number(version)
    policy = as_policy(policy)
    with ExitStack() as stack:
        if policy.costs_variable is not None:
            from opmetrics.clients.prefect_server import patient_start

            stack.enter_context(patient_start())
        return attempted(policy, lambda current: _adopt(current, threshold, version))


def _adopt(current: Current, threshold: float | None, version: int | None) -> Record:
    live, state, policy, last = current.live, current.state, current.policy, current.state.record
    version = _live_version(live, state, version)
    unregistered = needs_stand_in(live, version)
    inputs, data = None, None
    if threshold is not None:
        decision, scores, _ = _derive(current, _with_threshold(policy, threshold), version)
        how = f"the hand-set threshold {threshold:g}"
        if last is not None:
            known = {"features": last.decision.features, "scoring": last.decision.scoring}
            graded = decision.graded or is_graded(last.decision)
            decision = decision.model_copy(update=known | {"graded": graded})
    elif last is not None and last.decision.kind == policy.kind:
        decision, scores, inputs, how = last.decision, last.scores, last.inputs, "its last decision"
    else:
        decision, scores, data = _derive(current, policy, version)
        how = "the decision that the policy gives"
    decision = decision.model_copy(update={"model": live.model, "version": version})
    if not state.moved_by_hand and last is not None and last.decision == decision:
        return last

    if policy.gate.approval == "required":
        _require_live_already(live, state, decision)
    if inputs is None:
        inputs = Inputs.of(policy, current.in_force.measured, current.method_of(version, data))
    if unregistered:
        register_stand_ins(live, version)
    proposal = Proposal(
        action="adopted",
        parent=state.head,
        version=version,
        decision=decision,
        reason=_reason(state, how),
        inputs=inputs,
        scores=scores,
    )
    record = publish(current, proposal)
    announce(record)
    return record


def _require_live_already(live: Live, state: State, decision: Decision) -> None:
    """Where changes need approval, refuse an adoption that would be one."""
    if state.version is None and decision.version not in in_production(live):
        raise InputError(
            f"Changes to {live} need approval, and nothing shows that v{decision.version} is live. "
            "Propose it with `opmetrics gate`, or first give it the alias in MLflow."
        )
    if state.record is not None and state.record.decision != decision:
        raise InputError(
            f"Changes to {live} need approval, and that is not its live threshold. Set "
            "threshold.value in the policy, and propose it with `opmetrics rethreshold`."
        )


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


def _with_threshold(policy: Policy, threshold: float) -> Policy:
    if policy.events.persistence == "auto":
        raise InputError("events.persistence is auto. To adopt, state the live rule, such as 1/1.")
    return policy.changed(threshold={"value": threshold}, calibration="none", calibrated_at=None)


def _derive(
    current: Current, policy: Policy, version: int
) -> tuple[Decision, tuple[ScoreSample, ...], Dataset | None]:
    """The policy's decision for a version, a sample of its table, and any rows it was fitted on.

    If the decision is fitted on the table, the table must pass the safeguards.
    """
    versions = {CHALLENGER: version}

    def load() -> tuple[Dataset, str | None]:
        # A model that is already live is recorded even if its training ids are no longer at hand.
        lenient = policy.changed(leakage=policy.to_dict().get("leakage", {}) | {"training": None})
        batch = Locator(lenient).choose_batch(version, None)
        return load_versions(lenient, versions, batch, None), batch

    if (fixed := kind_of(policy).fixed_decision()) is not None:
        # What is live can be recorded before its predictions exist, and then has no sample.
        with suppress(InputError):
            if not policy.features and has_table_per_version(policy):
                data, batch = load()
                return fixed, sample_scores(kind_of(policy, data), data, versions, batch), None
        return fixed, (), None
    if policy.fits_anything and shares_one_table(policy):
        raise InputError(
            f"{policy.name}: predictions has no {{version}}, so its scores may be a "
            "challenger's. Pass the live --threshold."
        )
    data, batch = load()
    kind = kind_of(policy, data)
    fitted = fit_decision(kind, data, CHALLENGER)
    problems = [fitted.unmet] if fitted.unmet else []
    if policy.fits_anything:
        recorded = recorded_scores(current.live, current.state)
        context = RegistryContext(versions, live_version=version, batch=batch, recorded=recorded)
        seen = review_tables(kind, data, fitted.decision, context)
        problems += [finding.message for finding in findings(seen, policy) if finding.holds]
    if problems:
        raise InputError(*(f"{policy.name}: {p} Or pass the live --threshold." for p in problems))
    scores = () if shares_one_table(policy) else sample_scores(kind, data, versions, batch)
    return fitted.decision, scores, data
