"""The sentences that every view of a result shares, and the names that it gives the models."""

from dataclasses import dataclass

from opmetrics.kinds.base import Words
from opmetrics.kinds.lookup import KINDS
from opmetrics.results.phrases import (
    Money,
    decision_phrase,
    number,
    percent,
    rival_title,
    threshold_move,
)
from opmetrics.results.report_data import Sensitivity
from opmetrics.results.result import Finding, Result, Rival

_MOST_CAUSES = 4
_ACTIONS = {
    "overridden": "promoted by override",
    "rethresholded": "re-thresholded",
    "proposed": "waiting for approval",
    "rejected": "rejected",
}
_SHORT_TITLES = {"baseline": "pinned baseline"}


@dataclass(frozen=True)
class Opening:
    """The first lines of every view: what ships, why, and what to do next."""

    headline: str
    outcome: str | None
    """What ships, and what stays."""
    findings: list[tuple[str, str]]
    """The label and the message of each finding of the safeguards."""
    reason: str
    causes: str | None
    """The cost difference, by the kind of error."""
    next_step: str | None
    terms: str | None
    """The prices, the volume and the date."""


def opening(result: Result) -> Opening:
    findings = [(_label(finding), finding.message) for finding in result.findings]
    return Opening(
        headline(result),
        outcome(result),
        findings,
        _reason(result),
        _causes(result),
        _next_step(result),
        _terms(result),
    )


def headline(result: Result) -> str:
    """The status and the model, such as `BLOCK: inspection v3`."""
    version, word = result.challenger.version, status(result).upper()
    subject = " ".join(filter(None, [result.model, f"v{version}" if version else ""]))
    return f"{word}: {subject}" if subject else word


def status(result: Result) -> str:
    """The verdict in a few words, or what was done if the verdict does not make that plain."""
    word = _ACTIONS.get(result.action, result.verdict or "evaluation")
    if result.action == "none" and result.is_rethreshold:
        word = "new threshold refused" if result.verdict == "block" else "new threshold proposed"
    elif result.action == "none" and result.verdict == "inconclusive" and result.is_held:
        word = "inconclusive, held by a safeguard"
    elif result.basis == "estimate" and result.action in ("none", "promoted"):
        word = "promote on the estimate"
    if not result.dry_run:
        return word
    if result.needs_approval:
        return "dry run, would wait for approval"
    if result.override is not None:
        return (
            f"dry run, would {'re-threshold' if result.is_rethreshold else 'promote'} by override"
        )
    is_verb = result.verdict in ("promote", "block") and not result.is_rethreshold
    return f"dry run, would {word}" if is_verb else f"dry run, {word}"


def outcome(result: Result) -> str | None:
    """What ships and what stays. None where nothing was compared, and nothing is live."""
    if result.verdict is None:
        return result.alias and f"Nothing changes for @{result.alias}."
    if result.alias is None:
        if result.verdict == "promote":
            return "The challenger can ship in place of the champion."
        yet = " yet" * (result.verdict == "inconclusive")
        return f"The challenger does not ship{yet}; the champion stays."
    said = _of_threshold(result) if result.is_rethreshold else _of_version(result)
    if (override := result.override) is not None:
        reason = override.reason.rstrip(".")
        said += f" {override.by} overrode the verdict, {result.verdict}: {reason}."
    for answer, verb in ((result.approval, "approved"), (result.rejection, "rejected")):
        said += f" {answer.by} {verb} it: {answer.reason.rstrip('.')}." if answer else ""
    return f"This dry run changed nothing. {said}" if result.dry_run else said


def _of_version(result: Result) -> str:
    new, alias = f"v{result.challenger.version}", f"@{result.alias}"
    old = result.champion and f"v{result.champion.version}"
    role = f"in place of {old} as {alias}" if old else f"as the first {alias}"
    if result.needs_approval:
        return (
            f"{new} {'would ship' if result.dry_run else 'ships'} {role} only once it is approved."
        )
    if result.went_live or (result.dry_run and not result.is_refused):
        return f"{new} {'would ship' if result.dry_run else 'ships'} {role}."
    does, stays = ("would", "would stay") if result.dry_run else ("does", "stays")
    rest = f"{old} {stays} {alias}" if old else f"there is no {alias} yet"
    return f"{new} {does} not ship; {rest}."


def _of_threshold(result: Result) -> str:
    assert result.champion is not None
    old, new = result.champion.decision, result.challenger.decision
    stays = f"v{result.challenger.version} stays @{result.alias}"
    goes_ahead = result.went_live or (result.dry_run and not result.is_refused)
    if (goes_ahead or result.needs_approval) and _changes_nothing(result):
        return f"{stays}. The new inputs change no alarm, so it keeps {decision_phrase(old)}."
    if goes_ahead or result.needs_approval:
        verb = "would change" if result.dry_run else "changes"
        when = " only once that is approved" * result.needs_approval
        return f"{stays}, and {verb} {threshold_move(old, new)}{when}."
    return f"{stays}, and keeps {decision_phrase(old)}."


def _changes_nothing(result: Result) -> bool:
    """Whether a re-threshold's new decision reads as the old one, and decides every row alike."""
    if not result.is_rethreshold or result.champion is None:
        return False
    old, new = result.champion.decision, result.challenger.decision
    return result.rivals[0].alike and decision_phrase(old) == decision_phrase(new)


def _label(finding: Finding) -> str:
    state = "Accepted" if finding.accepted else "Safeguard" if finding.holds else "Suspicion"
    return f"{state} ({finding.code})"


def _reason(result: Result) -> str:
    """The result's reason without the findings' messages, which the opening shows above it."""
    text = result.reason
    for finding in result.findings:
        text = text.replace(f"{finding.message} ", "", 1)
    rival = result.deciding_rival  # one that decides alike is passed on other grounds
    is_proven = result.basis == "proof" and rival is not None and not rival.alike
    return f"{text} The verdict rests on proof." if is_proven else text


def _parts(result: Result) -> dict[str, float]:
    """What the challenger costs beyond the deciding rival, by kind of error, largest first."""
    if (exhibits := result.exhibits) is None:
        return {}
    parts, words = exhibits.extra_by_stratum, words_of(result)
    if (found := exhibits.sensitivity) is not None:
        parts = {words.misses: found.misses, words.false_alarms: found.false_alarms}
        parts |= {"second-stage scores": found.escalations} if found.escalations else {}
    largest = sorted(parts.items(), key=lambda part: -abs(part[1]))
    return dict(largest) if any(parts.values()) else {}


def _causes(result: Result) -> str | None:
    if len(parts := [*_parts(result).items()]) < 2:
        return None
    if len(parts) > _MOST_CAUSES:
        parts[_MOST_CAUSES - 1 :] = [("all others", sum(x for _, x in parts[_MOST_CAUSES - 1 :]))]
    money = money_of(result)
    listed = ", ".join(f"{name} {money.signed(extra)}" for name, extra in parts)
    return f"The difference in cost comes from: {listed} {money.per}."


def _next_step(result: Result) -> str | None:
    """What the reader should do next. None if the reason says so, as it does when inconclusive."""
    if result.verdict is None:
        return None if result.alias else "Next: for a verdict, give the champion's table too."
    if result.action == "rejected" or (result.went_live and _changes_nothing(result)):
        return None
    if result.went_live:
        return "Next: load the model again in production. `opmetrics rollback` undoes this."
    if result.proposal is not None:
        return (
            f"Next: run `opmetrics approve POLICY --proposal {result.proposal[:8]} --reason TEXT`, "
            "or `reject`. Both are deployments in Prefect too."
        )
    if result.verdict == "promote":
        if result.dry_run:
            return "Next: to apply this, run it again without --dry-run."
        return None if result.alias else "Next: to ship it, run `opmetrics gate`."
    worst = "fail" if result.verdict == "block" else "inconclusive"
    checks = {check.name for check in result.checks if check.outcome == worst}
    if result.verdict == "block":
        return f"Next: {_after_block(result, checks)}."
    if result.is_held or checks & {"cost", "evidence"}:
        return None
    return "Next: judge it on more test rows, or record an override."


def _after_block(result: Result, failed: set[str]) -> str:
    if result.is_rethreshold:
        return "check the inputs that changed. To apply it anyway, record an override"
    if failed - {"cost", "slices"}:
        return "improve the model, or relax that limit if the operation can bear more"
    if "cost" not in failed:
        return "find why it does worse in that slice, and retrain"
    parts = _parts(result)
    costliest = max(parts, key=parts.__getitem__, default="errors")
    return f"retrain so that its {costliest} cost less, or correct the prices if they are wrong"


def _terms(result: Result) -> str | None:
    if (terms := result.terms) is None:
        return None
    unit = f" in {result.cost_unit}" if result.cost_unit else ""
    volume = "No volume is stated, so costs are for one row"
    if result.rows_per_week:
        volume = f"The volume is {number(result.rows_per_week)} rows a week"
    return f"Prices{unit}: {'; '.join(terms.prices)}. {volume}. Judged on {terms.date}."


def break_even(result: Result) -> str | None:
    """How far the cost of a miss, or the base rate, must move for the other model to cost less."""
    if (found := sensitivity_of(result)) is None or (rival := result.deciding_rival) is None:
        return None
    words, costs_more = words_of(result), (rival.comparison.difference or 0) > 0
    subject = "the new threshold" if result.is_rethreshold else "the challenger"
    other, miss = against(result, rival), words.one_miss
    if (factor := found.flips_at_factor) is None:
        stays = "dearer" if costs_more else "no dearer"
        return f"Whatever {miss} costs, {subject} is {stays} than {other}."
    side, flipped = "over" if factor > 1 else "under", "cheaper" if costs_more else "dearer"
    price = f"{number(factor)} times what it does"
    if (needed := found.price_at(factor)) is not None:
        price = f"{number(needed)}{price_unit(result, found)}, and not {number(found.price, 6)},"
    said = (
        f"{miss.capitalize()} would have to cost {side} {price} for {subject} to be {flipped} "
        f"than {other}."
    )
    if found.flips_at_base_rate is not None:
        rates = percent(found.flips_at_base_rate), percent(found.base_rate)
        return f"{said} Or the base rate would have to be {side} {rates[0]}, and not {rates[1]}."
    if words.rate_of_misses and not found.escalations:
        multiple = f"{side} {number(factor)} times today's"
        return f"{said} Or {words.rate_of_misses} would have to be {multiple}."
    return said


def price_unit(result: Result, found: Sensitivity) -> str:
    """The words that follow a price, such as ` USD per unit`."""
    return f" {result.cost_unit}" * bool(result.cost_unit) + " per unit" * found.is_per_unit


def sensitivity_of(result: Result) -> Sensitivity | None:
    """The result's sensitivity. None if it has none, or the models cost the same in every part."""
    found = result.exhibits.sensitivity if result.exhibits else None
    return found if found and (found.false_alarms or found.misses or found.escalations) else None


def money_of(result: Result) -> Money:
    return Money(result.cost_unit, result.rows_per_week)


def words_of(result: Result) -> Words:
    return KINDS[result.kind].words


def roles(result: Result) -> tuple[str, str]:
    """The names of the challenger and the champion, without their versions."""
    if result.is_rethreshold:
        return "New", "Previous" if result.action == "rethresholded" else "Live"
    return "Challenger" if result.rivals else "Model", "Champion"


def names(result: Result) -> tuple[str, str]:
    """The column headings for the two models, which tell their versions apart."""
    challenger, champion = roles(result)
    if result.is_rethreshold:
        return challenger, champion
    version = result.champion and result.champion.version
    return with_version(challenger, result.challenger.version), with_version(champion, version)


def rival_name(result: Result, rival: Rival) -> str:
    """The short name of a rival, for a table or a chart."""
    if result.is_rethreshold:
        return roles(result)[1].lower()
    return _SHORT_TITLES.get(rival.name, rival.name)


def against(result: Result, rival: Rival) -> str:
    """The name of a rival in a sentence."""
    return (
        f"the {rival_name(result, rival)} threshold"
        if result.is_rethreshold
        else rival_title(rival)
    )


def with_version(name: str, version: object) -> str:
    """A heading such as `Champion v6`."""
    return f"{name} v{version}" if version else name


def other_checks(result: Result) -> list[tuple[str, str]]:
    """The outcome and message of each check that neither the reason nor a warning gives."""
    checks = (check for check in result.checks if check.message not in result.warnings)
    return [(c.outcome, c.message) for c in checks if c.message not in result.reason]
