"""The judges of the soak run, which must object to each thing that it is there to find."""

import os
import random
import signal
import time

import httpx
import pytest
from soak import lifecycle, uses
from soak.client import Client, Interrupted
from soak.contents import DISK, MEMORY, Contents, Write
from soak.ledger import SLACK, Ledger, Violation
from soak.owner import Owner

SYNCED, UNSYNCED, IN_MEMORY = f"{DISK}/soak-1", f"{DISK}/soak-2", f"{MEMORY}/soak-3"
ALL = {SYNCED: "a", UNSYNCED: "b", IN_MEMORY: "c"}


@pytest.fixture
def contents():
    made = Contents(processes={"sleeper"})
    made.note(SYNCED, Write("a"))
    made.note(IN_MEMORY, Write("c"))
    made.sync()
    made.note(UNSYNCED, Write("b"))
    return made


def problems(contents, found, processes=("sleeper",)):
    return list(contents.compare(found, processes))


def test_each_difference_of_a_guest_is_named(contents):
    assert problems(contents, ALL) == []
    assert problems(contents, {SYNCED: "a", UNSYNCED: "b"}) == [f"has lost {IN_MEMORY}"]
    assert problems(contents, ALL | {UNSYNCED: "x"}) == [f"has other bytes in {UNSYNCED}"]
    assert problems(contents, ALL, []) == ["has lost the process sleeper"]
    contents.note(SYNCED, Write(None))
    assert problems(contents, ALL) == [f"has {SYNCED}, which was removed, undone or never written"]


def test_a_crash_excuses_only_what_was_not_synced(contents):
    contents.lose_memory()
    assert problems(contents, {SYNCED: "a"}, []) == problems(contents, {SYNCED: "a", UNSYNCED: "x"}, []) == []
    assert problems(contents, {}) == [f"has lost {SYNCED}"]
    assert len(problems(contents, ALL)) == 1  # No boot brings memory back.


def test_a_fault_excuses_only_its_own_sandbox_and_time(tmp_path):
    ledger = Ledger(tmp_path / "log")
    ledger.end_fault(ledger.begin_fault("vmm", "one"))
    ledger.begin_fault("disk")
    now = time.monotonic()
    assert ledger.faults_since(now - 60, ["one"]) == {"vmm", "disk"}
    assert ledger.faults_since(now - 60, ["other"]) == {"disk"}
    assert ledger.faults_since(now + SLACK + 1, ["one"]) == {"disk"}


@pytest.mark.parametrize(
    ("message", "outcome"),
    [(f"wake sandbox {'a' * 32}: the VMM was killed", Interrupted), ("internal error", Violation)],
)
def test_only_the_500_of_a_failed_operation_can_be_excused(message, outcome, tmp_path):
    client = Client("http://127.0.0.1:1", "key", Ledger(tmp_path / "log"))
    reply = httpx.Response(500, json={"code": 500, "message": message})
    client.http = httpx.Client(base_url=client.http.base_url, transport=httpx.MockTransport(lambda _: reply))
    with pytest.raises(outcome):
        client.attempt("POST", "/sandboxes")


def test_a_write_or_a_vm_that_is_lost_behind_a_clients_back_is_a_violation(server, tmp_path):
    ledger = Ledger(tmp_path / "log")
    client = Client(server.url, server.key, ledger)
    owner = Owner("soaker", "default", client, client, ledger, random.Random(1))
    with server.create() as real:
        known = owner.keep(real.id, Contents(), time.monotonic())
        uses.upload(owner, known)
        lifecycle.suspend(owner, known)
        lifecycle.wake(owner, known)
        known.check()
        real.check(["rm", *known.contents.present])
        with pytest.raises(Violation, match="has lost"):
            known.check()
        os.kill(real.vmm_pid(), signal.SIGKILL)
        real.wait_for_state("failed")
        with pytest.raises(Violation, match="is failed"):
            known.look()
