"""The clocks and gauges that the benchmarks share."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple


class Took(NamedTuple):
    """Seconds, and for a command its peak memory."""

    wall: float
    cpu: float
    megabytes: float = 0


def time_call(work: Callable[..., object], *arguments: object, **options: object) -> Took:
    cpu, began = time.process_time(), time.perf_counter()
    work(*arguments, **options)
    return Took(time.perf_counter() - began, time.process_time() - cpu)


def time_command(command: Sequence[object], runs: int) -> Took:
    """Medians, start-up included. Each run is a new user's, so that no setting or cache carries over."""
    words, results = list(map(str, command)), []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as home:
            began = time.perf_counter()
            process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env={"HOME": home}, cwd=home)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            results.append(Took(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1_024))
        if process.returncode:
            sys.exit(f"{' '.join(words)} failed")
    return Took(*map(median, zip(*results, strict=True)))


def megabytes(pid: int, field: str) -> float:
    """A figure of a process's memory, as Linux names it: VmRSS now, or VmHWM at its peak."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def percentile(values: Sequence[float], percent: int) -> float:
    return quantiles(values, n=100, method="inclusive")[percent - 1] if len(values) > 1 else values[0]
