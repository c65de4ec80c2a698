"""Machines on a switch. Each has its own network and processes, so it can be cut off or lose power whole."""

import contextlib
import ctypes
import itertools
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from containment.world import Namespace

ALL_SUBNETS = "10.88.0.0/16"
CGROUP_V2 = next(
    mount
    for mount in map(Path, ("/sys/fs/cgroup", "/sys/fs/cgroup/unified"))
    if (mount / "cgroup.procs").exists()
)

_CLONE_NEWPID = 0x20000000
_NOBODYS_MAC = "02:00:00:00:de:ad"
_OWN_MOUNTS = 'mount -t tmpfs shm /dev/shm && exec "$@"'
_libc = ctypes.CDLL(None, use_errno=True)
_switches = itertools.count(1)


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"change the PID namespace: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def _children_in(init: int | None) -> Iterator[None]:
    """This thread's children go to that process's PID namespace, or to a new one."""
    with open("/proc/self/ns/pid") as home:
        if init is None:
            _check(_libc.unshare(_CLONE_NEWPID))
        else:
            with open(f"/proc/{init}/ns/pid") as theirs:
                _check(_libc.setns(theirs.fileno(), _CLONE_NEWPID))
        try:
            yield
        finally:
            _check(_libc.setns(home.fileno(), _CLONE_NEWPID))


def is_frozen(pid: int) -> bool:
    path = Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::/")[2].strip()
    return bool(path) and "frozen 1" in (CGROUP_V2 / path / "cgroup.events").read_text()


class Switch:
    """A bridge in this thread's network namespace, which is thereby on it too."""

    def __init__(self) -> None:
        number = next(_switches)
        self.name = f"switch{number}"
        self.prefix = f"10.88.{number}"
        self.address = f"{self.prefix}.1"
        self.home = Namespace()
        # Left to itself, a bridge's MAC address changes as its ports come and go.
        self.home.ip(
            f"link add {self.name} address 02:00:00:88:00:{number:02x} type bridge",
            f"address add {self.address}/24 dev {self.name}",
            f"link set {self.name} up",
        )

    def close(self) -> None:
        self.home.ip(f"link delete {self.name}")
        self.home.close()


class Machine:
    def __init__(self, switch: Switch, number: int) -> None:
        self.switch = switch
        self.address = f"{switch.prefix}.{number}"
        self.network = Namespace.new()
        self._port = f"{switch.name}p{number}"
        self._init: subprocess.Popen[bytes] | None = None
        self._children: list[subprocess.Popen[bytes]] = []
        self._unheard: set[str] = set()
        switch.home.ip(
            f"link add {self._port} type veth peer name eth0 netns {self.network.path}",
            f"link set {self._port} up",
        )
        self.network.ip(
            "link set lo up",
            f"address add {self.address}/24 dev eth0",
            "link set eth0 up",
            f"route add default via {switch.address}",
        )

    def spawn(self, command: Sequence[object], **options: Any) -> "subprocess.Popen[bytes]":
        """Turns the machine on if need be. The options are subprocess.Popen's."""
        if self._init is None:
            self.switch.home.ip(f"link set {self._port} master {self.switch.name}")
            # It reaps orphans, and ends with its input: so no machine outlives the tests, however they end.
            self._init = self._spawn(None, ["env", "--ignore-signal=CHLD", "cat"], stdin=subprocess.PIPE)
        self._children.append(self._spawn(self._init.pid, command, stdin=subprocess.DEVNULL, **options))
        return self._children[-1]

    def _spawn(
        self, init: int | None, command: Sequence[object], **options: Any
    ) -> "subprocess.Popen[bytes]":
        words = ["unshare", "--ipc", "--mount-proc", "sh", "-c", _OWN_MOUNTS, "-", *map(str, command)]
        with self.network.entered(), _children_in(init):
            return subprocess.Popen(words, start_new_session=True, **options)

    def power_off(self) -> None:
        """Its peers are told nothing. What it had written stays, synced or not."""
        self.switch.home.ip(f"link set {self._port} nomaster")
        self.kill_all()

    def kill_all(self) -> None:
        if self._init is None:
            return
        self._init.kill()
        for process in self._children:
            process.kill()
            process.wait(120)
        self._init.communicate(timeout=120)
        self._init, self._children = None, []

    def lose_packets_to(self, other: "Machine") -> None:
        """They go to a MAC address that nobody has, so neither side gets an error."""
        self.network.ip(f"neighbour replace {other.address} lladdr {_NOBODYS_MAC} dev eth0 nud permanent")
        self._unheard.add(other.address)

    def deliver_packets_to(self, other: "Machine") -> None:
        if other.address in self._unheard:
            self._unheard.remove(other.address)
            self.network.ip(f"neighbour delete {other.address} dev eth0")

    def close(self) -> None:
        self.power_off()
        self.switch.home.ip(f"link delete {self._port}")
        self.network.close()
