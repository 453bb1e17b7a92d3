"""The k-of-n rule, by which one high score is not yet an alarm."""

import re
from typing import NamedTuple

import numpy as np

from opmetrics.metrics.arrays import Bools, Ints
from opmetrics.metrics.episodes import persist

MAX_PERSISTENCE = 1_000


class Persistence(NamedTuple):
    """A row alarms when `k` of its entity's last `n` rows reach the threshold."""

    k: int
    n: int

    def __str__(self) -> str:
        return f"{self.k}/{self.n}"

    def alarms(self, reached: Bools, starts: Ints) -> Bools:
        """Which rows alarm, of those in order of entity and time. `starts` begins each entity."""
        if self.n == 1:
            return reached
        return persist(reached.astype(np.float64), starts, self.k, self.n) > 0


AT_ONCE = Persistence(1, 1)


def parse_persistence(value: object) -> Persistence:
    """Read `2/3` or `2 of 3`."""
    match = re.fullmatch(r"(\d+)\s*(?:/|of)\s*(\d+)", str(value).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_PERSISTENCE:
        raise ValueError(
            f'"{value}" is not k of the last n rows. Write 2/3, with n up to {MAX_PERSISTENCE:,}'
        )
    return Persistence(int(match[1]), int(match[2]))
