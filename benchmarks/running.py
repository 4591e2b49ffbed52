"""Runs the `flawbox` command as a user would, and measures it from outside."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Measured:
    lines: list[str]
    line_times: list[float]  # seconds from the start to each line of output
    seconds: float
    peak_mb: float  # never below this process's own, so callers stay small

    def json(self) -> Any:
        return json.loads(self.lines[-1])

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, peak {self.peak_mb:.0f} MB"


def run_flawbox(*arguments: object) -> Measured:
    start, lines, times = time.perf_counter(), [], []
    command = [sys.executable, "-m", "edge", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            lines.append(line)
            times.append(time.perf_counter() - start)
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"flawbox {arguments[0]} gave an error: {''.join(lines[-1:])}")
    return Measured(lines, times, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def apart(work: Callable[..., None], *arguments: object) -> None:
    """A child's peak memory starts from its parent's, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(work, *arguments).result()
