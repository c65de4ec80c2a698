"""Fixtures. After each test the shared cluster is put in order, and checked for what was left behind."""

import contextlib
import signal
import socket
from pathlib import Path

import pytest
from containment.world import HOST_V4, World
from machines import ALL_SUBNETS
from rig import Cluster

LOG_TAIL = 6000
in_use = []  # The clusters whose logs a failure shows.


def pytest_configure():
    for number in (signal.SIGINT, signal.SIGTERM):  # So that fixtures clean up.
        signal.signal(number, signal.default_int_handler)


def pytest_sessionstart():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("these tests need a network namespace with no way out; use scripts/e2e --cluster", 2)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [
            (f"log of {part}", part.log[-LOG_TAIL:]) for each in in_use for part in each.parts
        ]
    if report.when == "teardown":
        in_use.clear()
    return report


@pytest.fixture(scope="session", autouse=True)
def world():
    """Mocks of the internet, to which this namespace forwards the nodes' packets."""
    with World() as made:
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")  # Of this namespace alone.
        made.internet.ip(f"route add {ALL_SUBNETS} via {HOST_V4}")
        yield made


class Shared:
    """The cluster that tests share. One that a test has spoilt is replaced, so that only that test fails."""

    def __init__(self, world):
        self.world = world
        self.cluster = None

    def discard(self):
        cluster, self.cluster = self.cluster, None
        if cluster:
            cluster.close()

    @contextlib.contextmanager
    def lend(self, test):
        is_new = self.cluster is None
        cluster = self.cluster = self.cluster or Cluster(node_flags=self.world.server_flags)
        in_use.append(cluster)
        for part in cluster.parts:
            part.mark_log(test)
        try:
            yield cluster.start() if is_new else cluster
            casualties = cluster.casualties()
            cluster.reset()
            assert casualties + cluster.casualties() == []
        except BaseException:
            self.discard()
            raise


@pytest.fixture(scope="session")
def shared(world):
    made = Shared(world)
    yield made
    made.discard()


@pytest.fixture
def cluster(shared, request):
    """Two replicas and three nodes, with no sandboxes. A test may leave it in any state."""
    with shared.lend(request.node.nodeid) as lent:
        yield lent


@pytest.fixture
def new_cluster():
    """Makes a Cluster of the test's own, which it has yet to start."""
    with contextlib.ExitStack() as held:
        made = []

        def make(**shape):
            made.append(held.enter_context(Cluster(**shape)))
            in_use.append(made[-1])
            return made[-1]

        yield make
        assert [casualty for each in made for casualty in each.casualties()] == []
