"""The history of what went live under an alias, when and why."""

from opmetrics.errors import InputError
from opmetrics.policy import PolicyLike, as_policy
from opmetrics.registry.ancestry import numbered
from opmetrics.registry.live import Live
from opmetrics.registry.live_reader import State
from opmetrics.registry.records import Record
from opmetrics.stored import Stored

_SHORTEST_ID = 8
CHOOSE_ANOTHER = "Choose another entry of `opmetrics history` with --to."


class History(Stored):
    """What went live under one alias, when and why."""

    model: str
    alias: str
    live_version: int | None
    moved_by_hand: bool
    entries: tuple[Record, ...]
    """Oldest first, each with its `number`."""
    missing: tuple[int, ...] = ()
    """The numbers of the entries that are lost. Release 0.1's lost entries in a row count once."""
    purged: tuple[int, ...] = ()
    """The numbers of the entries that the registry still has, though their runs are gone."""
    waiting: dict[str, int] = {}
    """The version of each proposal that waits for approval, by the proposal's id."""

    def find(self, record_id: str | None) -> Record | None:
        return next((record for record in self.entries if record.id == record_id), None)

    def entry(self, name: str) -> Record:
        """The entry with a number, or whose id starts with `name`."""
        number = int(name) if name.isdecimal() else None
        if number in self.missing:
            raise InputError(f"Entry {name} of {self.model}@{self.alias} is lost. {CHOOSE_ANOTHER}")
        found = [record for record in self.entries if number and record.number == number]
        if not found and len(name) >= _SHORTEST_ID:
            found = [record for record in self.entries if record.id.startswith(name)]
        if len(found) != 1:
            raise InputError(
                f'{self.model}@{self.alias} has no entry "{name}". Give a number from 1 to '
                f"{len(self.entries) + len(self.missing)}, or an id, as `opmetrics history` "
                "lists them."
            )
        return found[0]

    def origin(self, record: Record) -> Record:
        """The entry that first made a record's version and decision live, as far as is known."""
        while (restored := self.find(record.restores)) is not None:
            record = restored
        return record


def history(policy: PolicyLike) -> History:
    """List what went live under the policy's alias, when and why. It changes nothing.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`.

    Returns:
        An object with `entries`, oldest first, and `live_version`, `moved_by_hand`, `to_dict()`
        and `to_json()`. Each entry has `number`, `id`, `action`, `version`, `decision`, `reason`,
        `by` and `at`. `missing` has the numbers of the entries that were lost with their runs, and
        `purged` of those that outlived their runs. `waiting` maps the id of each proposal that
        waits for approval to its version.

    Raises:
        InputError: The policy is wrong, or a record is of a later release's format.
        ServiceError: MLflow failed. An outage is never shown as a missing entry.

    Example:
        >>> from opmetrics import adopt
        >>> for threshold in (0.37, 0.5):
        ...     _ = adopt("policy.yaml", threshold, version=6)
        >>> [(entry.number, entry.decision.threshold) for entry in history("policy.yaml").entries]
        [(1, 0.37), (2, 0.5)]
    """
    live = Live.of(as_policy(policy))
    return read_history(live, live.state())


def read_history(live: Live, state: State) -> History:
    entries = numbered(list(live.history(state))[::-1])
    numbers = {record.number: record.id for record in entries if record.number is not None}
    is_newest_lost = state.newest is not None and state.newest not in numbers.values()
    count = max(numbers, default=0) + is_newest_lost
    return History(
        model=live.model,
        alias=live.alias,
        live_version=state.version,
        moved_by_hand=state.moved_by_hand and not state.is_lost,
        entries=entries,
        missing=[number for number in range(1, count + 1) if number not in numbers],
        purged=[number for number, run in numbers.items() if live.reader.run(run) is None],
        waiting={
            p.id: p.version for p in state.proposals if p.is_open and p.parent == state.newest
        },
    )
