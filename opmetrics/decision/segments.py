"""A threshold for each segment, such as each site or device."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibrators import ScoreType
from opmetrics.names import label_key, may_be_two_codes, spelling
from opmetrics.stored import Strict

_LARGEST_SHIFT = 200.0  # of a logit, so that its exponential stays far from overflow


def shifted(score: Floats, shift: Floats, score_type: ScoreType) -> Floats:
    """Subtract a shift from the scores. Probabilities are shifted on the logit scale."""
    if score_type != "probability":
        return score - shift
    with np.errstate(divide="ignore", over="ignore"):
        # Every step is monotone, even as it rounds, so a raw threshold can match this exactly.
        odds_against = (1 / score - 1) * np.exp(np.clip(shift, -_LARGEST_SHIFT, _LARGEST_SHIFT))
    return np.where(shift == 0, score, 1 / (1 + odds_against))


class Segments(Strict):
    """A row alarms when its raw score is at least the threshold of its segment.

    Attributes:
        column: The column that names each row's segment.
        common: The threshold of any segment that is not listed. None for never alarming.
        thresholds: The threshold of each segment that had calibration rows. None for never.
        thin: The segments that had too few rows, and so have the common threshold.
        shifts: For each segment, what is subtracted from a score or its logit before calibration.
    """

    column: str
    common: float | None
    thresholds: dict[str, float | None]
    thin: tuple[str, ...] = ()
    shifts: dict[str, float]

    def known_as(self, value: object) -> str | None:
        """The listed segment that a value refers to. `7` matches "007", if that is unambiguous.

        The number 250.1 likewise matches "250.10", but the text "250.1" does not.
        """
        if (name := spelling(value)) in self.thresholds:
            return name
        found = self._loose_names.get(_loosely(name))
        return None if isinstance(value, str) and may_be_two_codes(name, found) else found

    def thresholds_of(self, values: Iterable[object]) -> Floats:
        return self._each(values, self.thresholds, self.common)

    @property
    def has_shifts(self) -> bool:
        return any(self.shifts.values())

    def shifts_of(self, values: Iterable[object]) -> Floats:
        return self._each(values, self.shifts, 0.0)

    def _each(
        self, values: Iterable[object], listed: Mapping[str, float | None], otherwise: float | None
    ) -> Floats:
        found = (otherwise if n is None else listed[n] for n in map(self.known_as, values))
        return np.array([math.inf if number is None else number for number in found])

    @cached_property
    def _loose_names(self) -> dict[str, str]:
        counts = Counter(map(_loosely, self.thresholds))
        return {key: name for name in self.thresholds if counts[key := _loosely(name)] == 1}

    @model_validator(mode="after")
    def _each_has_a_shift(self) -> Self:
        if self.thresholds.keys() != self.shifts.keys():
            raise ValueError("thresholds and shifts must name the same segments")
        return self


def _loosely(name: str) -> str:
    """A key without what readers change: leading zeros, and the spelling of booleans and dates."""
    if name.isdigit():
        return name.lstrip("0") or "0"
    if name[4:5] == name[7:8] == "-":
        with suppress(ValueError):
            date = datetime.fromisoformat(name)
            return str(date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date)
    return label_key(name)
