"""The gate: whether the challenger is proven no dearer than each rival, in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opmetrics.errors import InputError
from opmetrics.evaluation.advice import advice_text, advise
from opmetrics.evaluation.contest import Contender, Contest
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.kind import Kind
from opmetrics.evaluation.phrases import Money, counted, percent
from opmetrics.evaluation.result import Check, Comparison, Metrics, Outcome, Rival, Verdict
from opmetrics.evaluation.units import unit_name
from opmetrics.metrics.ledger import Totals
from opmetrics.tables.dataset import Dataset

MIN_ROWS, MIN_UNITS = 20, 10
"""Of each class. With fewer, the bound's level is not known to hold."""
AMPLE_POSITIVES, AMPLE_UNITS = 100, 60

_WORST_FIRST: tuple[Outcome, ...] = ("fail", "inconclusive", "pass")
_VERDICTS: dict[Outcome, Verdict] = {
    "fail": "block",
    "inconclusive": "inconclusive",
    "pass": "promote",
}
_TITLES = {
    "champion": "the champion",
    "live": "the champion as it runs today",
    "baseline": "the pinned baseline",
}


@dataclass(frozen=True)
class Judgement:
    rivals: tuple[Rival, ...]
    decided_by: str
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]


def judge(
    kind: Kind, data: Dataset, decision: Decision, contenders: Sequence[Contender]
) -> Judgement:
    """Hold the challenger's decision against every contender."""
    contests = [Contest(kind, data, decision, contender) for contender in contenders]
    totals = contests[0].totals
    for k, name in kind.classes.items():
        if not totals.rows[k]:
            raise InputError(
                f"{data.name}: the test rows have no {name}, so no cost can be compared. "
                "Add rows of both classes, and check positive_label."
            )
    rivals = tuple(
        _rival(kind, data, contender, contest)
        for contender, contest in zip(contenders, contests, strict=True)
    )
    worst = min(rivals, key=lambda rival: _WORST_FIRST.index(rival.outcome))
    checks = [
        Check(name="cost", outcome=worst.outcome, message=worst.message),
        _enough(kind, totals),
    ]
    if kind.policy.gate.slices and any(contender.is_model for contender in contenders):
        checks.append(_slices(rivals, Money.of(kind.policy)))
    return Judgement(rivals, worst.name, tuple(checks), tuple(_thin_evidence(kind, totals)))


def conclude(checks: Sequence[Check]) -> tuple[Verdict, str]:
    """The verdict of the worst check, and the reasons of all that are as bad."""
    outcome = min((check.outcome for check in checks), key=_WORST_FIRST.index)
    reasons = [check.message for check in checks if check.outcome == outcome]
    return _VERDICTS[outcome], reasons[0] if outcome == "pass" else " ".join(reasons)


def title(rival: Contender | Rival) -> str:
    """What a sentence calls a rival."""
    name = _TITLES.get(rival.name, f'"{rival.name}"')
    return name if rival.version is None else f"{name} (v{rival.version})"


def _rival(kind: Kind, data: Dataset, contender: Contender, contest: Contest) -> Rival:
    gate = kind.policy.gate
    margin = gate.margin if contender.is_model else 0.0
    plain, granted = contest.mean(0.0), contest.mean(margin)
    lower, beyond = plain.lower(gate.confidence), granted.upper(gate.confidence)
    metrics = kind.metrics(data.sample(contender.model), contender.decision)
    idle = contest.alike and _ignores_scores(metrics)
    outcome: Outcome = "inconclusive"  # also where a bound is NaN
    if lower > 0:
        outcome = "fail"
    elif (beyond <= 0 or (contest.alike and contender.is_model)) and not idle:
        outcome = "pass"
    advice = None
    if outcome == "inconclusive" and beyond > 0 and not idle:
        advice = advise(contest, margin, gate.confidence, any_margin=contender.is_model)
    slices = contest.slices(margin, gate.confidence)
    rival = Rival(
        name=contender.name,
        version=contender.version,
        outcome=outcome,
        message="",
        comparison=Comparison(
            difference=plain.value,
            lower=lower,
            upper=plain.upper(gate.confidence),
            upper_beyond_margin=beyond,
        ),
        margin=margin,
        allowance=margin * contest.rival_loss,
        alike=contest.alike,
        decision=contender.decision,
        threshold=contender.decision.threshold,
        metrics=metrics,
        # A first model replaces nothing, so no slice can regress.
        slices=tuple(
            s if contender.is_model else s.model_copy(update={"blocks": False}) for s in slices
        ),
        advice=advice,
    )
    return rival.model_copy(update={"message": _explain(rival, kind, contender.is_model)})


def _ignores_scores(metrics: Metrics) -> bool:
    """Whether every test row alarms, or none does."""
    return any(metrics.get(a) == metrics.get(b) == 0 for a, b in (("tp", "fp"), ("fn", "tn")))


def _explain(rival: Rival, kind: Kind, is_model: bool) -> str:
    money, c, against = Money.of(kind.policy), rival.comparison, title(rival)
    sure = f"with {percent(kind.policy.gate.confidence)} confidence"
    if rival.alike:
        if not is_model:
            return f"The model decides every test row like {against}, so it saves nothing."
        if _ignores_scores(rival.metrics):
            return (
                f"Like {against}, the challenger treats every test row the same, so they say "
                "nothing of its scores. Check the costs and limits, or record an override."
            )
        return (
            f"The challenger decides every test row exactly as {against} does, so it costs the "
            "same. This pass is common sense, and outside the gate's stated error rate."
        )
    if c.difference is None or c.lower is None or c.upper is None:
        return f"The cost difference to {against} has no bounds: too few {unit_name(kind.policy)}."
    theirs = rival.metrics["cost_per_row"] or 0.0
    share = f" ({percent(abs(c.difference) / theirs)})" if theirs > 0 else ""
    direction = f"{money(abs(c.difference))}{share} {'more' if c.difference > 0 else 'less'} than"
    found = f"The challenger costs {direction if c.difference else 'the same as'} {against}"
    if rival.outcome == "fail":
        return f"{found}, and {sure} at least {money.bare(c.lower)} more."
    if c.upper <= 0:
        return f"{found}, and {sure} saves at least {money.bare(-c.upper)}."
    worst = f"could cost up to {money.bare(c.upper)} more"
    margin = f"the {percent(rival.margin)} margin"
    if rival.outcome == "pass":
        return f"{found}. It {worst}, and {sure} stays within {margin}."
    unproven = f"and is not proven within {margin} ({money.bare(rival.allowance)})"
    if not is_model:
        unproven = "and a first model must prove itself cheaper"
    ways_out = advice_text(rival.advice, [*kind.classes.values()][-1]) if rival.advice else ""
    return f"{found} on the test rows, but {worst}, {unproven}. {ways_out}"


def _enough(kind: Kind, totals: Totals) -> Check:
    units, by_unit = unit_name(kind.policy), kind.policy.unit != "row"
    have, lacking = [], []
    for k, name in kind.classes.items():
        rows, spread = int(totals.rows[k]), int(totals.units[k])
        have.append(f"{rows:,} {name}" + (f" on {spread:,} {units}" if by_unit else ""))
        if rows < MIN_ROWS:
            lacking.append(f"{MIN_ROWS - rows} more {name}")
        if by_unit and spread < MIN_UNITS:
            lacking.append(f"{name} on {MIN_UNITS - spread} more {units}")
    message = f"The test rows have {' and '.join(have)}"
    if not lacking:
        return Check(name="evidence", outcome="pass", message=f"{message}.")
    message += f", too few to promote on. Add {' and '.join(lacking)}, or record an override."
    return Check(name="evidence", outcome="inconclusive", message=message)


def _thin_evidence(kind: Kind, totals: Totals) -> Iterator[str]:
    if 1 in kind.classes and totals.rows[1] < AMPLE_POSITIVES:
        yield (
            f"With only {totals.rows[1]:.0f} {kind.classes[1]} in the test rows, an equally good "
            "model will seldom pass. Collect more, widen gate.margin or lower gate.confidence."
        )
    if kind.policy.unit != "row" and totals.units.max() < AMPLE_UNITS:
        yield (
            f"With only {totals.units.max():.0f} {unit_name(kind.policy)} in the test rows, harm "
            f"that is confined to a few of them can go unseen; that takes about {AMPLE_UNITS}."
        )


def _slices(rivals: Sequence[Rival], money: Money) -> Check:
    per_row = Money(money.unit, None)
    worse = {
        (s.column, s.value): (
            f'Where {s.column} is "{s.value}", the challenger\'s errors cost '
            f"{per_row(s.challenger_loss)} against {per_row.bare(s.rival_loss)} for "
            f"{title(rival)}: proven beyond the margin."
        )
        for rival in reversed(rivals)
        for s in rival.slices
        if s.blocks
    }
    if not worse:
        message = (
            f"Of {counted(len(rivals[0].slices), 'slice')}, none is proven worse beyond the margin."
        )
        return Check(name="slices", outcome="pass", message=message)
    first, *others = worse
    named = [f'{column} "{value}"' for column, value in others[:3]]
    named += [f"{len(others) - 3:,} more"] if len(others) > 3 else []
    rest = f" The same holds for {', '.join(named)}." if others else ""
    return Check(name="slices", outcome="fail", message=worse[first] + rest)
