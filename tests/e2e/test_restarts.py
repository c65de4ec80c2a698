"""What is left when the server, its launcher or the whole host ends."""

import os
import signal
import time

import pytest
from harness import Outcome, Sandbox, rounds, wait_until
from test_lifecycle import begin_create, files_of, listed
from test_streams import create, follow
from test_suspend import assert_hosts_time, count, renewed, start_counter, succeed


def end_server(server, how):
    if how == "launcher":
        os.kill(server.launcher_pid(), signal.SIGKILL)
        assert server.process.wait(120) != 0
        assert "the launcher has ended" in server.log.read_text()
    elif how == "crash":
        server.stop(signal.SIGKILL)
    else:
        assert server.stop() == 0


def test_sigterm_suspends_sandboxes_and_their_next_use_wakes_them(new_server):
    server = new_server()
    key = {"Idempotency-Key": "before"}
    sandbox = Sandbox(server, begin_create(server, key, auto_lifecycle={}).json()["sandbox_id"])
    start_counter(sandbox)
    assert server.stop() == 0
    assert not sandbox.vmm_pid()

    server.start()
    assert sandbox.get()["state"] == "suspended"
    assert begin_create(server, key, auto_lifecycle={}).json()["sandbox_id"] == sandbox.id
    assert count(sandbox) == 1


@pytest.mark.short
def test_vms_outlive_the_server_and_output_continues_from_where_the_reader_was(new_server):
    server = new_server("--on-exit", "keep")
    with server.create() as sandbox, server.create() as paused:
        succeed(paused, "pause")
        vmms = sandbox.vmm_pid(), paused.vmm_pid()
        # It also prints on the console, which has no reader while no server runs.
        script = "n=0; while :; do n=$((n+1)); echo $n; echo $n >/dev/console; sleep 0.05; done"
        session = create(sandbox, command=["sh", "-c", script], user="root")
        seen, position = [], None

        def read_some():
            with follow(server, renewed(sandbox, session), position) as frames:
                fresh = [frame for _, frame in zip(range(40), frames, strict=False)]
            assert "resync_required" not in [frame["type"] for frame in fresh]
            seen.extend(fresh)
            return [frame["id"] for frame in fresh if frame["id"]][-1]

        for how in ("crash", "keep", "launcher"):
            position = read_some()
            end_server(server, how)
            time.sleep(1)
            server.start()
            assert (sandbox.get()["state"], paused.get()["state"]) == ("running", "paused")
            assert (sandbox.vmm_pid(), paused.vmm_pid()) == vmms
        read_some()
        numbers = Outcome(seen).stdout.split()
        assert numbers == [str(n) for n in range(1, len(numbers) + 1)]

        # Adopted VMs can be captured like any other.
        for each in (sandbox, paused):
            succeed(each, "suspend")
            assert_hosts_time(each)


def test_an_adopted_vm_that_dies_fails_its_sandbox(new_server):
    server = new_server()
    sandbox = server.create()
    end_server(server, "crash")
    server.start()
    os.kill(sandbox.vmm_pid(), signal.SIGKILL)
    assert "killed" in sandbox.wait_for_state("failed")["failure_reason"]


def test_after_a_reboot_what_ran_starts_from_its_disk_and_what_slept_wakes(new_server):
    server = new_server()
    running, asleep = server.create(), server.create()
    running.check("echo synced > file; sync")
    start_counter(asleep)
    succeed(asleep, "suspend")
    end_server(server, "crash")
    os.kill(running.vmm_pid(), signal.SIGKILL)
    wait_until(lambda: not running.vmm_pid(), "its VMM is gone")

    server.start()
    assert running.get()["state"] == "stopped"
    succeed(running, "start")
    assert running.check("cat file") == "synced"
    assert count(asleep) == 1

    # One that was booted has no base, and is captured whole.
    running.check("echo memory > /dev/shm/file")
    end_server(server, "crash")
    server.start()
    succeed(running, "suspend")
    assert running.check("cat /dev/shm/file") == "memory"
    running.delete()


def test_a_crash_at_any_moment_leaves_each_sandbox_usable_or_wholly_gone(new_server):
    server = new_server()
    first, second = server.create(), server.create()
    for sandbox in (first, second):
        start_counter(sandbox)
    began = time.monotonic()
    succeed(second, "suspend")
    doomed = server.create()
    span = time.monotonic() - began

    def begin(sandbox, action):
        return server.api.post(f"{sandbox.path}:{action}", params={"wait": 0})

    moments = rounds(5)
    for moment in range(moments):
        replies = [begin_create(server), begin(first, "suspend"), begin(second, "wake")]
        replies.append(server.api.delete(doomed.path, params={"wait": 0}))
        time.sleep(span * (moment / moments) ** 2)
        end_server(server, "crash")
        server.start()

        assert [server.finish(reply)["state"] for reply in replies] == ["succeeded"] * 4
        born = Sandbox(server, replies[0].json()["sandbox_id"])
        assert set(listed(server)) == {born.id, first.id, second.id}
        assert not files_of(doomed) and not doomed.vmm_pid() and not first.vmm_pid()
        assert len(server.leases()) == len(os.listdir(server.data_dir / "state/lives")) == 2
        assert born.check("echo usable") == "usable"
        assert count(second) == moment // 2 + 1
        first, second, doomed = second, first, born


def test_lifecycles_leave_nothing_behind(new_server):
    server = new_server()

    def holdings():
        state = server.data_dir / "state"
        folders = [state / name for name in ("lives", "scratch", "snapshots/manifests", "snapshots/packs")]
        folders += [f"/proc/{pid}/fd" for pid in (server.process.pid, server.launcher_pid())]
        return [len(server.leases()), *(len(os.listdir(folder)) for folder in folders)]

    def live(state):
        with server.create() as sandbox:
            sandbox.check("true")
            with Sandbox(server, succeed(sandbox, "fork")["results"][0]["sandbox_id"]):
                succeed(sandbox, "suspend")
            succeed(sandbox, "wake")
            succeed(sandbox, state)

    live("wake")
    wait_until(lambda: holdings()[:5] == [0] * 5, "the first has left nothing")
    before = holdings()
    for number in range(rounds(3)):
        live(["pause", "suspend", "stop"][number % 3])
    wait_until(
        lambda: all(now <= then for now, then in zip(holdings(), before, strict=True)), "all is given back"
    )
