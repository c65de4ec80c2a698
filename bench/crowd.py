"""For tenants.py: tenants with many suspended sandboxes on record."""

import contextlib
import sqlite3
import uuid

from client import Client, id_of
from common import (
    fail,
)
from server import Server

MARK = "/dev/shm/mark"  # In the guest's memory alone.


def make_suspended(client: Client, name: str) -> str:
    sandbox = client.create(name=name, metadata={"team": "search", "job": name})
    client.upload(sandbox, MARK, name.encode())
    client.act(sandbox, "suspend")
    return sandbox


def add_tenant(server: Server, name: str) -> None:
    """With every quota set, out of reach, so that the server has each to check."""
    amounts = dict.fromkeys(("sandboxes", "vcpu", "memory_mib", "disk_mib", "stored_bytes"), 10**15)
    quotas = {**amounts, "requests_per_second": 10**6}
    with server.client() as operator:
        operator.call("POST", "/v1/tenants", {"name": name, "quotas": quotas})
        key = operator.call("POST", f"/v1/tenants/{name}/keys", {"name": "bench", "role": "member"})
    server.keys[name] = key["secret"]


def fill(server: Server, tenant: str, count: int) -> list[str]:
    """Gives the paths of `count` suspended sandboxes, newest first, and leaves the server stopped.

    The first is real. Each other is a copy of its rows, with a snapshot of its own that shares the
    first's content.
    """
    with server.client(tenant) as client:
        paths = [make_suspended(client, "job-0")]
    server.stop()
    original = id_of(paths[0])
    with contextlib.closing(sqlite3.connect(server.data_dir / "state/airlock.db")) as database, database:
        database.row_factory = sqlite3.Row

        def rows(table: str, column: str, value: str) -> list[sqlite3.Row]:
            return database.execute(f"SELECT * FROM {table} WHERE {column} = ?", [value]).fetchall()

        def copy(table: str, row: sqlite3.Row, **changes: object) -> None:
            values = [*{**dict(row), **changes}.values()]
            database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)

        (sandbox,) = rows("sandboxes", "id", original)
        (snapshot,) = rows("snapshots", "id", sandbox["snapshot_id"])
        metadata = rows("sandbox_metadata", "sandbox_id", original)
        for number in range(1, count):
            own_id, snapshot_id, name = f"sbx_{uuid.uuid4()}", f"snap_{uuid.uuid4()}", f"job-{number}"
            born = sandbox["created_at"] - number * 10**9
            copy("sandboxes", sandbox, id=own_id, snapshot_id=snapshot_id, name=name, created_at=born)
            copy("snapshots", snapshot, id=snapshot_id, sandbox_id=own_id, created_at=born)
            for row in metadata:
                value = name if row["name"] == "job" else row["value"]
                copy("sandbox_metadata", row, sandbox_id=own_id, value=value)
            paths.append(f"/v1/sandboxes/{own_id}")
    return paths


def check_copies(server: Server, tenant: str, paths: list[str]) -> None:
    """All are on record as suspended, and some of the copies wake with the original's memory."""
    with server.client() as operator:
        gauge = f'airlock_sandboxes{{state="suspended",tenant="{tenant}"}} {len(paths)}\n'
        if gauge not in operator.fetch("GET", "/metrics").decode():
            fail(f"the server does not have {len(paths)} suspended sandboxes")
    with server.client(tenant) as client:
        for path in (paths[1], paths[len(paths) // 2], paths[-1]):
            client.act(path, "wake")
            client.expect_file(path, MARK, b"job-0")
            client.act(path, "suspend")
