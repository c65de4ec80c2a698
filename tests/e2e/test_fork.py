"""Checkpoints, rollbacks and forks, by the API and by the CLI."""

import contextlib
import json
import uuid

import pytest
from harness import Sandbox
from test_cli import assert_error, output
from test_streams import bearer, create, first, follow
from test_suspend import assert_hosts_time, count, renewed, snapshots_of, start_counter, succeed


@pytest.mark.short
def test_children_have_their_parents_processes_and_then_go_their_own_ways(server):
    with contextlib.ExitStack() as stack:
        parent = stack.enter_context(server.create(env={"A": "parent", "B": "parent"}, metadata={"a": 1}))
        session = start_counter(parent)
        assert count(parent) == 1
        parent.check("echo before > file")

        result = succeed(parent, "fork", count=2, env={"B": "child"})
        assert [child["state"] for child in result["results"]] == ["succeeded"] * 2
        children = [stack.enter_context(Sandbox(server, child["sandbox_id"])) for child in result["results"]]
        family = [parent, *children]
        assert len({member.check(["od", "-N16", "-tx1", "/dev/urandom"]) for member in family}) == 3
        assert len({member.check(["hostname"]) for member in family}) == 3
        for member in family:
            assert_hosts_time(member)
            assert count(member) == 2
            assert member.check("cat file; echo $A; echo after > file").split() == ["before", "parent"]
            assert member.check("echo $B") == ("parent" if member is parent else "child")
            assert member.get()["metadata"] == {"a": 1}

        # A child has the process, but not the session, nor any use for its token.
        child = children[0]
        assert server.api.get(f"{child.path}/processes/{session['id']}").status_code == 200
        assert server.api.post(f"{child.path}/sessions/{session['id']}:token").status_code == 404
        events_url = create(child, command=["true"])["attach"]["events_url"]
        assert server.api.get(events_url, headers=bearer(renewed(parent, session))).status_code == 403

        parent.delete()
        succeed(child, "suspend")
        assert count(child) == 3


def test_a_rollback_returns_files_memory_and_streams_to_a_checkpoint(server):
    with server.create() as sandbox:
        counter = start_counter(sandbox)
        sandbox.check("echo good > file")
        snapshot_id = succeed(sandbox, "checkpoint", label="good")["snapshot_id"]
        assert (count(sandbox), count(sandbox)) == (1, 2)
        sandbox.check("echo bad > file")

        later = create(sandbox, command=["sleep", "600"])
        with follow(server, renewed(sandbox, counter)) as kept, follow(server, later) as lost:
            assert succeed(sandbox, "rollback", snapshot_name="good")["snapshot_id"] == snapshot_id
            assert first(kept, "resync_required")["reason"] == "process_stream_reconnected"
            assert "no longer exists" in first(lost, "error")["message"]
            assert_hosts_time(sandbox)
            assert count(sandbox) == 1
            assert first(kept, "stdout")["data_base64"] == "MQo="  # 1
        assert sandbox.check("cat file") == "good"
    assert server.api.delete(f"/v1/snapshots/{snapshot_id}").json() == {"ok": True}


def test_the_cli_makes_uses_verifies_and_deletes_snapshots(server):
    label = f"it's {uuid.uuid4()}"

    def cli(*arguments):
        return output(server.cli(*arguments)).strip()

    with server.create() as source:
        source.check("echo disk > file; echo memory > /dev/shm/file")
        cli("suspend", source.id)
        snapshot_id = cli("checkpoint", source.id, label)
        with Sandbox(server, cli("fork", "-n", "1", "--name", label, source.id)) as child:
            assert source.get()["state"] == "suspended"
            assert cli("exec", label, "cat", "/dev/shm/file") == "memory"
            assert_error(server.cli("rollback", child.id, label), 1, "no snapshot")
        assert cli("rollback", "--disk-only", source.id, label) == source.id
        assert source.check("cat file; ls /dev/shm") == "disk"
        assert snapshot_id in cli("snapshot", "ls", "-q", source.id).split()

    assert cli("run", "--snapshot", label, "cat", "file", "/dev/shm/file").split() == ["disk", "memory"]
    assert_error(server.cli("create", "--snapshot", label, "--cpus", "3"), 1, "resources")
    assert label in cli("snapshot", "ls")
    assert f"{snapshot_id} ok" in cli("snapshot", "verify").splitlines()
    (verdict,) = json.loads(cli("snapshot", "verify", "--json", snapshot_id[5:13]))
    assert verdict["ok"] is True
    assert cli("snapshot", "rm", label) == snapshot_id
    assert_error(server.cli("snapshot", "verify", label), 1, "no snapshot")
    assert snapshot_id not in [snapshot["id"] for snapshot in snapshots_of(source)]
