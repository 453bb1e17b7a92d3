"""The policy as it is in force: with the costs of its Variable and a measured base rate."""

import re
from dataclasses import dataclass
from functools import cached_property

from opmetrics.errors import InputError
from opmetrics.notation import ambiguity
from opmetrics.operations.steps import step
from opmetrics.policy import Policy
from opmetrics.registry.inputs import MeasuredRate
from opmetrics.registry.live_reader import State
from opmetrics.results.phrases import percent


@dataclass(frozen=True)
class InForce:
    written: Policy
    """The policy with the Variable's costs, and with the base rate that its file states."""
    measured: MeasuredRate | None

    @cached_property
    def policy(self) -> Policy:
        if self.measured is None:
            return self.written
        return self.written.changed(base_rate=self.measured.base_rate)

    @property
    def notes(self) -> tuple[str, ...]:
        if self.measured is None:
            return ()
        note = f"The base rate is the {percent(self.measured.base_rate)} that the watch measured."
        if self.written.calibration == "none" and self.written.calibrated_at is None:
            note += " It shifts no odds, because calibration is none and calibrated_at is not set."
        return (note,)

    def with_measured(self, base_rate: float) -> "InForce":
        measured = MeasuredRate(base_rate=base_rate, in_place_of=self.written.positive_rate)
        return InForce(self.written, measured)


@step
def resolve_inputs(policy: Policy, state: State) -> InForce:
    """The policy in force, with its Variable's costs and any measured base rate.

    Call it after reading `state`. If another run commits newer costs in between, this run's
    commit then fails and starts again, instead of overwriting them.
    """
    measured = None if state.record is None else state.record.inputs.measured_for(policy)
    return InForce(with_variable_costs(policy), measured)


def variable_of(policy: Policy) -> str | None:
    """The name of the policy's Variable, which must be one that Prefect allows."""
    if (name := policy.costs_variable) is not None and not re.fullmatch(r"[a-z0-9_-]{1,255}", name):
        raise InputError(
            f'{policy.name}: costs_variable is "{name}", but a Prefect Variable\'s name has only '
            "lower-case letters, digits, dashes and underscores. Use one such as inspection_costs."
        )
    return name


def with_variable_costs(policy: Policy) -> Policy:
    """The policy with each cost that its Variable holds, if it names one."""
    if (name := variable_of(policy)) is None:
        return policy
    from opmetrics.clients.prefect_server import read_variable

    costs, place = read_variable(name), f'The Prefect Variable "{name}"'
    if costs is None:
        raise InputError(
            f"{place} does not exist on this Prefect server. Check PREFECT_API_URL, or create it "
            "with `opmetrics schedule` or `prefect variable set`."
        )
    if not isinstance(costs, dict) or not costs:
        raise InputError(
            f'{place} holds {costs!r}. Give it costs, as in {{"false_negative": 450}}.'
        )
    cells = [(key, cost) for key, cost in costs.items() if not isinstance(cost, dict)]
    cells += [
        (f"{k}.{c}", x) for k, by in costs.items() if isinstance(by, dict) for c, x in by.items()
    ]
    for cell, cost in cells:
        if isinstance(cost, str) and (doubt := ambiguity(cost)):
            raise InputError(f"{place}: costs.{cell}: {doubt}, as a number and not as text.")
    return policy.with_costs(place, costs)
