"""For starts.py: from the request for a sandbox to the first byte of a command's output, at a steady rate."""

import concurrent.futures
import dataclasses
import secrets
import time

from client import Client, Command
from common import Row, Timings, cpu_seconds, fail, ms_text, print_table, progress
from guards import POLICY
from server import Server

MOST_UNDER_WAY = 16  # Past that the rate falls, and the table shows it.
RANKS = (50, 90, 99)


@dataclasses.dataclass
class Start:
    """The moments are by time.perf_counter()."""

    sandbox: str
    asked_at: float
    created_at: float
    command: Command

    @property
    def ms(self) -> float:
        return (self.command.first_output_at - self.asked_at) * 1000


def create_and_echo(client: Client) -> Start:
    word = secrets.token_hex(8)
    asked_at = time.perf_counter()
    sandbox = client.create(network_policy=POLICY)
    start = Start(sandbox, asked_at, time.perf_counter(), client.run(sandbox, "echo", word))
    start.command.expect(f"{word}\n".encode())
    return start


def name_of(pool: int) -> str:
    return f"from a pool of {pool}" if pool else "no pool"


@dataclasses.dataclass
class Series:
    pool: int
    misses: int
    rate: float
    replies: Timings
    outputs: Timings

    @property
    def name(self) -> str:
        return f"{name_of(self.pool)}, {self.misses} misses" if self.pool else name_of(self.pool)


def measure(server: Server, pool: int, count: int, rate: float) -> Series:
    """Each create goes out when it is due, whether or not the earlier ones have ended."""
    progress(f"Timing {count} creates until first output, {name_of(pool)}")

    def sample() -> Start:
        with server.client() as client:
            start = create_and_echo(client)
            client.delete(start.sandbox)
        return start

    def rest() -> None:
        if pool:
            server.wait_for_pool()
        server.settle()

    rest()
    hits, cpu, began = server.pooled_creates(), cpu_seconds(*server.pids), time.perf_counter()
    with concurrent.futures.ThreadPoolExecutor(MOST_UNDER_WAY) as threads:
        futures = []
        for number in range(count):
            time.sleep(max(0, began + number / rate - time.perf_counter()))
            futures.append(threads.submit(sample))
    starts = [future.result() for future in futures]
    rest()
    hits = server.pooled_creates() - hits
    if bool(hits) != bool(pool):
        fail(f"{hits} creates came from a pool of {pool}")
    return Series(
        pool,
        misses=count - hits,
        rate=(count - 1) / (starts[-1].asked_at - starts[0].asked_at),
        replies=Timings([(start.created_at - start.asked_at) * 1000 for start in starts]),
        outputs=Timings([start.ms for start in starts], cpu_seconds(*server.pids) - cpu),
    )


def report(series: list[Series]) -> None:
    def row(each: Series) -> Row:
        return [
            each.name,
            *(ms_text(each.outputs.percentile(rank)) for rank in RANKS),
            ms_text(max(each.outputs.ms)),
            f"{ms_text(each.replies.median)} (p99 {ms_text(each.replies.percentile(99))})",
            ms_text(each.outputs.cpu_ms),
            f"{len(each.outputs.ms)} at {each.rate:.1f}/s",
        ]

    heading = ["Create until first output", *(f"p{rank}" for rank in RANKS), "Slowest"]
    print_table([*heading, "The create alone", "Server CPU", "Samples"], list(map(row, series)))
