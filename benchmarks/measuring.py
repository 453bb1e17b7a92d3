"""What the benchmarks share: timing, peak memory and Markdown tables."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import psutil

from opmetrics.cli.environment import quieten_libraries

T = TypeVar("T")

quieten_libraries()


def best_time(work: Callable[[], T], repeats: int) -> tuple[float, T]:
    """The shortest wall time of some runs, and the answer."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - started)
    return min(times), answer


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_gb: float
    output: str


def run_opmetrics(*arguments: object, cap_gb: float | None = None) -> Finished:
    return run_process([Path(sys.executable).with_name("opmetrics"), *arguments], cap_gb)


def run_process(arguments: Sequence[object], cap_gb: float | None = None) -> Finished:
    """Run a command, reading its peak resident memory. Past the cap it is killed."""
    command = list(map(str, arguments))
    env = os.environ | ({"OPMETRICS_MEMORY_MB": f"{cap_gb * 1000:.0f}"} if cap_gb else {})
    started, peak, output = time.perf_counter(), 0.0, None
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        while output is None:
            peak = max(peak, _memory_gb(process.pid))
            if cap_gb is not None and peak > cap_gb:
                process.kill()
                raise MemoryError(f"{peak:.2f} GB is over the cap")
            try:
                output = process.communicate(timeout=0.05)[0]
            except subprocess.TimeoutExpired:
                continue
    if process.returncode not in (0, 3, 4):
        raise RuntimeError(f"{command[0]} exited with {process.returncode}")
    return Finished(time.perf_counter() - started, peak, output)


def _memory_gb(pid: int) -> float:
    """A process's high-water mark or, if that is more, what it and its children hold now."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    mark = max((int(x.split()[1]) * 1024 for x in lines if x.startswith("VmHWM")), default=0)
    held, process = 0, psutil.Process(pid)
    for each in (process, *process.children()):
        with suppress(psutil.NoSuchProcess):
            held += each.memory_info().rss
    return max(mark, held) / 1e9


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|:--|{'--:|' * (len(header) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def print_machine(*packages: str) -> None:
    memory = psutil.virtual_memory().total / 2**30
    names = ", ".join(f"{name} {version(name)}" for name in ("numpy", "pandas", *packages))
    print(f"{os.cpu_count()} cores, {memory:.0f} GiB, Python {platform.python_version()}, {names}")
