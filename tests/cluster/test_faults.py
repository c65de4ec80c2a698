"""Each part is killed and each link cut in the middle of creates, suspends and wakes.

AIRLOCK_SEED varies the clients' choices, the victims and the moment of each strike. It cannot fix the timing.
"""

import collections
import contextlib
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from faults import MISHAPS, Scene
from harness import Sandbox, rounds, wait_until
from history import Fault, History, check
from test_suspend import succeed
from watcher import START_PULSE, Watcher, is_beating
from workload import Actor

SEED = os.environ.get("AIRLOCK_SEED", "1")
INTERRUPTED = ("suspend", "wake", "create")


class Trial:
    """For each of the owners, a tenant that has a client for each kind of operation."""

    def __init__(self, cluster, owners, seed):
        self.cluster, self.history, self.random = cluster, History(), random.Random(seed)
        self.tenants = [cluster.new_tenant(owner) for owner in owners]
        self.actors = {
            Actor(cluster, tenant, f"{kind}{number}", seed, self.history.steps): kind
            for number, tenant in enumerate(self.tenants)
            for kind in INTERRUPTED
        }

    @contextlib.contextmanager
    def meanwhile(self, job):
        with ThreadPoolExecutor(len(self.actors)) as threads:
            jobs = [threads.submit(job, actor, kind) for actor, kind in self.actors.items()]
            yield
        for each in jobs:
            each.result()

    def each(self, job):
        with self.meanwhile(job):
            pass

    def choose_victims(self):
        number = self.random.randrange(len(self.tenants))
        tenant, suspender = self.tenants[number], list(self.actors)[number * len(INTERRUPTED)]
        host = self.cluster.vm_of(Sandbox(tenant, suspender.path.rpartition("/")[2])).node
        return Scene(self.cluster, self.cluster.owner_of(tenant), host)

    def suffer(self, name):
        self.each(Actor.get_ready_to)
        mishap, scene = MISHAPS[name], self.choose_victims()
        last = next(step for step in reversed(self.history.steps) if step.kind == "suspend")
        begun, suspended, stop = threading.Barrier(len(self.actors) + 1), threading.Event(), threading.Event()

        def act(actor, kind):
            begun.wait()
            getattr(actor, kind)()
            if kind == "suspend":
                suspended.set()
            actor.look()
            actor.wander(stop)

        with self.meanwhile(act):
            begun.wait()
            suspended.wait(self.random.uniform(0, last.end - last.start))
            start = time.monotonic()
            try:
                mishap.strike(scene)
                mishap.lasts(scene)
            finally:
                stop.set()
                self.cluster.start()
        self.history.faults.append(Fault(name, start, time.monotonic(), mishap.loses_vms, mishap.moves_vms))
        self.each(lambda actor, _: actor.verify())

    def run(self, names):
        try:
            with Watcher(self.cluster) as watcher:
                for name in names:
                    self.suffer(name)
        finally:
            print(*self.history.faults, *self.history.steps, sep="\n")  # Shown if the test fails.
        records = [record for tenant in self.tenants for record in tenant.sandboxes().values()]
        self.history.listed = [record["name"] for record in records]
        self.history.runs = watcher.runs
        print(collections.Counter((step.kind, step.outcome) for step in self.history.steps))
        assert check(self.history) == []
        assert any(step.kind == "read" and step.value for step in self.history.steps)
        assert watcher.runs

        living = sorted(record["id"] for record in records)
        wait_until(lambda: sorted(vm.sandbox_id for vm in self.cluster.vms()) == living, "each has one VM")

    def delete_all(self):
        self.each(lambda actor, _: actor.delete())
        for tenant in self.tenants:
            for snapshot in tenant.api.get("/v1/snapshots", params={"limit": 1000}).json()["data"]:
                assert tenant.api.delete(f"/v1/snapshots/{snapshot['id']}").status_code in (200, 404)
            usage = f"/v1/tenants/{tenant.tenant}"
            held = tenant.api.get(usage).json()["usage"]
            assert [held[quota] for quota in ("sandboxes", "vcpu", "memory_mib", "disk_mib")] == [0] * 4


def survive(cluster, owners, names):
    """The fixture then checks that the nodes hold nothing."""
    before = cluster.bucket.names("manifests/")
    trial = Trial(cluster, owners, f"{SEED} {names}")
    trial.run(names)
    trial.delete_all()
    with contextlib.suppress(AssertionError):
        wait_until(lambda: cluster.bucket.names("manifests/") <= before, "its snapshots go", 90)
    assert cluster.bucket.names("manifests/") - before == set()


@pytest.mark.parametrize("mishap", MISHAPS)
def test_nothing_is_lost_doubled_or_leaked(cluster, mishap):
    survive(cluster, cluster.replicas, [mishap] * rounds(1))


@pytest.mark.short
def test_nor_by_one_fault_after_another(cluster):
    survive(cluster, cluster.replicas[:1], ["replica-killed", "cut-node-from-replicas-for-long"])


def test_the_watcher_sees_a_guest_run_and_not_one_that_is_paused(cluster):
    sandbox = cluster.operator.create()
    sandbox.check(START_PULSE)
    vm = cluster.vm_of(sandbox)
    start = time.monotonic()
    with Watcher(cluster) as watcher:
        wait_until(lambda: watcher.runs and watcher.runs[0].last > watcher.runs[0].first + 1, "it is seen")
        succeed(sandbox, "pause")
        paused = time.monotonic()
        assert not is_beating(vm)
    (run,) = watcher.runs
    assert run.sandbox == sandbox.id and start < run.first < run.last < paused
