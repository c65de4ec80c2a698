"""`airlock cp`."""

import os

import pytest
from test_cli import SOME_ID, assert_error, output, scripted


def describe_tree(top):
    def describe(path):
        if path.is_symlink():
            return path.readlink()
        return path.stat().st_mode, path.is_file() and path.read_bytes()

    return {path.relative_to(top): describe(path) for path in (top, *top.rglob("*"))}


def test_a_tree_makes_the_round_trip_with_its_modes_and_links(server, sandbox, tmp_path):
    tree = tmp_path / "tree"
    (tree / "sealed/empty").mkdir(parents=True)
    (tree / "sealed/large").write_bytes(os.urandom(9 << 20))
    (tree / "-é &?#%+'\n$(x)").write_bytes(b"")
    (tree / "tool").write_text("#!/bin/sh\n")
    (tree / "-link $x").symlink_to("sealed/large")
    (tree / "dangling").symlink_to("/no/such")
    for name, mode in (("tool", 0o751), ("sealed", 0o550), (".", 0o750)):
        (tree / name).chmod(mode)

    output(server.cli("cp", tree, f"{sandbox.id}:"))
    assert sandbox.check("stat -c %U:%a ~/tree/tool") == "user:751"
    output(server.cli("cp", f"{sandbox.id}:tree", tmp_path / "back"))
    assert describe_tree(tmp_path / "back") == describe_tree(tree)

    output(server.cli("cp", f"{sandbox.id}:tree/sealed/.", tmp_path))
    output(server.cli("cp", f"{sandbox.id}:tree/-link $x", tmp_path / "followed"))
    assert (tmp_path / "large").read_bytes() == (tmp_path / "followed").read_bytes()


def test_cp_streams_and_acts_as_a_user(server, sandbox, tmp_path):
    data = os.urandom(1 << 20)
    place = f"{sandbox.id}:/root/new/file"
    assert_error(server.cli("cp", "-", place, input="x"), 1, "ermission denied")
    output(server.cli("cp", "-u", "root", "-", place, input=data, text=False))
    assert output(server.cli("cp", "-u", "root", place, "-", text=False)) == data
    assert_error(server.cli("cp", f"{sandbox.id}:/no/such", tmp_path), 1, "/no/such")
    assert_error(server.cli("cp", tmp_path / "absent", f"{sandbox.id}:"), 1, "absent")
    os.mkfifo(tmp_path / "pipe")
    assert_error(server.cli("cp", f"{sandbox.id}:/etc/passwd", tmp_path / "pipe"), 1, "special file")
    assert (tmp_path / "pipe").is_fifo()


def entry(name, kind="file", **more):
    return {"path": "/p", "name": name, "file_type": kind, "mode": 0o755, **more}


@pytest.mark.parametrize(
    ("listing", "words"),
    [
        ([entry("../escaped")], "impossible name"),
        ([entry("..", "directory")], "impossible name"),
        ([entry("up", "symlink", symlink_target=".."), entry("up", "directory")], "copy a directory"),
        ([entry("deeper", "directory")], "128 levels"),
        ([entry("deeper", "directory"), entry("x" * (4 << 20))], "64 MiB"),
    ],
)
def test_cp_stays_inside_its_destination_whatever_the_guest_lists(tmp_path, listing, words):
    def reply(target):
        return {"entries": listing} if target.endswith(":list") else {"entry": entry("../other", "directory")}

    (tmp_path / "inside").mkdir()
    assert_error(scripted(reply, "cp", f"{SOME_ID}:/p/.", tmp_path / "inside"), 1, words)
    assert [path.name for path in tmp_path.iterdir()] == ["inside"]


def test_a_broken_download_leaves_the_old_file(tmp_path):
    def reply(target):
        return {"entry": entry("other")} if target.endswith(":stat") else b"half"

    (tmp_path / "file").write_text("old")
    assert_error(scripted(reply, "cp", f"{SOME_ID}:file", tmp_path), 1, "before the reply was complete")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}
