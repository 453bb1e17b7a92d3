"""The list of commands, and what an error looks like from the shell."""

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from opmetrics.cli.actuals import actuals
from opmetrics.cli.approval import approve, reject
from opmetrics.cli.demo.command import demo
from opmetrics.cli.environment import quieten_libraries
from opmetrics.cli.evaluate import evaluate
from opmetrics.cli.export import export
from opmetrics.cli.gate import gate
from opmetrics.cli.history import adopt, history, rollback
from opmetrics.cli.init.command import init
from opmetrics.cli.output import BAD_INPUT, FAILED, complain
from opmetrics.cli.request_labels import request_labels
from opmetrics.cli.rethreshold import rethreshold, watch
from opmetrics.cli.schedule import schedule
from opmetrics.errors import InputError, ServiceError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 done or promote, 1 failure, 2 bad input, 3 block, 4 inconclusive, "
    "5 waiting for approval.",
)
for command in (
    demo,
    init,
    evaluate,
    gate,
    approve,
    reject,
    request_labels,
    adopt,
    rethreshold,
    watch,
    actuals,
    history,
    rollback,
    export,
    schedule,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"opmetrics {version('opmetrics')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Decide what ships by what it costs the operation."""


def main() -> None:
    quieten_libraries()
    # With more threads, the last digits of a weighted sum would depend on the machine's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A container is stopped with SIGTERM, and scratch files should go then too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may not encode every character
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="opmetrics")
    except InputError as error:
        complain(str(error))
        sys.exit(BAD_INPUT)
    except ServiceError as error:
        complain(str(error))
        sys.exit(FAILED)
    except Exception:
        import traceback

        complain(f"opmetrics failed unexpectedly.\n{traceback.format_exc()}")
        sys.exit(FAILED)
    finally:
        gc.freeze()  # or Python spends seconds on freeing the libraries as it exits
