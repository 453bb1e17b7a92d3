"""The audit document: what was decided under one alias, by whom and on what grounds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from opmetrics.report.html import template
from opmetrics.results.result import Answer, Finding

_COSTS = ("costs", "cost_unit", "base_rate", "volume", "tolerance", "cascade")
_LIMITS = ("threshold", "capacity", "latency", "gate", "safeguards")


@dataclass(frozen=True, kw_only=True)
class AuditItem:
    """One change, refusal or rejection."""

    at: datetime
    title: str
    outcome: str
    by: str
    reason: str
    settings: Mapping[str, Any]
    """The policy's keys at the time."""
    tables: Mapping[str, str]
    """The SHA-256 of each table, by its source."""
    findings: Sequence[Finding]
    run: str
    url: str | None
    number: int | None = None
    """Its place in the history, if it changed what is live."""
    account: str | None = None
    notes: Sequence[str] = ()
    approval: Answer | None = None
    rejection: Answer | None = None

    @property
    def costs(self) -> str:
        return "; ".join(_stated({key: self.settings.get(key) for key in _COSTS}))

    @property
    def limits(self) -> str:
        return "; ".join(_stated({key: self.settings.get(key) for key in _LIMITS}))


def audit_html(name: str, live: str, items: Sequence[AuditItem], missing: Sequence[int]) -> str:
    """The page, newest first. `missing` has the numbers of the entries that are lost."""
    return template("audit.html").render(
        headline=f"Audit of {name}",
        tone="none",
        outcome=live,
        items=sorted(items, key=lambda item: item.at, reverse=True),
        missing=missing,
        made=datetime.now(UTC),
        utc=lambda moment: f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
    )


def _stated(keys: Mapping[str, Any], above: str = "") -> Iterator[str]:
    """Each key that has a value, as in `gate.margin: 0.05`."""
    for key, value in keys.items():
        if isinstance(value, Mapping):
            yield from _stated(value, f"{above}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            yield from (f"{above}{key}: {', '.join(_stated(each))}" for each in value)
        elif value not in (None, []):
            shown = ", ".join(map(str, value)) if isinstance(value, list) else value
            yield f"{above}{key}: {shown}".removesuffix(".0" if isinstance(value, float) else "")
