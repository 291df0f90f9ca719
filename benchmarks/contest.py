"""Timing processes in turn, so that a machine's changing load falls on all of them alike."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

# Two contestants share a GPU, so JAX must not claim most of it.
_ENVIRONMENT = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONWARNINGS": "ignore"}


class Timing(NamedTuple):
    seconds: float  # the median
    peak_mb: float  # of the host's memory


def in_turn(cases: Sequence[tuple[str, str, str]], folder: Path, rounds: int) -> dict[str, Timing]:
    """Each case is an interpreter, a module beside this one and a function in it. They are prepared in this order."""
    workers = {}
    try:
        for python, module, case in cases:
            command = [python, Path(__file__).with_name("worker.py"), module, case, folder]
            workers[f"{module}.{case}"] = worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1, env=_ENVIRONMENT
            )
            if not worker.stdout.readline():
                sys.exit(f"{module}.{case} failed")
        seconds: dict[str, list[float]] = {name: [] for name in workers}
        for _ in range(rounds):
            for name, worker in workers.items():
                worker.stdin.write("run\n")
                seconds[name].append(float(worker.stdout.readline()))
    finally:
        for worker in workers.values():
            worker.stdin.close()
    return {name: Timing(statistics.median(seconds[name] or [0]), _wait(worker)) for name, worker in workers.items()}


def whole_processes(commands: Sequence[Callable[[int], list]], rounds: int, *, warm_up: bool = True) -> list[Timing]:
    """Each command is made from the round's number. The warm-up round fills the caches."""
    timings: list[list[Timing]] = [[] for _ in commands]
    for number in range(0 if warm_up else 1, rounds + 1):
        for command, found in zip(commands, timings, strict=True):
            started = time.perf_counter()
            quiet = subprocess.DEVNULL
            peak_mb = _wait(subprocess.Popen(command(number), stdout=quiet, stderr=quiet, env=_ENVIRONMENT))
            if number:
                found.append(Timing(time.perf_counter() - started, peak_mb))
    return [Timing(statistics.median(t.seconds for t in each), max(t.peak_mb for t in each)) for each in timings]


def _wait(process: subprocess.Popen) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"failed: {' '.join(map(str, process.args))}")
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
