"""Fixtures. Each server is checked, when its test or the run ends, for what it left behind."""

import contextlib
import dataclasses
import fcntl
import functools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import AIRLOCK, FIRECRACKER, PREPARED, Server, copy_prepared_data, wait_until


@dataclasses.dataclass
class Level:
    """The isolation level that the servers of a test get."""

    name: str | None  # None is QEMU, as this machine can run it.
    prepared: Path
    flags: tuple


def pytest_addoption(parser):
    parser.addoption("--kvm", action="store_true", help="run on KVM, with QEMU and with Firecracker")
    parser.addoption(
        "--progress", type=Path, help="note outcomes in this file, and leave out what has passed"
    )


class Progress:
    def __init__(self, file):
        self.file = file

    def pytest_collection_modifyitems(self, config, items):
        noted = self.file.read_text().splitlines()
        done = [item for item in items if f"passed {item.nodeid}" in noted]
        config.hook.pytest_deselected(items=done)
        items[:] = [item for item in items if item not in done]

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or report.failed:
            with self.file.open("a") as file:
                print(report.outcome, report.nodeid, file=file, flush=True)
                os.fsync(file)


def pytest_configure(config):
    # A script's background job ignores SIGINT, and so would the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if file := config.getoption("progress"):
        config.pluginmanager.register(Progress(file))


def pytest_generate_tests(metafunc):
    if metafunc.config.getoption("kvm") and "level" in metafunc.fixturenames:
        metafunc.parametrize("level", ["qemu-kvm", "firecracker"], indirect=True, scope="session")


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


def remove_jails(leases):
    """What a failed test left running."""
    for lease in leases:
        for cgroup in (Path(line) for line in lease.read_text().splitlines() if line.startswith("/")):
            for pid in (cgroup / "cgroup.procs").read_text().split():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            wait_until(lambda cgroup=cgroup: not (cgroup / "cgroup.procs").read_text(), "the jail is empty")
            cgroup.rmdir()
        lease.unlink()


class Servers:
    def __init__(self, level):
        self.level = level
        self.folder = Path(tempfile.mkdtemp(prefix="airlock-e2e-", dir="/var/tmp"))
        self.made = []
        self.mounts = []

    def make(self, *flags, start=True, state_mib=None):
        data_dir = self.folder / f"data{len(self.made)}"
        if state_mib:
            (data_dir / "state").mkdir(parents=True)
            subprocess.run(
                ["mount", "-t", "tmpfs", f"-osize={state_mib}m,mode=700", "small", data_dir / "state"],
                check=True,
            )
            self.mounts.append(data_dir / "state")
        copy_prepared_data(data_dir, self.level.prepared)
        server = Server(data_dir, *self.level.flags, *flags)
        self.made.append(server)
        if start:
            server.start()
            assert self.level.name in (None, server.isolation)
        return server

    def close(self):
        try:
            statuses = [(server.stop(), server.log.read_text()) for server in self.made if server.running]
            for server in self.made:
                wait_until(lambda server=server: is_unlocked(server.data_dir), "the launcher ends")
            left = [lease for server in self.made for lease in server.leases()]
            remove_jails(left)
            for status, log in statuses:
                assert status == 0, log
                assert "a background task failed" not in log, log
            assert left == []
        finally:
            for log in self.folder.glob("*.log"):
                print(log.read_text()[-4000:])  # Shown if the test has failed.
            for mount in self.mounts:
                subprocess.run(["umount", "--lazy", mount], check=True)
            shutil.rmtree(self.folder)


@pytest.fixture(scope="session")
def level(request):
    name = getattr(request, "param", None)
    if name is None:
        yield Level(name, PREPARED, ("--vmm", "qemu"))
        return
    if name == "firecracker" and not FIRECRACKER:
        pytest.skip("AIRLOCK_FIRECRACKER does not name a directory with firecracker and jailer")
    # Firecracker is on PATH and not named, so that it is `auto` that has to choose it.
    flags = ("--vmm", "qemu") if name == "qemu-kvm" else ()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        if name == "firecracker":
            patch.setenv("PATH", os.path.abspath(FIRECRACKER), prepend=":")
        prepared = copy_prepared_data(Path(folder) / "data", parts=["images"])
        subprocess.run([AIRLOCK, "setup", "--data-dir", prepared, *flags], check=True, timeout=600)
        yield Level(name, prepared, flags)


@pytest.fixture(scope="session")
def server(level):
    """Shared by all tests, which must leave it running, and expect others' sandboxes on it."""
    servers = Servers(level)
    try:
        yield servers.make()
    finally:
        servers.close()


@pytest.fixture(scope="session")
def tls_server(level):
    """Shared likewise. It speaks TLS, under its local CA."""
    servers = Servers(level)
    try:
        yield servers.make("--tls", "--pool", "0")
    finally:
        servers.close()


@pytest.fixture(scope="module")
def sandbox(server):
    """Shared by the tests of a file."""
    with server.create() as made:
        yield made


@pytest.fixture(scope="module")
def e2b(server):
    """Points E2B's SDK at the shared server, as `eval "$(airlock env)"` does, for the rest of the file."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.e2b_environment.items():
            if name.startswith("E2B_"):
                patch.setenv(name, value)
        yield


@pytest.fixture
def new_server(level):
    """Gives Servers.make: a server of the test's own, on a fresh data directory.

    It has no pool unless it is asked for one. With `state_mib`, its files are on a file system of that size.
    """
    servers = Servers(level)
    yield functools.partial(servers.make, "--pool", "0")
    servers.close()
