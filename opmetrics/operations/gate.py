"""The gate: judge a version against what is live, and move the alias only if it passes."""

from collections.abc import Iterator
from dataclasses import replace

from opmetrics.errors import InputError, NoLabelsYetError, UnscoredChampionError
from opmetrics.kinds.lookup import KINDS, kind_of
from opmetrics.names import BASELINE, CHALLENGER, CHAMPION
from opmetrics.operations.announcements import Skipped, announce
from opmetrics.operations.current import Current, attempted
from opmetrics.operations.evaluate import derive_decision, judge_models
from opmetrics.operations.proposals import Proposal, Request, carry_out
from opmetrics.policy import Policy, PolicyLike
from opmetrics.registry import runs, versions
from opmetrics.registry.known_tables import require_new_table
from opmetrics.registry.looks import MOST_LOOKS, Looks, Streak
from opmetrics.registry.versions import require_version_number
from opmetrics.results.phrases import counted, decision_phrase
from opmetrics.results.result import Result
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.storage.locator import Locator
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.evidence import has_enough_rows, require_every_class
from opmetrics.verdict.safeguards.codes import Observation
from opmetrics.verdict.safeguards.identity import sample_scores

_LONG_STREAK = 3


def gate(
    policy: PolicyLike,
    version: int | None = None,
    *,
    batch: str | None = None,
    override: str | None = None,
    dry_run: bool = False,
    first: bool = False,
    by: str | None = None,
) -> Result | None:
    """Judge a model version on cost, and promote it if it passes.

    A refusal is returned, and not raised, so check the result's `action` before you deploy.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`.
        version: The challenger. Leave it out on a schedule: the newest version above the champion
            is judged. A block is then final, and an inconclusive version is judged again only on
            new rows.
        batch: The held-out rows to use. Default: the last that the version has.
        override: A reason to promote whatever the verdict. The history keeps it.
        dry_run: Log the verdict, but change nothing.
        first: Confirm that there is no champion yet, where that looks like a typo.
        by: Who asks, for the history. Default: the account that runs this.

    Returns:
        The result, whose `action` says what was done. None if no version was given, and there
        was nothing new to judge or no final label yet.

    Raises:
        InputError: The policy, a table or an argument is wrong.
        ServiceError: MLflow or a store failed.

    Example:
        >>> gate("policy.yaml", version=7).action
        'promoted'
        >>> refused = gate("policy.yaml", version=6)
        >>> refused.verdict, refused.action
        ('block', 'none')
    """
    if override is not None and version is None:
        raise InputError("An override needs a reason, which the history keeps, and a version.")
    require_version_number(version)
    request = Request(dry_run, override, by, scheduled=version is None)
    champions_met: set[int | None] = set()

    def attempt(current: Current) -> Result | None:
        live, state = current.live, current.state
        if not (first and state.version is None):
            live.require_recorded(state)
            if state.version is None:
                versions.require_plausible_first(live, version)
        if (challenger := version or versions.waiting_version(live, state)) is None:
            return None
        if challenger == state.version:
            return current.describe(f"v{challenger} is already @{live.alias}.", batch)
        champions_met.add(state.version)
        if (column := current.policy.columns.champion_score) and len(champions_met) > 1:
            raise InputError(
                f"{live} moved to v{state.version} during this gate, so the column "
                f'"{column}" no longer holds the champion\'s scores. '
                "Score the new champion, and run the gate again."
            )
        return _gate_version(current, challenger, batch, request)

    result = attempted(policy, attempt, dry_run=dry_run)
    announce(result)
    return result


def _gate_version(
    current: Current, version: int, batch: str | None, request: Request
) -> Result | None:
    """Judge one version, and act on the verdict. None if a schedule has nothing new to judge."""
    live, policy, champion = current.live, current.policy, current.state.version
    scheduled, unregistered = request.scheduled, versions.needs_stand_in(live, version)
    looks = Looks.find(live, current.in_force.written, policy, version, champion)
    if scheduled and looks.are_over:
        return None
    try:
        data, context = _load(current, version, batch, request)
        if scheduled and data.is_waiting:
            require_every_class(kind_of(policy, data), data)
    except NoLabelsYetError as error:
        if not scheduled:
            raise
        announce(Skipped(str(error)))
        return None
    scores = sample_scores(kind_of(policy, data), data, context.versions, context.batch)
    inputs = current.inputs_hash(version, data)
    if scheduled and (
        looks.have_seen(scores[0]) or runs.already_refused(live.connection, live.model, inputs)
    ):
        return None

    context = replace(
        context,
        unattended=scheduled or policy.costs_variable is not None,
        later_look=scheduled and looks.count > 0,
    )
    fitted = {model: derive_decision(policy, data, model) for model in context.versions}
    result = current.noted(judge_models(policy, data, fitted, context))
    result = result.with_warnings(*current.on_old_scoring(data))
    if looks.count:
        result = result.with_warnings(_on_looks(version, looks.count, scheduled))
    if unregistered:
        result = result.with_warnings(
            f"MLflow at {live.connection.name} had no {live.model} v{version}, so it gets a "
            "stand-in with no model. If that is news to you, check MLFLOW_TRACKING_URI."
        )
    streak = Streak.find(live, champion)
    result = _with_next_steps(result, current, streak.length)

    if unregistered and not request.dry_run:
        versions.register_stand_ins(live, version)
    # Tables that are held or too small could not have passed, so they use up no look.
    is_look = not result.is_held and (result.verdict == "block" or has_enough_rows(result))
    tags = {runs.INPUTS_TAG: inputs} | (looks.tags(scores[0]) | streak.tags if is_look else {})
    proposal = Proposal.of(current, result, data, scores, unattended=context.unattended)
    result = carry_out(current, proposal, request, tags)
    if is_look and result.is_refused and not request.dry_run:
        # Only once the refusal is logged, or an outage could end the looks with no verdict to show.
        looks.add_to_tally(live, version, blocked=result.verdict == "block")
    return result


def _load(
    current: Current, version: int, batch: str | None, request: Request
) -> tuple[Dataset, RegistryContext]:
    policy, models = current.policy, {CHALLENGER: version}
    if current.state.version is not None:
        models[CHAMPION] = current.state.version
    if (baseline := policy.gate.baseline) is not None and baseline not in models.values():
        models[BASELINE] = baseline
    batch = Locator(policy).choose_batch(version, batch)
    try:
        data, context = current.load(models, batch)
    except UnscoredChampionError as error:
        if request.override is None:
            fix = f"Or, to promote v{version} without comparing the two, give an override."
            raise InputError(*(f"{problem} {fix}" for problem in error.problems)) from None
        seen = f"The champion, v{models.pop(CHAMPION)}, could not be scored. {error}"
        data, context = current.load(models, batch)
        observed = [Observation("unscored_champion", seen)]
        context = replace(context, live=None, is_first=True, observed=observed)
    require_new_table(current.live, current.state, policy, data, context)
    return data, context


def _on_looks(version: int, earlier: int, scheduled: bool) -> str:
    before = f"v{version} was refused {counted(earlier, 'time')} before, against this champion."
    if scheduled:
        return (
            f"{before} So this look has a twentieth of the usual error rate, and the schedule "
            f"will take at most {MOST_LOOKS - earlier - 1} more."
        )
    return f"{before} Each further look is another chance for a model to pass by luck."


def _with_next_steps(result: Result, current: Current, earlier: int) -> Result:
    """Add to a refusal what would end it. `earlier` inconclusive verdicts came right before."""
    rethreshold = current.command("rethreshold", "--force")
    if any(each.holds and each.code == "large_change" for each in result.findings):
        how = f"To confirm today's inputs, run `{rethreshold}`."
        return result.model_copy(update={"reason": f"{result.reason} {how}"})
    if result.verdict == "promote" or result.is_held:
        return result
    sentences = [result.reason, *_on_unpublished_threshold(result, rethreshold)]
    if result.verdict == "inconclusive" and earlier + 1 >= _LONG_STREAK:
        ways = list(_ways_out(current.policy))
        sentences.append(
            f"That makes {earlier + 1} inconclusive verdicts in a row, and waiting has a price "
            f"too. You can {'; '.join(ways[:-1])}; or {ways[-1]}."
        )
    return result.model_copy(update={"reason": " ".join(sentences)})


def _ways_out(policy: Policy) -> Iterator[str]:
    if policy.gate.when_unproven == "keep":
        yield "set gate.when_unproven: ship"
    if KINDS[policy.kind].samples_labels:
        yield "spend labels where they count, with `opmetrics request-labels`"
    yield "judge on more rows"
    yield "widen gate.margin"


def _on_unpublished_threshold(result: Result, rethreshold: str) -> Iterator[str]:
    """A note for when only the champion wins, and only with a threshold that is not live."""
    failing = [rival for rival in result.rivals if rival.outcome != "pass"]
    live = next((rival for rival in result.rivals if rival.name == "live"), None)
    if live is None or [rival.name for rival in failing] != ["champion"]:
        return
    if (failing[0].metrics["cost_per_row"] or 0) >= (live.metrics["cost_per_row"] or 0):
        return
    yield (
        "The challenger passes against the champion as it runs today. What holds it back is the "
        f"champion with {decision_phrase(failing[0].decision)}, which nobody runs. To "
        f"publish that, run `{rethreshold}`."
    )
