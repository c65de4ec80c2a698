"""Pause, suspend, wake, stop and start, by the API and by the CLI."""

import concurrent.futures
import json
import random
import time

import pytest
from harness import Outcome, rounds
from test_cli import assert_error, output
from test_streams import bearer, create, first, follow

STATES = {
    *("starting", "running", "pausing", "paused", "resuming", "suspending", "suspended", "restoring"),
    *("stopping", "stopped", "deleting"),
}


def act(sandbox, action, **body):
    """The operation of an action, once it has ended."""
    return sandbox.server.finish(sandbox.server.api.post(f"{sandbox.path}:{action}", json=body or None))


def succeed(sandbox, action, **body):
    operation = act(sandbox, action, **body)
    assert operation["state"] == "succeeded", operation
    return operation["result"]


def snapshots_of(sandbox):
    return sandbox.server.api.get("/v1/snapshots", params={"sandbox_id": sandbox.id}).json()["data"]


def start_counter(sandbox):
    """A session whose process keeps a number in memory alone, and prints it whenever `count` adds one."""
    script = "mkfifo ask told; n=0; echo 0; while read _ <ask; do n=$((n+1)); echo $n; echo $n >told; done"
    session = create(sandbox, command=["sh", "-c", script])
    with follow(sandbox.server, session) as frames:
        first(frames, "stdout")
    return session


def count(sandbox):
    return int(sandbox.check("echo >ask; cat told"))


def renewed(sandbox, session):
    """With a fresh token: on a slow host, a test outlasts the first."""
    return sandbox.server.api.post(f"{sandbox.path}/sessions/{session['id']}:token").raise_for_status().json()


def assert_hosts_time(sandbox):
    """The guest read its clock between two readings of ours, however slow the machine is."""
    before = time.time()
    guest = float(sandbox.check(["date", "+%s.%N"]))
    assert before - 0.1 <= guest <= time.time() + 0.1


@pytest.mark.short
def test_rounds_of_suspend_and_wake_keep_files_memory_and_a_stream(server):
    with server.create() as sandbox, follow(server, start_counter(sandbox)) as frames:
        for number in range(1, rounds(3) + 1):
            sandbox.check(f"echo {number} > round{number}")
            snapshot_id = succeed(sandbox, "suspend")["snapshot_id"]
            assert sandbox.get()["state"] == "suspended"
            assert sandbox.vmm_pid() is None
            snapshot = server.api.get(f"{sandbox.path}/snapshots/{snapshot_id}").json()
            assert (snapshot["snapshot_type"], snapshot["retention_tier"]) == ("full", "suspend")
            assert snapshot["size_bytes"] > 0
            assert server.api.delete(f"/v1/snapshots/{snapshot_id}").status_code == 409

            if number == 2:  # No wake: a command just works.
                assert count(sandbox) == number
            else:
                succeed(sandbox, "wake")
                assert_hosts_time(sandbox)
                assert count(sandbox) == number
            assert sandbox.check("sort -n round*").split() == [str(n) for n in range(1, number + 1)]

            # The reader catches up, so that it sees every suspend.
            seen = []
            while not Outcome(seen).stdout.endswith(f"{number}\n"):
                seen.append(next(frames))
            assert Outcome(seen).stdout == ("0\n1\n" if number == 1 else f"{number}\n")
            told = [frame["type"] for frame in seen if frame["type"].startswith(("backend", "resync"))]
            assert told == ["backend_reconnecting", "backend_reconnected"]
        assert len(snapshots_of(sandbox)) == 1


def test_a_client_that_never_reads_silences_no_other_before_or_after_a_suspend(server):
    size = 24 << 20  # More than the sockets and the guest's log can hold between them.
    script = f"mkfifo go; echo ready; for _ in 1 2; do cat go; head -c {size} /dev/zero; done"
    with server.create() as sandbox:
        session = create(sandbox, command=["sh", "-c", script])
        with follow(server, session) as _stalled, follow(server, session) as frames:

            def read_a_burst():
                sandbox.check(": >go")
                received = 0
                while received < size:
                    received += len(Outcome([next(frames)]).output("stdout"))
                assert received == size

            first(frames, "stdout")
            read_a_burst()
            succeed(sandbox, "suspend")
            succeed(sandbox, "wake")
            first(frames, "backend_reconnected")
            read_a_burst()
            assert first(frames, "process_exited")["output_truncated"] is False


def test_the_cli_takes_a_sandbox_through_every_state(server):
    with server.create(auto_lifecycle={}, metadata={"test": "every-state"}) as sandbox:
        session = start_counter(sandbox)
        sandbox.check("echo kept > file")

        def cli(command):
            (record,) = json.loads(output(server.cli(command, "--json", sandbox.id[4:12])))
            return record["state"]

        assert cli("pause") == cli("pause") == "paused"
        assert sandbox.vmm_pid() is not None
        assert_error(server.cli("exec", sandbox.id, "true"), 125, "its state is paused")
        assert output(server.cli("wake", "-l", "test=every-state")).split() == [sandbox.id]
        assert_hosts_time(sandbox)
        assert (cli("suspend"), cli("wake"), count(sandbox)) == ("suspended", "running", 1)

        assert cli("stop") == "stopped"
        assert sandbox.vmm_pid() is None
        assert_error(server.cli("wake", sandbox.id), 1, "start it")
        assert cli("start") == "running"
        assert sandbox.check("cat file") == "kept"
        session = renewed(sandbox, session)
        gone = server.api.get(session["attach"]["events_url"], headers=bearer(session))
        assert (gone.status_code, "no longer exists" in gone.text) == (404, True)

        # From a suspend too, a start keeps the disk alone.
        sandbox.check("echo again > file; touch /dev/shm/memory")
        assert (cli("suspend"), cli("start")) == ("suspended", "running")
        assert sandbox.check("cat file; ls /dev/shm") == "again"


def test_racing_actions_leave_only_documented_states(server):
    chance = random.Random(1)
    with server.create() as sandbox, concurrent.futures.ThreadPoolExecutor(4) as pool:

        def ask(action):
            path = sandbox.path + ("" if action == "delete" else f":{action}")
            response = server.api.request("DELETE" if action == "delete" else "POST", path)
            if response.status_code in (404, 409):  # Behind the delete.
                return None
            assert response.json().get("sandbox", {"state": "deleting"})["state"] in STATES
            return server.finish(response)["state"]

        start_counter(sandbox)
        assert set(pool.map(ask, chance.choices(["suspend", "wake"], k=8))) == {"succeeded"}
        succeed(sandbox, "wake")
        assert count(sandbox) == 1

        ends = list(pool.map(ask, ["suspend", "wake", "delete", "wake", "suspend"]))
        assert ends[2] == "succeeded"
        assert set(ends) <= {"succeeded", "canceled", None}
        assert server.api.get(sandbox.path).status_code == 404
        assert sandbox.vmm_pid() is None
