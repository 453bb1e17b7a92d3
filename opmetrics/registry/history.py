"""The history of what went live, when and why, and rolling back to an earlier entry."""

from opmetrics.clients.mlflow_search import find_version
from opmetrics.errors import InputError, redact
from opmetrics.policy import Policy
from opmetrics.registry import runs
from opmetrics.registry.live import Live, State, until_committed
from opmetrics.registry.records import Record
from opmetrics.registry.storage.ancestry import numbered
from opmetrics.stored import Stored

_SHORTEST_ID = 8
_CHOOSE = "Choose another entry of `opmetrics history` with --to."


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

    def find(self, record_id: str | None) -> Record | None:
        return next((record for record in self.entries if record.id == record_id), None)

    def entry(self, name: str) -> Record:
        """The entry with a number, or whose id starts with `name`."""
        number = int(name) if name.isdecimal() else None
        if number in self.missing:
            raise InputError(f"Entry {name} of {self.model}@{self.alias} is lost. {_CHOOSE}")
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


def history(policy: Policy) -> History:
    live = Live.of(policy)
    return read_history(live, live.state())


def rollback(policy: Policy, to: str | None = None, reason: str | None = None) -> Record:
    """Undo the last change that is not yet undone, or restore the entry `to`."""
    live = Live.of(policy)
    return until_committed(lambda: _roll_back(live, to, reason))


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
    )


def _before(live: Live, past: History, latest: Record) -> Record:
    """The entry that `latest` replaced. A lost one is never passed over for an older one."""
    if latest.parent is None:
        raise InputError(f"{live} is at its first entry, so there is nothing left to undo.")
    if latest.restores is not None or (before := past.find(latest.parent)) is None:
        raise InputError(f"The entry that {live} would go back to is lost. {_CHOOSE}")
    return before


def _roll_back(live: Live, to: str | None, reason: str | None) -> Record:
    state, _ = live.settle()
    live.require_recorded(state)
    if (current := state.record) is None:
        raise InputError(f"MLflow at {live.connection.name} has no {live} to roll back.")
    was_cut_short = current.action == "rolled_back" and runs.take_unreported(
        live.connection, current
    )
    if was_cut_short and to is None:
        done = "That rollback had been cut short, and is now complete. Run it again to go further."
        return current.model_copy(update={"reason": f"{current.reason} {done}"})
    past = read_history(live, state)
    latest = past.origin(past.entries[-1])
    target = past.origin(_before(live, past, latest) if to is None else past.entry(to))
    if target == latest:
        return current
    if find_version(live.connection, live.model, target.version) is None:
        raise InputError(f"{live.model} v{target.version} was deleted. {_CHOOSE}")

    run = runs.start_run(
        live.connection, live.model, f"rollback to v{target.version} (pending)", {}
    )
    record = Record(
        id=run.id,
        parent=current.id,
        action="rolled_back",
        model=live.model,
        alias=live.alias,
        version=target.version,
        decision=target.decision,
        reason=f"Restored entry {target.number}. {redact(reason or '')}".strip(),
        # Today's inputs, not the restored entry's, or the watch would at once undo the rollback.
        inputs=current.inputs,
        restores=target.id,
        scores=tuple(sample for sample in target.scores if sample.version == target.version),
    )
    return live.commit(record, state)
