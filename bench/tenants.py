"""Measures a server with many sandboxes on record, and one tenant beside another at its rate limit.

docs/performance.md gives the method.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import dataclasses
import json
import random
import selectors
import statistics
import sys
import time
from pathlib import Path

from common import DEADLINE, Timings, cpu_seconds, in_turns, print_machine, print_table, verdict
from crowd import POOL, POOLED_SIZE, Client, Server

TEAM = "team"  # Has the many sandboxes, and then the rate limit.
OTHER = "other"
FEW = 1000  # On the floor's server, for the lists: its largest page.
STARTS = 5
MOST_PAGE_MS = 20
MOST_CREATE_RATIO = 1.1
MOST_P99_RATIO = 2
OTHER_RATE = 200
SETTLE_SECONDS = 0.5  # For the burst that a rested tenant is allowed.
WINDOW_SECONDS = 2

Row = list[str]


def starts(servers: list[Server]) -> list[Row]:
    print("Timing starts...", file=sys.stderr)
    samples: list[list[tuple[float, float, float]]] = [[], []]
    for side in in_turns(2, STARTS):
        server = servers[side]
        samples[side].append((server.start() * 1000, cpu_seconds(server.pid) * 1000, server.rss_mib()))
        server.stop()
    ours, floors = ([statistics.median(figure) for figure in zip(*side, strict=True)] for side in samples)
    return [
        ["start, until it answers", f"{ours[0]:,.0f} ms", f"{floors[0]:,.0f} ms", "",
         f"{ours[1]:,.0f} ms, {floors[1]:,.0f} ms", f"{STARTS}"],
        ["the server's RSS then", f"{ours[2]:.1f} MiB", f"{floors[2]:.1f} MiB", "", "", f"{STARTS}"],
    ]  # fmt: skip


def creates(servers: list[Server], pooled: bool, runs: int) -> Row:
    """After a turn to warm up. No create begins while either server refills its pool."""
    print(f"Timing creates {'from' if pooled else 'without'} the pool...", file=sys.stderr)
    body = {"template": "base", "resources": POOLED_SIZE if pooled else {}}

    def create(server: Server, timings: Timings) -> None:
        for each in servers:
            each.wait_for_pool()
        with server.client(TEAM) as client:
            with timings.one(server.pid):
                path = client.perform("POST", "/v1/sandboxes", body)
            client.perform("DELETE", path)

    for server in servers:
        create(server, Timings())
    sides = ours, floor = Timings(), Timings()
    hits = -sum(server.pooled_creates() for server in servers)
    began = time.monotonic()
    for side in in_turns(2, runs):
        create(servers[side], sides[side])
    rate = runs / (time.monotonic() - began)
    hits += sum(server.pooled_creates() for server in servers)
    if hits and not pooled:
        sys.exit("bench: a create came from the pool")
    ratio = statistics.median(mine / theirs for mine, theirs in zip(ours.ms, floor.ms, strict=True))
    return [
        f"create from a pool of {POOL}, {2 * runs - hits} misses" if pooled else "create, no pool",
        *(ours.text(90), floor.text(90)),
        f"{verdict(ratio <= MOST_CREATE_RATIO, f'{MOST_CREATE_RATIO}x')}, {ratio:.2f}x",
        f"{ours.cpu_text()}, {floor.cpu_text()}",
        f"{runs} at {rate:.1f}/s",
    ]


def reads(servers: list[Server], name: str, paths: list[str], items: int | None, runs: int) -> Row:
    """One path for each server. A page must have so many `items`; anything else is the operator's."""
    sides = ours, floor = Timings(), Timings()
    tenant = "default" if items is None else TEAM
    with servers[0].client(tenant) as first, servers[1].client(tenant) as second:
        began = time.monotonic()
        for side in in_turns(2, runs):
            with sides[side].one(servers[side].pid):
                reply = (first, second)[side].fetch("GET", paths[side])
            if items is not None:
                page = json.loads(reply)
                if len(page["data"] if isinstance(page, dict) else page) != items:
                    sys.exit(f"bench: {paths[side]} did not give {items} sandboxes")
        rate = runs / (time.monotonic() - began)
    target = "" if items is None else verdict(ours.percentile(50) <= MOST_PAGE_MS, f"{MOST_PAGE_MS} ms")
    cpu = f"{ours.cpu_text()}, {floor.cpu_text()}"
    return [name, ours.text(99), floor.text(99), target, cpu, f"{runs} at {rate:,.0f}/s"]


def last_page(server: Server, count: int) -> str:
    path = "/v1/sandboxes"
    with server.client(TEAM) as client:
        for _ in range(count // 100 - 1):
            path = f"/v1/sandboxes?cursor={client.call('GET', path)['next_cursor']}"
    return path


def lists(servers: list[Server], counts: list[int], runs: int) -> list[Row]:
    print("Timing lists...", file=sys.stderr)
    figures: list[tuple[str, list[str], int | None]] = [
        ("the first page, of 100", ["/v1/sandboxes"] * 2, 100),
        ("the last page", list(map(last_page, servers, counts)), 100),
        ("the first page, on E2B's API", ["/v2/sandboxes"] * 2, 100),
        ("the largest page, of 1,000", ["/v1/sandboxes?limit=1000"] * 2, 1000),
        ("a filter on the name, which one matches", ["/v1/sandboxes?name=job-500"] * 2, 1),
        ("a filter on metadata, which one matches", ["/v1/sandboxes?metadata=job=job-500"] * 2, 1),
        ("`/metrics`", ["/metrics"] * 2, None),
    ]
    return [reads(servers, *figure, runs) for figure in figures]


@dataclasses.dataclass
class Neighbour:
    """What the tenant with the limit does, and what the other sees meanwhile."""

    name: str
    path: str  # Empty for no requests.
    flood: int = 0  # The connections on which it sends without a pause. With none, it keeps to its limit.
    seen: Timings = dataclasses.field(default_factory=Timings)
    statuses: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)


def press(side: Neighbour, port: int, key: str, limit: int, start: float) -> collections.Counter[int]:
    """In a process of its own. Counts the statuses from `start` on."""
    statuses: collections.Counter[int] = collections.Counter()
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(side.flood or 1):
            client = stack.enter_context(Client(port, key))
            selector.register(client.socket, selectors.EVENT_READ, client)
            client.send("GET", side.path)
        due = time.monotonic()
        while (now := time.monotonic()) < start + WINDOW_SECONDS:
            for ready, _ in selector.select(start + WINDOW_SECONDS - now):
                status, _ = ready.data.receive()
                statuses[status] += time.monotonic() >= start
                if not side.flood:
                    due += 1 / limit
                    time.sleep(max(0, due - time.monotonic()))
                ready.data.send("GET", side.path)
    return statuses


def watch(server: Server, path: str, start: float, timings: Timings) -> None:
    """Sends each request when it is due, on another connection if earlier ones are still waiting."""
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as waiting:
        idle = [stack.enter_context(server.client(OTHER))]
        while time.monotonic() < start:
            idle[0].fetch("GET", path)
            time.sleep(1 / OTHER_RATE)
        cpu = cpu_seconds(server.pid)
        due, end = start, start + WINDOW_SECONDS
        while due < end or waiting.get_map():
            if due < end and due <= (now := time.monotonic()):
                client = idle.pop() if idle else stack.enter_context(server.client(OTHER))
                waiting.register(client.socket, selectors.EVENT_READ, (client, now))
                client.send("GET", path)
                due += random.uniform(0.5, 1.5) / OTHER_RATE  # Or the tenants could fall into step.
            answered = waiting.select(due - time.monotonic() if due < end else DEADLINE)
            if not answered and time.monotonic() > end + DEADLINE:
                sys.exit("bench: a request got no reply")
            for ready, _ in answered:
                client, sent = waiting.unregister(ready.fileobj).data
                client.accepted()
                timings.ms.append((time.monotonic() - sent) * 1000)
                idle.append(client)
        timings.cpu_seconds += cpu_seconds(server.pid) - cpu


def neighbours(server: Server, sandbox: str, limit: int, turns: int) -> list[Row]:
    print("Timing one tenant beside another...", file=sys.stderr)
    with server.client(OTHER) as other, server.client("default") as operator:
        watched = other.make_suspended("watched")
        operator.call("PATCH", f"/v1/tenants/{TEAM}/quotas", {"requests_per_second": limit})
    sides = [
        Neighbour("nothing: the floor", ""),
        Neighbour("gets a sandbox, at its limit", sandbox),
        *(Neighbour(f"the same, flat out on {count} connections", sandbox, count) for count in (16, 256)),
        Neighbour("lists 100, at its limit", "/v1/sandboxes"),
        Neighbour("the same, flat out on 16 connections", "/v1/sandboxes", 16),
    ]
    with concurrent.futures.ProcessPoolExecutor(1) as apart:
        for side in (sides[number] for number in in_turns(len(sides), turns)):
            start = time.monotonic() + SETTLE_SECONDS
            load = (
                apart.submit(press, side, server.port, server.keys[TEAM], limit, start) if side.path else None
            )
            watch(server, watched, start, side.seen)
            if load:
                side.statuses += load.result(DEADLINE)

    def row(side: Neighbour) -> Row:
        if set(side.statuses) - {200, 429} or (side.path and not side.statuses[200]):
            sys.exit(f"bench: the tenant with the limit got {dict(side.statuses)}")
        seconds = turns * WINDOW_SECONDS
        ratio = side.seen.percentile(99) / sides[0].seen.percentile(99)
        return [
            side.name,
            f"{side.statuses[200] / seconds:,.0f}/s, {side.statuses[429] / seconds:,.0f}/s",
            side.seen.text(99),
            f"{verdict(ratio <= MOST_P99_RATIO, f'{MOST_P99_RATIO}x')}, {ratio:.2f}x" if side.path else "",
            f"{side.seen.cpu_seconds / seconds:.0%}",
            f"{len(side.seen.ms):,} at {len(side.seen.ms) / seconds:.0f}/s",
        ]

    return list(map(row, sides))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench --figures tenants",
        description="Measures a server with many sandboxes, and one tenant beside another.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    for given_by_the_script in ("--airlock", "--directory"):
        parser.add_argument(given_by_the_script, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--figures", choices=["tenants"], help=argparse.SUPPRESS)
    parser.add_argument("--sandboxes", type=int, default=10_000, help="suspended ones on record")
    parser.add_argument("--creates", type=int, default=40, help="samples of each kind of create")
    parser.add_argument("--pages", type=int, default=200, help="samples of each list")
    parser.add_argument("--rate", type=int, default=100, help="the limit, in requests a second")
    parser.add_argument("--turns", type=int, default=10, help=f"of {WINDOW_SECONDS} s beside each load")
    options = parser.parse_args()
    if (
        options.sandboxes < FEW
        or min(options.creates, options.pages) < 2
        or min(options.rate, options.turns) < 1
    ):
        parser.error(f"the least are {FEW} sandboxes, 2 creates, 2 pages, a rate of 1 and 1 turn")
    return options


def main() -> None:
    options = parse_options()
    count = options.sandboxes
    crowded = Server(options.airlock, options.directory / "server", 7000)
    floor = Server(options.airlock, options.directory / "floor", 7001)
    servers = [crowded, floor]
    with crowded.process, floor.process:
        for server in servers:
            server.start()
            server.add_tenant(TEAM)
        crowded.add_tenant(OTHER)
        floor.stop()
        paths = crowded.fill(TEAM, count)
        beside_none = starts(servers)

        for server in servers:
            server.start(POOL)
        beside_none += [creates(servers, pooled, options.creates) for pooled in (False, True)]
        crowded.stop()
        floor.fill(TEAM, FEW)

        for server in servers:
            server.start()
        beside_few = lists(servers, [count, FEW], options.pages)
        floor.stop()
        crowded.check_copies(TEAM, paths)
        beside_a_limit = neighbours(crowded, paths[0], options.rate, options.turns)

    print_machine()
    print("Times are medians. The server's CPU time is for one sample, on each side.\n")
    for other, rows in (("none", beside_none), (f"{FEW:,}", beside_few)):
        print_table(["Figure", f"With {count:,}", f"With {other}", "Target", "Server CPU", "Samples"], rows)
    heading = [f"A tenant with a limit of {options.rate}/s", "Answered, refused", "Another gets a sandbox"]
    print_table([*heading, "Target for p99", "Server CPU, of a core", "Samples"], beside_a_limit)


if __name__ == "__main__":
    main()
