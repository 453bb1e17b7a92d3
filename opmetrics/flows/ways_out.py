"""What the gate adds to a refusal, from what only the registry knows."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from opmetrics.kinds.lookup import KINDS
from opmetrics.policy import Policy
from opmetrics.results.phrases import decision_phrase
from opmetrics.results.result import Result

LONG_STREAK = 3


def with_ways_out(result: Result, path: Path, policy: Policy, earlier: int) -> Result:
    """`earlier` is how many inconclusive verdicts came right before this one."""
    if any(each.holds and each.code == "large_change" for each in result.findings):
        how = f"To confirm today's inputs, run `{_rethreshold(path)}`."
        return result.model_copy(update={"reason": f"{result.reason} {how}"})
    if result.verdict == "promote" or result.is_held:
        return result
    sentences = [result.reason, *_on_unpublished_threshold(result, path)]
    if result.verdict == "inconclusive" and earlier + 1 >= LONG_STREAK:
        ways = list(_ways_out(policy))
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


def _on_unpublished_threshold(result: Result, path: Path) -> Iterator[str]:
    """Where only the champion at a threshold that nobody runs stands in the way."""
    failing = [rival for rival in result.rivals if rival.outcome != "pass"]
    live = next((rival for rival in result.rivals if rival.name == "live"), None)
    if live is None or [rival.name for rival in failing] != ["champion"]:
        return
    if (failing[0].metrics["cost_per_row"] or 0) >= (live.metrics["cost_per_row"] or 0):
        return
    yield (
        "The challenger passes against the champion as it runs today. What holds it back is the "
        f"champion with {decision_phrase(failing[0].decision)}, which nobody runs. To "
        f"publish that, run `{_rethreshold(path)}`."
    )


def _rethreshold(path: Path) -> str:
    return shlex.join(["opmetrics", "rethreshold", str(path.absolute()), "--force"])
