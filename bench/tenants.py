"""Measures a server with many sandboxes on record, and one tenant beside another at its rate limit."""

import json
import statistics
import time

from common import (
    Row,
    Timings,
    at_least,
    cpu_seconds,
    fail,
    in_turns,
    parser_for,
    print_machine,
    print_table,
    progress,
    ratios,
    rss_mib,
    verdict,
)
from crowd import add_tenant, check_copies, fill
from neighbours import OTHER, WINDOW_SECONDS, neighbours
from server import POOL, POOL_FLAGS, POOLED_SIZE, SMALL_POLICY, Server

TEAM = "team"  # Has the many sandboxes, and then the rate limit.
FEW = 1000  # On the floor's server, for the lists: its largest page.
STARTS = 5
MOST_PAGE_MS = 20
MOST_CREATE_RATIO = 1.1


def starts(servers: list[Server]) -> list[Row]:
    progress("Timing starts")
    samples: list[list[tuple[float, float, float]]] = [[], []]
    for side in in_turns(2, STARTS):
        server = servers[side]
        samples[side].append((server.start() * 1000, cpu_seconds(server.pid) * 1000, rss_mib(server.pid)))
        server.stop()
    ours, floors = ([statistics.median(figure) for figure in zip(*side, strict=True)] for side in samples)
    return [
        ["start, until it answers", f"{ours[0]:,.0f} ms", f"{floors[0]:,.0f} ms", "",
         f"{ours[1]:,.0f} ms, {floors[1]:,.0f} ms", f"{STARTS}"],
        ["the server's RSS then", f"{ours[2]:.1f} MiB", f"{floors[2]:.1f} MiB", "", "", f"{STARTS}"],
    ]  # fmt: skip


def creates(servers: list[Server], pooled: bool, runs: int) -> Row:
    """After a turn to warm up. No create begins while either server refills its pool."""
    progress(f"Timing creates {'from' if pooled else 'without'} the pool")

    def create(server: Server, timings: Timings) -> None:
        for each in servers:
            each.wait_for_pool()
        with server.client(TEAM) as client:
            with timings.one(server.pid):
                path = client.create(resources=POOLED_SIZE if pooled else {}, network_policy=SMALL_POLICY)
            client.delete(path)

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
        fail("a create came from the pool")
    ratio = statistics.median(ratios(ours.ms, floor.ms))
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
                    fail(f"{paths[side]} did not give {items} sandboxes")
        rate = runs / (time.monotonic() - began)
    target = "" if items is None else verdict(ours.median <= MOST_PAGE_MS, f"{MOST_PAGE_MS} ms")
    cpu = f"{ours.cpu_text()}, {floor.cpu_text()}"
    return [name, ours.text(99), floor.text(99), target, cpu, f"{runs} at {rate:,.0f}/s"]


def last_page(server: Server, count: int) -> str:
    path = "/v1/sandboxes"
    with server.client(TEAM) as client:
        for _ in range(count // 100 - 1):
            path = f"/v1/sandboxes?cursor={client.call('GET', path)['next_cursor']}"
    return path


def lists(servers: list[Server], counts: list[int], runs: int) -> list[Row]:
    progress("Timing lists")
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


def main() -> None:
    parser = parser_for("tenants", __doc__)
    parser.add_argument("--sandboxes", type=at_least(FEW), default=10_000, help="suspended ones on record")
    parser.add_argument("--creates", type=at_least(2), default=40, help="samples of each kind of create")
    parser.add_argument("--pages", type=at_least(2), default=200, help="samples of each list")
    parser.add_argument("--rate", type=at_least(1), default=100, help="the limit, in requests a second")
    parser.add_argument(
        "--turns", type=at_least(1), default=10, help=f"of {WINDOW_SECONDS} s beside each load"
    )
    options = parser.parse_args()
    count = options.sandboxes
    with Server(options) as crowded, Server(options, "floor", 7001) as floor:
        servers = [crowded, floor]
        for server in servers:
            server.start()
            add_tenant(server, TEAM)
        add_tenant(crowded, OTHER)
        floor.stop()
        paths = fill(crowded, TEAM, count)
        beside_none = starts(servers)

        for server in servers:
            server.start(*POOL_FLAGS)
        beside_none += [creates(servers, pooled, options.creates) for pooled in (False, True)]
        crowded.stop()
        fill(floor, TEAM, FEW)

        for server in servers:
            server.start()
        beside_few = lists(servers, [count, FEW], options.pages)
        floor.stop()
        check_copies(crowded, TEAM, paths)
        beside_a_limit = neighbours(crowded, TEAM, paths[0], options.rate, options.turns)

    print_machine()
    print("Times are medians. The server's CPU time is for one sample, on each side.\n")
    for other, rows in (("none", beside_none), (f"{FEW:,}", beside_few)):
        print_table(["Figure", f"With {count:,}", f"With {other}", "Target", "Server CPU", "Samples"], rows)
    heading = [f"A tenant with a limit of {options.rate}/s", "Answered, refused", "Another gets a sandbox"]
    print_table([*heading, "Target for p99", "Server CPU, of a core", "Samples"], beside_a_limit)


if __name__ == "__main__":
    main()
