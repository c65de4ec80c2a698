"""For tenants.py: servers with many suspended sandboxes on record, and a client that adds little time."""

import contextlib
import dataclasses
import json
import re
import socket
import sqlite3
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from common import DEADLINE, LOOPBACK, running, wait_until

POOL = 2
POOLED_SIZE = {"vcpu": 2, "memory_mib": 1024, "disk_mib": 10_000}  # No other size has a pool.
MARK = "/dev/shm/mark"  # In the guest's memory alone.


class Client:
    """One connection, with one key. Python's own client takes about as long as the server does."""

    def __init__(self, port: int, key: str, host: str = LOOPBACK) -> None:
        self.socket = socket.create_connection((host, port), timeout=DEADLINE)
        self.headers = f"Host: {LOOPBACK}\r\nAuthorization: Bearer {key}\r\nX-API-Key: {key}\r\n"

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def send(self, method: str, path: str, body: object = None) -> None:
        text = "" if body is None else json.dumps(body)
        framing = f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n" if text else ""
        self.socket.sendall(f"{method} {path} HTTP/1.1\r\n{self.headers}{framing}\r\n{text}".encode())

    def put(self, path: str, content: bytes) -> None:
        framing = f"Content-Type: application/octet-stream\r\nContent-Length: {len(content)}\r\n"
        self.socket.sendall(f"PUT {path} HTTP/1.1\r\n{self.headers}{framing}\r\n".encode() + content)
        self.accepted()

    def receive(self) -> tuple[int, bytearray]:
        """The status and the body."""
        data = bytearray()
        start = end = 0
        while not end or len(data) < end:
            piece = self.socket.recv(1 << 16)
            if not piece:
                sys.exit("bench: the server closed a connection")
            data += piece
            if not end and (start := data.find(b"\r\n\r\n")) >= 0:
                length = re.search(rb"(?i)\r\ncontent-length: (\d+)", data[:start])
                if not length:
                    sys.exit(f"bench: a reply has no length: {data[:start]!r}")
                end = start + 4 + int(length[1])
        return int(data[9:12]), data[start + 4 :]

    def accepted(self) -> bytearray:
        """The body of a reply that must be a success."""
        status, reply = self.receive()
        if status // 100 != 2:
            sys.exit(f"bench: a request gave {status}: {reply.decode()}")
        return reply

    def fetch(self, method: str, path: str, body: object = None) -> bytearray:
        self.send(method, path, body)
        return self.accepted()

    def call(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(method, path, body))

    def perform(self, method: str, path: str, body: object = None) -> str:
        """Waits for the operation, which must succeed, and gives its sandbox's path."""
        handle = self.call(method, f"{path}?wait={DEADLINE}", body)
        if (handle.get("operation") or {}).get("state") != "succeeded":
            sys.exit(f"bench: {method} {path} gave {handle}")
        return f"/v1/sandboxes/{handle['sandbox_id']}"

    def make_suspended(self, name: str) -> str:
        body = {"template": "base", "name": name, "metadata": {"team": "search", "job": name}}
        path = self.perform("POST", "/v1/sandboxes", body)
        self.call("PUT", f"{path}/files?path={MARK}", name)
        self.perform("POST", f"{path}:suspend")
        return path


@dataclasses.dataclass
class Server:
    airlock: Path
    data_dir: Path
    port: int
    pid: int = 0
    keys: dict[str, str] = dataclasses.field(default_factory=dict)  # By tenant.
    process: contextlib.ExitStack = dataclasses.field(default_factory=contextlib.ExitStack)

    @property
    def log(self) -> Path:
        return self.data_dir.with_suffix(".log")

    def start(self, pool: int = 0) -> float:
        """Gives the seconds until it has answered a request."""
        size = "x".join(map(str, POOLED_SIZE.values()))
        serve = (self.airlock, "serve", "--data-dir", self.data_dir, "--listen", f"{LOOPBACK}:{self.port}")
        # Each suspended sandbox is promised its whole disk. Only the verbose log tells of the pool.
        flags = ["--vmm", "qemu", "--disk-overcommit", "100000", "--pool", "0"]
        flags += ["--pool", f"base:{size}={pool}", "--verbose"] if pool else []
        began = time.perf_counter()
        self.pid = self.process.enter_context(running(self.log, self.port, *serve, *flags))
        wait_until(lambda: "serving on" in self.log.read_text(), "the server starts", interval=0.005)
        self.keys["default"] = (self.data_dir / "api-key").read_text().strip()
        with self.client("default") as operator:
            operator.call("GET", "/v1/whoami")
        return time.perf_counter() - began

    def stop(self) -> None:
        self.process.close()

    def client(self, tenant: str) -> Client:
        return Client(self.port, self.keys[tenant])

    def add_tenant(self, name: str) -> None:
        """With every quota set, out of reach, so that the server has each to check."""
        amounts = dict.fromkeys(("sandboxes", "vcpu", "memory_mib", "disk_mib", "stored_bytes"), 10**15)
        quotas = {**amounts, "requests_per_second": 10**6}
        with self.client("default") as operator:
            operator.call("POST", "/v1/tenants", {"name": name, "quotas": quotas})
            key = operator.call("POST", f"/v1/tenants/{name}/keys", {"name": "bench", "role": "member"})
        self.keys[name] = key["secret"]

    def rss_mib(self) -> float:
        return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1024

    def wait_for_pool(self) -> None:
        def is_full() -> bool:
            text = self.log.read_text()
            return text.rfind(" is full") > text.rfind(" came from the pool")

        wait_until(is_full, "the pool is full")

    def pooled_creates(self) -> int:
        return self.log.read_text().count(" came from the pool")

    def fill(self, tenant: str, count: int) -> list[str]:
        """Gives the paths of `count` suspended sandboxes, newest first, and leaves the server stopped.

        The first is real. Each other is a copy of its rows, with a snapshot of its own that shares the
        first's content.
        """
        with self.client(tenant) as client:
            paths = [client.make_suspended("job-0")]
        self.stop()
        original = paths[0].rpartition("/")[2]
        with contextlib.closing(sqlite3.connect(self.data_dir / "state/airlock.db")) as database, database:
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

    def check_copies(self, tenant: str, paths: list[str]) -> None:
        """All are on record as suspended, and some of the copies wake with the original's memory."""
        with self.client("default") as operator:
            gauge = f'airlock_sandboxes{{state="suspended",tenant="{tenant}"}} {len(paths)}\n'
            if gauge not in operator.fetch("GET", "/metrics").decode():
                sys.exit(f"bench: the server does not have {len(paths)} suspended sandboxes")
        with self.client(tenant) as client:
            for path in (paths[1], paths[len(paths) // 2], paths[-1]):
                client.perform("POST", f"{path}:wake")
                if client.call("GET", f"{path}/files?path={MARK}") != "job-0":
                    sys.exit(f"bench: {path} woke without its memory")
                client.perform("POST", f"{path}:suspend")
