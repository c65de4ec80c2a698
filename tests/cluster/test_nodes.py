"""Where sandboxes go, and how an operator steers that."""

import collections
import json
import re
import time

import pytest
from api_client import checked_client
from harness import wait_until
from team_client import Caller
from test_streams import first, follow
from test_suspend import act, count, renewed, start_counter, succeed

HEEDED = 5  # Seconds within which every replica must heed a node's mode.


@pytest.fixture
def operator(cluster):
    return Caller(cluster.replicas[1].client, cluster.key)


@pytest.mark.short
def test_the_list_shows_each_node_and_what_it_holds(cluster, operator):
    host = cluster.vm_of(cluster.operator.create(resources={"memory_mib": 512})).node
    wait_until(lambda: cluster.listed(host)["sandboxes"] == 1, "it is counted")
    with checked_client(operator.server, operator.server.api.get("/openapi.json").json()) as api:
        nodes = api.get("/v1/nodes").json()["data"]
        assert api.patch(f"/v1/nodes/{host.name}", json={"mode": "open"}).json()["id"] == host.id
    assert [(n["id"], n["name"], n["address"], n["health"], n["mode"]) for n in nodes] == [
        (node.id, node.name, node.cluster_address, "ready", "open") for node in cluster.nodes
    ]
    assert all(node["capacity"]["memory_mib"] >= 512 and node["isolation"] for node in nodes)
    wait_until(lambda: cluster.listed(host)["promised"]["memory_mib"] == 512, "its memory is promised")

    assert operator.says("node", "ls", "-q").split() == [node.id for node in cluster.nodes]
    assert [node["id"] for node in operator.json("node", "ls")] == [node.id for node in cluster.nodes]
    row = rf"^{host.id[:13]} +{host.name} +ready +open +1 +512.0 MiB of "
    assert re.search(row, operator.says("node", "ls"), re.MULTILINE)


@pytest.mark.short
def test_only_an_operator_steers_nodes_and_it_is_audited(cluster, operator):
    node, api = cluster.nodes[0], cluster.operator.api
    admin = cluster.new_tenant().api
    path = f"/v1/nodes/{node.id}"
    for reply in (admin.get("/v1/nodes"), admin.patch(path, json={"mode": "cordoned"}), admin.delete(path)):
        assert reply.status_code == 403
    for body, status in [({"mode": "shut"}, 400), ({}, 422), ({"mode": "open", "more": 1}, 400)]:
        assert api.patch(path, json=body).status_code == status
    assert api.patch(f"/v1/nodes/{'n' * 255}", json={"mode": "open"}).status_code == 404
    assert api.patch(f"/v1/nodes/{'n' * 256}", json={"mode": "open"}).status_code == 400
    assert api.delete(path).status_code == 409
    assert "no node has" in operator.complaint("node", "cordon", "missing")
    assert "lost" in operator.complaint("node", "rm", node.name)
    assert cluster.listed(node)["mode"] == "open"

    assert operator.says("node", "cordon", node.id[:13]) == f"{node.name}\n"
    assert cluster.listed(node)["mode"] == "cordoned"
    assert operator.json("node", "uncordon", node.name)["mode"] == "open"

    def audited():
        return [
            (line["action"], line["target"], line["status"]) for line in operator.json("audit", "-n", "2")
        ]

    wait_until(lambda: audited() == [("updateNode", node.id, 200)] * 2, "both changes are in the log")


def test_a_name_cannot_steer_the_terminal(cluster, operator):
    node = cluster.nodes[2]
    node.stop()
    node.launch(node.command_with(node_name="a\x1b[2J/b\nc"))
    wait_until(
        lambda: not node.running or cluster.listed(node)["name"] != node.name, "it is heard or refused"
    )
    if node.running:
        for said in (operator.says("node", "ls"), operator.says("node", "cordon", "a\x1b[2J/b\nc")):
            assert "\x1b" not in said and "\nc" not in said
        node.stop()
    else:
        assert "--node-name" in node.log and "\x1b" not in node.log


def test_sandboxes_are_spread_by_free_room(cluster):
    tenants = [cluster.new_tenant(replica) for replica in cluster.replicas]
    hosts = [cluster.vm_of(tenant.create()).node for tenant in tenants * 4]
    assert collections.Counter(hosts).keys() == set(cluster.nodes)


@pytest.mark.short
def test_a_sandbox_wakes_on_another_node_with_its_memory_files_and_stream(cluster):
    sandbox = cluster.new_tenant().via(cluster.replicas[1]).create()
    with follow(sandbox.server, start_counter(sandbox)) as frames:
        sandbox.check("echo unsynced >file")
        assert count(sandbox) == 1
        home = cluster.vm_of(sandbox).node
        assert cluster.move(sandbox) is not home
        assert (count(sandbox), sandbox.check("cat file")) == (2, "unsynced")
        assert any(frame.get("data_base64") == "Mgo=" for frame in frames)  # "2\n"
    wait_until(lambda: not home.disks(), "its first node holds nothing")


def test_an_acknowledged_suspend_needs_nothing_of_its_node(cluster):
    sandbox = cluster.operator.create()
    start_counter(sandbox)
    home = cluster.vm_of(sandbox).node
    succeed(sandbox, "suspend")
    home.power_off()
    wait_until(lambda: cluster.listed(home)["health"] != "ready", "it is missed")
    assert count(sandbox) == 1
    assert cluster.vm_of(sandbox).node is not home


def test_a_cordoned_node_keeps_its_sandboxes_and_gets_no_more(cluster, operator):
    tenants = [cluster.new_tenant(replica) for replica in cluster.replicas]
    resident = tenants[0].create()
    vm = cluster.vm_of(resident)
    *closed, only = sorted(cluster.nodes, key=lambda node: node is not vm.node)
    for node in closed:
        operator.says("node", "cordon", node.name)
    time.sleep(HEEDED)
    assert [cluster.vm_of(tenant.create()).node for tenant in tenants * 2] == [only] * 4
    assert resident.check("echo here") == "here" and cluster.vm_of(resident) == vm

    # The mode is the cluster's, and outlasts the node's server.
    vm.node.stop()
    cluster.start()
    assert cluster.listed(vm.node)["mode"] == "cordoned"

    operator.says("node", "cordon", only.name)
    time.sleep(HEEDED)
    refusal = tenants[1].api.post("/v1/sandboxes", json={"template": "base"})
    assert (refusal.status_code, refusal.json()["retryable"]) == (503, True)
    assert "no other" in operator.complaint("node", "drain", vm.node.name)
    assert cluster.operator.api.get("/health").status_code == 503
    operator.says("node", "uncordon", only.name)


@pytest.mark.short
def test_a_drain_moves_sandboxes_with_their_memory(cluster, operator):
    node = cluster.nodes[0]
    tenants = [cluster.new_tenant(replica) for replica in cluster.replicas]
    running, paused, stopped = (cluster.create_on(node, tenants[n % 2], auto_lifecycle={}) for n in range(3))
    session = start_counter(running)
    start_counter(paused)
    assert count(running) == count(paused) == 1
    succeed(paused, "pause")
    stopped.check("echo kept >file")
    succeed(stopped, "stop")

    with follow(running.server, renewed(running, session)) as frames:
        done = operator.run("node", "drain", node.name, "--json")
        assert done.returncode == 0, done.stderr
        assert f"{node.name}: 3 left to move" in done.stderr
        assert (json.loads(done.stdout)["sandboxes"], node.vms(), node.disks()) == (0, [], [])
        node.power_off()
        first(frames, "backend_reconnected")

    assert [each.get()["state"] for each in (running, paused, stopped)] == ["running", "suspended", "stopped"]
    succeed(paused, "wake")
    assert count(running) == count(paused) == 2
    succeed(stopped, "start")
    assert stopped.check("cat file") == "kept"


def test_a_drain_that_cannot_end_times_out_harms_nothing_and_can_be_called_off(cluster, operator):
    sandbox = cluster.operator.create()
    start_counter(sandbox)
    node = cluster.vm_of(sandbox).node
    cluster.cut(node, cluster.bucket)
    assert operator.json("node", "drain", node.name, "--no-wait")["mode"] == "draining"
    assert "the drain goes on" in operator.complaint("node", "drain", node.name, "--timeout", "2s", "-q")

    with operator.server.spawn_cli("node", "drain", node.name) as waiting:
        assert "1 left to move" in waiting.stderr.readline()
        operator.says("node", "uncordon", node.name)
        assert "called off" in waiting.stderr.read() and waiting.wait() == 1
    cluster.mend()
    sandbox.wait_for_state("running")
    assert count(sandbox) == 1
    assert act(sandbox, "suspend")["state"] == "succeeded"


def test_a_lost_node_can_be_forgotten_and_joins_anew(cluster, operator):
    node = cluster.nodes[1]
    cluster.set_mode(node, "cordoned")
    node.power_off()
    cluster.wait_for_health(node, "lost")
    assert operator.says("node", "rm", node.name) == ""
    wait_until(lambda: cluster.listed(node) is None, "it is gone")
    cluster.start()
    assert cluster.listed(node)["mode"] == "open"
    assert cluster.create_on(node, cluster.operator).check("echo back") == "back"
