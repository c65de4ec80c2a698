"""Measures a cluster beside one machine, and its control plane with many simulated nodes.

The cluster is that of tests/cluster.
"""

import argparse
import contextlib
import os
from pathlib import Path
from typing import Any

from client import Client
from common import (
    MIB,
    Row,
    Timings,
    at_least,
    in_turns,
    parser_for,
    print_machine,
    print_table,
    progress,
    verdict,
    wait_until,
)
from rig import SHARDS, Cluster
from server import POOL_FLAGS, POOLED_SIZE, SMALL_POLICY, Server, is_pool_full
from throughput import CONNECTIONS, measure_throughput

MOST_EXTRA_MS = 10
MOST_WAKE_RATIO = 2
CHANGED_MIB = 16


def client_of(cluster: Any, replica: Any) -> Client:
    return Client(8080, cluster.key, replica.address)


def wait_for_pools(cluster: Any) -> None:
    wait_until(lambda: all(is_pool_full(node.log) for node in cluster.nodes), "the nodes' pools are full")


def creates(cluster: Any, alone: Server, is_pooled: bool, turns: int) -> list[Row]:
    progress("Timing creates")
    owner = cluster.owner_of(cluster.operator)
    other = next(replica for replica in cluster.replicas if replica is not owner)
    fields = {"resources": POOLED_SIZE if is_pooled else {}, "network_policy": SMALL_POLICY}
    for replica in (None, owner, other) * 2:  # Each node boots this size, which may outlast a connection.
        with client_of(cluster, replica) if replica else alone.client() as client:
            client.delete(client.create(**fields))
    timings = [Timings(), Timings(), Timings()]
    with (
        alone.client() as direct,
        client_of(cluster, owner) as near,
        client_of(cluster, other) as far,
    ):
        sides = [(direct, alone.pid), (near, owner.process.pid), (far, owner.process.pid)]
        for side in in_turns(len(sides), turns):
            alone.wait_for_pool()
            wait_for_pools(cluster)
            client, pid = sides[side]
            with timings[side].one(pid):
                path = client.create(**fields)
            client.delete(path)
    floor = timings[0]
    return [
        [
            f"{'pooled' if is_pooled else 'cold'} create, through {way}",
            timing.text(90),
            floor.text(90),
            verdict(extra <= MOST_EXTRA_MS, f"{extra:+.1f} ms, at most {MOST_EXTRA_MS}"),
            f"{timing.cpu_text()}, {floor.cpu_text()}",
            str(turns),
        ]
        for way, timing in (("the owner", timings[1]), ("another replica", timings[2]))
        for extra in [timing.median - floor.median]
    ]


def received_bytes(node: Any) -> int:
    lines = Path(f"/proc/{node.process.pid}/net/dev").read_text().splitlines()[2:]
    return sum(
        int(counts.split()[0]) for name, counts in (line.split(":") for line in lines) if name.strip() != "lo"
    )


def wakes(cluster: Any, alone: Server, changed_mib: int, turns: int) -> list[Row]:
    """Each is of a new sandbox, so that no node has any of its data from an earlier turn."""
    progress("Timing wakes")
    owner = cluster.owner_of(cluster.operator)
    first, second = cluster.nodes
    timings = [Timings(), Timings(), Timings()]
    fetched = stored = 0
    with alone.client() as direct, client_of(cluster, owner) as near:

        def open_only(wanted: Any) -> None:
            for node in cluster.nodes:
                near.call("PATCH", f"/v1/nodes/{node.id}", {"mode": "open" if node is wanted else "cordoned"})

        for side in in_turns(len(timings), turns):
            client, waker = (direct, near, near)[side], second if side == 2 else first
            open_only(first)
            path = client.create(network_policy=SMALL_POLICY)
            client.upload(path, "/dev/shm/changed", os.urandom(changed_mib * MIB))
            client.act(path, "suspend")
            open_only(waker)
            before = received_bytes(waker)
            with timings[side].one(waker.process.pid if side else alone.pid):
                client.act(path, "wake")
            if side == 2:
                fetched += received_bytes(waker) - before
                stored += client.call("GET", f"{path}/snapshots")["data"][0]["stored_bytes"]
            client.delete(path)
    rows = []
    for where, timing in (("the same node", timings[1]), ("another node", timings[2])):
        ratio = timing.median / timings[0].median
        target = verdict(ratio <= MOST_WAKE_RATIO, f"{ratio:.2f}x, at most {MOST_WAKE_RATIO}x")
        if timing is timings[2]:
            target += f"; received {fetched / turns / MIB:.2f} MiB, stored {stored / turns / MIB:.2f}"
        cpu = f"{timing.cpu_text()}, {timings[0].cpu_text()}"
        name = f"wake on {where}, {changed_mib} MiB written"
        rows.append([name, timing.text(90), timings[0].text(90), target, cpu, str(turns)])
    return rows


def measure_latency(options: argparse.Namespace) -> None:
    with Server(options, "floor") as alone, contextlib.ExitStack() as held:
        alone.start(*POOL_FLAGS)
        cluster = held.enter_context(Cluster(replicas=2, nodes=2, lease=None, node_flags=POOL_FLAGS)).start()
        rows = [row for pooled in (True, False) for row in creates(cluster, alone, pooled, options.turns)]
        rows += [row for mib in (0, CHANGED_MIB) for row in wakes(cluster, alone, mib, options.turns // 2)]
    print("Medians. CPU time is the owner's for a create or the node's for a wake, then one machine's.\n")
    print_table(["Figure", "Cluster", "One machine", "Target", "Server CPU", "Samples"], rows)


def main() -> None:
    parser = parser_for("cluster", __doc__)
    parser.add_argument("--only", choices=("latency", "throughput"), help="one of the tables")
    parser.add_argument(
        "--turns", type=at_least(2), default=30, help="creates on each side; half as many wakes"
    )
    parser.add_argument("--nodes", type=at_least(1), default=200, help="simulated nodes")
    parser.add_argument("--creates", type=at_least(CONNECTIONS), default=4000, help="in one round on those")
    parser.add_argument(
        "--on-record", type=at_least(SHARDS), default=100_000, help="sandboxes, for the later rounds"
    )
    options = parser.parse_args()
    print_machine()
    if options.only != "throughput":
        measure_latency(options)
    if options.only != "latency":
        measure_throughput(options)


if __name__ == "__main__":
    main()
