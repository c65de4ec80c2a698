"""Snapshots on the host's disk: what they hold, and what damage, a wrong key or a full disk does."""

import os
import secrets
import shutil
import time

import pytest
from harness import wait_until
from snapshot_reader import Snapshot
from test_lifecycle import listed
from test_streams import create, first, follow
from test_suspend import act, count, start_counter, succeed

MIB = 1 << 20


def stored(server, snapshot_id):
    key = bytes.fromhex((server.data_dir / "master-key").read_text())
    return Snapshot(server.data_dir / "state/snapshots", key, "default", snapshot_id)


def record_of(sandbox):
    """The lines of its one life's record, by their first word."""
    (file,) = sandbox.server.data_dir.glob(f"state/lives/{sandbox.id}.*/record")
    lines = {}
    for line in file.read_text().splitlines():
        name, *values = line.split()
        lines.setdefault(name, []).append(values)
    return lines


def verify(server, snapshot_id):
    return server.api.post(f"/v1/snapshots/{snapshot_id}:verify").raise_for_status().json()


def failure_of(sandbox, action, **body):
    operation = act(sandbox, action, **body)
    assert operation["state"] == "failed", operation
    return operation["terminal_error"]["message"]


def assert_base_plus_changes_is_its_memory(sandbox):
    succeed(sandbox, "pause")
    snapshot = stored(sandbox.server, succeed(sandbox, "checkpoint")["snapshot_id"])
    changes = {}
    for offset, page in snapshot.memory():
        changes.setdefault(offset // MIB, []).append((offset % MIB, page))
    compared = 0
    base_path = sandbox.server.data_dir / "state/bases" / snapshot.description.memory.base / "memory"
    with base_path.open("rb") as base, open(f"/proc/{sandbox.vmm_pid()}/mem", "rb", buffering=0) as live:
        for address, start, length in (map(int, region) for region in record_of(sandbox)["region"]):
            for offset in range(start, start + length, MIB):
                expected = bytearray(os.pread(base.fileno(), MIB, offset))
                for within, page in changes.get(offset // MIB, []):
                    expected[within : within + len(page)] = page
                is_equal = os.pread(live.fileno(), MIB, address + offset - start) == expected
                assert is_equal, f"the mebibyte at {offset:#x} differs"
                compared += 1
    assert compared == snapshot.description.memory_mib
    return changes


def test_for_a_4_gib_guest_base_plus_changes_is_its_memory_byte_for_byte(new_server):
    with new_server().create(resources={"memory_mib": 4096, "vcpu": 1}) as large:
        assert int(large.check("awk '/MemTotal/ {print int($2 / 1024)}' /proc/meminfo")) > 3800
        digest = large.check("head -c 8M /dev/urandom | tee /dev/shm/first | sha256sum")
        succeed(large, "suspend")
        assert large.check("head -c 1M /dev/urandom >/dev/shm/second; sha256sum </dev/shm/first") == digest
        assert max(assert_base_plus_changes_is_its_memory(large)) >= 3072  # Above the hole in its addresses.


def test_memory_that_a_guest_frees_goes_back_to_the_host(server):
    if server.isolation != "firecracker":
        pytest.skip("only Firecracker has the balloon")

    def own_mib():
        with open(f"/proc/{sandbox.vmm_pid()}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) / 1024

    with server.create() as sandbox:
        sandbox.check("head -c 160M /dev/zero | tr '\\0' x >/dev/shm/file")
        full = own_mib()
        # The page cache too, so that pages of the base are among those that become zeros.
        sandbox.check("rm /dev/shm/file; echo 3 >/proc/sys/vm/drop_caches", user="root")
        wait_until(lambda: own_mib() < full - 100, "the host has the memory back")
        assert_base_plus_changes_is_its_memory(sandbox)
        succeed(sandbox, "suspend")
        assert sandbox.check(["python3", "-c", "print(6 * 7)"]) == "42"


def test_snapshots_hold_only_changes_and_nothing_in_the_clear(server):
    secret = secrets.token_hex(32)
    with server.create() as sandbox:
        sandbox.check(f"echo {secret} | tee file >/dev/shm/file; head -c 16M /dev/urandom >/dev/shm/random")
        ids = [succeed(sandbox, "checkpoint")["snapshot_id"] for _ in range(2)]
    one, other = (server.api.get(f"/v1/snapshots/{each}").json() for each in ids)
    assert 16 * MIB < one["stored_bytes"] <= one["size_bytes"] < 128 * MIB
    assert other["stored_bytes"] < 8 * MIB < other["size_bytes"]
    snapshot = stored(server, ids[1])
    for part in (snapshot.disk(), snapshot.memory()):
        assert any(secret.encode() in page for _, page in part)
    for blob in (server.data_dir / "state/snapshots").glob("[kmp]*/*"):
        assert secret.encode() not in blob.read_bytes()


def test_damage_or_a_wrong_key_is_named_and_never_gives_a_vm(new_server, tmp_path):
    server = new_server()
    sandbox = server.create()
    start_counter(sandbox)
    snapshot_id = succeed(sandbox, "suspend")["snapshot_id"]

    def assert_refused():
        assert snapshot_id in failure_of(sandbox, "wake")
        assert snapshot_id in verify(server, snapshot_id)["problem"]
        assert (sandbox.get()["state"], server.leases()) == ("suspended", [])

    def spoil(blob, how):
        whole = blob.read_bytes()
        middle = len(whole) // 2
        aside = server.data_dir / "aside"
        if how == "missing":
            blob.rename(aside)
        else:
            flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
            blob.write_bytes(flipped if how == "corrupt" else whole[:middle])
        assert_refused()
        if how == "missing":
            aside.rename(blob)
        blob.write_bytes(whole)

    for blob in list((server.data_dir / "state/snapshots").glob("[kmp]*/*")):
        for how in ("corrupt", "truncated", "missing"):
            spoil(blob, how)

    right_flags = server.flags
    (tmp_path / "key").write_text(secrets.token_hex(32))
    server.flags += ("--master-key", tmp_path / "key")
    assert server.stop() == 0
    server.start()
    assert_refused()

    server.flags = right_flags
    assert server.stop() == 0
    server.start()
    assert verify(server, snapshot_id)["ok"]
    assert count(sandbox) == 1

    # A delete needs no sound snapshot.
    succeed(sandbox, "suspend")
    for manifest in server.data_dir.glob("state/snapshots/manifests/*"):
        manifest.write_bytes(b"rubbish")
    sandbox.delete()
    wait_until(lambda: not list(server.data_dir.glob("state/snapshots/[mp]*/*")), "its blobs are gone")


def test_a_full_disk_fails_operations_and_freezes_guests_and_harms_nothing(new_server):
    server = new_server(
        "--disk-reserve", "64", "--disk-rate", "32", "--disk-overcommit", "1000", state_mib=2048
    )
    ballast = server.data_dir / "state/ballast"

    def leave_free(mib):
        with ballast.open("ab") as file:
            os.posix_fallocate(file.fileno(), file.tell(), shutil.disk_usage(ballast).free - mib * MIB)

    def free_space_at_rest():
        before = shutil.disk_usage(ballast).free
        time.sleep(2)
        return shutil.disk_usage(ballast).free == before and before + 1

    with server.create() as sandbox:
        start_counter(sandbox)
        earlier = succeed(sandbox, "checkpoint")["snapshot_id"]
        sandbox.check("head -c 24M /dev/urandom >/dev/shm/random")
        leave_free(64 + 20)
        for action, body in (("suspend", {}), ("checkpoint", {}), ("fork", {"count": 2})):
            assert "disk is full" in failure_of(sandbox, action, **body)
        assert (listed(server), count(sandbox)) == ([sandbox.id], 1)
        assert verify(server, earlier)["ok"]

        # The guest writes more than there is room for, and never sees an error.
        script = "dd if=/dev/zero of=/data/file bs=1M count=100 oflag=direct"
        with follow(server, create(sandbox, command=script.split())) as frames:
            wait_until(lambda: "sandboxes are frozen" in server.log.read_text(), "the guest is frozen")
            refused = server.api.post(f"{sandbox.path}/files:stat", json={"path": "/"})
            assert (refused.status_code, refused.json()["retryable"]) == (503, True)
            assert wait_until(free_space_at_rest, "nothing more is written") > MIB
            ballast.unlink()
            assert first(frames, "process_exited")["exit_code"] == 0
        assert sandbox.check("stat -c %s /data/file") == str(100 * MIB)
        succeed(sandbox, "rollback", snapshot_name=earlier)
        assert count(sandbox) == 1


def test_a_server_that_starts_on_a_full_disk_admits_sandboxes_once_there_is_room(new_server):
    server = new_server("--disk-reserve", "64", "--disk-overcommit", "20", state_mib=2048)
    ballast = server.data_dir / "state/ballast"
    with server.create():
        assert server.stop() == 0
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(ballast).free - 32 * MIB)
        server.start()
        wait_until(lambda: "sandboxes are frozen" in server.log.read_text(), "the server sees the full disk")
        ballast.unlink()
        wait_until(lambda: "has room again" in server.log.read_text(), "the server sees the room")
        with server.create() as second:
            assert second.check("echo admitted") == "admitted"
