"""What the benchmarks in Python share: processes, samples, options and tables."""

import argparse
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
from typing import Any, NoReturn

LOOPBACK = "127.0.0.1"
DEADLINE = 240
MIB = 1 << 20

Row = list[str]


def fail(reason: str) -> NoReturn:
    sys.exit(f"bench: {reason}")


def progress(text: str) -> None:
    print(f"{text}...", file=sys.stderr)


def wait_until(condition: Callable[[], Any], what: str, interval: float = 0.05) -> Any:
    end = time.monotonic() + DEADLINE
    while not (value := condition()):
        if time.monotonic() > end:
            fail(f"gave up waiting until {what}")
        time.sleep(interval)
    return value


def output_of(*command: str | Path, deadline: float = DEADLINE) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=deadline)
    if done.returncode != 0:
        fail(f"{command[0]} failed: {done.stdout}{done.stderr}")
    return done.stdout


@contextlib.contextmanager
def running(log: Path, port: int, *command: str | Path) -> Iterator[int]:
    """A server's process, once it listens."""
    with log.open("w") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)

    def listens() -> bool:
        if process.poll() is not None:
            fail(f"{command[0]} ended: {log.read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    try:
        wait_until(listens, f"{command[0]} listens", interval=0.005)
        yield process.pid
    finally:
        process.terminate()
        process.wait(DEADLINE)


def cpu_seconds(*pids: int) -> float:
    """On the clocks of clock_getcpuclockid(3), which also count the threads that have ended."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def status_of(pid: int, field: str) -> str:
    """The first word of that field in /proc/PID/status."""
    return Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2].split()[0]


def rss_mib(pid: int) -> float:
    return int(status_of(pid, "VmRSS")) / 1024


def ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


@dataclasses.dataclass
class Timings:
    ms: list[float] = dataclasses.field(default_factory=list)
    cpu_seconds: float = 0

    @contextlib.contextmanager
    def one(self, *pids: int) -> Iterator[None]:
        """Adds the block's time, and the CPU time of those processes."""
        cpu = cpu_seconds(*pids)
        start = time.perf_counter()
        yield
        self.ms.append(ms_since(start))
        self.cpu_seconds += cpu_seconds(*pids) - cpu

    def percentile(self, rank: int) -> float:
        if len(self.ms) == 1:
            return self.ms[0]
        return statistics.quantiles(self.ms, n=100, method="inclusive")[rank - 1]

    @property
    def median(self) -> float:
        return statistics.median(self.ms)

    @property
    def cpu_ms(self) -> float:
        """For one sample."""
        return self.cpu_seconds / len(self.ms) * 1000

    def text(self, rank: int) -> str:
        return f"{self.median:,.2f} ms (p{rank} {self.percentile(rank):,.2f})"

    def cpu_text(self) -> str:
        return f"{self.cpu_ms:,.2f} ms"


def in_turns(sides: int, turns: int) -> Iterator[int]:
    """Each side once a turn, in an order that rotates."""
    return ((turn + side) % sides for turn in range(turns) for side in range(sides))


def ratios(ours: list[float], theirs: list[float]) -> list[float]:
    """Of samples that were taken in turns."""
    return [mine / other for mine, other in zip(ours, theirs, strict=True)]


def parser_for(figures: str, description: str | None) -> argparse.ArgumentParser:
    """With the options that scripts/bench gives."""
    parser = argparse.ArgumentParser(
        f"scripts/bench --figures {figures}",
        description=description,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    for name in ("--airlock", "--directory"):
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--figures", choices=[figures], help=argparse.SUPPRESS)
    return parser


def at_least(least: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    """The type of an option."""

    def number(text: str) -> float:
        if not (value := kind(text)) >= least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return value

    return number


def ms_text(ms: float) -> str:
    return f"{ms:,.{0 if ms >= 100 else 1 if ms >= 10 else 2 if ms >= 0.1 else 3}f} ms"


def verdict(met: bool, target: str) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def print_table(heading: Row, rows: list[Row]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{models[0]}, {len(models)} cores, Linux {os.uname().release}"


def print_machine() -> None:
    print(f"\nMachine: {machine()}")
