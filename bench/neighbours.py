"""For tenants.py: what one tenant sees while another is at its rate limit."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import random
import selectors
import time

from client import Client
from common import (
    DEADLINE,
    Row,
    Timings,
    cpu_seconds,
    fail,
    in_turns,
    progress,
    verdict,
)
from crowd import make_suspended
from server import Server

OTHER = "other"
MOST_P99_RATIO = 2
OTHER_RATE = 200
SETTLE_SECONDS = 0.5  # For the burst that a rested tenant is allowed.
WINDOW_SECONDS = 2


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
                status, body = ready.data.reply()
                b"".join(body)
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
                fail("a request got no reply")
            for ready, _ in answered:
                client, sent = waiting.unregister(ready.fileobj).data
                client.accepted()
                timings.ms.append((time.monotonic() - sent) * 1000)
                idle.append(client)
        timings.cpu_seconds += cpu_seconds(server.pid) - cpu


def neighbours(server: Server, tenant: str, sandbox: str, limit: int, turns: int) -> list[Row]:
    """`tenant` has `sandbox`, and gets the limit."""
    progress("Timing one tenant beside another")
    with server.client(OTHER) as other, server.client() as operator:
        watched = make_suspended(other, "watched")
        operator.call("PATCH", f"/v1/tenants/{tenant}/quotas", {"requests_per_second": limit})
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
                apart.submit(press, side, server.port, server.keys[tenant], limit, start)
                if side.path
                else None
            )
            watch(server, watched, start, side.seen)
            if load:
                side.statuses += load.result(DEADLINE)

    def row(side: Neighbour) -> Row:
        if set(side.statuses) - {200, 429} or (side.path and not side.statuses[200]):
            fail(f"the tenant with the limit got {dict(side.statuses)}")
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
