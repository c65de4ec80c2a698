"""Nodes share bases and images through the bucket, so that any of them wakes what another has suspended."""

import os
import re
import shutil
import time
from pathlib import Path

from build_client import build
from harness import wait_until
from test_suspend import count, start_counter, succeed

MIB = 1 << 20


def bases_of(node):
    return {name for name in os.listdir(node.data_dir / "state/bases") if not name.startswith("recipe-")}


def record_of(node, sandbox):
    """What its life there depends on."""
    *_, record = sorted(node.data_dir.glob(f"state/lives/{sandbox.id}.*/record"))
    return dict(line.split(" ", 1) for line in record.read_text().splitlines())


def fetched(node, what):
    return re.findall(rf"fetched {what} (\w+)", node.log)


def bytes_received(node):
    rows = Path(f"/proc/{node.process.pid}/net/dev").read_text().splitlines()
    return int(next(row for row in rows if "eth0:" in row).partition(":")[2].split()[0])


def suspend(cluster, sandbox):
    """Gives the snapshot's record."""
    snapshot_id = succeed(sandbox, "suspend")["snapshot_id"]
    wait_until(lambda: not cluster.vms(sandbox), "its VM is gone")
    return sandbox.server.api.get(f"/v1/snapshots/{snapshot_id}").raise_for_status().json()


def test_a_base_is_booted_once_and_a_wake_then_fetches_only_what_changed(cluster):
    first, second, third = cluster.nodes
    size = {"memory_mib": 640}  # No node has a base for it yet.
    sandbox = cluster.create_on(first, cluster.operator, resources=size)
    base = record_of(first, sandbox)["base"]
    start_counter(sandbox)

    other = cluster.create_on(second, cluster.operator, resources=size)
    assert (record_of(second, other)["base"], fetched(second, "base")) == (base, [base[:12]])
    other.delete()

    with cluster.cordoned(first, third):
        snapshot = suspend(cluster, sandbox)
        before = bytes_received(second)
        succeed(sandbox, "wake")
        received = bytes_received(second) - before
    assert (cluster.vm_of(sandbox).node, count(sandbox)) == (second, 1)
    print(f"a wake received {received} bytes of a snapshot of {snapshot['stored_bytes']}")
    assert snapshot["stored_bytes"] / 2 < received < snapshot["stored_bytes"] * 1.25 + MIB

    assert base not in bases_of(third)
    with cluster.cordoned(first):
        assert cluster.move(sandbox) is third
    assert (count(sandbox), fetched(third, "base")) == (2, [base[:12]])


def test_creates_from_a_base_that_is_here_need_no_bucket(cluster):
    cluster.cut(cluster.bucket)
    assert cluster.operator.create().check("echo up") == "up"


def test_a_built_template_starts_once_for_all_nodes_and_leaves_them_all(new_cluster):
    flags, pools = ("--build-cache-mib", "0"), ("--pool", "0", "--pool", "app=1")
    cluster = new_cluster(replicas=1, nodes=2, replica_flags=flags, node_flags=pools).start()
    client = cluster.operator
    startup = {
        "start": "cat /proc/sys/kernel/random/uuid >/dev/shm/once; sleep 9999",
        "ready": "test -s /dev/shm/once",
    }
    build(client, "app", "echo built >/home/user/made", **startup)
    sandboxes = [cluster.create_on(node, client, template="app") for node in cluster.nodes]
    (said,) = {sandbox.check("cat made /dev/shm/once") for sandbox in sandboxes}
    (base,) = {record_of(*pair)["base"] for pair in zip(cluster.nodes, sandboxes, strict=True)}
    assert len(cluster.bucket.names(f"base-manifests/{b'default'.hex()}.")) == 1

    sandboxes.pop().delete()
    assert cluster.move(sandboxes[0]) is cluster.nodes[1]
    assert sandboxes[0].check("cat made /dev/shm/once") == said
    sandboxes.pop().delete()

    wait_until(lambda: all(node.vms() for node in cluster.nodes), "each node has it in its pool")
    client.api.delete("/v1/templates/app").raise_for_status()
    for node in cluster.nodes:
        wait_until(lambda n=node: not n.vms(), f"it has left the pool of {node}")
        wait_until(lambda n=node: base not in bases_of(n), f"its base has left {node}")
        wait_until(lambda n=node: not os.listdir(n.data_dir / "state/layers"), f"its layer has left {node}")


def test_a_blank_node_wakes_a_snapshot_of_other_images_whose_node_is_gone(new_cluster):
    cluster = new_cluster(replicas=1, nodes=2)
    first, blank = cluster.nodes
    for folder in ("images", "state/bases"):
        shutil.rmtree(blank.data_dir / folder)
    cluster.nodes.remove(blank)
    cluster.start()

    # The same kernel by another digest, as after an upgrade. No mirror can be reached from here.
    digest = re.search(r"^kernel (\w+)", (first.data_dir / "images/manifest").read_text(), re.MULTILINE)[1]
    kernel = cluster.folder / "vmlinux"
    kernel.write_bytes((first.data_dir / "images/blobs" / digest).read_bytes() + b"older")
    first.stop()
    first.launch(first.command_with(kernel=kernel))
    first.wait_until_ready()
    cluster.settle()

    sandbox = cluster.operator.create()
    start_counter(sandbox)
    before = record_of(first, sandbox)
    assert before["kernel"] != digest
    suspend(cluster, sandbox)
    cluster.set_mode(first, "cordoned")
    first.power_off()

    cluster.nodes.append(blank)
    began = time.monotonic()
    blank.start()
    print(f"a blank node was ready in {time.monotonic() - began:.0f} s")
    cluster.settle()
    succeed(sandbox, "wake")
    assert (cluster.vm_of(sandbox).node, count(sandbox)) == (blank, 1)
    assert fetched(blank, "image") == [before["kernel"][:12]]
    assert before["base"][:12] in fetched(blank, "base")
    assert record_of(blank, cluster.operator.create())["layer"] == before["layer"]
