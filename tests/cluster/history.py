"""What clients were told, what the hosts saw meanwhile, and whether a correct cluster could give both.

Each sandbox has one client, which asks one thing at a time. All times are of one monotonic clock.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal

Kind = Literal["create", "write", "read", "look", "suspend", "wake", "checkpoint", "rollback", "delete"]
# A request that is `refused` had no effect. One that is `unknown` may have had one, or have one later.
Outcome = Literal["ok", "refused", "unknown", "wrong"]


@dataclasses.dataclass(frozen=True)
class Step:
    sandbox: str  # Its name, which is known before its id.
    kind: Kind
    outcome: Outcome = "ok"
    value: Any = None  # The number written, the numbers read, the state seen, or the snapshot's id.
    place: str = ""  # The file of a write or a read.
    start: float = 0
    end: float = 0
    note: str = ""


@dataclasses.dataclass(frozen=True)
class Fault:
    name: str
    start: float
    end: float  # When the cluster was in order again.
    loses_vms: bool = False
    moves_vms: bool = False


@dataclasses.dataclass(frozen=True)
class Run:
    """A guest did something no later than `first`, and no earlier than `last`."""

    sandbox: str
    vm: str
    first: float
    last: float


@dataclasses.dataclass
class History:
    steps: list[Step] = dataclasses.field(default_factory=list)
    faults: list[Fault] = dataclasses.field(default_factory=list)
    runs: list[Run] = dataclasses.field(default_factory=list)
    listed: list[str] = dataclasses.field(default_factory=list)  # The name of each sandbox, at the end.


@dataclasses.dataclass
class _Sandbox:
    """What must be true of one, after the steps so far."""

    faults: Sequence[Fault]
    state: str = "absent"
    seen_at: float = 0  # When the last step that showed this state began.
    may_have_vm: bool = False
    certain: set[tuple[str, int]] = dataclasses.field(default_factory=set)
    doubtful: set[tuple[str, int]] = dataclasses.field(default_factory=set)
    checkpoints: dict[str, set[tuple[str, int]]] = dataclasses.field(default_factory=dict)

    def faults_during(self, start: float, end: float) -> list[Fault]:
        return [fault for fault in self.faults if fault.start <= end and start <= fault.end]

    def take(self, step: Step) -> Iterator[str]:
        if step.outcome == "wrong":
            yield "got a reply that no fault excuses"
        elif step.kind == "write":
            yield from self.write(step)
        elif step.kind == "look":
            yield from self.look(step)
        elif step.kind == "read":
            yield from self.read(step) if step.outcome == "ok" else ()
        elif step.outcome == "ok":
            self.operate(step)
        else:
            yield from self.fail(step)

    def become(self, state: str, step: Step) -> None:
        self.state, self.seen_at, self.may_have_vm = state, step.start, state == "running"

    def write(self, step: Step) -> Iterator[str]:
        if step.outcome == "unknown":
            self.doubtful.add((step.place, step.value))
        elif step.outcome == "ok":
            self.certain.add((step.place, step.value))
            if self.state != "running":
                yield f"took a write while it was {self.state}"

    def read(self, step: Step) -> Iterator[str]:
        found = {(step.place, number) for number in step.value}
        if lost := {write for write in self.certain if write[0] == step.place} - found:
            yield f"lost the writes {sorted(lost)}"
        if invented := found - self.certain - self.doubtful:
            yield f"has the writes {sorted(invented)}, which were refused, undone or never made"
        if len(found) != len(step.value):
            yield "has a write twice"
        in_turn = [number for number in step.value if (step.place, number) not in self.doubtful]
        if in_turn != sorted(in_turn):
            yield "has writes out of order"
        self.certain |= found & self.doubtful

    def look(self, step: Step) -> Iterator[str]:
        faults = self.faults_during(self.seen_at, step.end)
        if step.value in ("failed", "stopped") and self.may_have_vm:
            is_excused = any(fault.loses_vms for fault in faults)
        else:
            is_excused = {step.value, self.state} == {"running", "suspended"} and any(
                fault.moves_vms for fault in faults
            )
        if step.value != self.state and not is_excused:
            yield f"should be {self.state}"
        self.become(step.value, step)

    def operate(self, step: Step) -> None:
        if step.kind == "checkpoint":
            self.checkpoints[step.value] = set(self.certain)
            return
        if step.kind == "rollback":
            self.certain = set(self.checkpoints[step.value])
        self.become({"suspend": "suspended", "delete": "absent"}.get(step.kind, "running"), step)

    def fail(self, step: Step) -> Iterator[str]:
        if not self.faults_during(step.start, step.end):
            yield "failed with nothing wrong"
        if step.kind in ("create", "delete"):
            self.become("failed", step)


def _check_steps(history: History) -> Iterator[str]:
    sandboxes: dict[str, _Sandbox] = collections.defaultdict(lambda: _Sandbox(history.faults))
    for step in history.steps:
        yield from (f"{step.sandbox} {problem}: {step}" for problem in sandboxes[step.sandbox].take(step))
    listed = collections.Counter(history.listed)
    for name in sorted({*sandboxes, *listed}):
        expected = int(sandboxes[name].state != "absent")
        if listed[name] != expected:
            yield f"{name} is listed {listed[name]} times, and not {expected}"


def _check_runs(runs: Sequence[Run]) -> Iterator[str]:
    for one, other in itertools.combinations(runs, 2):
        if one.sandbox == other.sandbox and one.first < other.last and other.first < one.last:
            yield f"{one.sandbox} ran in two places at once: {one} and {other}"


def check(history: History) -> list[str]:
    """All that is wrong with it."""
    return [*_check_steps(history), *_check_runs(history.runs)]
