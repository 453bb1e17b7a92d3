"""The deployments that keep one model gated, its threshold fresh and its cost known."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from prefect.variables import Variable
from pydantic import ValidationError

from opmetrics.clients.mlflow_connection import UnavailableError
from opmetrics.clients.prefect_private import insisting_on
from opmetrics.errors import InputError
from opmetrics.flows.accounting import actuals
from opmetrics.flows.gating import gate
from opmetrics.flows.rethresholding import rethreshold
from opmetrics.flows.signing import approve, reject, rollback
from opmetrics.flows.watching import watch
from opmetrics.monitoring.pricing import has_production_keys
from opmetrics.operations.inputs import variable_of
from opmetrics.policy import Policy
from opmetrics.registry.live import Live
from opmetrics.registry.records import digest


def deployments(
    path: Path, gate_cron: str, watch_cron: str, actuals_cron: str
) -> list[RunnerDeployment]:
    """A scheduled gate, a scheduled watch, and a re-threshold that a cost change triggers.

    Approve, reject and rollback are for people to run. A schedule that is `off` leaves its
    deployment to them too. The actuals are scheduled if the policy says where production's rows
    are, and has a time.
    """
    policy = Policy.load(path)
    live = Live.of(policy)
    with suppress(UnavailableError):  # a schedule may start in an outage, and each run checks again
        live.require_writable()
    triggers = []
    if (variable := variable_of(policy)) is not None:
        trigger = DeploymentEventTrigger(
            expect={"prefect.variable.created", "prefect.variable.updated"},
            match={"prefect.resource.name": variable},
        )
        triggers.append(trigger)

    def deploy(flow: Any, parameters: dict[str, Any], **options: Any) -> RunnerDeployment:
        deployment = flow.to_deployment(
            name=deployment_name(live.model, live.alias),
            parameters={"policy": str(path.absolute()), **parameters},
            entrypoint_type=EntrypointType.MODULE_PATH,
            concurrency_limit=1,
            **options,
        )
        return cast(RunnerDeployment, deployment)

    pricing = _cron(actuals_cron, "--actuals-cron")
    return [
        deploy(gate, {}, schedule=_cron(gate_cron, "--gate-cron")),
        deploy(watch, {}, schedule=_cron(watch_cron, "--watch-cron")),
        deploy(rethreshold, {"scheduled": True}, triggers=triggers),
        *(insisting_on(deploy(flow, {}), "reason", "by") for flow in (approve, reject, rollback)),
        *(
            [deploy(actuals, {"scheduled": True}, schedule=pricing)]
            if has_production_keys(policy)
            else []
        ),
    ]


def deployment_name(model: str, alias: str) -> str:
    """`MODEL-ALIAS`, with a hash wherever another model and alias could come out the same.

    >>> deployment_name("fraud-eu", "champion"), deployment_name("fraud.eu", "champion")
    ('fraud-eu-champion', 'fraud-eu-champion-82da43b8')
    """
    whole = f"{model}-{alias}"
    name = re.sub(r"[^\w-]+", "-", whole)
    return name if name == whole and "-" not in alias else f"{name}-{digest(model, alias)[:8]}"


def ensure_variable(policy: Policy) -> None:
    """Create the policy's Variable from its written costs, unless it exists."""
    if (name := policy.costs_variable) is None or Variable.get(name) is not None:
        return
    try:
        Variable.set(name, policy.to_dict()["costs"], tags=["opmetrics"])
    except ValidationError:
        raise InputError(
            f'{policy.name}: costs are too long for the Prefect Variable "{name}", which holds '
            "5,000 characters. Create it with only the costs that people will edit, with "
            f"`prefect variable set {name} JSON`, or remove costs_variable."
        ) from None


def _cron(expression: str, flag: str) -> Any:
    if expression.strip().lower() == "off":
        return None
    try:
        return Cron(expression)
    except ValueError:
        raise InputError(
            f'{flag}: "{expression}" is not a cron line, such as "0 * * * *", or off.'
        ) from None
