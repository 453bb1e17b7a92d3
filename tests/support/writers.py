"""Writers in processes of their own, forked from one that has the libraries loaded."""

import multiprocessing
import os

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        *(
            f"opmetrics.operations.{name}"
            for name in ("gate", "approval", "rethreshold", "rollback")
        ),
        "great_expectations",
        "matplotlib.figure",
        __name__,
    ]
)


def _write(environment, action, path, arguments):
    import opmetrics

    os.environ.update(environment)
    getattr(opmetrics, action)(
        path, *arguments, **({"reason": "Read."} if action == "approve" else {})
    )


def writer(action, project, *arguments, **environment):
    """An unstarted process that runs a gate, an approval, a re-threshold or a rollback."""
    work = (dict(os.environ) | environment, action, project.path, arguments)
    return _context.Process(target=_write, args=work)
