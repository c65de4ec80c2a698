"""For starts.py: many creates, wakes or forks at once, until each sandbox has given a command's output."""

import concurrent.futures
import dataclasses
import statistics
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from client import Client, path_of
from common import DEADLINE, Row, cpu_seconds, fail, ms_text, print_table, progress
from first_output import create_and_echo
from server import Server

KINDS = ("create", "wake", "fork")
MARK = (
    "/dev/shm/mark"  # In the guest's memory alone. It holds the path of the sandbox that it was written in.
)
SINGLES = 5  # Bursts of 1 in a round: the others are held against them.

T = TypeVar("T")


@dataclasses.dataclass
class Burst:
    """Of one kind and size. Each round has the milliseconds from its beginning to each first output."""

    kind: str
    size: int
    rounds: list[list[float]] = dataclasses.field(default_factory=list)
    cpu_seconds: float = 0

    @property
    def all_ms(self) -> float:
        return statistics.median(map(max, self.rounds))

    @property
    def median_ms(self) -> float:
        return statistics.median(ms for each in self.rounds for ms in each)

    @property
    def cpu_ms_each(self) -> float:
        return self.cpu_seconds / len(self.rounds) / self.size * 1000


def at_once(server: Server, count: int, work: Callable[[Client, int], T]) -> tuple[float, list[T]]:
    """Each has a thread, and a connection that is made beforehand. Gives the moment at which they began."""
    began: list[float] = []
    gate = threading.Barrier(count, lambda: began.append(time.perf_counter()), DEADLINE)

    def one(number: int) -> T:
        with server.client() as client:
            gate.wait()
            return work(client, number)

    with concurrent.futures.ThreadPoolExecutor(count) as threads:
        results = list(threads.map(one, range(count)))
    return began[0], results


def show_mark(client: Client, sandbox: str, written_in: str) -> float:
    command = client.run(sandbox, "cat", MARK)
    command.expect(written_in.encode())
    return command.first_output_at


def take_round(server: Server, creates: Burst, wakes: Burst, forks: Burst) -> None:
    """The sandboxes that are created are then woken, and the first of them is forked."""
    size = creates.size

    def record(burst: Burst, run: Callable[[], tuple[float, list[float]]]) -> None:
        server.settle()
        cpu = cpu_seconds(*server.pids)
        began, outputs = run()
        burst.cpu_seconds += cpu_seconds(*server.pids) - cpu
        burst.rounds.append([(moment - began) * 1000 for moment in outputs])

    def create() -> tuple[float, list[float]]:
        began, starts = at_once(server, size, lambda client, _: create_and_echo(client))
        sandboxes.extend(start.sandbox for start in starts)
        return began, [start.command.first_output_at for start in starts]

    def wake(client: Client, number: int) -> float:
        client.act(sandboxes[number], "wake")
        return show_mark(client, sandboxes[number], sandboxes[number])

    def fork() -> tuple[float, list[float]]:
        with server.client() as client:
            began = time.perf_counter()
            results = client.act(sandboxes[0], "fork", {"count": size})["operation"]["result"]["results"]
        if [child["state"] for child in results] != ["succeeded"] * size:
            fail(f"a fork gave {results}")
        children.extend(map(path_of, results))
        return began, at_once(server, size, lambda client, n: show_mark(client, children[n], sandboxes[0]))[1]

    sandboxes: list[str] = []
    children: list[str] = []
    record(creates, create)
    with server.client() as client:
        for sandbox in sandboxes:
            client.upload(sandbox, MARK, sandbox.encode())
            client.act(sandbox, "suspend")
    record(wakes, lambda: at_once(server, size, wake))
    delete(server, sandboxes[1:])
    record(forks, fork)
    delete(server, [sandboxes[0], *children])


def delete(server: Server, sandboxes: list[str]) -> None:
    with server.client() as client:
        for sandbox in sandboxes:
            client.delete(sandbox)


def measure(server: Server, sizes: list[int], rounds: int) -> list[Burst]:
    """By kind, and then by size. The server must have no pool."""
    bursts = {(kind, size): Burst(kind, size) for kind in KINDS for size in sizes}
    for _ in range(rounds):
        for size in sizes:
            progress(f"Timing bursts of {size}")
            for _ in range(SINGLES if size == 1 else 1):
                take_round(server, *(bursts[kind, size] for kind in KINDS))
    return list(bursts.values())


def report(bursts: list[Burst]) -> None:
    singles = {burst.kind: burst for burst in bursts if burst.size == 1}

    def row(burst: Burst) -> Row:
        single, each_ms = singles[burst.kind], burst.all_ms / burst.size
        return [
            f"{burst.size} {burst.kind}{'s' * (burst.size > 1)}",
            *map(ms_text, (burst.all_ms, burst.median_ms, max(map(max, burst.rounds)))),
            f"{ms_text(each_ms)}, {each_ms / single.all_ms:.2f}x",
            f"{ms_text(burst.cpu_ms_each)}, {burst.cpu_ms_each / single.cpu_ms_each:.2f}x",
            str(len(burst.rounds)),
        ]

    heading = ["At once, no pool", "Until all have given output", "p50", "Slowest"]
    costs = ["Time for each, against 1", "Server CPU for each, against 1"]
    print_table([*heading, *costs, "Rounds"], list(map(row, bursts)))
