"""The `airlock serve` under test."""

import argparse
import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Self

from client import Client, id_of
from common import LOOPBACK, cpu_seconds, running, wait_until

POOL = 2

# A pool of this size alone leaves the same server to restore those of the default size.
POOLED_SIZE = {"vcpu": 2, "memory_mib": 1024, "disk_mib": 10_000}
POOL_FLAGS = ("--pool", "0", "--pool", f"base:{'x'.join(map(str, POOLED_SIZE.values()))}={POOL}", "--verbose")

# Without a policy, a create would not wait for its gateway.
SMALL_POLICY = {"egress": {"default_action": "deny", "allow": [{"preset": "pypi"}]}}

# Only the verbose log tells of the pool.
_FULL = " is full"
_TAKEN = " came from the pool"


def is_pool_full(log: str) -> bool:
    return log.rfind(_FULL) > log.rfind(_TAKEN)


def add_vmm_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--vmm", default="qemu", help="as for airlock serve")
    parser.add_argument("--firecracker", help="as for airlock serve")


class Server:
    """On one of the two data directories that scripts/bench makes. As a context manager, it stops itself."""

    def __init__(self, options: argparse.Namespace, side: str = "server", port: int = 7000) -> None:
        self.airlock: Path = options.airlock
        self.data_dir: Path = options.directory / side
        self.log: Path = options.directory / f"{side}.log"
        self.port = port
        self.pid = self.launcher = 0
        self.keys: dict[str, str] = {}  # By tenant.
        self._process = contextlib.ExitStack()
        self._vmm_flags = ["--vmm", getattr(options, "vmm", "qemu")]
        if firecracker := getattr(options, "firecracker", None):
            self._vmm_flags += ["--firecracker", firecracker]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, *flags: str | Path) -> float:
        """With no pool unless the flags ask for one. Gives the seconds until it has answered a request."""
        serve = (self.airlock, "serve", "--data-dir", self.data_dir, "--listen", f"{LOOPBACK}:{self.port}")
        # Each sandbox is promised all of its memory, and even when it is suspended its whole disk.
        room = ("--memory-overcommit", "100", "--disk-overcommit", "100000")
        pool = () if "--pool" in flags else ("--pool", "0")
        began = time.perf_counter()
        self.pid = self._process.enter_context(
            running(self.log, self.port, *serve, *self._vmm_flags, *room, *pool, *flags)
        )
        wait_until(lambda: "serving on" in self.log.read_text(), "the server starts", interval=0.005)
        self.keys["default"] = (self.data_dir / "api-key").read_text().strip()
        with self.client() as operator:
            operator.call("GET", "/v1/whoami")
        seconds = time.perf_counter() - began
        self.launcher = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())
        return seconds

    def stop(self) -> None:
        self._process.close()

    @property
    def pids(self) -> tuple[int, int]:
        return self.pid, self.launcher

    def client(self, tenant: str = "default") -> Client:
        """The default tenant's key is an operator's."""
        return Client(self.port, self.keys[tenant])

    def isolation(self) -> str:
        with self.client() as operator:
            info = operator.call("GET", "/v1/info")
        guests = "emulated guests" if info["isolation"] == "qemu-emulated" else "guests on KVM"
        return f"{guests}, {info['vmm_version']}"

    def wait_for_pool(self) -> None:
        wait_until(lambda: is_pool_full(self.log.read_text()), "the pool is full")

    def pooled_creates(self) -> int:
        return self.log.read_text().count(_TAKEN)

    def settle(self) -> None:
        """Waits for the work that it does in the background: until 0.1 s pass with under 0.5 ms of CPU."""

        def is_quiet() -> bool:
            before = cpu_seconds(*self.pids)
            time.sleep(0.1)
            return cpu_seconds(*self.pids) - before < 0.0005

        wait_until(is_quiet, "the server is idle", interval=0)


@dataclasses.dataclass(frozen=True)
class Jail:
    """A sandbox's processes."""

    vmm: int
    gateway: int

    @classmethod
    def of(cls, sandbox: str) -> Self:
        by_name: dict[str, int] = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"/airlock/{id_of(sandbox)}." in (process / "cgroup").read_text():
                    name = (process / "cmdline").read_text().partition("\0")[0]
                    by_name |= {Path(name).name: int(process.name)} if name else {}
        gateway = by_name.pop("airlock-gateway")
        (vmm,) = by_name.values()
        return cls(vmm, gateway)
