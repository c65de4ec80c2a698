"""What goes wrong, at seeded times. Faults of the server and of the disk overlap with those of jails."""

import contextlib
import os
import random
import shutil
import signal
import time
from collections.abc import Iterator

from .client import require
from .host import MIB, RESERVE_MIB, Host
from .ledger import Ledger

# Mean seconds between two. A short round has at least a few of each.
JAIL_INTERVAL = 6
HOST_INTERVAL = 45


class Saboteur:
    def __init__(self, host: Host, ledger: Ledger, seed: str) -> None:
        self._host, self._ledger = host, ledger
        self._for_jails, self._for_host = random.Random(f"{seed} jails"), random.Random(f"{seed} host")

    def harass_jails(self, seconds: float) -> None:
        dice = self._for_jails
        while not self._ledger.stop.wait(dice.uniform(0, 2 * min(JAIL_INTERVAL, seconds / 10))):
            self._kill_one(dice.choices(["gateway", "vmm"], [3, 1])[0], dice.random())

    def harass_host(self, seconds: float, spares_server: bool) -> None:
        dice = self._for_host
        faults = [self._kill_server, self._kill_launcher, self._stop_server, self._kill_server_on_full_disk]
        weights = [0] * 4 if spares_server else [8, 2, 3, 1]
        interval = min(HOST_INTERVAL, seconds / 3) * (2 if spares_server else 0.5)
        while not self._ledger.stop.wait(dice.uniform(0.1, 1.9) * interval):
            dice.choices([*faults, self._fill_disk], [*weights, 3])[0]()

    def _note(self, text: str) -> None:
        self._ledger.say(f"FAULT {text}")
        self._ledger.count(f"fault {text.partition(' of sbx_')[0]}")

    def _kill_one(self, kind: str, share: float) -> None:
        jails = self._host.jails()
        self._ledger.sandboxes.update(jail.sandbox for jail in jails)
        targets = [(jail, pid) for jail in jails for pid, its_kind in jail.members() if its_kind == kind]
        if not targets:
            return
        jail, pid = targets[int(share * len(targets))]
        # Held first and then found in the jail again, so that it cannot be a stranger with a reused number.
        with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid)) as process:
            if (pid, kind) in jail.members():
                with self._fault(kind, jail.sandbox):
                    signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                    self._note(f"SIGKILL to a {kind} of {jail.sandbox}")

    @contextlib.contextmanager
    def _fault(self, kind: str, sandbox: str | None = None) -> Iterator[None]:
        fault = self._ledger.begin_fault(kind, sandbox)
        try:
            yield
        finally:
            self._ledger.end_fault(fault)

    def _restart(self, pid: int, how: signal.Signals, whom: str) -> int:
        with self._fault("server"):
            self._host.require_running()
            self._note(f"{how.name} to the {whom}")
            os.kill(pid, how)
            status = self._host.wait_for_end()
            self._host.start()
            self._ledger.say("the server is back")
            return status

    def _kill_server(self) -> None:
        self._restart(self._host.process.pid, signal.SIGKILL, "server")

    def _kill_launcher(self) -> None:
        self._restart(self._host.launcher_pid, signal.SIGKILL, "launcher")

    def _stop_server(self) -> None:
        start, how = time.monotonic(), self._for_host.choice([signal.SIGTERM, signal.SIGUSR2])
        status = self._restart(self._host.process.pid, how, "server")
        faults = self._ledger.faults_since(start, self._ledger.sandboxes.copy())
        require(status == 0 or faults & {"vmm", "disk"}, f"after {how.name} the server's status was {status}")

    @contextlib.contextmanager
    def _full_disk(self) -> Iterator[None]:
        """Eats into the reserve, and every other time, once guests are frozen, takes the rest too."""
        ballast = self._host.state / "ballast"

        def leave_free(size: int) -> None:
            with ballast.open("ab") as file, contextlib.suppress(OSError):  # It takes what there is.
                os.posix_fallocate(file.fileno(), file.tell(), shutil.disk_usage(ballast).free - size)

        def times_frozen() -> int:
            return self._host.log.read_text().count("error   sandboxes are frozen")

        with self._fault("disk"):
            try:
                before = times_frozen()
                self._note("a disk below its reserve")
                leave_free(RESERVE_MIB * MIB // 2)
                time.sleep(2.5)
                if self._for_host.random() < 0.5 and times_frozen() > before:
                    self._note("a disk with no room at all")
                    leave_free(0)
                yield
            finally:
                ballast.unlink()
                self._ledger.say("the disk has room")

    def _fill_disk(self) -> None:
        with self._full_disk():
            time.sleep(self._for_host.uniform(1, 4))

    def _kill_server_on_full_disk(self) -> None:
        with self._full_disk():
            self._kill_server()
