"""The sentences that every view of a result shares, and the names that it gives the models."""

from opmetrics.kinds.base import Words
from opmetrics.kinds.lookup import KINDS
from opmetrics.results.phrases import (
    Money,
    amount,
    decision_phrase,
    number,
    percent,
    rival_title,
    threshold_move,
    versioned,
)
from opmetrics.results.report_data import Sensitivity
from opmetrics.results.result import Check, Finding, Result, Rival
from opmetrics.verdict.safeguards.codes import SAFEGUARDS

_MOST_CAUSES = 4
_ACTIONS = {
    "overridden": "promoted by override",
    "rethresholded": "re-thresholded",
    "proposed": "waiting for approval",
    "rejected": "rejected",
}
_SHORT_TITLES = {"baseline": "pinned baseline", "live": "champion as it runs today"}
_LAST_TO_LEAD = ("evidence", "cost", "slices")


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
        word = "inconclusive, stopped by a safeguard"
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


def outcome(result: Result) -> str:
    """What ships and what stays."""
    chosen = ""
    if len(result.candidates) > 1:
        count = len(result.candidates)
        chosen = f"Of {count} candidates, {result.candidates[0].name} was chosen. "
    if result.verdict is None:
        if result.alias:
            return f"{chosen}Nothing changes for @{result.alias}."
        return f"{chosen}There is no verdict, since there is no champion to compare with."
    if result.alias is None:
        if result.verdict == "promote":
            return f"{chosen}The challenger can ship in place of the champion."
        yet = " yet" * (result.verdict == "inconclusive")
        return f"{chosen}The challenger does not ship{yet}; the champion stays."
    said = _of_threshold(result) if result.is_rethreshold else chosen + _of_version(result)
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
    if (goes_ahead or result.needs_approval) and changes_nothing(result):
        return f"{stays}. The new inputs change no alarm, so it keeps {decision_phrase(old)}."
    if goes_ahead or result.needs_approval:
        verb = "would change" if result.dry_run else "changes"
        when = " only once that is approved" * result.needs_approval
        return f"{stays}, and {verb} {threshold_move(old, new)}{when}."
    return f"{stays}, and keeps {decision_phrase(old)}."


def changes_nothing(result: Result) -> bool:
    """Whether a re-threshold's new decision reads as the old one, and decides every row alike."""
    if not result.is_rethreshold or result.champion is None:
        return False
    old, new = result.champion.decision, result.challenger.decision
    return result.rivals[0].alike and decision_phrase(old) == decision_phrase(new)


def changed_live_rival(result: Result) -> Rival | None:
    """The champion as it runs today, if the threshold that it was given decides differently."""
    live = next((rival for rival in result.rivals if rival.name == "live"), None)
    if live is None or result.champion is None or result.is_rethreshold:
        return None
    costs = (each.metrics["cost_per_row"] for each in (live, result.champion))
    return live if len(set(costs)) > 1 else None


def finding_label(finding: Finding) -> str:
    state = "Accepted" if finding.accepted else "Safeguard" if finding.holds else "Suspicion"
    return f"{state} ({finding.code})"


def doubts(result: Result) -> list[Finding]:
    """The findings that the policy does not accept, those that hold first."""
    return sorted((f for f in result.findings if not f.accepted), key=lambda f: not f.holds)


def split_finding(finding: Finding) -> tuple[str, str]:
    """What a safeguard saw with its likely cause, and what to do about it."""
    known = (each.cause_and_fix for code, each in SAFEGUARDS.items() if code == finding.code)
    # If an earlier release had other words, the message is cut after its first sentence.
    cause = next(known, "").partition(". ")[0]
    start = max(finding.message.find(cause), 0)
    end = finding.message.find(". ", start) + 1 or len(finding.message)
    return finding.message[:end], finding.message[end:].strip()


def stopping_check(result: Result) -> Check | None:
    """The check that most explains a refusal. A limit comes before the cost."""
    worst = "inconclusive" if result.verdict == "inconclusive" else "fail"
    found = [c for c in result.checks if c.outcome == worst and c.name != "safeguards"]
    order = {name: place for place, name in enumerate(_LAST_TO_LEAD, start=1)}
    return min(found, key=lambda check: order.get(check.name, 0), default=None)


def caveat(result: Result) -> str | None:
    """Why the figures claim no saving, if they are doubted or something else stops the model."""
    if doubts(result):
        return "A safeguard doubts the tables or the inputs, so these figures make no claim."
    rival, check = result.deciding_rival, stopping_check(result)
    if rival and rival.outcome != "fail" and check and check.outcome == "fail":
        return "The model fails a requirement other than cost, so it cannot ship whatever it saves."
    return None


def is_settled(result: Result) -> bool:
    """Whether there are enough test rows, and the bounds agree on which decision costs less."""
    if (rival := result.deciding_rival) is None:
        return False
    lower, upper = rival.comparison.lower, rival.comparison.upper
    if lower is None or upper is None:
        return False
    return lower > 0 or (upper < 0 and result.verdict != "inconclusive")


def extra_by_error(result: Result) -> dict[str, float]:
    """What the challenger costs beyond the deciding rival, by kind of error, largest first."""
    if (exhibits := result.exhibits) is None:
        return {}
    parts, words = exhibits.extra_by_stratum, words_of(result)
    if (found := exhibits.sensitivity) is not None:
        parts = {words.misses: found.misses, words.false_alarms: found.false_alarms}
        parts |= {"second-stage scores": found.escalations} if found.escalations else {}
    largest = sorted(parts.items(), key=lambda part: -abs(part[1]))
    return dict(largest) if any(parts.values()) else {}


def causes(result: Result) -> str | None:
    """The cost difference by kind of error, in a sentence."""
    if len(parts := [*extra_by_error(result).items()]) < 2 or caveat(result):
        return None
    if len(parts) > _MOST_CAUSES:
        parts[_MOST_CAUSES - 1 :] = [("all others", sum(x for _, x in parts[_MOST_CAUSES - 1 :]))]
    money = money_of(result)
    listed = ", ".join(f"{name} {money.signed(extra)}" for name, extra in parts)
    return f"The difference in cost comes from: {listed} {money.per}."


def diagnosis(result: Result) -> list[str]:
    """Where the difference in cost comes from, and what would help. Doubted tables say neither."""
    return [] if doubts(result) else [*filter(None, [causes(result)]), *result.diagnosis]


def break_even(result: Result) -> str | None:
    """How far a price, or the base rate, must move for the other decision to cost less."""
    found, rival = sensitivity_of(result), result.deciding_rival
    if found is None or rival is None or doubts(result):
        return None
    words, costs_more = words_of(result), (rival.comparison.difference or 0) > 0
    subject = "the new threshold" if result.is_rethreshold else "the challenger"
    other, miss, unit = against(result, rival), words.one_miss, price_unit(result, found)
    held = "On the estimate"
    if result.challenger.decision.rule != "none":
        held = "With both decisions kept as they are"
    if (factor := found.flips_at_factor) is None:
        stays = "more" if costs_more else "no more"
        return f"{held}, {subject} costs {stays} than {other} whatever {miss} costs."
    side = "over" if factor > 1 else "under"
    ways = [f"{miss} cost {side} {number(factor)} times what it does"]
    if (needed := found.price_at(factor)) is not None:
        ways = [f"{miss} cost {side} {amount(needed)}{unit} (today {number(found.price, 6)})"]
    if (even := found.flips_at_false_alarm_price) and (today := found.false_alarm_price):
        price = f"{'over' if even > today else 'under'} {amount(even)}{unit}"
        ways.append(f"{words.one_false_alarm} cost {price} (today {number(today, 6)})")
    if found.flips_at_base_rate is not None:
        rates = percent(found.flips_at_base_rate), percent(found.base_rate)
        ways.append(f"the base rate were {side} {rates[0]} (today {rates[1]})")
    elif words.rate_of_misses and not found.escalations:
        ways.append(f"{words.rate_of_misses} were {side} {number(factor)} times today's")
    flipped = "less" if costs_more else "more"
    said = f"{held}, {subject} would cost {flipped} than {other} if {', or if '.join(ways)}."
    if result.challenger.decision.rule in ("none", "fixed"):
        return said
    return f"{said} New prices lead to new decisions, so the verdict may turn elsewhere, or never."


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
    old = (
        f"v{version} re-thresholded"
        if changed_live_rival(result)
        else with_version(champion, version)
    )
    return with_version(challenger, result.challenger.version), old


def rival_name(result: Result, rival: Rival) -> str:
    """The short name of a rival, for a table or a chart."""
    if result.is_rethreshold:
        return roles(result)[1].lower()
    return _SHORT_TITLES.get(rival.name, rival.name)


def against(result: Result, rival: Rival) -> str:
    """The name of a rival in a sentence."""
    if result.is_rethreshold:
        return f"the {rival_name(result, rival)} threshold"
    if rival.name == "champion" and changed_live_rival(result):
        return versioned("the re-thresholded champion", rival.version)
    return rival_title(rival)


def with_version(name: str, version: object) -> str:
    """A heading such as `Champion v6`."""
    return f"{name} v{version}" if version else name


def other_checks(result: Result, said: str) -> list[tuple[str, str]]:
    """The outcome and message of each check, less what has been `said` or a warning gives."""
    hidden = ("safeguards", "cost") if doubts(result) else ("safeguards",)
    checks = (c for c in result.checks if c.name not in hidden)
    found = ((c.outcome, c.message.removeprefix(said).strip()) for c in checks)
    return [
        (word, text) for word, text in found if text not in said and text not in result.warnings
    ]
