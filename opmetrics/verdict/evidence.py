"""Whether the test rows are enough for the bound to keep its level."""

from collections.abc import Iterator

from opmetrics.errors import NoLabelsYetError
from opmetrics.kinds.base import Kind
from opmetrics.metrics.unit_losses import LossTotals, UnitLosses
from opmetrics.policy.keys import TimeBlocks
from opmetrics.results.phrases import joined
from opmetrics.results.result import Check, Result
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.units import unit_name

MIN_ROWS, MIN_UNITS = 20, 10
"""Of each stratum. With fewer, the bound's level is not known to hold."""
AMPLE_RARE_ROWS, AMPLE_UNITS = 100, 60


def check_evidence(kind: Kind, totals: LossTotals, *, advises: bool = True) -> Check:
    """Unless it `advises`, it leaves to another check to say how many rows to add."""
    units, by_unit = unit_name(kind.policy), kind.policy.unit != "row"
    have, lacking = [], []
    for stratum, name in enumerate(kind.words.strata):
        rows, spread = int(totals.rows[stratum]), int(totals.units[stratum])
        have.append(f"{rows:,} {name}" + (f" on {spread:,} {units}" if by_unit else ""))
        if rows < MIN_ROWS:
            lacking.append(f"{MIN_ROWS - rows} more {name}")
        if by_unit and spread < MIN_UNITS:
            lacking.append(f"{name} on {MIN_UNITS - spread} more {units}")
    message = f"The test rows have {joined(have)}"
    if not lacking:
        return Check(name="evidence", outcome="pass", message=f"{message}.")
    message += ", too few to promote on."
    message += f" Add {joined(lacking)}, or record an override." * advises
    return Check(name="evidence", outcome="inconclusive", message=message)


def least_growth(kind: Kind, totals: LossTotals) -> float:
    """How many times these test rows would be enough to promote on."""
    by_unit = MIN_UNITS / totals.units.min() if kind.policy.unit != "row" else 0
    return float(max(MIN_ROWS / totals.rows.min(), by_unit))


def has_enough_rows(result: Result) -> bool:
    return all(check.outcome == "pass" for check in result.checks if check.name == "evidence")


def require_every_class(kind: Kind, data: Dataset) -> None:
    """Where more labels are to come, a split that lacks a class so far is only too early."""
    for sample in data.samples(CHALLENGER):
        counts = sample.sum(lambda rows: UnitLosses.of_one(kind.exposure(rows)).rows)
        for name in (name for name, n in zip(kind.words.strata, counts, strict=True) if not n):
            raise NoLabelsYetError(f"{data.name}: a split has no {name} with a final label yet.")


def thin_evidence(kind: Kind, totals: LossTotals) -> Iterator[str]:
    """Warnings where the rows are enough to promote on, but only just."""
    for name, rows in zip(kind.words.strata[1:], totals.rows[1:], strict=True):
        if MIN_ROWS <= rows < AMPLE_RARE_ROWS:
            yield (
                f"With only {rows:.0f} {name} in the test rows, an equally good model will seldom "
                "be proven so. That takes a few hundred."
            )
    is_found = isinstance(kind.policy.unit, TimeBlocks)  # of those there are never more
    if kind.policy.unit != "row" and not is_found and totals.units.max() < AMPLE_UNITS:
        yield (
            f"With only {totals.units.max():.0f} {unit_name(kind.policy)} in the test rows, harm "
            f"that is confined to a few of them can go unseen. Seeing it takes about {AMPLE_UNITS}."
        )
