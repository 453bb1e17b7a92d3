"""The gate: judge a version against what is live, and move the alias only if it earns it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from opmetrics.errors import InputError, NoLabelsYetError
from opmetrics.flows.defining import policy_flow
from opmetrics.flows.ending import begin, end, skip
from opmetrics.flows.judging import checked_override, context_of, inputs_hash, report_live, stamped
from opmetrics.flows.ways_out import with_ways_out
from opmetrics.kinds.lookup import kind_of
from opmetrics.operations.inputs import InForce, resolve_inputs
from opmetrics.operations.loading import load_versions
from opmetrics.policy import Policy
from opmetrics.registry import runs, versions
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.live import Live, State, until_committed
from opmetrics.registry.looks import MOST_LOOKS, Looks, Streak
from opmetrics.registry.tables import require_new_table
from opmetrics.results.phrases import counted
from opmetrics.results.result import Result
from opmetrics.tables.dataset import BASELINE, CHALLENGER, CHAMPION, Dataset
from opmetrics.tables.storage.locator import Locator
from opmetrics.tasks import derive_decision, judge_models, registry
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.evidence import has_enough_rows, require_every_class
from opmetrics.verdict.safeguards.identity import sample_scores


@policy_flow
def gate(
    policy: str | Path,
    version: int | None = None,
    *,
    batch: str | None = None,
    override: str | None = None,
    dry_run: bool = False,
    first: bool = False,
) -> Result | None:
    """Judge a model version on cost, and promote it if it passes.

    A refusal ends the run as Blocked or Inconclusive, and raises `BlockedError` or
    `InconclusiveError` to the caller.

    Args:
        policy: The path of the policy file. A `Policy` or a mapping is refused.
        version: The challenger. Leave it out on a schedule: the newest version above the champion
            is judged. A block is then final, an inconclusive version is judged again only on new
            rows, and a run with nothing to judge, or with no final labels yet, returns None.
        batch: The held-out rows to use. Default: the last that the version has.
        override: A reason to promote whatever the verdict. It is recorded with your name.
        dry_run: Log the verdict, but change nothing.
        first: Confirm that there is no champion yet, where that looks like a typo.

    Returns:
        The result, whose `action` says what was done. None if no version was given and there
        was nothing new to judge.

    Raises:
        BlockedError: The verdict is `block`, and there is no override. Also in a dry run.
        InconclusiveError: The verdict is `inconclusive`, likewise.
        InputError: The policy, a table or an argument is wrong.
        ServiceError: MLflow or a store failed.

    Example:
        >>> gate("policy.yaml", version=6).action
        'promoted'
        >>> result = gate("policy.yaml", version=7)
        >>> result.verdict, result.champion.version, result.challenger.version
        ('promote', 6, 7)
    """
    if override is not None and version is None:
        raise InputError("An override needs a reason, which the history keeps, and a version.")
    if version is not None and version < 1:
        raise InputError(f"{version} is not a version. MLflow numbers them from 1.")
    request = _Gate(Path(policy), version, batch, checked_override(override), dry_run, first)
    result = until_committed(request.attempt)
    return skip(request.why_skipped) if result is None else end(result, dry_run=dry_run)


@dataclass
class _Gate:
    path: Path
    version: int | None
    batch: str | None
    override: str | None
    dry_run: bool
    first: bool
    champions_met: set[int | None] = field(default_factory=set)
    why_skipped: str | None = None

    def attempt(self) -> Result | None:
        """Judge against the champion of this moment, and act if it still is the champion."""
        written, live, state = begin(self.path, dry_run=self.dry_run)
        if not (self.first and state.version is None):
            live.require_recorded(state)
            if state.version is None:
                versions.require_plausible_first(live, self.version)
        if (version := self.version or versions.waiting_version(live, state)) is None:
            return None
        in_force = resolve_inputs(written, state)
        if state.version == version:
            why = f"v{version} is already @{live.alias}."
            return report_live(live, state, in_force, self.batch, why)
        self._require_same_champion(live, state, written)
        return self._judge(live, state, in_force, version)

    def _require_same_champion(self, live: Live, state: State, policy: Policy) -> None:
        self.champions_met.add(state.version)
        if policy.columns.champion_score and len(self.champions_met) > 1:
            raise InputError(
                f"{live} moved to v{state.version} during this gate, so the column "
                f'"{policy.columns.champion_score}" no longer holds the champion\'s scores. '
                "Score the new champion, and run the gate again."
            )

    def _judge(self, live: Live, state: State, in_force: InForce, version: int) -> Result | None:
        policy, scheduled = in_force.policy, self.version is None
        unregistered = versions.needs_stand_in(live, version)
        looks = Looks.find(live, policy, version, state.version)
        if scheduled and looks.are_over:
            return None
        try:
            data, context = self._load(live, state, policy, version)
            if scheduled and data.is_waiting:
                require_every_class(kind_of(policy, data), data)
        except NoLabelsYetError as error:
            if not scheduled:
                raise
            self.why_skipped = str(error)
            return None
        scores = sample_scores(kind_of(policy, data), data, context.versions, context.batch)
        seen = inputs_hash(policy, version, state, data)
        if scheduled and (
            looks.have_seen(scores[0]) or runs.already_refused(live.connection, live.model, seen)
        ):
            return None

        context = replace(
            context,
            unattended=scheduled or policy.costs_variable is not None,
            later_look=scheduled and looks.count > 0,
        )
        fitted = {model: derive_decision(policy, data, model) for model in context.versions}
        result = stamped(judge_models(policy, data, fitted, context), in_force)
        if looks.count:
            result = result.with_warnings(_on_looks(version, looks.count, scheduled))
        if unregistered:
            result = result.with_warnings(
                f"MLflow at {live.connection.name} had no {live.model} v{version}, so it gets a "
                "stand-in with no model. If that is news to you, check MLFLOW_TRACKING_URI."
            )
        streak = Streak.find(live, state.version)
        result = with_ways_out(result, self.path, policy, streak.length)
        if self.dry_run:
            return registry.log_dry_run(live, policy, result)
        if unregistered:
            versions.register_stand_ins(live, version)
        if result.verdict != "promote" and self.override is None:
            tags = {runs.INPUTS_TAG: seen}
            # Tables that are held or too small could not have passed, so they use up no look.
            is_look = not result.is_held and (result.verdict == "block" or has_enough_rows(result))
            if is_look:
                tags |= looks.tags(scores[0]) | streak.tags
            refusal = registry.log_refusal(live, policy, result, tags)
            if is_look:  # only now, or an outage could end the looks with no verdict to show
                looks.add_to_tally(live, version, blocked=result.verdict == "block")
            return refusal
        logged = registry.log_pending(live, policy, result)
        inputs = Inputs.of(policy, in_force.measured, result)
        if result.verdict == "promote" or self.override is None:
            return registry.publish(
                live,
                state,
                logged,
                "promoted",
                result.reason,
                inputs,
                scores,
                unattended=context.unattended,
            )
        return registry.publish(live, state, logged, "overridden", self.override, inputs, scores)

    def _load(
        self, live: Live, state: State, policy: Policy, version: int
    ) -> tuple[Dataset, RegistryContext]:
        models = {CHALLENGER: version}
        if state.version is not None:
            models[CHAMPION] = state.version
        if (baseline := policy.gate.baseline) is not None and baseline not in models.values():
            models[BASELINE] = baseline
        batch = Locator(policy).choose_batch(version, self.batch)
        context = context_of(live, state, policy, models, batch)
        data = load_versions(policy, models, batch, context.live)
        require_new_table(live, state, policy, data, context)
        return data, context


def _on_looks(version: int, earlier: int, scheduled: bool) -> str:
    before = f"v{version} was refused {counted(earlier, 'time')} before, against this champion."
    if scheduled:
        return (
            f"{before} So this look has a twentieth of the usual error rate, and the schedule "
            f"will take at most {MOST_LOOKS - earlier - 1} more."
        )
    return f"{before} Each further look is another chance for a model to pass by luck."
