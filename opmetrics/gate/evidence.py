"""Whether the test rows are enough for the bound to keep its level."""

from collections.abc import Iterator

from opmetrics.kinds.base import Kind
from opmetrics.metrics.unit_losses import LossTotals
from opmetrics.policy.keys import TimeBlocks
from opmetrics.results.result import Check
from opmetrics.tables.units import unit_name

MIN_ROWS, MIN_UNITS = 20, 10
"""Of each stratum. With fewer, the bound's level is not known to hold."""
AMPLE_RARE_ROWS, AMPLE_UNITS = 100, 60


def check_evidence(kind: Kind, totals: LossTotals) -> Check:
    units, by_unit = unit_name(kind.policy), kind.policy.unit != "row"
    have, lacking = [], []
    for stratum, name in enumerate(kind.words.strata):
        rows, spread = int(totals.rows[stratum]), int(totals.units[stratum])
        have.append(f"{rows:,} {name}" + (f" on {spread:,} {units}" if by_unit else ""))
        if rows < MIN_ROWS:
            lacking.append(f"{MIN_ROWS - rows} more {name}")
        if by_unit and spread < MIN_UNITS:
            lacking.append(f"{name} on {MIN_UNITS - spread} more {units}")
    message = f"The test rows have {' and '.join(have)}"
    if not lacking:
        return Check(name="evidence", outcome="pass", message=f"{message}.")
    message += f", too few to promote on. Add {' and '.join(lacking)}, or record an override."
    return Check(name="evidence", outcome="inconclusive", message=message)


def thin_evidence(kind: Kind, totals: LossTotals) -> Iterator[str]:
    """Warnings where the rows are enough to promote on, but only just."""
    for name, rows in zip(kind.words.strata[1:], totals.rows[1:], strict=True):
        if rows < AMPLE_RARE_ROWS:
            yield (
                f"With only {rows:.0f} {name} in the test rows, an equally good model will seldom "
                "pass. Collect more, widen gate.margin or lower gate.confidence."
            )
    is_found = isinstance(kind.policy.unit, TimeBlocks)  # of those there are never more
    if kind.policy.unit != "row" and not is_found and totals.units.max() < AMPLE_UNITS:
        yield (
            f"With only {totals.units.max():.0f} {unit_name(kind.policy)} in the test rows, harm "
            f"that is confined to a few of them can go unseen; that takes about {AMPLE_UNITS}."
        )
