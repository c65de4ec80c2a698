"""A create is a restore, and each guest is nonetheless its own."""

import os
import subprocess
import time

import pytest
from harness import Sandbox, wait_until


def bases_of(server):
    return {base.name for base in (server.data_dir / "state/bases").iterdir() if not base.is_symlink()}


def boot_of(sandbox):
    """The same for all guests that come from one boot."""
    return sandbox.check("dmesg | head -n 200 | sha256sum", user="root")


@pytest.mark.short
def test_the_first_command_sees_the_hosts_time(server):
    with server.create() as sandbox:
        # The guest read its clock between these two readings of ours, however slow the machine is.
        for _ in range(10):
            before = time.time()
            guest = float(sandbox.check(["date", "+%s.%N"]))
            assert before - 0.1 <= guest <= time.time() + 0.1


@pytest.mark.short
def test_clones_share_a_boot_but_not_their_random_bytes_names_or_files(server):
    with server.create() as one, server.create() as other:
        first_bytes = ["od", "-N16", "-tx1", "/dev/urandom"]
        assert one.check(first_bytes) != other.check(first_bytes)
        assert boot_of(one) == boot_of(other)
        assert one.check(["hostname"]) != other.check(["hostname"])
        one.check("touch ~/mine /data/mine /dev/shm/mine")
        assert other.check("find ~ /data /dev/shm -name mine") == ""


def test_the_guest_runs_debians_cloud_kernel(sandbox):
    assert sandbox.check(["uname", "-r"]).endswith("-cloud-amd64")


def test_bases_go_if_they_are_of_earlier_images_or_the_oldest_past_the_budget(new_server):
    server = new_server(start=False)
    bases = server.data_dir / "state/bases"
    todays = max(bases.glob("recipe-*"), key=lambda recipe: recipe.lstat().st_mtime).name
    weight = server.data_dir / "weight"
    subprocess.run(["fallocate", "--length=64M", weight], check=True)
    for used, name in enumerate(["oldest", "old", "new", "outdated"]):
        (bases / name).mkdir()
        for number in range(0 if name == "outdated" else 48):  # 3 GiB, of a budget of 8.
            os.link(weight, bases / name / str(number))
        (bases / ("recipe-0" if name == "outdated" else todays + name)).symlink_to(name)
        os.chown(bases / name, bases.stat().st_uid, -1)
        os.utime(bases / name, (used, used))
    server.start()
    wait_until(lambda: not {"oldest", "outdated"} & bases_of(server), "they are evicted")
    assert {"old", "new"} < bases_of(server)


def test_a_new_size_boots_once(new_server):
    server = new_server()
    before = bases_of(server)

    body = {"template": "base", "resources": {"vcpu": 1, "memory_mib": 640, "disk_mib": 100}}
    replies = [server.api.post("/v1/sandboxes?wait=0", json=body) for _ in range(2)]
    assert [server.finish(reply)["state"] for reply in replies] == ["succeeded"] * 2
    one, other = (Sandbox(server, reply.json()["sandbox_id"]) for reply in replies)
    assert boot_of(one) == boot_of(other)
    assert one.check(["nproc"]) == "1"
    assert 512 < int(one.check("awk '/MemTotal/ {print int($2 / 1024)}' /proc/meminfo")) <= 640
    assert 80 < int(one.check("df -m --output=size /data | tail -n 1")) <= 100
    assert len(bases_of(server) - before) == 1


@pytest.mark.parametrize("part", ["state", "memory"])
def test_a_damaged_base_is_booted_again(new_server, part):
    server = new_server(start=False)
    for file in server.data_dir.glob(f"state/bases/*/{part}"):
        subprocess.run(["cp", "-a", "--sparse=always", file, f"{file}.copy"], check=True)
        os.replace(f"{file}.copy", file)  # It was a hard link to the prepared one.
        with file.open("r+b") as content:
            content.write(b"rubbish")
    server.start()
    assert "booted again" in server.log.read_text()
    assert server.create().check("echo fine") == "fine"


def test_a_guest_that_never_boots_fails_with_its_console(new_server):
    server = new_server()
    # An initramfs that is not one, put in the place of the real one behind the server's back.
    for blob in (server.data_dir / "images/blobs").iterdir():
        with blob.open("rb") as content:
            if content.read(6) == b"070701":
                blob.unlink()
                blob.write_bytes(b"\0" * 4096)
    reply = server.api.post("/v1/sandboxes", json={"template": "base", "resources": {"memory_mib": 576}})
    assert server.finish(reply)["state"] == "failed"
    record = Sandbox(server, reply.json()["sandbox_id"]).wait_for_state("failed")
    assert "boot" in record["failure_reason"]
    assert "Kernel panic" in str(record["console"])
    wait_until(lambda: not os.listdir(server.data_dir / "state/scratch"), "the half-made base is gone")
