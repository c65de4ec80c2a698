"""Fixtures. Each server is checked, when its test or the run ends, for what it left behind."""

import fcntl
import hashlib
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
from harness import Server, copy_prepared_data, wait_until


def pytest_sessionstart():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("these tests need a network namespace with no way out; use scripts/e2e", returncode=2)


def is_unlocked(data_dir):
    with (data_dir / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def leases_of(data_dir):
    holder = hashlib.sha256(bytes(data_dir.resolve())).hexdigest()
    found = []
    for lease in Path("/run/airlock/leases").glob("*"):
        try:
            found += [lease] if lease.read_text().startswith(holder) else []
        except FileNotFoundError:  # Another server's, and just released.
            continue
    return found


class Servers:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="airlock-e2e-", dir="/var/tmp"))
        self.made = []

    def make(self, *flags, start=True):
        server = Server(copy_prepared_data(self.folder / f"data{len(self.made)}"), *flags)
        self.made.append(server)
        return server.start() if start else server

    def close(self):
        try:
            statuses = [(server.stop(), server.log.read_text()) for server in self.made if server.running]
            for server in self.made:
                wait_until(lambda server=server: is_unlocked(server.data_dir), "the launcher ends")
                assert leases_of(server.data_dir) == []
            for status, log in statuses:
                assert status == 0, log
                assert "a background task failed" not in log, log
        finally:
            shutil.rmtree(self.folder)


@pytest.fixture(scope="session")
def server():
    """Shared by all tests, which must leave it running, and expect others' sandboxes on it."""
    servers = Servers()
    try:
        yield servers.make()
    finally:
        servers.close()


@pytest.fixture(scope="module")
def sandbox(server):
    """Shared by the tests of a file."""
    with server.create() as made:
        yield made


@pytest.fixture
def new_server():
    """new_server(*flags, start=True) gives a server of the test's own, on a fresh data directory."""
    servers = Servers()
    yield servers.make
    servers.close()
