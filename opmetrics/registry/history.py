"""The history of what went live, when and why, and rolling back to an earlier entry."""

from opmetrics.errors import InputError, redact
from opmetrics.policy import Policy
from opmetrics.registry import runs
from opmetrics.registry.live import Live, State, until_committed
from opmetrics.registry.records import Record
from opmetrics.stored import Stored

_SHORTEST_ID = 8


class History(Stored):
    model: str
    alias: str
    live_version: int | None
    moved_by_hand: bool
    entries: tuple[Record, ...]
    """Oldest first. An entry's number is its position, from 1."""

    def number(self, record: Record) -> int:
        return self.entries.index(record) + 1

    def entry(self, name: str) -> Record:
        """The entry with a number, or whose id starts with `name`."""
        if name.isdecimal() and 1 <= int(name) <= len(self.entries):
            return self.entries[int(name) - 1]
        found = [record for record in self.entries if record.id.startswith(name)]
        if len(name) < _SHORTEST_ID or len(found) != 1:
            raise InputError(
                f'{self.model}@{self.alias} has no entry "{name}". Give a number from 1 to '
                f"{len(self.entries)}, or an id, as `opmetrics history` lists them."
            )
        return found[0]

    def origin(self, record: Record) -> Record:
        """The entry that first made a record's version and decision live."""
        return record if record.restores is None else self.entry(record.restores)


def history(policy: Policy) -> History:
    live = Live.of(policy)
    return _history(live, live.state())


def rollback(policy: Policy, to: str | None = None, reason: str | None = None) -> Record:
    """Undo the last change that is not yet undone, or restore the entry `to`."""
    live = Live.of(policy)
    return until_committed(lambda: _roll_back(live, to, reason))


def _history(live: Live, state: State) -> History:
    return History(
        model=live.model,
        alias=live.alias,
        live_version=state.version,
        moved_by_hand=state.moved_by_hand,
        entries=tuple(live.history(state))[::-1],
    )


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
    past = _history(live, state)
    if to is None and (to := past.origin(current).parent) is None:
        raise InputError(f"{live} is at its first entry, so there is nothing left to undo.")
    target = past.origin(past.entry(to))
    if target == past.origin(current):
        return current
    if live.connection.find(lambda c: c.get_model_version(live.model, str(target.version))) is None:
        raise InputError(
            f"{live.model} v{target.version} was deleted. Choose another entry with --to."
        )

    run = runs.start_run(live.connection, live.model, f"v{target.version} rollback (pending)", {})
    record = Record(
        id=run.id,
        parent=current.id,
        action="rolled_back",
        model=live.model,
        alias=live.alias,
        version=target.version,
        decision=target.decision,
        reason=f"Restored entry {past.number(target)}. {redact(reason or '')}".strip(),
        # Today's inputs, not the restored entry's, or the watch would at once undo the rollback.
        inputs=current.inputs,
        restores=target.id,
        scores=tuple(sample for sample in target.scores if sample.version == target.version),
    )
    live.commit(record, state)
    return record
