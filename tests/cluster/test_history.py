"""The checker passes what a correct cluster may do, and finds each thing that it may not."""

import dataclasses

import pytest
from history import Fault, History, Run, Step, check

pytestmark = pytest.mark.short

CUT = Fault("cut", 0, 100)
POWER_CUT = Fault("power cut", 0, 100, loses_vms=True)
DRAIN = Fault("drain", 0, 100, moves_vms=True)


def step(kind, value=None, outcome="ok", place="memory"):
    return Step("a", kind, outcome, value, place)


def write(number, outcome="ok"):
    return step("write", number, outcome)


def read(*numbers):
    return step("read", list(numbers))


def problems(*steps, faults=(), listed=("a",), runs=()):
    """Of a sandbox that is created at time 0, and has a step each second."""
    timed = [dataclasses.replace(s, start=n, end=n + 0.5) for n, s in enumerate([step("create"), *steps])]
    return check(History(timed, list(faults), list(runs), list(listed)))


SAVE, RETURN, FAILED = step("checkpoint", "c"), step("rollback", "c"), step("look", "failed")
SUSPEND, WAKE = step("suspend"), step("wake")


@pytest.mark.parametrize(
    ("steps", "faults"),
    [
        ([write(1), SUSPEND, step("look", "suspended"), WAKE, write(2), read(1, 2)], []),
        ([write(1), step("write", 2, place="disk"), read(1)], []),
        ([write(1, "unknown"), write(2), read(2), read(2, 1)], [CUT]),
        ([write(1, "refused"), step("read", outcome="refused"), read()], [CUT]),
        ([step("suspend", outcome="refused"), step("look", "running")], [CUT]),
        ([write(1), SAVE, write(2), FAILED, RETURN, write(3), read(1, 3)], [POWER_CUT]),
        ([SAVE, write(1, "unknown"), read(1), FAILED, RETURN, read()], [POWER_CUT]),
        ([step("look", "suspended"), step("look", "running")], [DRAIN]),
    ],
)
def test_it_passes(steps, faults):
    assert problems(*steps, faults=faults) == []


@pytest.mark.parametrize(
    ("problem", "steps", "faults"),
    [
        ("lost the writes", [write(1), write(2), read(1)], [POWER_CUT]),
        ("lost the writes", [write(1), SUSPEND, WAKE, read()], [POWER_CUT]),
        ("lost the writes", [write(1, "unknown"), read(1), read()], [CUT]),
        ("lost the writes", [write(1), SAVE, FAILED, RETURN, read()], [POWER_CUT]),
        ("refused, undone or never made", [read(1)], []),
        ("refused, undone or never made", [write(1, "refused"), read(1)], [CUT]),
        ("refused, undone or never made", [SAVE, write(1), RETURN, read(1)], []),
        ("twice", [write(1, "unknown"), read(1, 1)], [CUT]),
        ("out of order", [write(1), write(2), read(2, 1)], []),
        ("while it was suspended", [SUSPEND, write(1)], [CUT]),
        ("should be running", [FAILED], [CUT]),
        ("should be running", [step("look", "suspended")], [POWER_CUT]),
        ("should be running", [step("look", "absent")], [POWER_CUT]),
        ("should be running", [step("look", "running"), FAILED], [dataclasses.replace(POWER_CUT, end=0.7)]),
        ("should be suspended", [SUSPEND, FAILED], [POWER_CUT]),
        ("should be suspended", [SUSPEND, step("wake", outcome="refused"), FAILED], [POWER_CUT]),
        ("should be suspended", [SUSPEND, step("look", "running")], [CUT]),
        ("failed with nothing wrong", [step("suspend", outcome="refused")], [Fault("later", 5, 6)]),
        ("no fault excuses", [write(1, "wrong")], [POWER_CUT]),
    ],
)
def test_it_finds(problem, steps, faults):
    assert problem in problems(*steps, faults=faults)[0]


def test_what_was_created_and_not_deleted_is_listed_once():
    assert problems(step("delete"), listed=[]) == []
    assert problems(step("delete")) == ["a is listed 1 times, and not 0"]
    assert problems(listed=[]) == ["a is listed 0 times, and not 1"]
    assert problems(listed=["a", "a"]) == ["a is listed 2 times, and not 1"]
    assert problems(listed=["a", "b"]) == ["b is listed 1 times, and not 0"]


@pytest.mark.parametrize(
    ("second", "is_twice"),
    [
        (Run("a", "node2", 21, 30), False),
        (Run("b", "node2", 10, 20), False),
        (Run("a", "node2", 19, 30), True),
        (Run("a", "node2", 15, 14.9), True),  # Seen once, between two signs of the other.
    ],
)
def test_two_vms_of_a_sandbox_may_only_follow_each_other(second, is_twice):
    assert bool(problems(runs=[Run("a", "node1", 10, 20), second])) == is_twice
