"""What a decision was derived from, and whether that still holds."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BaseModel

from opmetrics.errors import InputError
from opmetrics.results.result import Result
from opmetrics.serving.method import ScoringMethod
from opmetrics.stored import Data
from opmetrics.uris import public_values

if TYPE_CHECKING:  # serving reads records, and needs no policy
    from opmetrics.policy import Policy

DECIDING_KEYS = (
    "kind",
    "costs",
    "capacity",
    "base_rate",
    "volume",
    "threshold",
    "calibration",
    "calibrated_at",
    "score_type",
    "positive_label",
    "columns",
    "cascade",
    "events",
)
_PLAIN_NAMES = {
    "costs": "the costs",
    "costs.false_positive": "the cost of a false alarm",
    "costs.false_negative": "the cost of a miss",
    "costs.true_positive": "the cost of a true alarm",
    "costs.true_negative": "the cost of a row rightly left alone",
    "costs.under": "the cost of predicting too low",
    "costs.over": "the cost of predicting too high",
    "capacity": "the capacities",
    "base_rate": "the base rate",
    "volume": "the volume",
    "threshold.value": "the fixed threshold",
    "threshold.top": "the queue",
    "threshold.alert_budget": "the alert budget",
    "threshold.min_recall": "the floor on recall",
    "threshold.min_precision": "the floor on precision",
    "cascade.escalation_cost": "the cost of a second-stage score",
    "events.min_lead": "the lead time that a warning must give",
}


class MeasuredRate(Data):
    """A base rate that the watch measured and applied."""

    base_rate: float
    in_place_of: float | None
    """The policy's own value at the time. The measured rate lapses when that changes."""


class DataUsed(Data):
    source: str
    sha256: str


class Inputs(Data):
    """What was in force when a change was made."""

    settings: Annotated[dict[str, Any], AfterValidator(public_values)]
    """The keys of the policy by which a decision is derived and priced, as they were resolved."""
    unit: str | None = None
    """The units over which limits were assured. None if unknown, or if there were no limits."""
    measured: MeasuredRate | None = None
    batch: str | None = None
    data: dict[str, DataUsed] = {}
    method: ScoringMethod | None = None
    """How the version is to be scored for this decision. Releases before 0.3 stored none."""

    @classmethod
    def of(
        cls,
        policy: "Policy",
        measured: MeasuredRate | None,
        method: ScoringMethod,
        result: Result | None = None,
    ) -> "Inputs":
        filled = policy.model_dump(mode="json")
        tables = {} if result is None else result.data.tables
        return cls(
            settings={key: filled[key] for key in (*DECIDING_KEYS, "tolerance")},
            unit=_unit_of_limits(policy),
            measured=measured,
            method=method,
            batch=None if result is None else result.data.batch,
            data={k: DataUsed(source=t.source, sha256=t.sha256) for k, t in tables.items()},
        )

    def measured_for(self, policy: "Policy") -> MeasuredRate | None:
        """The measured rate, unless the policy's own `base_rate` has been edited since.

        A queue is judged on whole periods as they are, so it takes no rate.
        """
        holds = self.measured is not None and self.measured.in_place_of == policy.positive_rate
        return self.measured if holds and not policy.threshold.top else None

    def changes(self, policy: "Policy") -> list[str]:
        """How a resolved policy differs from these settings.

        Values are compared by meaning, so `10000/week` equals `10000 per week`.
        """
        if (then := self.applied_to(policy)) is None:
            return ["the policy"]
        found = [
            change
            for key in DECIDING_KEYS
            for change in _differences(key, getattr(then, key), getattr(policy, key))
        ]
        old, new = self.unit, _unit_of_limits(policy)
        if old is not None and new is not None and old != new:
            found.append(f"the unit of evidence to {_written(policy.gate.unit)}")
        return found

    def applied_to(self, policy: "Policy") -> "Policy | None":
        """A policy with these settings in place of its own. None if they do not fit the rest."""
        try:
            return policy.changed(**self.settings)
        except InputError:
            return None


def _unit_of_limits(policy: "Policy") -> str | None:
    if not policy.has_limits:
        return None
    unit = policy.gate.unit or "default"
    return unit if isinstance(unit, str) else repr(unit.length)


def _differences(key: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, BaseModel | dict) and type(old) is type(new):
        old, new = dict(old), dict(new)
        for name in old | new:
            yield from _differences(f"{key}.{name}", old.get(name), new.get(name))
    elif isinstance(old, BaseModel | dict) or isinstance(new, BaseModel | dict):
        yield _named(key)
    elif (old := public_values(old)) != (new := public_values(new)):
        yield f"{_named(key)} from {_written(old)} to {_written(new)}"


def _named(key: str) -> str:
    """A key of the policy in plain words, where it has any."""
    section, _, rest = key.partition(".")
    if key not in _PLAIN_NAMES and section in ("costs", "capacity") and rest:
        action, _, truth = rest.removeprefix("root.").partition(".")
        return f'the {section.removesuffix("s")} of "{action}"' + f' for "{truth}"' * bool(truth)
    return _PLAIN_NAMES.get(key, key)


def _written(value: Any) -> str:
    if type(value) is float:  # a range is written by its ends
        return f"{value:,.10g}"
    return "unset" if value is None else str(value)
