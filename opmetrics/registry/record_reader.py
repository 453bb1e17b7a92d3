"""Reading one alias's records from wherever they have survived.

A record is kept in its run, as `record.json` and as a copy in the run's tags, and a version keeps
copies of its last two. A record is lost only if MLflow answers that it has none of these. An outage
is an error, and never a gap.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import islice

from mlflow import MlflowClient
from mlflow.entities import Run, ViewType

from opmetrics.clients import mlflow_search
from opmetrics.clients.mlflow_connection import BadRequestError, Connection
from opmetrics.errors import ServiceError
from opmetrics.registry.records import Entry, Record, Summary
from opmetrics.registry.tags import IS_COMMITTED, RECORD_TAG, ROOT_TAG, Copy, copies


class RecordReader:
    def __init__(self, connection: Connection, model: str, alias: str) -> None:
        self.connection, self.model, self.alias = connection, model, alias
        self._entries: dict[str, Entry] = {}
        self._copies: dict[str, set[Copy]] = defaultdict(set)
        self._runs: dict[str, Run | None] = {}
        self._searched: set[int | None] = set()

    def note(self, tags: Mapping[str, str]) -> None:
        """Take the copies from the tags of a version or a run, which saves asking for them."""
        for copy in copies(tags, self.alias):
            self._copies[copy.record_id].add(copy)

    def keep(self, entry: Entry) -> None:
        self._entries[entry.record.id] = entry

    def find(self, record_id: str) -> Entry | None:
        """A record, or None if it is lost."""
        if record_id not in self._entries:
            name = f"record {record_id} of {self.model}@{self.alias}"
            try:
                text = self._copied(record_id) or self._in_run(record_id)
                if text is None and self._last_of_versions:
                    text = self._copied(record_id)
            except ServiceError as error:
                raise ServiceError(f"Cannot read the {name}. {error}") from None
            if text is None:
                return None
            self._entries[record_id] = Entry.from_json(text, name)
        return self._entries[record_id]

    def run(self, record_id: str) -> Run | None:
        """A record's run, or None if it was purged."""
        if record_id not in self._runs:
            known = self._entries.get(record_id)  # its run is under the model's name at that time
            name = self.model if known is None else known.record.model
            self._runs[record_id] = mlflow_search.find_run(self.connection, name, record_id)
        return self._runs[record_id]

    def text(self, record_id: str, name: str) -> str | None:
        """An artifact of a record's run, or None if it is gone."""
        if (run := self.run(record_id)) is None:
            return None
        try:
            return self.connection.find_text(record_id, name)
        except (ServiceError, BadRequestError):
            # Deleting a run is how a user says that the store of its artifacts is gone for good.
            if run.info.lifecycle_stage == "active":
                raise
            return None

    def walk(self, newest: str | None, limit: int | None = None) -> Iterator[Entry]:
        """A record and its ancestors, newest first. It carries on beyond those that are lost."""
        return islice(self._walk(newest, None, limit), limit)

    def ancestors(self, record: Record) -> Iterator[Entry]:
        return self._walk(record.parent, record, None)

    def _walk(self, at: str | None, later: Record | None, limit: int | None) -> Iterator[Entry]:
        summary, seen = None, set[str]()
        while at is not None:
            if summary is not None:
                self._search_history(summary, limit)
            entry = self.find(at) or self._before_gap(later, summary)
            if entry is None or entry.record.id in seen:
                return
            yield entry
            seen.add(entry.record.id)
            later, summary, at = entry.record, summary or entry.summary, entry.record.parent

    def _copied(self, record_id: str) -> str | None:
        return next(filter(None, (copy.text() for copy in self._copies[record_id])), None)

    def _in_run(self, record_id: str) -> str | None:
        if (run := self.run(record_id)) is None:
            return None
        self.note(run.data.tags)
        text = self._copied(record_id) or self.text(record_id, "record.json")
        try:
            json.loads(text or "")
        except ValueError:  # the file is absent, or was cut short
            return None
        return text

    @cached_property
    def _last_of_versions(self) -> list[str]:
        """The ids of the records that the versions point to. Their copies are noted on the way."""
        pointed = []
        for version in mlflow_search.versions_of(self.connection, self.model):
            self.note(version.tags)
            pointed.append(version.tags.get(RECORD_TAG + self.alias))
        return list(filter(None, pointed))

    def _search_history(self, summary: Summary, limit: int | None) -> None:
        """Fetch the newest runs of a history together, and not with a request for each."""
        if not self._searched & {limit, None}:
            self._searched.add(limit)
            self.search(summary.names, f"tags.`{ROOT_TAG}` = '{summary.root}'", limit)

    def search(self, names: Iterable[str], query: str, limit: int | None = None) -> list[Run]:
        experiments = filter(
            None, (mlflow_search.find_experiment(self.connection, n) for n in names)
        )
        if not (ids := [each.experiment_id for each in experiments]):
            return []
        search = partial(
            MlflowClient.search_runs,
            experiment_ids=ids,
            filter_string=query,
            run_view_type=ViewType.ALL,
            max_results=limit or mlflow_search.PAGE,
        )
        found = list(islice(mlflow_search.pages(self.connection, search), limit))
        self._runs |= {run.info.run_id: run for run in found}
        return found

    def _before_gap(self, later: Record | None, summary: Summary | None) -> Entry | None:
        """The newest record of this history that is older than `later`, whose parent is lost."""
        if (model := mlflow_search.find_model(self.connection, self.model)) is None:
            return None
        name = self.model if later is None else later.model
        committed = [
            run.info.run_id
            for run in self.search(summary.names if summary else [name], IS_COMMITTED)
            if run.info.start_time >= model.creation_timestamp  # else a deleted namesake's
        ]
        copied = [each for each in self._last_of_versions if self._copies[each]]

        def precedes(entry: Entry) -> bool:
            record = entry.record
            if record.alias != self.alias or (later is not None and not _is_older(record, later)):
                return False
            if summary is None or entry.summary is None:
                return record.model == name
            return entry.summary.root == summary.root and record.version in summary.versions

        found = filter(None, map(self.find, dict.fromkeys([*committed, *copied])))
        # A version may point to a record whose writer died, so a committed run wins a tie.
        return max(filter(precedes, found), key=_order, default=None)


def _is_older(record: Record, other: Record) -> bool:
    if record.number is not None and other.number is not None:
        return record.number < other.number
    return record.at < other.at


def _order(entry: Entry) -> tuple[int, float]:
    number = entry.record.number
    return (0, entry.record.at.timestamp()) if number is None else (number, 0)
