"""Finding models, versions and runs, on any server and whatever they are called."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import TypeVar

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.store.entities.paged_list import PagedList

from opmetrics.clients.mlflow_connection import (
    BadRequestError,
    Connection,
    DeniedError,
    NoEndpointError,
    RefusedError,
    needing,
)
from opmetrics.errors import InputError

T = TypeVar("T")

PAGE = 200


def pages(connection: Connection, search: Callable[..., PagedList[T]]) -> Iterator[T]:
    """All that a search finds. It is called with the client and `page_token`, page by page."""
    token = None
    while True:
        page = connection.call(partial(search, page_token=token))
        yield from page
        if not (token := page.token):
            return


def find_model(connection: Connection, model: str) -> RegisteredModel | None:
    grant = f'READ on the registered model "{model}"'
    with needing(f"{grant}. A locked-down server also denies a model that does not exist"):
        return connection.registry.find(lambda client: client.get_registered_model(model))


def require_aliases(connection: Connection, model: str) -> None:
    """Raise `InputError` if the registry has no aliases. It asks for one, and writes nothing."""
    registry = connection.registry
    try:
        registry.find(lambda client: client.get_model_version_by_alias(model, "opmetrics"))
    except (NoEndpointError, BadRequestError):
        find_model(connection, model)  # this raises if it is no registry at all
        raise InputError(
            f"The registry at {registry.name} has no aliases, so no version can be made live "
            "there. Set MLFLOW_REGISTRY_URI to an open-source MLflow, or use `opmetrics evaluate`, "
            "which needs no registry."
        ) from None
    except RefusedError:
        pass  # MLflow's answer for an alias that is not set, or for a model that the user lacks


def find_version(connection: Connection, model: str, version: int) -> ModelVersion | None:
    try:
        return connection.registry.find(lambda c: c.get_model_version(model, str(version)))
    except DeniedError:  # with basic auth, this is also the answer for a model that does not exist
        if find_model(connection, model) is None:
            return None
        raise


def versions_of(connection: Connection, model: str, page: int = PAGE) -> Iterator[ModelVersion]:
    """A model's versions, highest first. `model` must be spelt as the registry spells it.

    Where the database ignores case, a version keeps the spelling under which it was registered.
    """

    @cache
    def is_of_model(name: str) -> bool:
        if name == model or name.lower() != model.lower():
            return name == model
        return (found := find_model(connection, name)) is not None and found.name == model

    # MLflow's filters have no escapes, so an awkward character is matched by a wildcard.
    pattern = re.sub(r"""['"`\\]""", "_", model)
    search = partial(
        MlflowClient.search_model_versions,
        filter_string=f"name ILIKE '{pattern}'",
        order_by=["version_number DESC"],
        max_results=page,
    )
    return (each for each in pages(connection.registry, search) if is_of_model(each.name))


def experiment_name(model: str) -> str:
    return f"opmetrics/{model}"


def find_experiment(connection: Connection, model: str) -> Experiment | None:
    """The experiment of a model's runs, even if it was deleted."""
    with needing_experiment("READ", model):
        return connection.call(lambda c: c.get_experiment_by_name(experiment_name(model)))


def needing_experiment(permission: str, model: str) -> AbstractContextManager[None]:
    return needing(
        f'{permission} on the experiment "{experiment_name(model)}". Each name that a model has '
        "had has its own experiment, which belongs to the user who first wrote under that name"
    )


def find_run(connection: Connection, model: str, run_id: str) -> Run | None:
    """One of a model's runs, even if it was deleted. None once it has been purged."""
    try:
        return connection.find(lambda client: client.get_run(run_id))
    except DeniedError:
        find_experiment(connection, model)  # this raises if it really is for want of a permission
        return None
