"""The gate: judge a version against what is live, and move the alias only if it passes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opmetrics.errors import InputError, NoLabelsYetError, UnscoredChampionError
from opmetrics.kinds.lookup import KINDS, kind_of
from opmetrics.names import BASELINE, CHALLENGER, CHAMPION
from opmetrics.operations.announcements import Skipped, announce
from opmetrics.operations.current import Current, attempted
from opmetrics.operations.evaluate import derive_decision, judge_models
from opmetrics.operations.loading import load_versions
from opmetrics.operations.proposals import Proposal, Request, carry_out, standing_proposal
from opmetrics.operations.select import choose_candidate
from opmetrics.policy import Policy, PolicyLike
from opmetrics.registry import candidates, runs, versions
from opmetrics.registry.candidates import Versions
from opmetrics.registry.known_tables import require_new_table
from opmetrics.registry.looks import MOST_LOOKS, Looks, Streak
from opmetrics.results.phrases import counted, decision_phrase
from opmetrics.results.result import Candidate, Result
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.storage.locator import Locator, has_table_per_version
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.evidence import has_enough_rows, require_every_class
from opmetrics.verdict.safeguards.codes import Observation
from opmetrics.verdict.safeguards.identity import sample_scores
from opmetrics.verdict.selection import with_candidates

_LONG_STREAK = 3


def gate(
    policy: PolicyLike,
    version: Versions | None = None,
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
        version: The challenger, as a number or an `"@alias"`. Of several, as a list or as text
            such as `"12-31"`, the cheapest on the calibration rows is judged. Leave it out on a
            schedule, which judges what `gate.candidates` says. A block is then final, and an
            inconclusive version is judged again only on new rows.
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
    request = Request(dry_run, override, by, scheduled=version is None)
    champions_met: set[int | None] = set()

    def attempt(current: Current) -> Result | None:
        live, state, options = current.live, current.state, current.written.gate
        named = [] if version is None else candidates.named_versions(live, version)
        if not (first and state.version is None):
            live.require_recorded(state)
            if state.version is None:
                known = (version, options.candidates, options.baseline)
                versions.require_plausible_first(live, named, known)
        if not (named := named or candidates.waiting_versions(live, state, options.candidates)):
            return None
        if named == [state.version]:
            return current.describe(f"v{state.version} is already @{live.alias}.", batch)
        champions_met.add(state.version)
        if (column := current.policy.columns.champion_score) and len(champions_met) > 1:
            raise InputError(
                f"{live} moved to v{state.version} during this gate, so the column "
                f'"{column}" no longer holds the champion\'s scores. '
                "Score the new champion, and run the gate again."
            )
        try:
            return _gate_versions(current, named, batch, request)
        except NoLabelsYetError as error:
            if not request.scheduled:
                raise
            announce(Skipped(str(error)))
            return None

    result = attempted(policy, attempt, dry_run=dry_run)
    announce(result)
    return result


def _gate_versions(
    current: Current, named: Sequence[int], batch: str | None, request: Request
) -> Result | None:
    """Choose one of the versions, and judge it."""
    live, policy = current.live, current.policy
    missing = [each for each in named if versions.needs_stand_in(live, each)]
    if len(named) == 1:
        return _gate_version(current, named[0], (), missing, batch, request)
    if not (policy.features or has_table_per_version(policy)):
        raise InputError(
            f"{policy.name}: predictions has no {{version}}, so every candidate would be read from "
            "the same table. Add {version}."
        )
    batch = Locator(policy).choose_batch(named[-1], batch)

    def load(version: int, other: int | None) -> Dataset:
        models = {CHALLENGER: version} | ({} if other is None else {BASELINE: other})
        return load_versions(policy.halved_for("a search"), models, batch, None)

    board = choose_candidate(policy, named, load)
    winner = board[0].version
    assert winner is not None
    if winner != current.state.version:
        return _gate_version(current, winner, board, missing, batch, request)
    return with_candidates(current.describe(f"v{winner} is already @{live.alias}.", batch), board)


def _gate_version(
    current: Current,
    version: int,
    board: tuple[Candidate, ...],
    missing: Sequence[int],
    batch: str | None,
    request: Request,
) -> Result | None:
    """Judge one version, and act on the verdict. None if a schedule has nothing new to judge.

    `board` has the search that it won, if any, and `missing` the versions that MLflow lacks.
    """
    live, policy, champion = current.live, current.policy, current.state.version
    scheduled, searched = request.scheduled, [each.version for each in board if each.version]
    looks = Looks.find(live, current.in_force.written, policy, version, champion)
    if scheduled and looks.are_over:
        return None
    if (
        scheduled
        and (waits := standing_proposal(current, "promotion"))
        and waits.version == version
    ):
        announce(Skipped(f"v{version} waits for approval."))
        return None
    winner = candidates.earlier_winner(live, version)
    # A winner is never judged on the rows that chose it.
    splitting = policy.halved_for("a search") if board or winner == version else policy
    data, context = _load(current, splitting, version, batch, request)
    if scheduled and data.is_waiting:
        require_every_class(kind_of(policy, data), data)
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
    result = with_candidates(result, board).with_warnings(*current.on_old_scoring(data))
    if winner not in (None, version):
        result = result.with_warnings(
            f"v{version} lost an earlier search to v{winner}. Trying a runner-up on the same test "
            "rows is another chance for a model to pass by luck."
        )
    if looks.count:
        result = result.with_warnings(_on_looks(version, looks.count, scheduled))
    if missing:
        result = result.with_warnings(
            f"MLflow at {live.connection.name} had no {live.model} v{missing[-1]}, so it gets a "
            "stand-in with no model. If that is news to you, check MLFLOW_TRACKING_URI."
        )
    streak = Streak.find(live, champion)
    result = _with_next_steps(result, current, streak.length)

    if not request.dry_run:
        if missing:
            versions.register_stand_ins(live, missing[-1])
        candidates.mark_as_searched(live, searched, version)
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
    current: Current, policy: Policy, version: int, batch: str | None, request: Request
) -> tuple[Dataset, RegistryContext]:
    models = {CHALLENGER: version}
    if current.state.version is not None:
        models[CHAMPION] = current.state.version
    elif policy.fits_anything:  # it would gain from fitting, and having no model would not
        policy = policy.halved_for(policy.needs_halves_for or "a first model")
    if policy.gate.baseline is not None:
        baseline = candidates.version_at(current.live, policy.gate.baseline)
        models |= {} if baseline in models.values() else {BASELINE: baseline}
    batch = Locator(policy).choose_batch(version, batch)
    try:
        data, context = current.load(models, batch, policy)
    except UnscoredChampionError as error:
        if request.override is None:
            fix = f"Or, to promote v{version} without comparing the two, give an override."
            raise InputError(*(f"{problem} {fix}" for problem in error.problems)) from None
        seen = f"The champion, v{models.pop(CHAMPION)}, could not be scored. {error}"
        data, context = current.load(models, batch, policy)
        observed = [Observation("unscored_champion", seen)]
        context = replace(context, live=None, is_first=True, observed=observed)
    require_new_table(current.live, current.state, policy, data, context)
    return data, context


def _on_looks(version: int, earlier: int, scheduled: bool) -> str:
    before = f"v{version} was refused {counted(earlier, 'time')} before, against this champion."
    if scheduled:
        return (
            f"{before} So this attempt has a twentieth of the usual error rate, and the schedule "
            f"will make at most {MOST_LOOKS - earlier - 1} more."
        )
    return f"{before} Each further attempt is another chance for a model to pass by luck."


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
        "The challenger passes against the champion as it runs today. What stops it is the "
        f"champion with {decision_phrase(failing[0].decision)}, which nobody runs. To "
        f"publish that, run `{rethreshold}`."
    )
