"""Runs the `flawbox` command as a user would, and measures it from outside."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Cost = tuple[float, float]  # CPU seconds, and the peak memory in MB


@dataclass(frozen=True)
class Measured:
    lines: list[str]
    line_times: list[float]  # seconds from the start to each line of output
    seconds: float
    cpu_seconds: float
    peak_mb: float  # never below this process's own, so callers stay small

    @property
    def cost(self) -> Cost:
        return self.cpu_seconds, self.peak_mb

    def json(self) -> Any:
        return json.loads(self.lines[-1])

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, peak {self.peak_mb:.0f} MB"


def run_flawbox(*arguments: object) -> Measured:
    return run_python("-m", "edge", *arguments)


def run_python(*arguments: object) -> Measured:
    start, lines, times = time.perf_counter(), [], []
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            lines.append(line)
            times.append(time.perf_counter() - start)
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"{' '.join(command[1:4])} gave an error: {''.join(lines[-1:])}")
    cpu = usage.ru_utime + usage.ru_stime
    return Measured(lines, times, time.perf_counter() - start, cpu, usage.ru_maxrss * 1024 / 1e6)


def cost_of_process(pid: int) -> Cost:
    """So far."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(peak) * 1024 / 1e6


@contextmanager
def unsynced_outbox(state_dir: Path) -> Iterator[Any]:
    """For filling a store quickly."""
    from edge.store.outbox import Outbox

    state_dir.mkdir(exist_ok=True)
    (outbox := Outbox(state_dir)).open()
    with closing(outbox.database):
        with outbox.database.writing() as connection:
            connection.execute("PRAGMA synchronous = OFF")
        yield outbox


def apart(work: Callable[..., Any], *arguments: object) -> Any:
    """A child's peak memory starts from its parent's, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()
