"""Files in a real guest. src/guest/file_calls_test.cc has the finer points."""

import hashlib
import random
import re
from pathlib import Path

import pytest
from harness import wait_until
from test_streams import MIB, create, first, follow


def put(sandbox, path, content, **query):
    return sandbox.server.api.put(f"{sandbox.path}/files", params={"path": path, **query}, content=content)


def get(sandbox, path, **query):
    return sandbox.server.api.get(f"{sandbox.path}/files", params={"path": path, **query})


def call(sandbox, verb, **fields):
    return sandbox.server.api.post(f"{sandbox.path}/files:{verb}", json=fields)


def names_in(sandbox, path):
    return [entry["name"] for entry in call(sandbox, "list", path=path).json()["entries"]]


@pytest.mark.parametrize("size", [0, 1, 256 * 1024, 256 * 1024 + 1])
@pytest.mark.parametrize("folder", ["~", "/data", "/dev/shm"])
def test_a_file_comes_back_the_same(sandbox, folder, size):
    content = random.Random(size).randbytes(size)
    assert put(sandbox, f"{folder}/same", content).json() == {"bytes_written": size}
    assert get(sandbox, f"{folder}/same").content == content


def test_a_large_file_passes_through_the_server_without_staying_in_it(server, sandbox):
    def resident():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024

    size, sent, received, samples = 128 * MIB, hashlib.sha256(), hashlib.sha256(), [resident()]

    def pieces():
        generator = random.Random(1)
        for _ in range(size // MIB):
            sent.update(piece := generator.randbytes(MIB))
            samples.append(resident())
            yield piece

    put(sandbox, "large", pieces()).raise_for_status()
    with server.api.stream("GET", f"{sandbox.path}/files?path=large") as response:
        for piece in response.iter_bytes(MIB):
            received.update(piece)
            samples.append(resident())
    assert received.digest() == sent.digest()
    assert max(samples) - samples[0] < size / 2


def test_sizes_and_offsets_go_past_four_gibibytes(sandbox):
    sandbox.check("truncate -s 5G sparse && echo end >> sparse")
    assert call(sandbox, "stat", path="sparse").json()["entry"]["size_bytes"] == (5 << 30) + 4
    assert call(sandbox, "read", path="sparse", offset=(5 << 30) - 1, length=99).content == b"\0end\n"


def test_the_kernels_files_can_be_read_and_endless_ones_are_refused(sandbox):
    assert get(sandbox, "/sys/class/net/eth0/mtu").text == "1500\n"
    assert len(get(sandbox, "/proc/kallsyms").content) > MIB  # Its size says 0.
    sandbox.check("mkfifo fifo")
    assert [get(sandbox, path).status_code for path in ("fifo", "/dev/zero", "/tmp")] == [400] * 3


def test_a_call_has_the_rights_of_its_user(sandbox):
    assert get(sandbox, "/etc/shadow").status_code == 403
    assert get(sandbox, "/proc/sys/kernel/cad_pid").status_code == 403
    assert put(sandbox, "/etc/passwd", b"").status_code == 403
    assert get(sandbox, "/etc/shadow", user="root").status_code == 200
    put(sandbox, "made/by/me", b"", parents="true").raise_for_status()
    assert sandbox.check("stat -c '%U %a' made made/by/me").splitlines() == ["user 755", "user 644"]


def test_a_file_of_the_template_can_be_replaced_and_a_directory_of_it_renamed(sandbox):
    put(sandbox, ".bashrc", b"# mine\n", user="user").raise_for_status()
    put(sandbox, "/home/user/.bashrc", b"# root's\n", user="root").raise_for_status()
    assert sandbox.check("stat -c %U .bashrc; cat .bashrc") == "user\n# root's"
    call(sandbox, "rename", old_path="/etc/skel", new_path="/etc/moved", user="root").raise_for_status()
    assert ".bashrc" in names_in(sandbox, "/etc/moved")


def test_an_uploaded_program_runs_at_once(sandbox):
    put(sandbox, "greet", b"#!/bin/sh\necho hello", mode="755").raise_for_status()
    assert sandbox.check(["./greet"]) == "hello"


def test_a_broken_upload_leaves_the_old_file_and_no_litter(sandbox):
    put(sandbox, "broken/file", b"old", parents="true").raise_for_status()

    def pieces():
        yield bytes(MIB)
        wait_until(lambda: len(names_in(sandbox, "broken")) == 2, "the upload is under way")
        raise InterruptedError

    with pytest.raises(InterruptedError):
        put(sandbox, "broken/file", pieces())
    wait_until(lambda: names_in(sandbox, "broken") == ["file"], "the upload is cleared away")
    assert get(sandbox, "broken/file").content == b"old"


def test_a_full_disk_is_an_error_that_leaves_the_old_file(server):
    with server.create(resources={"disk_mib": 1}) as tiny:
        put(tiny, "/data/file", b"old").raise_for_status()
        assert put(tiny, "/data/file", bytes(2 * MIB)).status_code == 412
        # Room for these bytes once, on their way, but not a second time in the file.
        free = int(tiny.check("df -B1 --output=avail /data").split()[1])
        appended = call(tiny, "write", path="/data/file", data_base64="AAAA" * (free // 4), append=True)
        assert appended.status_code == 412
        assert names_in(tiny, "/data") == ["file"]
        assert get(tiny, "/data/file").content == b"old"

        assert tiny.run("cat /dev/zero > /data/all", user="root").exit_code != 0
        assert tiny.check("echo alive") == "alive"


def test_a_watch_on_the_overlay_sees_uploads_and_the_end_of_its_directory(server, sandbox):
    put(sandbox, "watched/below/file", b"1", parents="true").raise_for_status()
    with follow(server, create(sandbox, "file-watch", path="watched", recursive=True)) as frames:
        first(frames, "attached")
        put(sandbox, "watched/below/file", b"2").raise_for_status()
        event = first(frames, "file_event")
        assert (event["path"], event["kind"]) == ("/home/user/watched/below/file", "modified")
        call(sandbox, "remove", path="watched", recursive=True).raise_for_status()
        assert first(frames, "file_event")["kind"] == "removed"
        assert "is gone" in first(frames, "error")["message"]
