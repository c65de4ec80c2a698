"""A client that does as its seed tells it, one step at a time, and checks each answer."""

import dataclasses
import time
from collections.abc import Callable

from . import lifecycle, records, uses
from .client import Interrupted, require
from .ledger import DEADLINE, Violation
from .owner import Owner
from .sandbox import WITH_MEMORY, Sandbox

MOST_SANDBOXES = 4


@dataclasses.dataclass(frozen=True)
class Step:
    action: Callable[[Owner, Sandbox], None]
    weight: float
    states: tuple[str, ...] = WITH_MEMORY
    needs: Callable[[Sandbox], object] = lambda _: True
    wakes: bool = False
    discards: bool = False  # It may lose writes, which are therefore read back first.
    adds: bool = False  # It makes sandboxes.


def check(_: Owner, sandbox: Sandbox) -> None:
    sandbox.check()


def has_checkpoints(sandbox: Sandbox) -> bool:
    return bool(sandbox.checkpoints)


CHECK = Step(check, 2, wakes=True)
START = Step(lifecycle.start_from_disk, 0)
ROLLBACK = Step(lifecycle.rollback, 8, needs=has_checkpoints, discards=True)
PAUSE = Step(lifecycle.pause, 4, ("running",))
SUSPEND = Step(lifecycle.suspend, 8, ("running", "paused"))
# A boot takes an emulator as long as twenty creates, so a stop is rare but for at the end of a life.
STOP = Step(lifecycle.stop, 0.2, discards=True)
STEPS = [
    CHECK,
    ROLLBACK,
    PAUSE,
    SUSPEND,
    STOP,
    Step(lifecycle.wake, 20, ("paused", "suspended")),
    Step(lifecycle.checkpoint, 6),
    Step(lifecycle.verify_checkpoint, 3, needs=has_checkpoints),
    Step(lifecycle.create_from_checkpoint, 8, needs=has_checkpoints, adds=True),
    Step(lifecycle.fork, 6, adds=True),
    Step(lifecycle.fall_asleep, 1, ("running",)),
    Step(lifecycle.set_metadata, 3),
    Step(lifecycle.switch_network, 3),
    Step(uses.upload, 20, wakes=True),
    Step(uses.write_batch, 4, wakes=True),
    Step(uses.change_file, 8, needs=lambda sandbox: sandbox.contents.present, wakes=True),
    Step(uses.sync, 4, wakes=True),
    Step(uses.stream_output, 4, wakes=True),
    Step(uses.leave_a_process, 3, wakes=True),
    Step(uses.kill_a_process, 3, needs=lambda sandbox: sandbox.contents.processes, wakes=True),
    Step(uses.watch, 2, wakes=True),
    Step(uses.type_in_a_terminal, 2, wakes=True),
    Step(uses.reach_out, 2, wakes=True),
    Step(uses.serve_a_port, 0.7, wakes=True),
    Step(uses.use_e2b, 3, wakes=True),
    Step(records.read_everything, 2),
    Step(records.rotate_secret, 1),
    Step(records.lend_a_key, 0.5),
]


class Actor:
    def __init__(self, owner: Owner, steps_in_a_life: float, builds: bool) -> None:
        self._owner, self._steps_in_a_life, self._builds = owner, steps_in_a_life, builds
        self._random, self._ledger = owner.random, owner.ledger

    def play_round(self) -> None:
        """Until it is told to stop; then it checks and deletes all that it has."""
        owner = self._owner
        records.rotate_secret(owner)
        if self._builds:
            self._build()
        while not self._ledger.stop.is_set():
            if not owner.sandboxes:
                self._ledger.say(f"{owner.name} create")
                lifecycle.create(owner)
            elif self._random.random() < 1 / self._steps_in_a_life:
                self._retire(self._random.choice(owner.sandboxes))
            else:
                self._advance(self._random.choice(owner.sandboxes))
        while owner.sandboxes and not self._ledger.violations:
            self._retire(owner.sandboxes[0])

    def _build(self) -> None:
        start = time.monotonic()
        try:
            records.build_a_template(self._owner)
            self._ledger.count("step build_a_template")
        except Interrupted as interruption:
            # No client knows the ids of a build's VMs.
            if "vmm" not in self._ledger.faults_since(start, self._ledger.sandboxes.copy()):
                self._owner.excuse(str(interruption), start)

    def _advance(self, sandbox: Sandbox) -> None:
        if sandbox.state not in WITH_MEMORY:
            self._retire(sandbox) if self._random.random() < 0.5 else self._bring_up_to_date(sandbox)
            return
        has_room = len(self._owner.sandboxes) < MOST_SANDBOXES
        steps = [
            s for s in STEPS if sandbox.state in s.states and s.needs(sandbox) and (has_room or not s.adds)
        ]
        step = self._random.choices(steps, [step.weight for step in steps])[0]
        if step.discards and not sandbox.is_checked and not self._take(CHECK, sandbox):
            return
        self._take(step, sandbox)

    def _bring_up_to_date(self, sandbox: Sandbox) -> None:
        """Checks it, whatever that takes. One that has lost its VM is booted if it had promised anything."""
        end = time.monotonic() + DEADLINE
        while not sandbox.is_checked and (sandbox.state in WITH_MEMORY or sandbox.contents.files):
            require(time.monotonic() < end, f"{sandbox.id} stays unusable")
            self._take(CHECK if sandbox.state in WITH_MEMORY else START, sandbox)

    def _retire(self, sandbox: Sandbox) -> None:
        self._bring_up_to_date(sandbox)
        last = self._random.choices([None, PAUSE, SUSPEND, STOP], [7, 1, 1, 1])[0]
        if last and sandbox.state in last.states:
            self._take(last, sandbox)
        self._take(Step(lifecycle.delete, 0), sandbox)

    def _take(self, step: Step, sandbox: Sandbox) -> bool:
        """Whether it went through."""
        try:
            return self._attempt(step, sandbox)
        except Violation as violation:
            raise Violation(f"{step.action.__name__} of {sandbox.id}: {violation}") from violation

    def _attempt(self, step: Step, sandbox: Sandbox) -> bool:
        name, start = step.action.__name__, time.monotonic()
        self._ledger.say(f"{self._owner.name} {name} {sandbox.id}, which is {sandbox.state}")
        try:
            step.action(self._owner, sandbox)
        except Interrupted as interruption:
            # A server that was stopped has suspended it, which this client cannot know yet.
            self._owner.excuse(str(interruption), min(start, sandbox.seen_at), sandbox)
            time.sleep(0.3)
            sandbox.look(*(["running"] if step.wakes else []))
            return False
        self._ledger.count(f"step {name}")
        if step.wakes:
            is_checked = sandbox.is_checked and (step is CHECK or sandbox.state == "running")
            sandbox.become("running", start)
            sandbox.is_checked = is_checked
        if sandbox in self._owner.sandboxes:
            sandbox.look()
        return True
