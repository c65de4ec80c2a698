"""A pytest plugin: one world of mocks, one server in it and one sandbox, for all the tests of egress."""

import pytest
from conftest import Servers
from containment.world import Namespace, World
from egress_client import Client
from egress_sites import Sites


@pytest.fixture(scope="session")
def sealed_world():
    """Its host is a network namespace of its own, so that other tests still find only loopback."""
    with Namespace.new() as host:
        world = host.call(World)
        yield world
        host.call(world.close)


@pytest.fixture(scope="session")
def spare_addresses():
    return []


@pytest.fixture(scope="session")
def shared_client(sealed_world, level):
    servers = Servers(level)
    try:
        with sealed_world.host.entered():
            client = Client(servers.make("--pool", "0", *sealed_world.server_flags).create(auto_lifecycle={}))
        yield client
        sealed_world.host.call(client.sandbox.delete)
    finally:
        servers.close()


@pytest.fixture(scope="module")
def world(sealed_world):
    """The tests of a file that uses it run on its host, and so do the servers that they start."""
    with sealed_world.host.entered():
        yield sealed_world


@pytest.fixture
def sites(world, spare_addresses):
    with Sites(world, spare_addresses) as made:
        yield made


@pytest.fixture
def egress_server(world, shared_client):
    """Shared: a test must leave it running, and with no ceiling."""
    return shared_client.sandbox.server


@pytest.fixture
def client(world, shared_client):
    """In the shared sandbox, which starts each test with no policy and with its log read."""
    shared_client.set_policy(None)
    shared_client.log()
    with shared_client:
        yield shared_client
    print(*shared_client.log()[-20:], sep="\n")  # Shown if the test has failed.


@pytest.fixture(params=["http", "https"])
def scheme(request):
    return request.param
