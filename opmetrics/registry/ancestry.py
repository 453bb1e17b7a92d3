"""Facts that come from earlier records. A record's summary has them, or else they are traced."""

import json
import re
from collections.abc import Callable, Iterator, Sequence

from opmetrics.decision.decision import Decision
from opmetrics.names import CHALLENGER
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.record_reader import RecordReader
from opmetrics.registry.records import SHORT_HASH, DerivedIn, Entry, Record, Summary

# Release 0.1 stored these two facts only in its wording, which can no longer change.
_SCORED = " scored by v{version}"
_COLUMNS = r"/{version} does not name its inputs, .* in this order: (.*)\. Log it with a signature"


def origin_of(reader: RecordReader, entry: Entry) -> DerivedIn:
    """Where a record's decision was derived.

    A rollback's inputs are those of the day of the rollback, and an adoption may copy them.
    """
    end = _follow(reader, entry, lambda record: _copied_from(reader, record))
    if end.summary is not None:
        return end.summary.origin
    return DerivedIn(run=end.record.id, inputs=end.record.inputs)


def confirmed_by(reader: RecordReader, entry: Entry) -> Inputs:
    """The last inputs that a person confirmed, in the history that leads to a record.

    Neither a rollback nor an adoption confirms the inputs of its day, and nor does a schedule.
    """

    def passed_over_for(record: Record) -> str | None:
        is_passed_over = record.unattended or record.action == "adopted"
        return record.restores or (record.parent if is_passed_over else None)

    end = _follow(reader, entry, passed_over_for)
    return end.record.inputs if end.summary is None else end.summary.confirmed


def was_scored_without_record(origin: DerivedIn, decision: Decision) -> bool:
    """Whether the gate scored the version itself, and the decision lists no feature columns."""
    table = origin.inputs.data.get(CHALLENGER)
    was_scored = table is not None and _SCORED.format(version=decision.version) in table.source
    return was_scored and decision.features is None


def features_of(
    reader: RecordReader, origin: DerivedIn, decision: Decision
) -> tuple[str, ...] | None:
    """The columns that the gate gave a model that names none, if that is known."""
    if origin.features is not None or not was_scored_without_record(origin, decision):
        return decision.features or origin.features
    if (result := reader.text(origin.run, "result.json")) is None:
        return None
    listed = re.compile(_COLUMNS.format(version=decision.version))
    found = next(filter(None, map(listed.search, json.loads(result)["warnings"])), None)
    return None if found is None else tuple(found[1].split(", "))


def summarised(reader: RecordReader, entry: Entry) -> Entry:
    """An entry with its number and its summary. It reads back to the last one that has them."""
    if entry.summary is not None:
        return entry
    record, chain, base = entry.record, [entry.record], None
    for earlier in reader.ancestors(record):
        chain.insert(0, earlier.record)
        if (base := earlier.summary) is not None:
            break
    origin = origin_of(reader, entry)
    if record.decision.features is None:
        features = features_of(reader, origin, record.decision)
        origin = origin.model_copy(update={"features": features})
    tables, scores = ({}, ()) if base is None else (dict(base.shared_tables), base.shared_scores)
    for each in filter(_read_shared_table, chain):
        key = each.inputs.data[CHALLENGER].sha256[:SHORT_HASH]
        tables[key], scores = tuple({*tables.get(key, ()), each.version}), each.scores or scores
    summary = Summary(
        root=chain[0].id if base is None else base.root,
        names=sorted({*(base.names if base else ()), *(each.model for each in chain)}),
        versions=sorted({*(base.versions if base else ()), *(each.version for each in chain)}),
        origin=origin,
        confirmed=confirmed_by(reader, entry),
        shared_tables=tables,
        shared_scores=scores,
    )
    return Entry(numbered(chain)[-1], summary)


def numbered(records: Sequence[Record]) -> list[Record]:
    """Records, oldest first, each with its number. A gap of unknown length counts as one entry."""
    done, last = list[Record](), 0
    for stretch in _unbroken(records):
        stored = (each.number - at for at, each in enumerate(stretch) if each.number is not None)
        # A stored number is too low if it counted a gap whose records have since come back.
        first = max(next(stored, 0), last + 1 + (stretch[0].parent is not None))
        last = first + len(stretch) - 1
        done += [each.model_copy(update={"number": first + at}) for at, each in enumerate(stretch)]
    return done


def _unbroken(records: Sequence[Record]) -> Iterator[Sequence[Record]]:
    start = 0
    for end in range(1, len(records) + 1):
        if end == len(records) or records[end].parent != records[end - 1].id:
            yield records[start:end]
            start = end


def _follow(reader: RecordReader, entry: Entry, step: Callable[[Record], str | None]) -> Entry:
    """Go where `step` leads, until it ends, reaches a summary, or leads to a lost record."""
    while entry.summary is None and (at := step(entry.record)) and (earlier := reader.find(at)):
        entry = earlier
    return entry


def _copied_from(reader: RecordReader, record: Record) -> str | None:
    """The record whose decision a rollback restored, or an adoption took over with its inputs."""
    if record.action != "adopted":
        return record.restores
    earlier = (entry.record for entry in reader.ancestors(record))
    last = next((each for each in earlier if each.version == record.version), None)
    if last is None or last.inputs != record.inputs:
        return None
    return last.id if last.named("").decision == record.named("").decision else None


def _read_shared_table(record: Record) -> bool:
    has_column = record.inputs.settings["columns"].get("champion_score") is not None
    return has_column and record.action != "rolled_back" and CHALLENGER in record.inputs.data
