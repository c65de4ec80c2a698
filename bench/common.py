"""What the benchmarks in Python share."""

import contextlib
import dataclasses
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

LOOPBACK = "127.0.0.1"
DEADLINE = 240


def wait_until(condition: Callable[[], Any], what: str, interval: float = 0.05) -> Any:
    end = time.monotonic() + DEADLINE
    while not (value := condition()):
        if time.monotonic() > end:
            sys.exit(f"bench: gave up waiting until {what}")
        time.sleep(interval)
    return value


def output_of(*command: str | Path, deadline: float = DEADLINE) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=deadline)
    if done.returncode != 0:
        sys.exit(f"bench: {command[0]} failed: {done.stdout}{done.stderr}")
    return done.stdout


@contextlib.contextmanager
def running(log: Path, port: int, *command: str | Path) -> Iterator[int]:
    """A server's process, once it listens."""
    with log.open("w") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)

    def listens() -> bool:
        if process.poll() is not None:
            sys.exit(f"bench: {command[0]} ended: {log.read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    try:
        wait_until(listens, f"{command[0]} listens", interval=0.005)
        yield process.pid
    finally:
        process.terminate()
        process.wait(DEADLINE)


def cpu_seconds(pid: int | None) -> float:
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat") if pid else ()
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


@dataclasses.dataclass
class Timings:
    ms: list[float] = dataclasses.field(default_factory=list)
    cpu_seconds: float = 0

    @contextlib.contextmanager
    def one(self, pid: int) -> Iterator[None]:
        cpu = cpu_seconds(pid)
        start = time.perf_counter()
        yield
        self.ms.append((time.perf_counter() - start) * 1000)
        self.cpu_seconds += cpu_seconds(pid) - cpu

    def percentile(self, rank: int) -> float:
        return statistics.quantiles(self.ms, n=100, method="inclusive")[rank - 1]

    def text(self, rank: int) -> str:
        return f"{self.percentile(50):,.2f} ms (p{rank} {self.percentile(rank):,.2f})"

    def cpu_text(self) -> str:
        return f"{self.cpu_seconds / len(self.ms) * 1000:,.2f} ms"


def in_turns(sides: int, turns: int) -> Iterator[int]:
    """Each side once a turn, in an order that rotates."""
    return ((turn + side) % sides for turn in range(turns) for side in range(sides))


def verdict(met: bool, target: str) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def print_machine() -> None:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"\nMachine: {model[0]}, {len(model)} cores, Linux {os.uname().release}")
