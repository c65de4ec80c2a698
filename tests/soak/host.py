"""The server under test, its file system, and its jails."""

import contextlib
import dataclasses
import fcntl
import hashlib
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import httpx
from containment.server import share_files

from .ledger import DEADLINE, Violation

T = TypeVar("T")

MIB = 1 << 20
DISK_MIB = 16384
RESERVE_MIB = 256
POOL = 1
SERVER_UID = 1_900_000_000
FIRST_GATEWAY_UID = SERVER_UID + 1 + 65_536
ADDRESS = "127.0.0.1:8080"  # The run has a network namespace to itself.


def wait_until(condition: Callable[[], T | None], what: str) -> T:
    end = time.monotonic() + DEADLINE
    while not (value := condition()):
        if time.monotonic() > end:
            raise Violation(f"gave up waiting until {what}")
        time.sleep(0.05)
    return value


@dataclasses.dataclass(frozen=True)
class Jail:
    sandbox: str
    cgroup: Path

    def members(self) -> Iterator[tuple[int, str]]:
        """Its processes, each a "vmm" or a "gateway". One that is still root is neither yet."""
        with contextlib.suppress(OSError):
            for pid in (self.cgroup / "cgroup.procs").read_text().split():
                uid = int(re.findall(r"^Uid:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[0])
                if uid > SERVER_UID:
                    yield int(pid), "gateway" if uid >= FIRST_GATEWAY_UID else "vmm"


class Host:
    """Its `state` is an ext4 of its own, so that filling it harms nothing else. Needs a mount namespace."""

    url = f"http://{ADDRESS}"

    def __init__(self, program: Path, prepared: Path, folder: Path, flags: Sequence[str]) -> None:
        self.program, self.folder, self.data_dir = program, folder, folder / "data"
        self.state, self.log = self.data_dir / "state", folder / "server.log"
        self._flags = [*flags, "--listen", ADDRESS, "--pool", str(POOL), "--disk-reserve", str(RESERVE_MIB)]
        self._flags += ["--disk-overcommit", "1000", "--memory-overcommit", "100", "--build-cache-mib", "0"]
        self._process: subprocess.Popen[bytes] | None = None

        self.state.mkdir(parents=True)
        image = folder / "state.ext4"
        subprocess.run(
            ["mke2fs", "-qt", "ext4", "-m0", image, f"{DISK_MIB}m"], check=True, capture_output=True
        )
        subprocess.run(["mount", "-o", "loop", image, self.state], check=True)
        for part in ("images", "vmm"):
            share_files(prepared / part, self.data_dir / part)
        subprocess.run(["cp", "-a", prepared / "state/bases", self.state], check=True)

    @property
    def process(self) -> "subprocess.Popen[bytes]":
        assert self._process
        return self._process

    @property
    def key(self) -> str:
        return (self.data_dir / "api-key").read_text().strip()

    @property
    def launcher_pid(self) -> int:
        pid = self.process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])

    def start(self) -> None:
        with self.log.open("a") as log:
            command = [str(self.program), "serve", "--data-dir", str(self.data_dir), *self._flags]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        with httpx.Client(base_url=self.url, timeout=DEADLINE, trust_env=False) as client:
            wait_until(lambda: self._is_healthy(client), "the server is healthy")

    def require_running(self) -> None:
        if (status := self.process.poll()) is not None:
            raise Violation(f"the server ended by itself, with status {status}")

    def wait_for_end(self) -> int:
        """The server's exit status, once its launcher has gone too."""
        wait_until(lambda: self.process.poll() is not None, "the server ends")
        wait_until(self._is_unlocked, "the launcher ends")
        return self.process.returncode

    def jails(self) -> list[Jail]:
        holder = hashlib.sha256(bytes(self.data_dir.resolve())).hexdigest()
        jails = []
        for lease in Path("/run/airlock/leases").glob("*"):
            with contextlib.suppress(FileNotFoundError):  # Just released.
                text = lease.read_text()
                cgroups = [Path(line) for line in text.splitlines() if line.startswith("/")]
                if text.startswith(holder) and cgroups:
                    jails.append(Jail(cgroups[0].name.partition(".")[0], cgroups[0]))
        return sorted(jails, key=lambda jail: jail.sandbox)

    def close(self) -> None:
        """Leaves nothing running, however the run went."""
        if self._process:
            self._process.kill()
            self.wait_for_end()
            subprocess.run(
                [self.program, "halt", "--data-dir", self.data_dir], capture_output=True, check=False
            )
        subprocess.run(["umount", "--lazy", self.state], check=True)

    def _is_healthy(self, client: httpx.Client) -> bool:
        self.require_running()
        with contextlib.suppress(httpx.TransportError):
            return client.get("/health").is_success
        return False

    def _is_unlocked(self) -> bool:
        with (self.data_dir / "lock").open("a") as lock, contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False
