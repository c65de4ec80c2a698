"""A guest that burns CPU, memory, disk, output or connections does not break its neighbour or the server.

In each test root uses up one of those, and goes on trying until its sandbox is deleted.
"""

import contextlib
import os
import random
import re
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from api_client import new_tenant
from conftest import Servers
from egress_client import Client, policy
from egress_sites import Sites
from envd_client import resident
from harness import Outcome, wait_until
from port_client import by_name, dial, head, open_port, read_until, start_services, stranger
from port_services import HTTP, MUTE_ON_LOOPBACK
from test_jail import cgroup_file
from test_processes import read
from test_streams import MIB, create, first, follow
from test_suspend import succeed

pytest_plugins = ["egress_fixtures"]

SIZE = {"vcpu": 1, "memory_mib": 512, "disk_mib": 64}
MOST_VISITORS = 512
READERS = 16

# What the server may hold for a greedy sandbox, beyond what it held without one.
MOST_MEMORY = 64 * MIB
MOST_DESCRIPTORS = 32
DESCRIPTORS_PER_CLIENT = 2


def descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


class Neighbour:
    """Another tenant's sandbox, which has a public port and may reach one site."""

    def __init__(self, server, site):
        self.server, self.site = server, site
        self.sandbox = start_services(
            new_tenant(server, "neighbour").create(network_policy=policy(site.name))
        )
        open_port(self.sandbox, HTTP, visibility="public")
        self.dice = random.Random(1)
        self.work()  # So that what the server allocates on first use is not counted.
        self.memory_before, self.descriptors_before = resident(server), descriptors(server)

    def work(self):
        sandbox, theirs = self.sandbox, self.sandbox.server
        data = self.dice.randbytes(MIB)
        theirs.api.put(f"{sandbox.path}/files?path=in", content=data).raise_for_status()
        sandbox.check("cp in out")
        succeed(sandbox, "suspend")
        succeed(sandbox, "wake")
        assert theirs.api.get(f"{sandbox.path}/files?path=out").content == data
        assert sandbox.check(["curl", "-sS", f"http://{self.site.name}"]) == f"hello from {self.site.name}"
        with stranger(self.server, by_name(sandbox, HTTP)) as visitor:
            assert visitor.get("/visit").json()["target"] == "/visit"
        with theirs.create() as passing:
            assert passing.check("echo new") == "new"

    def outlasts(self, greedy, clients=0):
        """`clients` counts the connections to the server that are held open for the greedy sandbox."""
        self.work()
        assert greedy.get()["state"] == "running"
        assert resident(self.server) <= self.memory_before + MOST_MEMORY
        self.wait_for_descriptors(MOST_DESCRIPTORS + DESCRIPTORS_PER_CLIENT * clients)

        greedy.delete()
        assert (greedy.vmm_pid(), greedy.gateway_pid()) == (None, None)
        assert not list(self.server.data_dir.glob(f"state/lives/{greedy.id}.*"))
        self.wait_for_descriptors(MOST_DESCRIPTORS + clients)

    def wait_for_descriptors(self, extra):
        most = self.descriptors_before + extra
        wait_until(lambda: descriptors(self.server) <= most, f"the server has at most {most} descriptors", 60)


@pytest.fixture(scope="module")
def server(world, level):
    servers = Servers(level)
    try:
        made = servers.make("--pool", "0", *world.server_flags)
        made.create(resources=SIZE).delete()  # The first of its size has to boot.
        yield made
    finally:
        servers.close()


@pytest.fixture(scope="module")
def neighbour(server, world, spare_addresses):
    with Sites(world, spare_addresses) as sites:
        made = Neighbour(server, sites.origin())
        with made.sandbox:
            yield made


@pytest.fixture
def greedy(server, neighbour):
    neighbour.memory_before = resident(server)
    with server.create(resources=SIZE) as made:
        yield made


def as_root(sandbox, script):
    return create(sandbox, command=["sh", "-c", script], user="root")


def start(sandbox, script, until=None):
    """The pid of a script that is left running with no reader, once it has printed `until`."""
    with follow(sandbox.server, as_root(sandbox, script)) as frames:
        pid = first(frames, "process_started")["pid"]
        assert until is None or any(until in Outcome([frame]).stdout for frame in frames)
    return pid


def written_by(sandbox, pid):
    counters = sandbox.server.api.get(
        f"{sandbox.path}/files", params={"path": f"/proc/{pid}/io", "user": "root"}
    )
    return int(re.search(r"wchar: (\d+)", counters.raise_for_status().text)[1])


def test_busy_loops_and_as_many_processes_as_it_can_have(greedy, neighbour):
    forks = "while (1) { sleep if (fork // 1) == 0 }"
    start(greedy, f"for _ in 1 2 3; do nice sh -c 'while :; do :; done' & done; exec perl -e '{forks}'")
    events = "/sys/fs/cgroup/workloads/pids.events"
    wait_until(lambda: read(greedy, events).split() != ["max", "0"], "it can start no more")
    neighbour.outlasts(greedy)


def test_all_of_its_memory_with_the_agents_share(greedy, neighbour):
    script = """
        echo max >/sys/fs/cgroup/workloads/memory.max
        fallocate -l 200M /dev/shm/held
        while :; do dd if=/dev/zero of=/dev/null bs=320M count=1; echo "status $?"; done
    """
    start(greedy, script, until="status 137")
    neighbour.outlasts(greedy)


def test_all_of_its_disk_over_and_over(server, greedy, neighbour):
    start(greedy, "while :; do yes 2>&1 >/data/all; sync; done", until="No space left")
    (disk,) = server.data_dir.glob(f"state/lives/{greedy.id}.*/disk")
    assert disk.stat().st_size == SIZE["disk_mib"] * MIB
    neighbour.outlasts(greedy)


def test_endless_output_with_no_reader_and_on_the_serial_console(greedy, neighbour):
    printer, console = start(greedy, "exec cat /dev/zero"), start(greedy, "exec yes flood >/dev/ttyS0")
    wait_until(
        lambda: written_by(greedy, printer) > 2 * MOST_MEMORY, "it has printed more than could be kept"
    )
    wait_until(lambda: written_by(greedy, console) > 64 << 10, "the console has overflowed")
    neighbour.outlasts(greedy)


def read_slowly(frames):
    for _ in frames:
        time.sleep(0.02)


def test_endless_output_with_slow_readers_and_with_readers_that_have_stopped(server, greedy, neighbour):
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as held:
        held.callback(greedy.delete)
        streams = [
            held.enter_context(follow(server, as_root(greedy, "exec cat /dev/zero"))) for _ in range(READERS)
        ]
        for frames in streams:
            first(frames, "stdout")
        slow = pool.submit(read_slowly, streams[0])
        neighbour.outlasts(greedy, clients=READERS)
        slow.result()


def socket_memory(sandbox):
    """The bytes of TCP's buffers that count against its jail's limits."""
    counted = cgroup_file(sandbox.gateway_pid(), "memory", "memory.kmem.tcp.usage_in_bytes", "memory.stat")
    return int(re.search(r"^(sock )?(\d+)$", counted.read_text(), re.MULTILINE)[2])


def test_all_the_connections_and_lookups_that_its_gateway_allows(world, sites, server, greedy, neighbour):
    domain = sites.new_name()
    address = sites.place(f"*.{domain}")
    mute = sites.enter_context(world.internet.call(socket.create_server, (address, 0), backlog=1024))
    gateway, refusals = Client(greedy), set()
    gateway.allow({"ip": address}, {"wildcard_domain": f"*.{domain}"})
    source = Path(__file__).with_name("greedy.py").read_bytes()
    server.api.put(f"{greedy.path}/files?path=/tmp/greedy.py", content=source).raise_for_status()
    start(greedy, f"exec python3 /tmp/greedy.py {address} {mute.getsockname()[1]} {domain}")

    def has_run_out():
        refusals.update(line["rule"] for line in gateway.log())
        return refusals >= {"gateway: too many connections", "gateway: too many lookups"}

    wait_until(has_run_out, "it is refused both")
    wait_until(lambda: socket_memory(greedy) > MIB, "what it cannot send counts against its jail", 60)
    neighbour.outlasts(greedy)


def test_all_the_visitors_that_its_ports_may_have(server, greedy, neighbour):
    open_port(start_services(greedy), MUTE_ON_LOOPBACK, visibility="public")
    with contextlib.ExitStack() as held:
        visitors, answers = {}, select.poll()
        for _ in range(MOST_VISITORS + 1):
            visitor = held.enter_context(dial(server.url))
            visitor.sendall(head("/", by_name(greedy, MUTE_ON_LOOPBACK)))
            visitors[visitor.fileno()] = visitor
            answers.register(visitor, select.POLLIN)
        ((refused, _),) = wait_until(lambda: answers.poll(0), "one is turned away")
        assert read_until(visitors[refused], b"\r\n").startswith(b"HTTP/1.1 429 ")
        neighbour.outlasts(greedy, clients=len(visitors))
