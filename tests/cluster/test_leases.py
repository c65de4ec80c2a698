"""Restarts, which sandboxes outlive; and the lease, by which a silent node is frozen and then given up."""

import contextlib
import itertools
import signal
import time

import httpx
import pytest
from clients import answered, via
from harness import Outcome, wait_until
from test_streams import bearer, create, follow
from test_suspend import count, renewed, start_counter, succeed
from watcher import START_PULSE, Watcher, is_beating


class Reader:
    """Follows a command that counts, and comes back after each break as a client is meant to."""

    def __init__(self, sandbox):
        script = "exec 3<> <(:); for ((n = 1; ; n++)); do echo $n; read -t 0.1 -u 3; done"
        self.sandbox, self.session = sandbox, create(sandbox, command=["bash", "-c", script])
        self.frames, self.position = [], None

    def read_on(self, replica, meanwhile=lambda: None):
        """Calls `meanwhile` with the stream open, and reads until it breaks or has given some more."""
        sandbox = via(self.sandbox, replica)
        with follow(sandbox.server, renewed(sandbox, self.session), self.position) as frames:
            self.take(frames, 5)
            meanwhile()
            with contextlib.suppress(httpx.RemoteProtocolError, httpx.ReadError):
                self.take(frames, 20)

    def take(self, frames, most):
        for frame in itertools.islice(frames, most):
            assert frame["type"] not in ("resync_required", "process_exited"), frame
            assert frame["type"] != "error" or frame["retryable"], frame
            self.frames.append(frame)
            self.position = frame["id"] or self.position

    def assert_nothing_missed(self):
        numbers = Outcome(self.frames).stdout.split()
        assert len(numbers) > 5 and numbers == [str(n + 1) for n in range(len(numbers))]


def settled_sandbox(cluster, tenant=None):
    """With a counter at 1 in its memory, and a pulse."""
    sandbox = (tenant or cluster.new_tenant()).create(auto_lifecycle={})
    sandbox.check(START_PULSE)
    start_counter(sandbox)
    assert count(sandbox) == 1
    return sandbox


def wait_until_usable(sandbox):
    stat = f"{sandbox.path}/files:stat"
    reply = wait_until(
        lambda: answered(lambda: sandbox.server.api.post(stat, json={"path": "/"})), "it answers"
    )
    assert reply.is_success, reply.text


@pytest.mark.parametrize(
    "how", [pytest.param(signal.SIGTERM, marks=pytest.mark.short), signal.SIGKILL], ids=str
)
def test_a_command_runs_on_while_its_nodes_server_restarts(cluster, how):
    sandbox = cluster.new_tenant().create()
    reader, vm = Reader(sandbox), cluster.vm_of(sandbox)

    def restart():
        assert vm.node.stop(how) == (0 if how == signal.SIGTERM else -how)
        cluster.start()

    reader.read_on(cluster.replicas[1], restart)
    wait_until_usable(sandbox)
    reader.read_on(cluster.replicas[0])
    reader.assert_nothing_missed()
    assert cluster.vm_of(sandbox) == vm
    cluster.move(sandbox)
    reader.read_on(cluster.replicas[0])
    reader.assert_nothing_missed()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=str)
def test_a_command_runs_on_while_each_replica_restarts(cluster, how):
    tenant = cluster.new_tenant()
    sandbox = tenant.create()
    reader, vm = Reader(sandbox), cluster.vm_of(sandbox)
    for leaving, staying in itertools.permutations(cluster.replicas):

        def leave(leaving=leaving):
            assert leaving.stop(how) == (0 if how == signal.SIGTERM else -how)

        reader.read_on(staying, leave)
        cluster.settle()
        assert set(cluster.owners().values()) == {staying}
        reader.read_on(staying)
        cluster.start()
        # A token outlives the replica that gave it.
        events_url = reader.session["attach"]["events_url"]
        with leaving.client.api.stream("GET", events_url, headers=bearer(reader.session)) as reply:
            assert reply.status_code == 200
    reader.assert_nothing_missed()
    assert cluster.vm_of(sandbox) == vm


def test_the_watchdog_freezes_a_node_with_no_server_and_a_server_in_time_thaws_it(new_cluster):
    cluster = new_cluster(replicas=1, nodes=1, lease=120).start()  # Which leaves 40 s for the restart.
    sandbox = settled_sandbox(cluster)
    vm = cluster.vm_of(sandbox)
    vm.node.kill()
    assert is_beating(vm)
    wait_until(lambda: vm.is_frozen, "it is frozen")
    assert not is_beating(vm)
    assert (sandbox.get()["state"], cluster.listed(vm.node)["health"]) == ("running", "silent")
    cluster.start()
    wait_until_usable(sandbox)
    assert (count(sandbox), cluster.vm_of(sandbox)) == (2, vm)


@pytest.mark.parametrize("fate", ["server-killed", "cut-off", "powered-off"])
def test_a_lost_nodes_sandboxes_fail_and_come_back_from_checkpoints_and_it_returns_empty(cluster, fate):
    sandbox = settled_sandbox(cluster)
    vm = cluster.vm_of(sandbox)
    node = vm.node
    paused, asleep = (cluster.create_on(node, cluster.new_tenant(cluster.replicas[1])) for _ in range(2))
    paused.check("echo synced >file; sync")
    succeed(paused, "pause")
    succeed(asleep, "suspend")
    succeed(sandbox, "checkpoint", label="one")
    assert count(sandbox) == 2

    with Watcher(cluster) as watcher:
        wait_until(lambda: watcher.runs, "it is seen to run")
        {"server-killed": node.kill, "cut-off": lambda: cluster.cut(node), "powered-off": node.power_off}[
            fate
        ]()
        for each in (sandbox, paused):
            assert "lost" in each.wait_for_state("failed")["failure_reason"]
        given_up = time.monotonic()
        assert all(each.is_frozen for each in node.vms())
        assert len(node.vms()) == (0 if fate == "powered-off" else 2)
        assert asleep.check("echo unharmed") == "unharmed"

        succeed(sandbox, "rollback", snapshot_name="one")
        assert count(sandbox) == 2
        cluster.start()
        wait_until(lambda: not node.vms(), "its old VMs are gone")
    old = [
        run for run in watcher.runs if run.vm.endswith(node.name) and run.sandbox in (sandbox.id, paused.id)
    ]
    assert old and [run for run in old if run.last > given_up] == []

    assert count(sandbox) == 3 and cluster.vm_of(sandbox).node is not node
    succeed(paused, "start")  # Its disk has stayed.
    assert paused.check("cat file") == "synced"


def test_a_stale_node_cannot_commit_a_snapshot(cluster):
    sandbox = settled_sandbox(cluster)
    node = cluster.vm_of(sandbox).node
    succeed(sandbox, "checkpoint", label="one")
    before = cluster.bucket.names("manifests/")

    cluster.cut(node, cluster.bucket)
    suspending = sandbox.server.api.post(f"{sandbox.path}:suspend?wait=2")
    node.hang()
    cluster.cut(node, *cluster.replicas)
    cluster.wait_for_health(node, "lost")
    assert sandbox.server.finish(suspending)["state"] == "failed"
    sandbox.wait_for_state("failed")

    # It goes on with its upload, and nobody can tell it that it has been given up.
    cluster.mend(node, cluster.bucket)
    node.go_on()
    time.sleep(20)
    assert cluster.bucket.names("manifests/") <= before
    cluster.start()
    assert sandbox.get()["state"] == "failed"
    succeed(sandbox, "rollback", snapshot_name="one")
    assert count(sandbox) == 2


def test_by_default_30_seconds_change_nothing_60_freeze_and_90_give_up(new_cluster):
    cluster = new_cluster(replicas=1, nodes=1, lease=None).start()
    sandbox = settled_sandbox(cluster)
    vm = cluster.vm_of(sandbox)
    cluster.cut(vm.node)
    end = time.monotonic() + 29
    while time.monotonic() < end:
        assert not vm.is_frozen and sandbox.get()["state"] == "running"
        time.sleep(0.2)
    cluster.start()
    wait_until_usable(sandbox)
    assert (count(sandbox), cluster.vm_of(sandbox)) == (2, vm)

    # The times count from its last renewal, which this one has only just made.
    renewal = cluster.listed(vm.node)["renewed_at"]
    wait_until(lambda: cluster.listed(vm.node)["renewed_at"] != renewal, "it renews its lease")
    vm.node.kill()
    start = time.monotonic()
    wait_until(lambda: vm.is_frozen, "it is frozen")
    assert 53 < time.monotonic() - start < 65
    sandbox.wait_for_state("failed")
    assert 85 < time.monotonic() - start < 110
