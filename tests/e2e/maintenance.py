"""What the tests of backups and of rotation share. Most need no server, and use a small data directory."""

import base64
import contextlib
import hashlib
import hmac
import json
import os
import sqlite3
import stat
import subprocess
import uuid
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from harness import AIRLOCK, DEADLINE
from snapshot_reader import FormatError, Snapshot

FIXTURE = Path(__file__).parent / "fixtures/data-4.tar.xz"


def airlock(command, data_dir, *arguments, before=(), **options):
    defaults = {"capture_output": True, "text": True, "timeout": DEADLINE}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    return subprocess.run(
        [*before, AIRLOCK, command, "--data-dir", data_dir, *arguments], **{**defaults, **options}
    )


def succeeds(*arguments, **options):
    done = airlock(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done


def serve(data_dir, *flags):
    """For a start that should be refused. One that is not finds no Firecracker, and so sets nothing up."""
    return airlock("serve", data_dir, "--listen", "127.0.0.1:0", "--firecracker", data_dir, *flags)


def small_data_dir(data_dir):
    """With two secrets, a sealed policy, snapshots, a template and a stopped sandbox, but no images."""
    data_dir.mkdir()
    subprocess.run(["tar", "-xf", FIXTURE, "--numeric-owner", "-C", data_dir], check=True)
    (data_dir / "made.json").unlink()
    return data_dir


def key_in(file):
    return bytes.fromhex(file.read_text())


def new_key_file(file):
    file.write_text(os.urandom(32).hex())
    return file


def database_of(data_dir):
    """It must have no log, which this would not read."""
    return contextlib.closing(sqlite3.connect(f"file:{data_dir}/state/airlock.db?immutable=1", uri=True))


def files_in(folder):
    """The owner, mode and digest of each file."""
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        if not stat.S_ISDIR(status.st_mode):
            content = os.readlink(path).encode() if path.is_symlink() else path.read_bytes()
            owner = (status.st_uid, status.st_gid)
            found[str(path.relative_to(folder))] = (owner, status.st_mode, hashlib.sha256(content).digest())
    return found


def sealed_in(data_dir):
    """Each sealed thing in the database: its tenant, what it is bound to, and its bytes."""
    with database_of(data_dir) as database:
        for tenant, identity, version, sealed in database.execute(
            "SELECT tenant, id, version, sealed FROM secrets"
        ):
            yield tenant, f"{identity} {version}", sealed
        for tenant, document in database.execute(
            "SELECT tenant, document FROM network_policies UNION ALL SELECT tenant, document FROM "
            "network_ceilings UNION ALL SELECT tenant, network_policy FROM releases"
        ):
            if sealed := json.loads(document).get("sealed"):
                yield tenant, f"{uuid.UUID(int=0)} 0", base64.b64decode(sealed)


def opened_by(key, data_dir):
    """The secrets, policies and snapshots' disks that a master key opens, without the server."""
    opened = []
    for tenant, binding, sealed in sealed_in(data_dir):
        cipher = AESGCM(hmac.digest(key, f"tenant secrets:{tenant}".encode(), "sha256"))
        with contextlib.suppress(InvalidTag):
            opened.append(cipher.decrypt(sealed[:12], sealed[12:], f"{binding} {tenant}".encode()))
    store = data_dir / "state/snapshots"
    for manifest in (store / "manifests").iterdir():
        tenant, snapshot_id = manifest.name.split(".")
        try:
            snapshot = Snapshot(store, key, bytes.fromhex(tenant).decode(), snapshot_id)
        except FormatError as error:
            assert "wrong master key" in str(error)
            continue
        opened.append(hashlib.sha256(b"".join(page for _, page in snapshot.disk())).digest())
    return sorted(opened)
