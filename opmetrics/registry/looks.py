"""How often a schedule may judge one version, so that none passes at last by luck.

Each verdict that the rows decided is a look, and its run is tagged as one. While the policy and
the champion stay the same, a block is final. An inconclusive version is judged again only on new
rows, at a twentieth of the error rate, and at most 11 more times. By Bonferroni's inequality the
error rate over all looks is then at most 1.55 times that of one.

The version keeps a tally of its looks too, which outlives purged runs and follows a renamed model.
"""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

from opmetrics.clients.mlflow_search import find_version
from opmetrics.policy import Policy
from opmetrics.policy.policy import hashed_policy
from opmetrics.registry.live import Live
from opmetrics.registry.records import digest
from opmetrics.registry.runs import find_runs
from opmetrics.results.result import ScoreSample

MOST_LOOKS = 12

_SERIES_TAG, _BATCH_TAG, _ROWS_TAG = "opmetrics.look", "opmetrics.look_batch", "opmetrics.look_rows"
_CHAMPION_TAG = "opmetrics.look_against"
TALLY_TAG = "opmetrics.looks."
"""With the alias appended, a version's tag that holds `HASH 3 open` or `HASH 1 block`."""


@dataclass(frozen=True)
class Look:
    blocked: bool
    batch: str
    rows: frozenset[str]


@dataclass(frozen=True)
class Looks:
    """The earlier looks at one version, under one policy and against one champion."""

    series: str
    earlier: tuple[Look, ...]
    """Those whose runs can still be found."""
    tally_key: str
    """Like `series`, a hash of what must stay the same, but without the model's name."""
    count: int
    is_blocked: bool

    @classmethod
    def find(
        cls, live: Live, written: Policy, in_force: Policy, version: int, champion: int | None
    ) -> Self:
        """Looks are kept under the written policy, so a measured base rate starts no new series.

        Release 0.2 kept them under the policy in force, and those count too.
        """
        policies = [hashed_policy(written), hashed_policy(in_force)]
        series = list(dict.fromkeys(digest(each, version, champion) for each in policies))
        keys = [digest(each | {"model": None}, version, champion) for each in policies]
        earlier = tuple(
            Look(
                blocked=tags.get("opmetrics.verdict") == "block",
                batch=tags.get(_BATCH_TAG, ""),
                rows=frozenset(tags.get(_ROWS_TAG, "").split()),
            )
            for each in series
            for tags in find_runs(live.connection, live.model, _SERIES_TAG, each)
        )
        found = find_version(live.connection, live.model, version)
        text = "" if found is None else found.tags.get(TALLY_TAG + live.alias, "")
        count, is_blocked = len(earlier), any(look.blocked for look in earlier)
        if tally := re.fullmatch(rf"(?:{'|'.join(keys)}) (\d+) (open|block)", text):
            count, is_blocked = max(count, int(tally[1])), is_blocked or tally[2] == "block"
        return cls(series[0], earlier, keys[0], count, is_blocked)

    @property
    def are_over(self) -> bool:
        """Whether a schedule is done with this version, whatever rows come."""
        return self.count >= MOST_LOOKS or self.is_blocked

    def have_seen(self, sample: ScoreSample) -> bool:
        """Whether an earlier look had this batch, and at least half of its rows."""
        rows = _row_marks(sample)
        return any(
            look.batch == (sample.batch or "") and 2 * len(look.rows & rows) >= len(rows)
            for look in self.earlier
        )

    def tags(self, sample: ScoreSample) -> dict[str, str]:
        """The tags that mark a run as one of these looks."""
        rows = " ".join(sorted(_row_marks(sample)))
        tags = {_SERIES_TAG: self.series, _BATCH_TAG: sample.batch, _ROWS_TAG: rows}
        return {key: value for key, value in tags.items() if value}

    def add_to_tally(self, live: Live, version: int, *, blocked: bool) -> None:
        """Count one more look in the version's tag."""
        tally = f"{self.tally_key} {self.count + 1} "
        tally += "block" if blocked or self.is_blocked else "open"
        tag = TALLY_TAG + live.alias
        live.connection.registry.call(
            lambda client: client.set_model_version_tag(live.model, str(version), tag, tally)
        )


@dataclass(frozen=True)
class Streak:
    """The latest looks against one champion, at whichever version, that were all inconclusive."""

    champion: str
    length: int

    @classmethod
    def find(cls, live: Live, champion: int | None) -> Self:
        key = digest(live.alias, champion)
        found = find_runs(live.connection, live.model, _CHAMPION_TAG, key)
        verdicts = (tags.get("opmetrics.verdict") for tags in found)
        return cls(key, len(list(takewhile("inconclusive".__eq__, map(str, verdicts)))))

    @property
    def tags(self) -> dict[str, str]:
        return {_CHAMPION_TAG: self.champion}


def _row_marks(sample: ScoreSample) -> frozenset[str]:
    """A short hash of each sampled row, less the negatives.

    New rows may have the old rows' ids, and then most of their negatives would look the same.
    """
    rows = zip(sample.hashes, sample.truth, strict=True)
    return frozenset(digest(key, truth)[:8] for key, truth in rows if truth != 0)
