"""Keeping secrets out of the parameters that Prefect stores with a flow run."""

from typing import Any, TypeVar

from prefect import Flow

from opmetrics.uris import public_values

F = TypeVar("F", bound=Flow[..., Any])


def hiding_secrets(flow: F) -> F:
    """Make a flow, and each copy from `with_options`, store its parameters without secrets.

    The run itself still gets them as they were passed.
    """
    serialize, with_options = flow.serialize_parameters, flow.with_options
    vars(flow).update(
        serialize_parameters=lambda parameters: public_values(serialize(parameters)),
        with_options=lambda **options: hiding_secrets(with_options(**options)),
    )
    return flow
