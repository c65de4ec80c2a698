"""Measures files, output, memory, rules and snapshots at their usual sizes, and at ten times those."""

import base64
import collections
import contextlib
import dataclasses
import json
import os
import secrets
import time
from collections.abc import Callable, Iterator

from client import Client
from common import (
    MIB,
    Row,
    Timings,
    at_least,
    cpu_seconds,
    fail,
    in_turns,
    ms_since,
    ms_text,
    parser_for,
    print_machine,
    print_table,
    progress,
    verdict,
    wait_until,
)
from origin import HOST, Origin
from server import SMALL_POLICY, Server, add_vmm_options
from traffic import Route

TIMES = 10
SLACK = 1.1
SMALL_FILE_BYTES = 1024
BATCH = 100  # Files in one request.
REPEATS = 5  # Samples in a turn, of what is quick.
REQUESTS = 5000  # In one run of h2load.
SNAPSHOT_BYTES = 64 * 1024  # What each one has that the last has not.


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str
    work: int = TIMES  # How much more of it there is at the larger size.


class Side:
    """The samples at one size."""

    def __init__(self, server: Server, origin: Origin, size: int) -> None:
        self.server = server
        self.origin = origin
        self.size = size
        self.samples: dict[Figure, Timings] = collections.defaultdict(Timings)

    @contextlib.contextmanager
    def timed(self, figure: Figure, *more_pids: int) -> Iterator[None]:
        """The CPU time includes what the server does afterwards, in the background."""
        pids = (*self.server.pids, *more_pids)
        self.server.settle()
        cpu, start = cpu_seconds(*pids), time.perf_counter()
        yield
        self.samples[figure].ms.append(ms_since(start))
        self.server.settle()
        self.samples[figure].cpu_seconds += cpu_seconds(*pids) - cpu

    @contextlib.contextmanager
    def sandbox(self) -> Iterator[tuple[Client, str]]:
        """A new one, which has run a command."""
        with self.server.client() as client:
            sandbox = client.create(network_policy=SMALL_POLICY)
            client.run(sandbox, "echo", "hi").expect(b"hi\n")
            yield client, sandbox
            client.delete(sandbox)


def large_file(side: Side) -> None:
    content = os.urandom(side.size * MIB)
    with side.sandbox() as (client, sandbox):
        with side.timed(Figure("upload a file")):
            client.upload(sandbox, "/data/large", content)
        with side.timed(Figure("download it")):
            client.expect_file(sandbox, "/data/large", content)


def small_files(side: Side) -> None:
    files = {f"/data/small/{number}": os.urandom(SMALL_FILE_BYTES) for number in range(side.size)}
    entries = [{"path": path, "data_base64": base64.b64encode(data).decode()} for path, data in files.items()]
    with side.sandbox() as (client, sandbox):
        with side.timed(Figure(f"write small files, {BATCH} at a time")):
            for first in range(0, side.size, BATCH):
                batch = {"entries": entries[first : first + BATCH], "parents": True}
                client.fetch("POST", f"{sandbox}/files:write_batch", batch)
        with side.timed(Figure("list them")):
            listing = client.fetch("POST", f"{sandbox}/files:list", {"path": "/data/small"})
        if sorted(entry["path"] for entry in json.loads(listing)["entries"]) != sorted(files):
            fail("the list does not have the files that were written")
        with side.timed(Figure("read each")):
            for path, content in files.items():
                client.expect_file(sandbox, path, content)


def output(side: Side) -> None:
    content = os.urandom(side.size * MIB)
    with side.sandbox() as (client, sandbox):
        client.upload(sandbox, "/dev/shm/output", content)
        with side.timed(Figure("a command's output")):
            command = client.run(sandbox, "cat", "/dev/shm/output")
    command.expect(content)


def memory(side: Side) -> None:
    content = os.urandom(side.size * MIB)
    with side.sandbox() as (client, sandbox):
        client.upload(sandbox, "/dev/shm/changed", content)
        with side.timed(Figure("suspend with changed memory")):
            client.act(sandbox, "suspend")
        with side.timed(Figure("wake, until a command has run")):
            client.act(sandbox, "wake")
            client.run(sandbox, "echo", "hi").expect(b"hi\n")
        client.expect_file(sandbox, "/dev/shm/changed", content)


def rules(side: Side) -> None:
    """Each policy has new names, or the gateway would not be told. Only the last rule allows the origin."""
    with side.sandbox() as (client, sandbox):
        route = Route.through(sandbox)
        for _ in range(REPEATS):
            names = [*(f"{secrets.token_hex(5)}.example.org" for _ in range(side.size - 1)), HOST]
            policy = {"egress": {"default_action": "deny", "allow": [{"domain": name} for name in names]}}
            with side.timed(Figure("set a policy"), *route.proxies):
                client.operate("PATCH", sandbox, {"network_policy": {"mode": "set", "policy": policy}})

        seconds, cpu = route.get(side.origin.folder / "small", REQUESTS, "--h1", "-c1")
        timings = side.samples[Figure("a request that the last rule allows; the gateway's CPU")]
        timings.ms.append(seconds / REQUESTS * 1000)
        timings.cpu_seconds += cpu / REQUESTS

        def deciders() -> set[str]:
            lines = client.call("GET", f"{sandbox}/egress-log")["data"]
            return {line["rule"] for line in lines if line["kind"] == "http"}

        found = wait_until(deciders, "the requests are in the egress log")
        if not all(f"allow[{side.size - 1}]" in rule for rule in found):
            fail(f"the requests were decided by {found}")


def snapshots(sides: list[Side], turns: int) -> None:
    """Checkpoints of one sandbox. The sizes cannot take turns, since the larger grows from the smaller."""
    ids: list[str] = []  # The oldest first.
    with sides[0].sandbox() as (client, sandbox):

        def change() -> None:
            client.upload(sandbox, "/dev/shm/changed", os.urandom(SNAPSHOT_BYTES))

        def checkpoint() -> None:
            ids.append(client.act(sandbox, "checkpoint")["snapshot"]["id"])

        for side in sides:
            while len(ids) < side.size:
                change()
                checkpoint()
            for _ in range(turns * REPEATS):
                with side.timed(Figure("delete the oldest snapshot", work=1)):
                    client.fetch("DELETE", f"/v1/snapshots/{ids.pop(0)}")
                change()
                with side.timed(Figure("take another", work=1)):
                    checkpoint()
                with side.timed(Figure(f"list the newest {sides[0].size}", work=1)):
                    newest = client.fetch("GET", f"/v1/snapshots?limit={sides[0].size}")
                with side.timed(Figure("list them all")):
                    every = client.fetch("GET", f"/v1/snapshots?limit={side.size}")
                for page, count in ((newest, sides[0].size), (every, side.size)):
                    if [each["id"] for each in json.loads(page)["data"]] != ids[::-1][:count]:
                        fail("the list does not have the snapshots that were taken")
            if not all(
                client.call("POST", f"/v1/snapshots/{each}:verify")["ok"] for each in (ids[0], ids[-1])
            ):
                fail("a snapshot is damaged")


def taking_turns(job: Callable[[Side], None]) -> Callable[[list[Side], int], None]:
    def measure(sides: list[Side], turns: int) -> None:
        job(sides[0])  # To warm up.
        sides[0].samples.clear()
        for side in in_turns(len(sides), turns):
            job(sides[side])

    return measure


# The usual size, its unit, and what measures it. Ten times the rules and the snapshots are the most allowed.
JOBS = {
    "large-file": (100, "MiB", taking_turns(large_file)),
    "small-files": (200, "files", taking_turns(small_files)),
    "output": (16, "MiB", taking_turns(output)),
    "memory": (40, "MiB", taking_turns(memory)),
    "rules": (100, "rules", taking_turns(rules)),
    "snapshots": (100, "on record", snapshots),
}


def rows_of(usual: Side, large: Side, unit: str) -> Iterator[Row]:
    for figure, few in usual.samples.items():
        many = large.samples[figure]
        time_ratio, cpu_ratio = many.median / few.median, many.cpu_ms / few.cpu_ms
        yield [
            figure.name,
            f"{usual.size:,} and {large.size:,} {unit}",
            f"{ms_text(few.median)}, {ms_text(many.median)}",
            f"{time_ratio:.2f}x",
            f"{ms_text(few.cpu_ms)}, {ms_text(many.cpu_ms)}",
            f"{cpu_ratio:.2f}x",
            verdict(max(time_ratio, cpu_ratio) <= figure.work * SLACK, f"{figure.work}x"),
            str(len(few.ms)),
        ]


def main() -> None:
    parser = parser_for("tenfold", __doc__)
    add_vmm_options(parser)
    parser.add_argument("--only", choices=JOBS, nargs="+", help="some of the figures")
    parser.add_argument("--turns", type=at_least(1), default=3, help="at each size")
    parser.add_argument("--shrink", type=at_least(1), default=1, help="divides each size, for a trial")
    options = parser.parse_args()
    origin = Origin(options.directory / "origin")
    rows: list[Row] = []
    with origin.serving(), Server(options) as server:
        server.start(*origin.server_flags)
        isolation = server.isolation()
        for name, (size, unit, measure) in JOBS.items():
            if name in (options.only or JOBS):
                progress(f"Timing {name}")
                usual = max(1, size // options.shrink)
                sides = [Side(server, origin, usual), Side(server, origin, usual * TIMES)]
                measure(sides, options.turns)
                rows += rows_of(sides[0], sides[1], unit)

    print_machine()
    print(f"With {isolation}. Both ratios are held to that of the work, within a tenth.\n")
    print_table(["Figure", "Sizes", "Time", "Ratio", "Server CPU", "Ratio", "Target", "Samples"], rows)


if __name__ == "__main__":
    main()
