"""What an evaluation needs for Prefect blocks, `runs:/` artifacts and Dask.

Each resolver imports its library when it is first needed, so a plain evaluation loads neither
Prefect nor MLflow.
"""

from opmetrics.loading import Resolvers
from opmetrics.scale.workers import Workers
from opmetrics.tables.io.address import Address


def _block(address: Address) -> Address:
    from opmetrics.resolvers.blocks import unlock

    return unlock(address)


def _run_artifact(address: Address) -> Address:
    from opmetrics.registry.artifacts import fetch

    return fetch(address)


def _cluster(scheduler: str) -> Workers:
    from opmetrics.resolvers.cluster import Cluster

    return Cluster(scheduler)


RESOLVERS = Resolvers(_block, _run_artifact, _cluster)
