"""A server behind a corporate proxy."""

import base64
import dataclasses
import socket

import pytest
from conftest import Servers
from containment.world import Journal, Resolver
from containment.world.service import Service
from egress_client import Client, assert_refused, credential, policy, store_secret
from egress_socks import Socks
from egress_wire import Wire, head, relay
from harness import wait_until

pytest_plugins = ["egress_fixtures"]

PASSWORD = "proxy:pass word"
DIRECT = "direct.example.org"


class Proxy(Service):
    """Tunnels, and forwards requests that have an absolute target. It knows names that the host does not."""

    def __init__(self, world):
        super().__init__(world.internet)
        self.names = world.resolver.names
        self.private_names = {}
        self.requests = Journal()
        self.refuses = False
        self.address = world.new_address("private")
        self.port = self.serve_tcp(self.address, 3128, self._converse)

    def _converse(self, connection, _):
        wire = Wire(connection)
        request = wire.read_head()
        self.requests.add(request)
        expected = "Basic " + base64.b64encode(f"gateway:{PASSWORD}".encode()).decode()
        if self.refuses or request.headers.get("proxy-authorization") != expected:
            wire.answer({"Content-Length": 0}, status="407 Proxy Authentication Required")
            return
        method, target, version = request.line.split()
        authority, slash, path = target.removeprefix("http://").partition("/")
        host, _, port = authority.partition(":")
        address = (self.names | self.private_names).get(host, [host])[0]
        with socket.create_connection((address, int(port or 80))) as onward:
            if method == "CONNECT":
                wire.answer({}, status="200 Connection established")
            else:
                fields = [field for field in request.fields if not field[0].startswith("proxy-")]
                onward.sendall(
                    head(f"{method} {slash}{path} {version}", fields) + wire.read_body(request).body
                )
            relay(connection, onward)


@dataclasses.dataclass
class Rig:
    proxy: Proxy
    client: Client


@pytest.fixture(scope="module")
def rig(world, level):
    proxy, servers = world.keep(Proxy(world)), Servers(level)
    url = f"http://gateway:proxy%3Apass%20word@{proxy.address}:{proxy.port}"
    try:
        server = servers.make(
            "--pool", "0", *world.server_flags, "--upstream-proxy", url, "--no-proxy", DIRECT
        )
        with server.create() as sandbox:
            yield Rig(proxy, Client(sandbox))
        assert "pass%20word" not in server.log.read_text() and PASSWORD not in server.log.read_text()
    finally:
        servers.close()


@pytest.fixture
def proxy(rig):
    rig.proxy.requests.clear()
    rig.proxy.refuses = False
    return rig.proxy


@pytest.fixture
def client(rig):
    with rig.client:
        yield rig.client


def test_requests_go_through_the_proxy_and_its_password_goes_no_further(proxy, client, sites, scheme):
    origin = sites.origin()
    client.allow(origin.name)
    wire = client.open(f"{scheme}://{origin.name}")
    assert wire.request("/path", "POST", body=b"data").status == 200
    request = origin.requests.wait()
    assert (request.target, request.body, request.headers["Proxy-Authorization"]) == ("/path", b"data", None)
    assert len(proxy.requests) == len(origin.connections) == 1


def test_raw_tcp_and_passthrough_are_tunnelled(world, proxy, client, sites):
    origin, echo = sites.origin(), sites.echo(greeting=b"hello")
    client.allow(
        origin.name, {"domain": echo.name, "protocol": "tcp", "ports": [echo.port]}, tls_interception="off"
    )
    assert client.request(f"https://{origin.name}", roots=world.authority.root.file.read_text()).status == 200
    assert client.dial(echo.name, echo.port).read(5) == b"hello"
    assert [request.line.split()[0] for request in proxy.requests] == ["CONNECT"] * 2


def test_under_default_allow_the_proxy_is_still_told_the_name(world, proxy, client, sites):
    origin = sites.origin()
    client.allow(default="allow")
    assert client.request(f"https://{origin.name}", roots=world.authority.root.file.read_text()).status == 200
    assert client.request(f"http://{origin.name}").status == 200
    targets = [request.line.split()[1] for request in proxy.requests]
    assert targets == [f"{origin.name}:443", f"http://{origin.name}:80/"]


def test_a_name_that_only_the_proxy_can_resolve_is_reached(world, proxy, client, sites):
    origin = sites.origin()
    proxy.private_names[origin.name] = world.resolver.names.pop(origin.name)
    client.allow(origin.name)
    assert client.request(f"https://{origin.name}").status == 200


def test_a_secret_is_sent_inside_the_tunnel_only_to_an_origin_that_is_verified(world, proxy, client, sites):
    honest, impostor = sites.origin(), sites.origin(certificate=world.authority.issue(sites.new_name()))
    for name in ("one", "two"):
        store_secret(client.sandbox.server, name, "through-the-tunnel")
    rules = [credential(honest.name, "one"), credential(impostor.name, "two")]
    client.allow(honest.name, impostor.name, network_credential_rules=rules)
    assert [client.request(f"https://{each.name}").status for each in (honest, impostor)] == [200, 502]
    assert honest.requests.wait().headers["Authorization"] == "Bearer through-the-tunnel"
    assert len(impostor.requests) == 0
    assert "through-the-tunnel" not in repr(proxy.requests)


def test_what_is_refused_or_blocked_is_not_asked_of_the_proxy(world, proxy, client, sites, scheme):
    denied, private = sites.origin(), sites.origin(address=world.new_address("private"))
    client.allow(private.name)
    assert_refused(client.request(f"{scheme}://{denied.name}"), denied.name)
    assert_refused(client.request(f"{scheme}://{private.name}"), private.name, "platform")
    assert len(proxy.requests) == 0


def test_a_site_whose_ipv6_address_is_denied_is_asked_for_by_its_other(world, proxy, client, sites, scheme):
    origin = sites.origin()
    sites.keep(world.origin(origin.name, address=world.new_address("v6")))
    document = policy(origin.name)
    document["egress"]["deny"] = [{"cidr": "::/0", "protocol": "tcp"}]
    client.set_policy(document)
    assert client.request(f"{scheme}://{origin.name}").status == 200
    assert [request.line.split()[1].split(":")[0] for request in proxy.requests] == [origin.address]


def test_udp_by_default_does_not_go_round_the_proxy(client, sites):
    document = policy()
    document["egress"]["udp_default_action"] = "allow"
    client.set_policy(document)
    client.log()
    client.sandbox.check(["bash", "-c", f"echo out >/dev/udp/{sites.new_address()}/443"])
    [line] = wait_until(client.log, "the datagram is judged")
    assert (line["kind"], line["outcome"]) == ("udp", "refused")
    assert "upstream proxy" in line["rule"]


def test_the_guest_cannot_use_the_proxy_itself(proxy, client):
    client.allow(default="allow")
    wire = client.connect(proxy.address, proxy.port, f"{proxy.address}:{proxy.port}")
    wire.ask()
    assert wire.rest()[:12] in (b"", b"HTTP/1.1 403")
    assert len(proxy.requests) == 0


def test_a_host_in_no_proxy_is_dialled_directly(proxy, client, sites):
    client.allow(sites.origin(DIRECT).name)
    assert client.request(f"https://{DIRECT}").status == 200
    assert len(proxy.requests) == 0


def test_a_proxy_that_refuses_gives_502_and_is_not_gone_round(proxy, client, sites):
    origin = sites.origin()
    client.allow(origin.name)
    proxy.refuses = True
    assert client.request(f"https://{origin.name}").status == 502
    assert len(origin.connections) == 0
    assert any("407" in line["detail"] for line in client.log() if line["outcome"] == "failed")


def test_a_tenants_own_proxy_and_resolver_are_reached_only_through_it(world, proxy, client, sites):
    origin, socks = sites.origin(), sites.keep(Socks(world, sites.new_address()))
    resolver = sites.keep(Resolver(world.internet, sites.new_address()))
    resolver.names[origin.name] = [origin.address]
    document = policy(origin.name)
    document["egress"] |= {"socks5_proxy": socks.options(), "resolvers": [resolver.address]}
    client.set_policy(document)
    assert client.lookup(origin.name, over="tcp", server=resolver.address).addresses == [origin.address]
    assert client.request(f"http://{origin.name}").status == 200
    assert list(socks.destinations) == [(origin.address, 80)]
    targets = [request.line.split()[1] for request in proxy.requests]
    assert targets == [f"{resolver.address}:53", f"{socks.address}:{socks.port}"]

    proxy.refuses = True
    assert client.request(f"http://{origin.name}").status == 502
    assert len(socks.connections) == len(origin.connections) == 1
