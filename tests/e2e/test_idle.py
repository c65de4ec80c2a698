"""What happens to a sandbox unasked. Each test sets its timer only once it is ready for it to fire."""

import json

import pytest
from harness import Sandbox, wait_until
from test_cli import output, started
from test_suspend import count, snapshots_of, start_counter


def update(sandbox, **fields):
    assert sandbox.server.finish(sandbox.server.api.patch(sandbox.path, json=fields))["state"] == "succeeded"


def set_timeout(sandbox, timeout):
    response = sandbox.server.api.post(f"{sandbox.path}:set_timeout", json={"timeout": timeout})
    return response.raise_for_status().json()


def stages(*actions, condition_set="access_idle"):
    """One a second."""
    listed = [{"condition_set": condition_set, "at": f"{n}s", "action": a} for n, a in enumerate(actions, 1)]
    return {"wake": {"on": ["access"]}, "stages": listed}


def wait_until_gone(sandbox):
    wait_until(lambda: sandbox.server.api.get(sandbox.path).status_code == 404, "it is deleted")


@pytest.mark.short
def test_a_timer_keeps_all_that_a_request_would_and_use_wakes_the_sandbox(server):
    with server.create() as sandbox:
        assert (sandbox.get()["idle_timeout"], sandbox.get()["idle_action"]) == ("21600s", "suspend")
        start_counter(sandbox)
        sandbox.check("echo unsynced > file")

        update(sandbox, auto_lifecycle=stages("pause", "suspend"))
        sandbox.wait_for_state("suspended")
        assert sandbox.vmm_pid() is None
        assert server.api.get(f"{sandbox.path}/files?path=file").text == "unsynced\n"

        # A command that outlasts the timeout is not cut off.
        outcome = sandbox.run("sleep 3; echo late > file")
        assert outcome.exit_code == 0
        assert "backend_reconnecting" not in [frame["type"] for frame in outcome.frames]
        assert count(sandbox) == 1

        update(sandbox, auto_lifecycle=stages("suspend", "stop", condition_set="command_idle"))
        sandbox.wait_for_state("stopped")
        update(sandbox, auto_lifecycle={})
        output(server.cli("start", sandbox.id))
        assert sandbox.check("cat file") == "late"

        update(sandbox, auto_lifecycle=stages("suspend", "delete"))
        wait_until_gone(sandbox)
        wait_until(lambda: snapshots_of(sandbox) == [], "its snapshots go too")


def test_periodic_checkpoints_keep_the_last_few_and_go_with_their_sandbox(server):
    flags = (
        "--checkpoint-every",
        "1s",
        "--checkpoint-keep",
        "2",
        "--max-lifetime",
        "1d",
        "--idle-timeout",
        "none",
    )
    record = json.loads(output(server.cli("create", "--json", *flags)))
    assert (record["max_lifetime"], record["expires_at"]) == ("86400s", None)
    with Sandbox(server, record["id"]) as sandbox:
        seen = set()

        def have_been_three():
            kept = snapshots_of(sandbox)
            assert [snapshot["retention_tier"] for snapshot in kept] in ([], ["periodic"], ["periodic"] * 2)
            seen.update(snapshot["id"] for snapshot in kept)
            return len(seen) >= 3

        wait_until(have_been_three, "a checkpoint has made way")
        assert sandbox.check("echo usable") == "usable"
        update(sandbox, max_lifetime="1s")
        wait_until_gone(sandbox)
        assert snapshots_of(sandbox) == []


def test_deadlines_survive_a_restart(new_server):
    server = new_server()
    sandbox = server.create(idle_timeout="1h", idle_action="delete")
    deadline = set_timeout(sandbox, "2h")["expires_at"]
    assert server.stop() == 0
    server.start()
    assert (sandbox.get()["state"], sandbox.get()["expires_at"]) == ("suspended", deadline)
    set_timeout(sandbox, "1s")
    wait_until_gone(sandbox)


def test_the_sandbox_of_a_run_that_is_killed_does_not_stay(server):
    arguments = ("run", "-l", "test=killed-run", "sh", "-c", "echo ready; sleep 600")
    with started(server, *arguments) as process:
        assert process.stdout.readline() == b"ready\n"
        (record,) = json.loads(output(server.cli("ls", "--json", "-l", "test=killed-run")))
        assert (record["idle_timeout"], record["idle_action"]) == ("600s", "delete")
        sandbox = Sandbox(server, record["id"])
        set_timeout(sandbox, "1s")
        assert sandbox.check("sleep 2; echo held") == "held"
    wait_until_gone(sandbox)
