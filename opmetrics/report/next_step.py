"""The one thing that the reader of a result should do next. Commands and keys are in backticks."""

import math
import re

from opmetrics.report.summary import (
    changes_nothing,
    doubts,
    extra_by_error,
    money_of,
    split_finding,
    stopping_check,
)
from opmetrics.results.phrases import counted, joined, number, percent
from opmetrics.results.result import Check, Result
from opmetrics.verdict.sentences import WIDEST_MARGIN

_THRESHOLD_KEYS = ("alert_budget", "min_recall", "min_precision", "top")


def next_step(result: Result) -> str | None:
    """None where nothing is left to do."""
    if result.action == "rejected" or (result.went_live and changes_nothing(result)):
        return None
    if result.went_live:
        return (
            "Production gets this change when you next load or export the model. To undo it, run "
            "`opmetrics rollback POLICY`."
        )
    if (result.is_refused or result.verdict is None) and (found := doubts(result)):
        # Sound scores alarm on every row too, if the policy's threshold does not suit them.
        if [each.code for each in found] == ["uninformative"] and (remedy := _remedy(result)):
            return remedy
        command = re.search(r"To apply the new one, run `.*`\.", result.reason)
        return " ".join([split_finding(found[0])[1], *([command[0]] if command else [])])
    if result.proposal is not None:
        return (
            f"Run `opmetrics approve POLICY --proposal {result.proposal[:8]} --reason TEXT`, or "
            "`reject` in its place. Both are deployments in Prefect too."
        )
    if result.verdict is None:
        return _for_one_model(result)
    if not result.is_refused:
        first = _read_first(result)
        if result.dry_run:
            return f"{first}To apply this, run it again without `--dry-run`."
        return (
            None if result.alias else f"{first}To ship it, run `opmetrics gate POLICY --version N`."
        )
    if result.is_rethreshold:
        return (
            "Check the inputs that changed. To apply the new threshold anyway, run "
            "`opmetrics rethreshold POLICY --override REASON`."
        )
    check = stopping_check(result)
    if check is not None and check.name not in ("cost", "evidence"):
        return _for_limit(result, check)
    if result.verdict == "block":
        return _remedy(result) or _retrain(result)
    return _for_more_evidence(result)


def _read_first(result: Result) -> str:
    if doubts(result):
        return "Check the safeguard's doubt first. "
    return f"Read its {counted(len(result.warnings), 'warning')} first. " * bool(result.warnings)


def _again(result: Result) -> str:
    if result.alias is None:
        return "run `opmetrics evaluate` again"
    return f"run `opmetrics gate POLICY --version {result.challenger.version}` again"


def _override(result: Result) -> str:
    return f"`opmetrics gate POLICY --version {result.challenger.version or 'N'} --override REASON`"


def _for_one_model(result: Result) -> str | None:
    if (check := stopping_check(result)) is not None:
        return _for_limit(result, check)
    if result.alias:
        return None
    return _remedy(result) or "For a verdict, run it again with `--champion TABLE`."


def _remedy(result: Result) -> str | None:
    if (
        result.is_rethreshold
        or result.exhibits is None
        or (remedy := result.exhibits.remedy) is None
    ):
        return None
    money, rival = money_of(result), result.deciding_rival
    cost = result.challenger.metrics["cost_per_row"] or 0
    goal = (rival.metrics["cost_per_row"] or 0) if rival else math.inf
    if remedy.cost_per_row > (cost + goal) / 2:  # it would close less than half of the gap
        return None
    left = f"{'about ' * remedy.in_hindsight}{money(remedy.cost_per_row)}"
    said = (
        f"{remedy.step}, and {_again(result)}. On the test rows, that cuts the cost from "
        f"{money.bare(cost)} to {left}"
    )
    if remedy.cost_per_row > goal:
        return f"{said}. That is still above {money.bare(goal)}, so it may need retraining too."
    return f"{said}."


def _retrain(result: Result) -> str:
    parts = extra_by_error(result)
    costliest = max(parts, key=parts.__getitem__, default="errors")
    return (
        f"Retrain it. The largest part of its extra cost comes from {costliest}. "
        "If the prices are wrong, correct your `costs`."
    )


def _for_limit(result: Result, check: Check) -> str:
    name = check.name
    if name == "cost_range":
        keys = joined([f"`costs.{cell}`" for cell in result.corners[0].prices])
        return f"Narrow the range of {keys} in the policy, or add test rows, and {_again(result)}."
    if check.outcome == "inconclusive":
        return f"Add test rows, and {_again(result)}. To ship it as it is, run {_override(result)}."
    if name == "slices":
        return (
            "Find why it does worse in that slice, and retrain. If the slice should not block, "
            "take its column out of `gate.slices`."
        )
    if name == "parity":
        return (
            "Retrain so that the groups' rates are closer, or raise `max_ratio` in `gate.parity`."
        )
    key = "threshold" if name == "limits" else name
    key = f"threshold.{name}" if name in _THRESHOLD_KEYS else key
    if name == "limits" and any(
        each.startswith("actions_per") for each in result.challenger.metrics
    ):
        key = "capacity"
    change = "Make the model faster" if name.startswith("latency") else "Improve the model"
    return f"{change}, or relax `{key}` in the policy if the operation can bear that."


def _for_more_evidence(result: Result) -> str:
    """The least laborious way to a verdict. The check's message has the others."""
    rivals = [rival for rival in result.rivals if rival.outcome == "inconclusive"]
    labels = [rival.advice.more_labels if rival.advice else None for rival in rivals]
    said = " ".join(each.message for each in result.checks if each.outcome == "inconclusive")
    if "request-labels" in said and any(labels):
        budget = max(each or 0 for each in labels)
        return (
            f"Label the {counted(budget, 'row')} that `opmetrics request-labels --budget "
            f"{budget:.0f}` picks, and {_again(result)}."
        )
    if "gate.rows: all" in result.reason:
        return f"Set `gate.rows: all` in the policy to judge on every row, and {_again(result)}."
    if more := re.search(r"[Aa]bout (\S+ more .+?) in the test rows|Add (.+), or record", said):
        needed = f"about {more[1]}" if more[1] else more[2]
        step = f"{needed} to the test set, and {_again(result)}."
        if any((each.comparison.difference or 0) > (each.allowance or 0) for each in rivals):
            return f"It seems to cost too much, so retrain it. To be sure of that, add {step}"
        return f"Add {step}"
    margins = [rival.advice.margin_that_passes if rival.advice else None for rival in rivals]
    if "gate.margin" in said and (margin := max(each or 0 for each in margins)) <= WIDEST_MARGIN:
        return (
            "More test rows would not settle it. If you accept that it may cost up to "
            f"{number(100 * margin)}% more, set `gate.margin: {percent(margin)}` in the policy."
        )
    return f"More test rows would not settle it. To ship it anyway, run {_override(result)}."
