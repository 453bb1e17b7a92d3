"""Writers in processes of their own, forked from one that has the libraries loaded."""

import multiprocessing
import os

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "opmetrics.flows",
        "opmetrics.operations.rollback",
        "great_expectations",
        "matplotlib.figure",
        __name__,
    ]
)


def _write(environment, action, path, arguments):
    from prefect.settings import temporary_settings

    from opmetrics import Policy, flows, rollback

    os.environ.update(environment)
    quiet = {"PREFECT_API_URL": environment["PREFECT_API_URL"]}
    with temporary_settings(quiet):
        if action == "rollback":
            rollback(Policy.load(path))
        else:
            getattr(flows, action)(path, *arguments)


def writer(action, project, *arguments, **environment):
    """An unstarted process that runs a gate, a re-threshold or a rollback."""
    work = (dict(os.environ) | environment, action, project.path, arguments)
    return _context.Process(target=_write, args=work)
