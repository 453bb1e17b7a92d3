"""Which versions a gate judges: those that it is given, or those that wait for a schedule.

Each version of a search is tagged with the winner. The test rows have then had their say on the
whole search, so a schedule never tries a runner-up on them.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from mlflow.entities.model_registry import ModelVersion

from opmetrics.clients.mlflow_search import find_model, find_version, versions_of
from opmetrics.errors import InputError, suggestion
from opmetrics.registry.live import Live
from opmetrics.registry.live_reader import State
from opmetrics.registry.looks import TALLY_TAG
from opmetrics.registry.tags import RECORD_TAG
from opmetrics.registry.versions import require_version_number
from opmetrics.verdict.selection import require_few

Versions = int | str | Iterable[int | str]
"""A version, an alias such as `@shadow`, text such as `12-31` or `12,14`, or several of those."""

_WINNER_TAG = "opmetrics.search_winner."
"""With the alias appended, a version's tag for the winner of the last search that it was in."""
_REJECTED_TAG = "opmetrics.rejected."
"""With the alias appended, a version's tag for the proposal of it that a person rejected."""


def named_versions(live: Live, given: Versions) -> list[int]:
    """The versions that a person names, ascending and each once."""
    parts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    found: set[int] = set()
    for text in (each.strip() for part in parts for each in str(part).split(",")):
        if text.startswith("@"):
            found.add(version_at(live, text))
        elif span := re.fullmatch(r"v?(-?\d{1,9})(?:\s*-\s*v?(\d{1,9}))?", text):
            low, high = int(span[1]), int(span[2] or span[1])
            require_version_number(low)
            if high < low:
                raise InputError(f"The versions {text} are reversed. Write {high}-{low}.")
            require_few(high - low + 1)
            found.update(range(low, high + 1))
        else:
            raise InputError(
                f'"{text}" is not a version. Give a number, a range such as 12-31, a list such as '
                "12,14, or an alias such as @challenger."
            )
    if not found:
        raise InputError("The list of versions is empty. Name at least one.")
    return sorted(found)


def version_at(live: Live, version: int | str) -> int:
    """A version's number, given that number or an alias such as `@champion`."""
    if isinstance(version, int):
        return version
    if version not in (aliases := _aliases(live)):
        raise InputError(
            f"{live.model} has no alias {version}.{suggestion(version, aliases)} Set it in MLflow, "
            "or give a version's number."
        )
    return aliases[version]


def _aliases(live: Live) -> dict[str, int]:
    model = find_model(live.connection, live.model)
    return {f"@{name}": int(number) for name, number in (model.aliases if model else {}).items()}


def waiting_versions(live: Live, state: State, which: str) -> list[int]:
    """The versions that a schedule judges, under `gate.candidates`.

    None has ever been live, or was rejected.
    """
    if which.startswith("@"):
        number = _aliases(live).get(which)
        found = None if number is None else find_version(live.connection, live.model, number)
        return [] if found is None or _is_done_with(live, state, found) else [int(found.version)]

    def is_new(version: ModelVersion) -> bool:
        return int(version.version) > (state.version or 0) and not _is_done_with(
            live, state, version
        )

    def is_unjudged(version: ModelVersion) -> bool:
        return not {_WINNER_TAG + live.alias, TALLY_TAG + live.alias} & version.tags.keys()

    above = takewhile(is_new, versions_of(live.connection, live.model, page=25))
    if (newest := next(above, None)) is None:
        return []
    if which == "all" and is_unjudged(newest):
        return sorted(int(each.version) for each in (newest, *takewhile(is_unjudged, above)))
    winner = newest.tags.get(_WINNER_TAG + live.alias, newest.version)
    found = find_version(live.connection, live.model, int(winner))
    return [int(winner)] if found is not None and is_new(found) else []


def _is_done_with(live: Live, state: State, version: ModelVersion) -> bool:
    """Whether a version was rejected, or may ever have been live.

    The tag of a record is no proof of that, since a writer may die mid-way.
    """
    number, summary = int(version.version), live.summary(state)
    if _REJECTED_TAG + live.alias in version.tags:
        return True
    if number == state.version or (summary is not None and number in summary.versions):
        return True
    if RECORD_TAG + live.alias not in version.tags:
        return False
    # A summary lacks those records of release 0.1 that could not be read when it was written.
    if (entry := live.pointed_to(version)) is None:
        return True
    return entry.summary is None and any(each.version == number for each in live.history(state))


def earlier_winner(live: Live, version: int) -> int | None:
    """The winner of the last search that a version was in, if it has been in one."""
    found = find_version(live.connection, live.model, version)
    winner = None if found is None else found.tags.get(_WINNER_TAG + live.alias)
    return None if winner is None else int(winner)


def mark_as_searched(live: Live, versions: Sequence[int], winner: int) -> None:
    """Tag each version, the highest first, since that is the one that a schedule reads."""
    for version in sorted(versions, reverse=True):
        _tag(live, version, _WINNER_TAG, winner)


def mark_as_rejected(live: Live, version: int, proposal: str) -> None:
    _tag(live, version, _REJECTED_TAG, proposal)


def _tag(live: Live, version: int, prefix: str, value: object) -> None:
    tag = live.model, str(version), prefix + live.alias, str(value)
    live.connection.registry.call(lambda client: client.set_model_version_tag(*tag))
