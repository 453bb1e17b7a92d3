"""The sections of a policy on how a model is served: its speed, and a second stage."""

from typing import Annotated, Self

from pydantic import AfterValidator, PositiveInt, model_validator

from opmetrics.policy.quantities import Duration, Fraction, Number, Span
from opmetrics.policy.section import Section


def _timed(duration: Duration) -> Duration:
    if not duration.dated or not duration.length:
        raise ValueError(f'"{duration}" needs a unit and a length above zero, as in 200ms')
    return duration


Timed = Annotated[Span, AfterValidator(_timed)]


class Latency(Section):
    """How fast a model must answer. A model that is proven to exceed a ceiling is blocked."""

    unit: Timed
    """What `columns.latency` is measured in, such as `ms` or `s`."""
    p50: Timed | None = None
    """A ceiling on the median."""
    p95: Timed | None = None
    """A ceiling on the 95th percentile."""
    p99: Timed | None = None
    """A ceiling on the 99th percentile."""
    deadline: Timed | None = None
    """An answer that takes longer is late."""
    max_late: Fraction | None = None
    """A ceiling on the share of late answers."""
    workers: PositiveInt | None = None
    """How many rows are scored at once. Stating it makes keeping up with `volume` a ceiling."""

    @model_validator(mode="after")
    def _late_is_defined(self) -> Self:
        if self.max_late is not None and self.deadline is None:
            raise ValueError("max_late needs a deadline, such as 200ms")
        return self


def _not_negative(cost: float) -> float:
    if cost < 0:
        raise ValueError(f"{cost:g} is negative. Give costs as positive amounts")
    return cost


class Cascade(Section):
    """A cheap first score picks the rows that an expensive second score decides."""

    escalation_cost: Annotated[Number, AfterValidator(_not_negative)]
    """What it costs to get `columns.second_score` for one row."""
    escalate_at: Number | None = None
    """A fixed threshold on the first score. Default: chosen together with the second's."""
