"""Where the fixtures of release 0.1 are, and what it takes to agree with them."""

import math
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release-0.1"

WORDING = {"reason", "message", "diagnosis", "warnings", "source", "validation"}
"""A table's `source` is a path or a phrase, and its `validation` is paths and phrases too."""
DISPLAY_NAMES = {"alternatives", "regions"}
RIVALS = {"champion", "live", "baseline", None}
DRAWN = {"recall", "fpr", "precision", "cost_per_row", "probabilities", "model", "always_alarm"}


def pinned(content, within=None):
    """A stored document without its words for people, and with its checks by name."""
    if isinstance(content, list):
        items = [pinned(item, within) for item in content]
        return {check["name"]: check for check in items} if within == "checks" else items
    if not isinstance(content, dict):
        return content
    kept = {key: pinned(value, key) for key, value in content.items() if key not in WORDING}
    if within in DISPLAY_NAMES or (within == "rivals" and kept["name"] not in RIVALS):
        kept.pop("name", None)
    if kept.get("decided_by") not in RIVALS:
        del kept["decided_by"]
    if within == "disputes" and kept["truth"] is None:
        # Events tie on cost and on the longer lead, and numpy's selection breaks such a tie
        # differently from one processor to another.
        leads = [lead for lead in (kept["challenger"], kept["rival"]) if lead is not None]
        return {"extra_cost": kept["extra_cost"], "longer_lead": max(leads)}
    return kept


def differences(then, now, path=()):
    """Each place where `now` departs from `then`. Keys that only `now` has are passed over."""
    place = ".".join(map(str, path))
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key in now:
                yield from differences(value, now[key], (*path, key))
            else:
                yield f"{place}: {key} is gone"
    elif isinstance(then, list) and isinstance(now, list):
        if len(then) != len(now):
            yield f"{place}: had {len(then)} items, and has {len(now)}"
        else:
            for position, pair in enumerate(zip(then, now, strict=True)):
                yield from differences(*pair, (*path, position))
    elif not same(then, now, path):
        yield f"{place}: was {then!r}, and is {now!r}"


def same(then, now, path):
    if not {type(then), type(now)} <= {int, float}:
        return type(then) is type(now) and then == now
    # Plotted numbers are stored to six digits, of which rounding error can change the last.
    drawn = "curves" in path and path[-2] in DRAWN
    return math.isclose(then, now, rel_tol=1.1e-5 if drawn else 1e-9, abs_tol=1e-12)


def assert_agrees(then, now):
    found = list(differences(then, pinned(now)))
    assert not found, "\n".join([f"{len(found)} differences from release 0.1:", *found[:20]])
