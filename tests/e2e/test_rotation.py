"""`airlock rotate-key`."""

import base64
import contextlib
import itertools
import os
import shutil
import signal
import sqlite3
import subprocess

import pytest
from egress_client import credential, policy, store_secret
from harness import SERVER_UID
from maintenance import (
    airlock,
    files_in,
    key_in,
    new_key_file,
    opened_by,
    sealed_in,
    serve,
    small_data_dir,
    succeeds,
)
from test_cli import assert_error
from test_suspend import count, start_counter, succeed

pytest_plugins = ["egress_fixtures"]

ROOT = "/usr/local/share/ca-certificates/airlock-egress.crt"


@pytest.fixture
def data_dir(tmp_path):
    return small_data_dir(tmp_path / "data")


def traces_of(data_dir):
    """A piece of each thing that its master key opens."""
    traces = [file.read_bytes()[28:60] for file in (data_dir / "state/snapshots/keys").iterdir()]
    for _, _, sealed in sealed_in(data_dir):
        traces += [sealed[:24], base64.b64encode(sealed[:24])]
    return [*traces, (data_dir / "master-key").read_bytes().strip()]


def assert_no_trace(traces, data_dir):
    for file in data_dir.rglob("*"):
        if file.is_file() and file.name != "disk":
            content = file.read_bytes()
            assert not [trace for trace in traces if trace in content], file


def test_suspended_and_running_sandboxes_use_a_secret_over_https_under_the_new_key(new_server, world, sites):
    server = new_server(*world.server_flags)
    origin = sites.origin()
    store_secret(server, "token", "s3cr3t-of-the-test")
    rules = policy(origin.name, network_credential_rules=[credential(origin.name, "token")])
    asleep, kept = (server.create(network_policy=rules) for _ in range(2))
    start_counter(asleep)
    old_root = asleep.check(["cat", ROOT])
    succeed(asleep, "suspend")
    assert_error(airlock("rotate-key", server.data_dir), 1, "stop it first")
    assert server.stop(signal.SIGUSR2) == 0

    succeeds("rotate-key", server.data_dir)
    server.start()
    assert count(asleep) == 1
    for sandbox in (asleep, kept):
        with sandbox:
            assert sandbox.check(["cat", ROOT]) != old_root
            origin.requests.clear()
            sandbox.check(["curl", "-sSf", f"https://{origin.name}"])
            assert origin.requests.wait().headers["Authorization"] == "Bearer s3cr3t-of-the-test"


def test_the_new_key_opens_all_that_the_old_one_did_and_no_trace_of_that_is_left(data_dir):
    # A ceiling and a release that are sealed, and secrets in free pages.
    with contextlib.closing(sqlite3.connect(data_dir / "state/airlock.db")) as database:
        database.executescript("""
            PRAGMA secure_delete = OFF;
            UPDATE network_ceilings SET document =
                (SELECT document FROM network_policies WHERE instr(document, '"sealed"'));
            UPDATE releases SET network_policy = (SELECT document FROM network_ceilings);
            INSERT INTO build_notes VALUES ('default', 'a hash of a login', 0, '');
            CREATE TABLE gone AS SELECT sealed, zeroblob(3000) FROM secrets, snapshots;
            DROP TABLE gone;
        """)
    old = key_in(data_dir / "master-key")
    everything, traces = opened_by(old, data_dir), traces_of(data_dir)
    assert b"the kept value" in everything and sum(b'"sealed "' in each for each in everything) == 3
    (stage := data_dir / "state/scratch/backup").mkdir(parents=True)  # As a killed backup leaves it.
    shutil.copy(data_dir / "state/airlock.db", stage)
    (key_blob,) = (data_dir / "state/snapshots/keys").iterdir()
    shutil.copy(key_blob, data_dir / "state/snapshots/.drafts/left")
    subprocess.run(["chown", "-R", "--reference", key_blob, data_dir / "state"], check=True)

    succeeds("rotate-key", data_dir)
    assert (data_dir / "master-key").stat().st_mode & 0o777 == 0o600
    assert opened_by(key_in(data_dir / "master-key"), data_dir) == everything
    assert opened_by(old, data_dir) == []
    assert_no_trace([*traces, b"a hash of a login"], data_dir)


def test_templates_will_be_started_again_under_the_new_root_but_not_the_base(data_dir):
    (bases := data_dir / "state/bases").mkdir()
    for name in ("recipe-0-base-1", "recipe-0-snap_2-3"):
        (bases / name).symlink_to("d" * 64)
    shutil.chown(bases, SERVER_UID)
    succeeds("rotate-key", data_dir)
    assert [path.name for path in bases.iterdir()] == ["recipe-0-base-1"]


def test_a_key_in_a_file_of_the_operators_is_never_written_and_then_refused(data_dir, tmp_path):
    old, new = (data_dir / "master-key").rename(tmp_path / "old"), new_key_file(tmp_path / "new")
    everything, texts = opened_by(key_in(old), data_dir), (old.read_text(), new.read_text())
    (data_dir / "master-key").symlink_to(old)
    assert_error(airlock("rotate-key", data_dir), 1, "is a link")
    (data_dir / "master-key").unlink()
    assert_error(airlock("rotate-key", data_dir, "--master-key", old), 1, "--new-key")
    assert_error(airlock("rotate-key", data_dir, "--master-key", old, "--new-key", old), 1, "make another")
    succeeds("rotate-key", data_dir, "--master-key", old, "--new-key", new)
    assert opened_by(key_in(new), data_dir) == everything
    assert (old.read_text(), new.read_text()) == texts and not (data_dir / "master-key").exists()

    assert_error(serve(data_dir, "--master-key", old), 1, "use the new one")
    assert_error(airlock("backup", data_dir, "-", "--master-key", old), 1, "use the new one")
    assert_error(airlock("rotate-key", data_dir, "--master-key", new, "--new-key", old), 1, "make another")


@pytest.mark.parametrize("name", ["master-key.new", "master-key.new.2027", "master-key.new.second"])
def test_a_key_file_with_the_name_of_a_draft_is_refused_and_kept(data_dir, tmp_path, name):
    old, new = shutil.copy(data_dir / "master-key", tmp_path / "old"), new_key_file(data_dir / name)
    (link := tmp_path / "link").symlink_to(new)
    before = files_in(data_dir)
    for flags in (
        ("--master-key", old, "--new-key", new),
        ("--master-key", old, "--new-key", link),
        ("--master-key", new, "--new-key", old),
        ("--new-key", name),
    ):
        assert_error(airlock("rotate-key", data_dir, *flags, cwd=data_dir), 1, "own names")
    assert {name: each for name, each in files_in(data_dir).items() if not name.endswith("lock")} == before


def test_only_drafts_are_swept_and_only_if_no_key_file_is_named(data_dir, tmp_path):
    draft, *others = (
        new_key_file(data_dir / f"master-key.new.{end}") for end in ("aB3xYz", "2027", "my-key")
    )
    succeeds("rotate-key", data_dir, "--new-key", new_key_file(tmp_path / "new"))
    assert draft.exists()
    succeeds("rotate-key", data_dir)
    assert sorted(data_dir.glob("master-key.new*")) == others


def test_a_new_key_that_airlock_will_not_keep_must_be_in_a_regular_file(data_dir, tmp_path):
    old, new = (data_dir / "master-key").rename(tmp_path / "old"), new_key_file(tmp_path / "new")
    command = ("rotate-key", data_dir, "--master-key", old, "--new-key")
    assert_error(airlock(*command, "/dev/stdin", input=new.read_text()), 1, "regular file")
    os.mkfifo(tmp_path / "fifo")
    assert_error(airlock(*command, tmp_path / "fifo"), 1, "regular file")
    with new.open() as file:
        assert_error(airlock(*command, "/dev/stdin", stdin=file), 1, "regular file")
        new.unlink()
        assert_error(
            airlock(*command, f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()]), 1, "regular file"
        )
    assert opened_by(key_in(old), data_dir)


def test_the_operators_new_key_is_synced_before_anything_else(data_dir, tmp_path):
    old = (data_dir / "master-key").rename(tmp_path / "old")
    (folder := tmp_path / "keys").mkdir()
    (link := tmp_path / "link").symlink_to(new := new_key_file(folder / "new"))
    tracing = ["strace", "-y", "-etrace=fsync", "-o", log := tmp_path / "log"]
    succeeds("rotate-key", data_dir, "--master-key", old, "--new-key", link, before=tracing)
    earlier, found, _ = log.read_text().partition(f"<{data_dir}/rotation")
    assert found and f"<{new}>" in earlier and f"<{folder}>" in earlier


@pytest.mark.parametrize(
    ("file", "words"),
    [("master-key", "wrong master key"), ("state/snapshots/keys/64656661756c74", "corrupt")],
)
def test_a_wrong_or_damaged_key_changes_nothing(data_dir, file, words):
    content = (data_dir / file).read_bytes()
    (data_dir / file).write_bytes(content[:56] + b"0" * 8 + content[64:])
    before = files_in(data_dir)
    assert_error(airlock("rotate-key", data_dir), 1, words)
    assert {name: each for name, each in files_in(data_dir).items() if not name.endswith("lock")} == before


def test_what_another_key_sealed_is_named_and_left(data_dir):
    with contextlib.closing(sqlite3.connect(data_dir / "state/airlock.db")) as database, database:
        database.execute("UPDATE secrets SET sealed = zeroblob(40) WHERE name = 'noted'")
    everything = opened_by(key_in(data_dir / "master-key"), data_dir)
    assert "the secret noted of tenant default" in succeeds("rotate-key", data_dir).stderr
    assert opened_by(key_in(data_dir / "master-key"), data_dir) == everything
    assert bytes(40) in (sealed for _, _, sealed in sealed_in(data_dir))


def killed_at(call, number, *flags):
    """For `before`. strace counts the calls of each process apart."""
    return ["strace", *flags, "-o/dev/null", f"-etrace={call}", f"-einject={call}:signal=KILL:when={number}"]


@pytest.mark.parametrize("is_own_key", [True, False])
@pytest.mark.parametrize("victim", ["root", "worker"])
def test_it_can_be_killed_at_each_step_and_run_again(data_dir, tmp_path, is_own_key, victim):
    old_file = shutil.copy(data_dir / "master-key", tmp_path / "old")
    old, new_file = key_in(old_file), new_key_file(tmp_path / "new")
    everything, traces = opened_by(old, data_dir), traces_of(data_dir)
    flags = () if is_own_key else ("--master-key", old_file, "--new-key", new_file)
    if not is_own_key:
        (data_dir / "master-key").unlink()
    if victim == "worker":  # From its second fork on, root syncs nothing until the worker has ended.
        airlock("rotate-key", data_dir, *flags, before=killed_at("clone", 2))
        assert (data_dir / "rotation").exists()
        others = ("--master-key", old_file, "--new-key", new_key_file(tmp_path / "third"))
        assert_error(airlock("rotate-key", data_dir, *others), 1, "has to be finished first")

    kills = 0
    for call in ("fsync", "fdatasync", "rename", "ftruncate"):
        for number in itertools.count(1):
            subprocess.run(["cp", "-a", data_dir, copy := tmp_path / "copy"], check=True)
            tracing = killed_at(call, number, *(["-f"] if victim == "worker" else []))
            was_killed = airlock("rotate-key", copy, *flags, before=tracing).returncode != 0
            if (copy / "rotation").exists():
                assert_error(serve(copy, *flags[:2]), 1, "rotate-key again")
                succeeds("rotate-key", copy, *flags)
            elif not (copy / "retired-keys").exists():  # It had not begun.
                assert opened_by(old, copy) == everything
                succeeds("rotate-key", copy, *flags)
            assert opened_by(key_in(copy / "master-key" if is_own_key else new_file), copy) == everything
            assert_no_trace(traces, copy)
            shutil.rmtree(copy)
            if not was_killed:
                break
            kills += 1
    assert kills >= 6
