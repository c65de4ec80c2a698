"""Measures a cluster beside one machine, and its control plane with many simulated nodes.

docs/performance.md gives the method. The cluster is that of tests/cluster.
"""

import argparse
import contextlib
import os
import sys
from pathlib import Path
from typing import Any

from common import Timings, in_turns, print_machine, print_table, verdict, wait_until
from crowd import POOL, POOLED_SIZE, Client, Server
from rig import Cluster
from throughput import measure_throughput

MOST_EXTRA_MS = 10
MOST_WAKE_RATIO = 2
CHANGED_MIB = 16
MIB = 1 << 20

Row = list[str]


def client_of(cluster: Any, replica: Any) -> Client:
    return Client(8080, cluster.key, replica.address)


def wait_for_pools(cluster: Any) -> None:
    for node in cluster.nodes:
        wait_until(
            lambda node=node: node.log.rfind(" is full") > node.log.rfind(" came from the pool"),  # type: ignore[misc]
            "a node's pool is full",
        )


def creates(cluster: Any, alone: Server, is_pooled: bool, turns: int) -> list[Row]:
    print("Timing creates...", file=sys.stderr)
    owner = cluster.owner_of(cluster.operator)
    other = next(replica for replica in cluster.replicas if replica is not owner)
    body = {"template": "base", **({"resources": POOLED_SIZE} if is_pooled else {})}
    timings = [Timings(), Timings(), Timings()]
    with (
        alone.client("default") as direct,
        client_of(cluster, owner) as near,
        client_of(cluster, other) as far,
    ):
        sides = [(direct, alone.pid), (near, owner.process.pid), (far, owner.process.pid)]
        for client, _ in sides * 2:  # So that each node has booted this size.
            client.perform("DELETE", client.perform("POST", "/v1/sandboxes", body))
        for side in in_turns(len(sides), turns):
            alone.wait_for_pool()
            wait_for_pools(cluster)
            client, pid = sides[side]
            with timings[side].one(pid):
                path = client.perform("POST", "/v1/sandboxes", body)
            client.perform("DELETE", path)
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
        for extra in [timing.percentile(50) - floor.percentile(50)]
    ]


def received_bytes(node: Any) -> int:
    lines = Path(f"/proc/{node.process.pid}/net/dev").read_text().splitlines()[2:]
    return sum(
        int(counts.split()[0]) for name, counts in (line.split(":") for line in lines) if name.strip() != "lo"
    )


def wakes(cluster: Any, alone: Server, changed_mib: int, turns: int) -> list[Row]:
    """Each is of a new sandbox, so that no node has any of its data from an earlier turn."""
    print("Timing wakes...", file=sys.stderr)
    owner = cluster.owner_of(cluster.operator)
    first, second = cluster.nodes
    timings = [Timings(), Timings(), Timings()]
    fetched = stored = 0
    with alone.client("default") as direct, client_of(cluster, owner) as near:

        def open_only(wanted: Any) -> None:
            for node in cluster.nodes:
                near.call("PATCH", f"/v1/nodes/{node.id}", {"mode": "open" if node is wanted else "cordoned"})

        for side in in_turns(len(timings), turns):
            client, waker = (direct, near, near)[side], second if side == 2 else first
            open_only(first)
            path = client.perform("POST", "/v1/sandboxes", {"template": "base"})
            client.put(f"{path}/files?path=/dev/shm/changed", os.urandom(changed_mib * MIB))
            client.perform("POST", f"{path}:suspend")
            open_only(waker)
            before = received_bytes(waker)
            with timings[side].one(waker.process.pid if side else alone.pid):
                client.perform("POST", f"{path}:wake")
            if side == 2:
                fetched += received_bytes(waker) - before
                stored += client.call("GET", f"{path}/snapshots")["data"][0]["stored_bytes"]
            client.perform("DELETE", path)
    rows = []
    for where, timing in (("the same node", timings[1]), ("another node", timings[2])):
        ratio = timing.percentile(50) / timings[0].percentile(50)
        target = verdict(ratio <= MOST_WAKE_RATIO, f"{ratio:.2f}x, at most {MOST_WAKE_RATIO}x")
        if timing is timings[2]:
            target += f"; received {fetched / turns / MIB:.2f} MiB, stored {stored / turns / MIB:.2f}"
        cpu = f"{timing.cpu_text()}, {timings[0].cpu_text()}"
        name = f"wake on {where}, {changed_mib} MiB written"
        rows.append([name, timing.text(90), timings[0].text(90), target, cpu, str(turns)])
    return rows


def measure_latency(options: argparse.Namespace) -> None:
    size = "x".join(map(str, POOLED_SIZE.values()))
    flags = ("--pool", "0", "--pool", f"base:{size}={POOL}", "--verbose")
    alone = Server(options.airlock, options.directory / "floor", 7000)
    with contextlib.ExitStack() as held:
        held.enter_context(alone.process)
        alone.start(POOL)
        cluster = held.enter_context(Cluster(replicas=2, nodes=2, lease=None, node_flags=flags)).start()
        rows = [row for pooled in (True, False) for row in creates(cluster, alone, pooled, options.turns)]
        rows += [row for mib in (0, CHANGED_MIB) for row in wakes(cluster, alone, mib, options.turns // 2)]
    print("Medians. CPU time is the owner's for a create or the node's for a wake, then one machine's.\n")
    print_table(["Figure", "Cluster", "One machine", "Target", "Server CPU", "Samples"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench --figures cluster", description=__doc__)
    for name in ("--airlock", "--directory", "--figures"):
        parser.add_argument(name, type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=("latency", "throughput"))
    parser.add_argument("--turns", type=int, default=30, help="creates on each side; half as many wakes [30]")
    parser.add_argument("--nodes", type=int, default=200, help="simulated nodes [200]")
    parser.add_argument("--creates", type=int, default=4000, help="in one round on those [4000]")
    parser.add_argument(
        "--on-record", type=int, default=100_000, help="sandboxes, for the later rounds [100000]"
    )
    options = parser.parse_args()
    print_machine()
    if options.only != "throughput":
        measure_latency(options)
    if options.only != "latency":
        measure_throughput(options)


if __name__ == "__main__":
    main()
