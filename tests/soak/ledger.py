"""What all the threads of a run tell each other: the faults, the counts, and what went wrong."""

import collections
import dataclasses
import datetime
import math
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from .contents import Write

DEADLINE = 300  # For anything at all. Guests may be emulated, and the server slowed by a sanitizer.
SLACK = 2  # A request that begins just after a fault may still meet it.


class Violation(Exception):
    """Airlock has broken a promise."""


@dataclasses.dataclass
class Fault:
    kind: str  # "server", "disk", "vmm" or "gateway".
    sandbox: str | None = None  # None if it concerns all.
    end: float = math.inf


class Ledger:
    def __init__(self, diary: Path) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.writes: list[Write] = []
        self.sandboxes: set[str] = set()  # Each id that a client or a jail has had.
        self.violations: list[str] = []
        self.stop = threading.Event()  # Ends a round.
        self._faults: list[Fault] = []
        self._diary = diary.open("a", buffering=1)
        self._lock = threading.Lock()

    def say(self, text: str) -> None:
        with self._lock:
            print(datetime.datetime.now(datetime.UTC).time(), text, file=self._diary)

    def count(self, what: str, number: int = 1) -> None:
        with self._lock:
            self.counts[what] += number

    def violate(self, text: str) -> None:
        self.say(f"VIOLATION {text}")
        self.violations.append(text)
        self.stop.set()

    def begin_fault(self, kind: str, sandbox: str | None = None) -> Fault:
        """Must come before its first effect."""
        self._faults.append(fault := Fault(kind, sandbox))
        return fault

    @staticmethod
    def end_fault(fault: Fault) -> None:
        fault.end = time.monotonic()

    def faults_since(self, start: float, sandboxes: Iterable[str] = ()) -> set[str]:
        """The kinds of those that could have touched the server, or one of these sandboxes."""
        touched = {None, *sandboxes}
        return {f.kind for f in list(self._faults) if f.sandbox in touched and f.end + SLACK >= start}
