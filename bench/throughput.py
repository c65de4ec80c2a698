"""For cluster.py: how many creates a second one replica and its database do, on simulated nodes."""

import argparse
import contextlib
import itertools
import selectors
import statistics
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from client import Client, path_of
from common import (
    DEADLINE,
    cpu_seconds,
    fail,
    print_table,
    progress,
    rss_mib,
    verdict,
    wait_until,
)
from rig import SHARDS, Cluster, shard_of

LEAST_RATE = 500
CONNECTIONS = 64
ROUNDS = 5
WARM_UP_ROUNDS = 3  # In which each shard connects to each node.

# Each copy has a snapshot of its own, which shares the content of the original's.
COPY_ROWS = """
WITH copies AS MATERIALIZED (
  SELECT s.id AS original, n, 'sbx_' || gen_random_uuid() AS id, 'snap_' || gen_random_uuid() AS snapshot
  FROM sandboxes s, generate_series(1, {each}) n),
_ AS (INSERT INTO snapshots SELECT r.* FROM snapshots s JOIN copies c ON c.original = s.sandbox_id,
  jsonb_populate_record(s, jsonb_build_object('id', c.snapshot, 'sandbox_id', c.id)) r)
INSERT INTO sandboxes SELECT r.* FROM sandboxes s JOIN copies c ON c.original = s.id,
  jsonb_populate_record(s, jsonb_build_object(
    'id', c.id, 'snapshot_id', c.snapshot, 'created_at', s.created_at - c.n * 1000000000::bigint)) r
"""

Request = tuple[str, str, object]


def drive(queues: dict[Client, Iterable[Request]]) -> dict[Client, list[str]]:
    """Keeps one request under way on each connection. Each must succeed; gives their sandboxes' paths."""
    left = {client: iter(queue) for client, queue in queues.items()}
    paths: dict[Client, list[str]] = {client: [] for client in queues}
    with selectors.DefaultSelector() as selector:

        def send_next(client: Client) -> None:
            if request := next(left[client], None):
                client.begin(*request)
            else:
                selector.unregister(client.socket)

        for client in queues:
            selector.register(client.socket, selectors.EVENT_READ, client)
            send_next(client)
        while selector.get_map():
            for key, _ in selector.select(DEADLINE) or fail("no reply came"):
                paths[key.data].append(path_of(key.data.handle()))
                send_next(key.data)
    return paths


def busy_seconds() -> float:
    """Of the whole machine."""
    user, nice, system, _, _, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + sum(interrupts)) / 100


def rates(replica: Any, simulator: int, keys: list[str], count: int) -> tuple[float, list[str]]:
    """The median of the creates a second, and the other cells of a row."""
    each = count // CONNECTIONS
    total = each * CONNECTIONS
    samples = []
    with contextlib.ExitStack() as held:
        clients = [
            held.enter_context(Client(8080, keys[n % len(keys)], replica.address)) for n in range(CONNECTIONS)
        ]
        for _ in range(WARM_UP_ROUNDS + ROUNDS):

            def clocks() -> list[float]:
                return [
                    time.perf_counter(),
                    cpu_seconds(replica.process.pid),
                    cpu_seconds(simulator),
                    busy_seconds(),
                ]

            before = clocks()
            paths = drive(
                {client: [("POST", "/v1/sandboxes", {"template": "base"})] * each for client in clients}
            )
            seconds, *cpu = (now - then for now, then in zip(clocks(), before, strict=True))
            began = time.perf_counter()
            drive({client: [("DELETE", path, None) for path in own] for client, own in paths.items()})
            samples.append(
                [total / seconds, total / (time.perf_counter() - began), *(t / total * 1000 for t in cpu)]
            )
    first, samples = samples[0][0], samples[WARM_UP_ROUNDS:]
    created, deleted, *cpu_ms = map(statistics.median, zip(*samples, strict=True))
    spread = f"{min(samples)[0]:,.0f} to {max(samples)[0]:,.0f}; at first {first:,.0f}"
    return created, [f"{created:,.0f} ({spread})", f"{deleted:,.0f}", ", ".join(f"{ms:.2f}" for ms in cpu_ms)]


def key_for_each_shard(operator: Client) -> list[str]:
    keys = []
    for shard in range(SHARDS):
        name = next(name for n in itertools.count() if shard_of(name := f"team-{n}") == shard)
        operator.call("POST", "/v1/tenants", {"name": name})
        keys.append(
            operator.call("POST", f"/v1/tenants/{name}/keys", {"name": "bench", "role": "member"})["secret"]
        )
    return keys


def fill(cluster: Any, keys: list[str], count: int) -> float:
    """Leaves that many suspended sandboxes on record. Gives the seconds of a replica's next start."""
    replica = cluster.replicas[0]
    for key in keys:
        with Client(8080, key, replica.address) as client:
            client.act(client.create(), "suspend")
    replica.stop()
    cluster.database.rows(COPY_ROWS.format(each=count // len(keys) - 1))
    cluster.database.rows("VACUUM ANALYZE sandboxes, snapshots")
    began = time.perf_counter()
    replica.start()
    wait_until(lambda: replica.client.api.get("/health").is_success, "the replica has its shards")
    seconds = time.perf_counter() - began
    gauges = replica.client.api.get("/metrics").text.splitlines()
    found = sum(
        float(line.split()[-1]) for line in gauges if line.startswith('airlock_sandboxes{state="suspended"')
    )
    if found != count // len(keys) * len(keys):
        fail(f"the replica has {found} suspended sandboxes")
    return seconds


def measure_throughput(options: argparse.Namespace) -> None:
    progress("Counting creates on simulated nodes")
    with contextlib.ExitStack() as held:
        cluster = held.enter_context(Cluster(replicas=1, nodes=0, lease=None)).start()
        replica = cluster.replicas[0]
        arguments = [str(options.nodes), cluster.bucket.address, replica.cluster_address]
        cluster.bucket.stop()  # Its machine is the simulator's.
        simulator = cluster.bucket.machine.spawn(
            [
                options.airlock.with_name("airlock-simulator"),
                *arguments,
                cluster.master_key.read_text().strip(),
            ],
            stderr=subprocess.DEVNULL,
        ).pid
        gauge = f'airlock_nodes{{health="ready"}} {options.nodes}\n'
        wait_until(lambda: gauge in replica.client.api.get("/metrics").text, "the nodes are ready", 0.5)
        with Client(8080, cluster.key, replica.address) as operator:
            keys = key_for_each_shard(operator)

        mixes = {f"{SHARDS} tenants": keys, "one tenant": keys[:1]}
        empty = {name: rates(replica, simulator, some, options.creates) for name, some in mixes.items()}
        seconds = fill(cluster, keys, options.on_record)
        rss = rss_mib(replica.process.pid)
        wait_until(lambda: gauge in replica.client.api.get("/metrics").text, "the nodes are ready", 0.5)
        full = {name: rates(replica, simulator, some, options.creates) for name, some in mixes.items()}

    rows = []
    for name in mixes:
        (rate, cells), (later_rate, later_cells) = empty[name], full[name]
        rows.append([name, "0", *cells, verdict(rate >= LEAST_RATE, f"at least {LEAST_RATE}")])
        rows.append([name, f"{options.on_record:,}", *later_cells, f"{later_rate / rate:.2f} of the above"])
    print(f"{options.nodes} SIMULATED nodes, one replica, {CONNECTIONS} connections; medians of {ROUNDS}.\n")
    cpu = "CPU ms a create: replica, nodes, whole machine"
    print_table(["Clients", "On record", "Creates a second", "Deletes a second", cpu, "Target"], rows)
    print(f"With those on record, a replica took {seconds:.1f} s to start, and then {rss:.0f} MiB.")
