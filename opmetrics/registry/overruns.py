"""Remembering which overruns were announced, in tags of the model's experiment.

The tags outlast Prefect's artifacts and the runs of the actuals, which may both be deleted.
"""

from opmetrics.clients.mlflow_search import find_experiment
from opmetrics.registry.live_reader import LiveReader
from opmetrics.registry.records import SHORT_HASH, digest
from opmetrics.registry.runs import experiment_of


class AnnouncedOverruns:
    """The overruns that one Prefect server has been told of, under any name of a model.

    Each server has its own, so that a trial run cannot keep an event from the people who listen.
    """

    def __init__(self, model: str, alias: str, server: str) -> None:
        live = LiveReader(model, alias)
        self._connection, self._model, self._server = live.connection, model, server
        summary = live.summary(live.state())
        names = {model, *(summary.names if summary else ())}
        experiments = filter(None, (find_experiment(live.connection, name) for name in names))
        self._keys = {key for experiment in experiments for key in experiment.tags}

    def __contains__(self, overrun: str) -> bool:
        return self._key(overrun) in self._keys

    def add(self, overrun: str) -> None:
        experiment, key = experiment_of(self._connection, self._model), self._key(overrun)
        self._connection.call(lambda client: client.set_experiment_tag(experiment, key, overrun))

    def _key(self, overrun: str) -> str:
        return f"opmetrics.announced.{digest(self._server, overrun)[:SHORT_HASH]}"
