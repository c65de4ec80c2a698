"""`airlock backup` and `airlock restore`."""

import contextlib
import io
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import tarfile

import pytest
import zstandard
from harness import AIRLOCK, DEADLINE, SERVER_UID, Sandbox, wait_until
from maintenance import airlock, database_of, files_in, key_in, new_key_file, serve, small_data_dir, succeeds
from test_cli import assert_error
from test_storage import verify
from test_suspend import count, start_counter, succeed

DIGEST = "d" * 64
DATABASE = "state/airlock.db"
SPARE_MIB = 128


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Shared, and so left as it is."""
    data_dir = small_data_dir(tmp_path_factory.mktemp("backup") / "source")
    for name, mode, owner in (
        ("images/manifest", 0o644, 0),
        (f"images/blobs/{DIGEST}", 0o444, 0),
        ("vmm/qemu-0123456789abcdef/libstdc++.so.6", 0o555, 0),
        (f"state/bases/{DIGEST}/memory", 0o444, SERVER_UID),
    ):
        (data_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (data_dir / name).write_text(name)
        (data_dir / name).chmod(mode)
        os.chown(data_dir / name, owner, owner)
    (data_dir / "state/bases/recipe-x").symlink_to(DIGEST)
    os.lchown(data_dir / "state/bases/recipe-x", SERVER_UID, SERVER_UID)
    (disk,) = data_dir.glob("state/lives/*/disk")
    with disk.open("r+b") as file:
        file.seek(40 << 20)
        file.write(b"far in")
    return data_dir


@pytest.fixture(scope="module")
def archive(source):
    succeeds("backup", source, file := source.parent / "whole.tar.zst", "--include-keys")
    return file


def unpacked(archive):
    return zstandard.ZstdDecompressor().stream_reader(archive.read_bytes(), read_across_frames=True).read()


def remade(archive, file, change):
    """With `change` applied to its list of (header, content), and a good checksum."""
    with tarfile.open(fileobj=io.BytesIO(unpacked(archive))) as tar:
        wanted = (entry for entry in tar if not entry.name.endswith("/disk"))
        entries = [(entry, tar.extractfile(entry).read() if entry.isfile() else b"") for entry in wanted]
    change(entries)
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for entry, content in entries:
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    file.write_bytes(zstandard.ZstdCompressor(write_checksum=True).compress(buffer.getvalue()))
    return file


def entry(name, content=b"", **fields):
    header = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(header, field, value)
    return header, content


def rows_of(data_dir):
    with database_of(data_dir) as database:
        return list(database.iterdump())


def test_a_running_server_comes_back_on_an_empty_directory(new_server):
    server = new_server("--disk-reserve", "0", "--disk-overcommit", "100", state_mib=2048)
    server.api.put("/v1/secrets/KEPT", json={"value": "kept"}).raise_for_status()
    asleep, stopped, running, busy = sandboxes = [server.create() for _ in range(4)]
    for sandbox in sandboxes:
        sandbox.check(f"echo {sandbox.id} > file; sync")
    start_counter(asleep)
    succeed(asleep, "suspend")
    succeed(stopped, "stop")
    checkpoint = succeed(busy, "checkpoint")["snapshot_id"]

    # Its copy would eat into the reserve. Writes that never cease leave a disk out too, but not every time.
    (disk,) = server.data_dir.glob(f"state/lives/{busy.id}.*/disk")
    succeed(busy, "pause")
    with disk.open("r+b") as file:
        os.pwrite(file.fileno(), bytes(SPARE_MIB << 20), 1 << 30)
    reserve = (shutil.disk_usage(disk).free >> 20) - SPARE_MIB // 2

    other = new_server(start=False)
    shutil.rmtree(other.data_dir)
    key = ("--master-key", server.data_dir / "master-key")
    command = [AIRLOCK, "backup", "--data-dir", server.data_dir, "--disk-reserve", str(reserve), "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as backup:
        restore = airlock("restore", other.data_dir, *key, "--trust-programs", "-", stdin=backup.stdout)
        backup.stdout.close()
        said = backup.stderr.read()
    assert (backup.returncode, restore.returncode) == (3, 0), said
    assert f"The disk of {busy.id} is left out" in said and "come back stopped" in said
    assert "The snapshot" not in said and "The stopped sandbox" not in said
    assert not (server.data_dir / "state/scratch/backup").exists()
    for sandbox in (running, busy):
        sandbox.delete()

    other.start()
    assert other.key != server.key
    asleep, stopped, running, busy = sandboxes = [Sandbox(other, sandbox.id) for sandbox in sandboxes]
    assert [sandbox.get()["state"] for sandbox in sandboxes] == ["suspended", "stopped", "stopped", "failed"]
    assert other.api.get("/v1/secrets/KEPT").is_success
    assert "does not know" not in other.log.read_text()
    assert verify(other, checkpoint)["ok"]
    assert count(asleep) == 1
    succeed(busy, "rollback", snapshot_name=checkpoint)
    for operation in [other.api.post(f"{sandbox.path}:start") for sandbox in (stopped, running)]:
        assert other.finish(operation)["state"] == "succeeded"
    (disk,) = other.data_dir.glob(f"state/lives/{stopped.id}.*/disk")
    assert disk.stat().st_blocks * 512 < disk.stat().st_size / 100
    for sandbox in sandboxes:
        with sandbox:
            assert sandbox.check("cat file") == sandbox.id


def test_files_come_back_with_their_owners_modes_and_holes(source, archive, tmp_path):
    assert archive.stat().st_mode & 0o777 == 0o600
    data_dir = tmp_path / "new/data"
    invoker = {**os.environ, "SUDO_UID": "1234", "SUDO_GID": "5678"}
    succeeds("restore", data_dir, archive, "--trust-programs", env=invoker, umask=0o077)
    before, after = files_in(source), files_in(data_dir)
    assert after.pop("api-key") == ((1234, 5678), *before.pop("api-key")[1:])
    assert after.pop(DATABASE)[:2] == before.pop(DATABASE)[:2]
    assert after == {name: file for name, file in before.items() if not name.endswith("lock")}
    assert rows_of(data_dir) == rows_of(source)
    for folder in filter(lambda path: path.is_dir() and not path.is_symlink(), data_dir.rglob("*")):
        wanted = (SERVER_UID, 0o700) if folder.is_relative_to(data_dir / "state") else (0, 0o755)
        assert (folder.stat().st_uid, folder.stat().st_mode & 0o7777) == wanted, folder
    (disk,) = data_dir.glob("state/lives/*/disk")
    assert disk.stat().st_blocks * 512 < 1 << 20


def test_keys_stay_out_unless_they_are_asked_for_and_the_right_one_is_needed(source, tmp_path):
    file = tmp_path / "backup"
    assert "not in it" in succeeds("backup", source, file).stderr
    key = key_in(source / "master-key")
    for secret in (key, key.hex().encode(), (source / "api-key").read_bytes().strip()):
        assert secret not in unpacked(file)

    data_dir, wrong = tmp_path / "data", new_key_file(tmp_path / "wrong")
    assert_error(airlock("restore", data_dir, file), 1, "--master-key FILE")
    assert_error(airlock("restore", data_dir, file, "--master-key", wrong), 1, "another master key")
    assert_error(airlock("backup", source, tmp_path / "other", "--master-key", wrong), 1, "wrong master key")
    assert "is whole" in succeeds("restore", data_dir, file, "--check").stderr
    assert sorted(tmp_path.iterdir()) == [file, wrong]

    succeeds("restore", data_dir, file, "--master-key", source / "master-key")
    assert key_in(data_dir / "master-key") == key
    assert sorted(path.name for path in data_dir.iterdir()) == ["images", "master-key", "state"]
    succeeds("restore", tmp_path / "keyless", file, "--no-master-key")
    assert not (tmp_path / "keyless/master-key").exists()


def test_a_key_that_was_kept_elsewhere_is_not_put_in_the_data_directory(tmp_path):
    source = small_data_dir(tmp_path / "source")
    key = (source / "master-key").rename(tmp_path / "key")
    assert_error(airlock("backup", source, tmp_path / "backup"), 1, "give that here too")
    succeeds("backup", source, tmp_path / "backup", "--master-key", key)
    said = succeeds("restore", tmp_path / "data", tmp_path / "backup", "--master-key", key).stderr
    assert "--master-key FILE" in said and not (tmp_path / "data/master-key").exists()


def test_nothing_is_overwritten(source, archive, tmp_path):
    (file := tmp_path / "precious").write_text("precious")
    assert_error(airlock("backup", source, file), 1, "exists already")
    assert_error(airlock("restore", tmp_path, archive), 1, "not empty")
    assert_error(airlock("backup", tmp_path / "none", tmp_path / "backup"), 1, "not a data directory")
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "precious")


@pytest.mark.parametrize("lacking", [[], ["renameat2"], ["renameat2", "?link,linkat"]], ids=len)
def test_a_file_that_is_made_meanwhile_is_not_replaced(tmp_path, lacking):
    source, file = small_data_dir(tmp_path / "source"), tmp_path / "backup"
    tracing = ["strace", "-o/dev/null", *(f"-einject={calls}:error=EINVAL" for calls in lacking)]
    with contextlib.closing(sqlite3.connect(source / DATABASE)) as database:
        database.execute("BEGIN IMMEDIATE")  # The backup waits for this.
        command = [*tracing, AIRLOCK, "backup", "--data-dir", source, file]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as backup:
            wait_until(lambda: list(tmp_path.glob("backup.partial-*")), "it has begun")
            file.write_text("precious")
            database.rollback()
            said = backup.communicate(timeout=DEADLINE)[1]
    assert (backup.returncode, file.read_bytes()[:20]) == (1, b"precious") and "exists" in said

    file.unlink()
    succeeds("backup", source, file, before=tracing)
    succeeds("restore", source, file, "--check")
    assert sorted(tmp_path.iterdir()) == [file, source]


@pytest.mark.parametrize(
    ("lost", "words"),
    [
        ("snapshots/keys/*", "The tenant default has snapshots, but their key is missing"),
        ("snapshots/manifests/*", "has no manifest"),
        ("snapshots/packs/*", "packs"),
        ("lives/*/disk", "has no disk"),
        ("lives/*/record", "has no record"),
    ],
)
def test_what_the_data_directory_has_lost_is_named(tmp_path, lost, words):
    source, file = small_data_dir(tmp_path / "source"), tmp_path / "backup"
    for path in (source / "state").glob(lost):
        path.unlink()
    done = airlock("backup", source, file, "--include-keys")
    assert done.returncode == 3 and words in done.stderr, done.stderr
    assert words in succeeds("restore", tmp_path / "data", file).stderr


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE sandboxes SET in_snapshot = 1",
        "UPDATE operations SET completed_at = NULL WHERE rowid IN "
        "(SELECT max(rowid) FROM operations GROUP BY sandbox_id)",
    ],
    ids=["in a snapshot", "in an operation"],
)
def test_a_disk_that_may_rightly_have_gone_is_not_missed(tmp_path, change):
    source = small_data_dir(tmp_path / "source")
    shutil.rmtree(*source.glob("state/lives/*"))
    with contextlib.closing(sqlite3.connect(source / DATABASE)) as database, database:
        database.execute(change)
    succeeds("backup", source, tmp_path / "backup")


@pytest.mark.parametrize("key", [b"0" * 64, b"no key"], ids=["another", "none"])
def test_the_key_in_an_archive_must_be_the_one_of_its_label(archive, tmp_path, key):
    def change(entries):
        entries[:] = [(header, key if header.name == "master-key" else text) for header, text in entries]

    file = remade(archive, tmp_path / "bad", change)
    for flags in ((), ("--check",)):
        assert_error(airlock("restore", tmp_path / "data", file, *flags), 1, "the master key in it")
    assert list(tmp_path.iterdir()) == [file]


def test_a_retired_master_key_stays_retired(tmp_path):
    source, data_dir = small_data_dir(tmp_path / "source"), tmp_path / "data"
    old = shutil.copy(source / "master-key", tmp_path / "old")
    succeeds("rotate-key", source)
    succeeds("backup", source, tmp_path / "backup")
    succeeds("restore", data_dir, tmp_path / "backup", "--master-key", source / "master-key")
    assert_error(airlock("rotate-key", data_dir, "--new-key", old), 1, "make another")
    assert files_in(data_dir)["retired-keys"] == files_in(source)["retired-keys"]


def test_a_restore_warns_of_api_keys_that_were_revoked_since(archive, tmp_path):
    assert "must be revoked again" in succeeds("restore", tmp_path / "data", archive).stderr


def test_a_truncated_or_damaged_archive_leaves_nothing(archive, tmp_path):
    whole, chance = archive.read_bytes(), random.Random(1)
    places = [len(whole) - 1, *(chance.randrange(len(whole)) for _ in range(6))]
    broken = [(whole[:at], "truncated") for at in (0, *places)] + [(whole + b"more", "damaged")]
    broken += [(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :], "damaged") for at in places]
    for content, words in broken:
        (file := tmp_path / "broken").write_bytes(content)
        assert_error(airlock("restore", tmp_path / "new/data", file), 1, words)
        assert_error(airlock("restore", tmp_path / "new/data", file, "--check"), 1, words)
        assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("at", "extra"),
    [
        (1, entry("../outside")),
        (1, entry("/outside")),
        (1, entry("url")),
        (1, entry(f"images/blobs/{'e' * 64}", type=tarfile.SYMTYPE, linkname="elsewhere")),
        (1, entry(f"images/blobs/{'e' * 64}", type=tarfile.CHRTYPE, devmajor=1, devminor=3)),
        (1, entry("vmm/release/jailer", type=tarfile.LNKTYPE, linkname="master-key")),
        (-1, entry("vmm/release/jailer")),  # What the server's user could have added.
        (-1, entry("state/lives/../../url")),
        (-1, entry("state/lives/a/disk", type=tarfile.FIFOTYPE)),
        (-1, entry("state/bases/recipe-y", type=tarfile.SYMTYPE, linkname="../..")),
        (-1, entry("state/bases/recipe-x/memory")),
    ],
    ids=lambda value: value if isinstance(value, int) else value[0].name[:24],
)
def test_an_entry_that_no_backup_has_is_refused(archive, tmp_path, at, extra):
    file = remade(archive, tmp_path / "bad", lambda entries: entries.insert(at, extra))
    assert_error(airlock("restore", tmp_path / "data", file, "--trust-programs"), 1, "no backup has such")
    assert list(tmp_path.iterdir()) == [file]


def test_an_archive_chooses_no_owner_and_no_mode(archive, tmp_path):
    def change(entries):
        for header, _ in entries:
            header.mode, header.uid = 0o6777, 4242

    succeeds("restore", tmp_path / "usual", remade(archive, tmp_path / "a", len), "--trust-programs")
    succeeds("restore", tmp_path / "changed", remade(archive, tmp_path / "b", change), "--trust-programs")
    assert files_in(tmp_path / "changed") == files_in(tmp_path / "usual")


@pytest.mark.parametrize("line", [b"format ", b"schema "])
def test_a_newer_airlocks_archive_is_refused_by_name(archive, tmp_path, line):
    def change(entries):
        header, label = entries[0]
        entries[0] = header, b"airlock 99.1.0\n" + label.replace(line, line + b"9")

    file = remade(archive, tmp_path / "newer", change)
    assert_error(airlock("restore", tmp_path / "data", file), 1, "Airlock 99.1.0 made it")


def test_a_newer_airlocks_database_is_left_to_that(tmp_path):
    source = small_data_dir(tmp_path / "source")
    with contextlib.closing(sqlite3.connect(source / DATABASE)) as database, database:
        database.execute("INSERT INTO migrations VALUES (999)")
    assert_error(airlock("backup", source, "-"), 1, "a newer Airlock")
    assert_error(airlock("rotate-key", source), 1, "a newer Airlock")


def test_a_backup_reads_nothing_of_roots_through_a_link_in_state(tmp_path):
    source = small_data_dir(tmp_path / "source")
    (disk,) = source.glob("state/lives/*/disk")
    disk.unlink()
    disk.symlink_to(source / "master-key")
    assert_error(airlock("backup", source, tmp_path / "backup"), 1, "symbolic link")
    assert list(tmp_path.iterdir()) == [source]

    disk.unlink()
    (tmp_path / "private").mkdir(mode=0o700)
    (tmp_path / "private/file").write_text("root's alone")
    shutil.rmtree(packs := source / "state/snapshots/packs")
    packs.symlink_to(tmp_path / "private")
    assert_error(airlock("backup", source, tmp_path / "backup"), 1, "Permission denied")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_restore_serves_nobody_and_can_be_repeated(archive, tmp_path, how):
    data_dir = tmp_path / "data"
    with subprocess.Popen(
        [AIRLOCK, "restore", "--data-dir", data_dir, "-"], stdin=subprocess.PIPE
    ) as restore:
        restore.stdin.write(archive.read_bytes()[:-1])
        restore.stdin.flush()
        wait_until((data_dir / ".restoring/tree" / DATABASE).exists, "it has begun")
        assert_error(airlock("restore", data_dir, archive), 1, "another airlock")
        restore.send_signal(how)
        assert restore.wait(DEADLINE) != 0
    if how == signal.SIGINT:
        assert not data_dir.exists()
    else:
        assert_error(serve(data_dir), 1, "has not finished")
    succeeds("restore", data_dir, archive)
    assert not (data_dir / ".restoring").exists()


def test_an_interrupted_backup_leaves_nothing_and_keeps_another_out_meanwhile(source, archive):
    before = files_in(source)
    with subprocess.Popen([AIRLOCK, "backup", "--data-dir", source, "-"], stdout=subprocess.PIPE) as backup:
        backup.stdout.read(100_000)  # Into the snapshots, and far from their end.
        assert (source / "state/scratch/backup/airlock.db").exists()
        assert_error(airlock("backup", source, "-"), 1, "under way")
        backup.terminate()
        assert backup.wait(DEADLINE) == 1
    assert files_in(source) == before
