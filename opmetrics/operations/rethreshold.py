"""The re-threshold: the champion's decision follows its inputs, without retraining."""

from dataclasses import replace

from opmetrics.errors import InputError
from opmetrics.kinds.core import FittedDecision
from opmetrics.kinds.lookup import KINDS, kind_of
from opmetrics.names import CHALLENGER, LIVE
from opmetrics.operations.announcements import Skipped, announce
from opmetrics.operations.current import Current, attempted
from opmetrics.operations.evaluate import derive_decision
from opmetrics.operations.proposals import Proposal, Request, carry_out, standing_proposal
from opmetrics.operations.steps import reading_step
from opmetrics.policy import Policy, PolicyLike
from opmetrics.registry import runs
from opmetrics.registry.records import Record
from opmetrics.results.result import Result
from opmetrics.tables.dataset import Dataset
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.rethreshold import assess_rethreshold
from opmetrics.verdict.safeguards.codes import UNATTENDED_ONLY, Observation
from opmetrics.verdict.safeguards.identity import sample_scores


def rethreshold(
    policy: PolicyLike,
    *,
    dry_run: bool = False,
    force: bool = False,
    scheduled: bool = False,
    base_rate: float | None = None,
    override: str | None = None,
    by: str | None = None,
) -> Result | None:
    """Derive the champion's threshold again if costs, base rate, volume or limits have changed.

    A refusal is returned, and not raised. A new threshold that a safeguard stops is only proposed:
    the verdict is `inconclusive`, and the result's reason names the command that applies it.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`.
        dry_run: Log the new decision beside the old, but change nothing.
        force: Derive it even if nothing has changed, such as on a newer batch.
        scheduled: For unattended runs: repeat no refusal, keep an adopted threshold until an
            input changes, only propose what a person should see first, and return None where there
            is nothing to do.
        base_rate: A rate to put in force as if the watch had measured it, such as one it proposed.
        override: A reason to publish whatever the verdict. The history keeps it.
        by: Who asks, for the history. Default: the account that runs this.

    Returns:
        The result, with the new decision as `challenger` and the old as `champion`. If no input
        has changed, it describes the live decision alone, or is None on a scheduled run.

    Raises:
        InputError: The policy or a table is wrong, or an unscheduled run finds no champion.
        ServiceError: MLflow or a store failed.

    Example:
        When a miss costs twice as much, the threshold falls.

        >>> import opmetrics
        >>> before = opmetrics.gate("policy.yaml", version=7).challenger.threshold
        >>> policy = opmetrics.Policy.load("policy.yaml").to_dict()
        >>> result = rethreshold(policy | {"costs": {"false_positive": 50, "false_negative": 900}})
        >>> result.action, result.challenger.threshold < before
        ('rethresholded', True)
    """
    scheduled = scheduled and override is None  # only a person overrides
    request = Request(dry_run, override, by, scheduled)

    def attempt(current: Current) -> Result | None:
        live, record = current.live, current.state.record
        live.require_recorded(current.state)
        if record is None:
            if scheduled:
                return None
            raise InputError(
                f"MLflow at {live.connection.name} has no {live}. Promote a first model with "
                "`opmetrics gate`, or record a live one with `opmetrics adopt`."
            )
        if base_rate is not None:
            current.in_force = current.in_force.with_measured(base_rate)
        cause = what_changed(current)
        if force:
            cause = cause or "A re-threshold was forced."
        elif not scheduled and _is_hand_set(record, current.policy):
            cause = cause or "The live threshold was set by hand."
        if cause:
            return change_threshold(current, *current.load_champion(), cause, request)
        return None if scheduled else current.describe("No input has changed.")

    result = attempted(policy, attempt, dry_run=dry_run)
    announce(result)
    return result


def what_changed(current: Current) -> str | None:
    """A sentence on the inputs that differ from those of the live record."""
    record, policy = current.state.record, current.policy
    assert record is not None
    if record.decision.kind == policy.kind and KINDS[policy.kind].predicts_numbers:
        return None
    changes = record.inputs.changes(policy)
    return f"Changed: {'; '.join(changes)}." if changes else None


def change_threshold(
    current: Current, data: Dataset, context: RegistryContext, cause: str, request: Request
) -> Result | None:
    """Judge a new decision for the champion, and act on the verdict.

    Returns None where a schedule would only repeat a refusal.
    """
    live, inputs = current.live, current.inputs_hash(context.versions[CHALLENGER], data)
    if request.scheduled and runs.already_refused(live.connection, live.model, inputs):
        return None
    standing = standing_proposal(current, "threshold") if request.scheduled else None
    if standing is not None and standing.inputs.measured == current.in_force.measured:
        announce(Skipped("The new threshold has been proposed already."))
        return None
    context = replace(context, unattended=request.scheduled)
    result = judge_new_decision(current, data, context, cause)
    if result.verdict == "inconclusive" and request.override is None:
        result = with_command_to_apply(result, current)
    scores = sample_scores(kind_of(current.policy, data), data, context.versions, context.batch)
    proposal = Proposal.of(current, result, data, scores, unattended=request.scheduled)
    return carry_out(current, proposal, request, {runs.INPUTS_TAG: inputs})


def judge_new_decision(
    current: Current, data: Dataset, context: RegistryContext, cause: str
) -> Result:
    if LIVE in data.provenance:
        rescaled = (
            "The new threshold is for the scores that the gate now gives this version, which "
            "differ from those of the live threshold."
        )
        cause = f"{cause} {rescaled}"
        if context.unattended:  # a service that computes its own scores must change with it
            context = replace(
                context,
                observed=(*context.observed, Observation("large_change", rescaled, holds=True)),
            )
    fitted = derive_decision(current.policy, data, CHALLENGER)
    return current.noted(judge_threshold(current.policy, data, fitted, context, cause))


@reading_step
def judge_threshold(
    policy: Policy, data: Dataset, fitted: FittedDecision, context: RegistryContext, cause: str
) -> Result:
    return assess_rethreshold(kind_of(policy, data), data, fitted, context, cause)


def with_command_to_apply(result: Result, current: Current) -> Result:
    """The result, with the command by which a person would publish its new decision."""
    assert current.state.record is not None
    options, measured = [], current.in_force.measured
    if measured is not None and measured != current.state.record.inputs.measured:
        options += ["--base-rate", repr(measured.base_rate)]
    if what_changed(current) is None:
        options.append("--force")
    if any(each.holds and each.code not in UNATTENDED_ONLY for each in result.findings):
        options += ["--override", "REASON"]
    command = current.command("rethreshold", *options)
    how = f"The live threshold stays. To apply the new one, run `{command}`."
    return result.model_copy(update={"reason": f"{result.reason} {how}"})


def _is_hand_set(record: Record, policy: Policy) -> bool:
    adopted = record.action == "adopted" and record.decision.rule == "fixed"
    return adopted and record.decision.threshold != policy.threshold.value
