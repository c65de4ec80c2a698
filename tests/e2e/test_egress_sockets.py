"""Raw TCP, UDP, IPv6 origins, and how many connections a sandbox may have."""

import concurrent.futures
import contextlib
import random
import resource
import socket

import pytest
from egress_client import Client, policy
from egress_wire import BROKEN
from harness import wait_until

pytest_plugins = ["egress_fixtures"]

MOST_CONNECTIONS = 512
MOST_FLOWS = 128


def raw(name, *ports):
    return {"domain": name, "protocol": "tcp", "ports": list(ports)}


def says_nothing(connect, data=b"\0 no protocol\n"):
    """Whether a connection ends with no byte in reply. The reset may overtake the end of `connect`."""
    with contextlib.suppress(*BROKEN):
        wire = connect()
        wire.send(data)
        return wire.read_some() == b""
    return True


def test_raw_tcp_by_name_reaches_a_server_that_speaks_first(client, sites):
    echo = sites.echo(port=22, greeting=b"SSH-2.0-Mock\r\n")
    client.allow(raw(echo.name, 22))
    wire = client.dial(echo.name, 22)
    assert wire.read(14) == b"SSH-2.0-Mock\r\n"
    wire.send(b"GET / HTTP/1.1\r\nHost: other.example.com\r\n\r\n")
    assert wire.read(43).endswith(b"other.example.com\r\n\r\n")
    assert ("tcp", echo.name, 22) in [(line["kind"], line["host"], line["port"]) for line in client.log()]


def test_raw_tcp_needs_a_rule_that_says_so_for_that_name_and_port(world, client, sites):
    echo, other = sites.echo(port=5432), sites.echo(port=5432)
    beside = sites.keep(world.tcp(address=echo.address, port=5433))
    client.allow(echo.name)
    assert says_nothing(lambda: client.dial(echo.name, 5432))

    client.allow(raw(echo.name, 5432))
    assert says_nothing(lambda: client.dial(echo.name, 5433))
    assert says_nothing(lambda: client.dial(other.name, 5432))
    assert says_nothing(lambda: client.connect(other.address, 5432))
    assert [len(mock.connections) for mock in (echo, beside, other)] == [0, 0, 0]
    assert not says_nothing(lambda: client.dial(echo.name, 5432))


def test_an_addresss_rule_opens_that_range_and_those_ports(world, client, sites):
    echo, other = sites.echo(port=7000), sites.echo(port=7000)
    beside = sites.keep(world.tcp(address=echo.address, port=7001))
    client.allow({"cidr": f"{echo.address}/32", "ports": [7000]})
    reached = [
        not says_nothing(lambda m=mock: client.connect(m.address, m.port)) for mock in (echo, beside, other)
    ]
    assert reached == [len(mock.connections) == 1 for mock in (echo, beside, other)] == [True, False, False]


@pytest.fixture
def ends(client, sites):
    """Of a raw connection: the client's and the origin's."""
    puppet = sites.puppet("tcp")
    client.allow(raw(puppet.name, 80))
    return client.dial(puppet.name, 80), puppet.accept()


@pytest.mark.parametrize("first", [0, 1], ids=["the client", "the origin"])
def test_one_end_may_finish_and_still_hear_the_other(ends, first):
    for speaker, listener in ((ends[first], ends[1 - first]), (ends[1 - first], ends[first])):
        speaker.send(b"all")
        speaker.socket.shutdown(socket.SHUT_WR)
        assert (listener.read(3), listener.read_some()) == (b"all", b"")


@pytest.mark.parametrize("first", [0, 1], ids=["the client", "the origin"])
def test_a_reset_is_not_passed_on_as_a_clean_end(ends, first):
    ends[first].reset()
    with pytest.raises(ConnectionResetError):
        ends[1 - first].read_some()


def test_much_passes_in_both_directions_at_once(ends):
    data = [random.randbytes(24 << 20) for _ in ends]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        heard = [pool.submit(end.read, len(data[0])) for end in reversed(ends)]
        list(pool.map(lambda end, its: end.send(its), ends, data))
        assert all(each.result() == its for each, its in zip(heard, data, strict=True))


def test_an_origin_with_only_ipv6_is_reached_by_its_name(world, client, sites):
    origin = sites.origin(address=world.new_address("v6"))
    echo = sites.keep(world.tcp(address=origin.address, greeting=b"hello"))
    client.allow(origin.name, raw(origin.name, echo.port))
    assert [client.request(f"{scheme}://{origin.name}").status for scheme in ("http", "https")] == [200, 200]
    assert client.dial(origin.name, echo.port).read(5) == b"hello"


def test_an_address_that_refuses_is_passed_over_for_the_next(world, client, sites):
    origin = sites.origin()
    world.resolver.names[origin.name] = [sites.new_address(), origin.address, sites.new_address()]
    client.allow(origin.name)
    assert client.request(f"https://{origin.name}").status == 200


def test_udp_passes_only_under_a_rule_for_its_address(world, client, sites):
    name = sites.new_name()
    allowed = sites.keep(world.udp(address=sites.place(name)))
    other_port = sites.keep(world.udp(address=allowed.address))
    by_name = sites.keep(world.udp(address=sites.place(other_name := sites.new_name())))
    rule = {"ip": allowed.address, "protocol": "udp", "ports": [allowed.port]}
    client.allow(rule, other_name, default="allow")

    # The last one's echo shows that the others have been dealt with.
    sends = [
        f"exec 3<>/dev/udp/{mock.address}/{mock.port}; printf ping >&3"
        for mock in (other_port, by_name, allowed)
    ]
    assert client.sandbox.check(["bash", "-c", "; ".join([*sends, "timeout 60 head -c4 <&3"])]) == "ping"
    assert [len(mock.received) for mock in (other_port, by_name, allowed)] == [0, 0, 1]
    assert [line["outcome"] for line in client.log() if line["kind"] == "udp"] == [
        "refused",
        "refused",
        "allowed",
    ]


def test_past_the_limit_on_udp_flows_the_quietest_makes_way(world, client, sites):
    echo = sites.keep(world.udp(address=sites.new_address()))
    client.allow({"ip": echo.address})

    def flows_opened(ports):
        script = f"""
import socket
for port in {ports}:
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.settimeout(60)
        sender.bind(("", port))
        sender.sendto(b"ping", {(echo.address, echo.port)})
        sender.recv(4)
"""
        client.sandbox.check(["python3", "-c", script])
        return sum(line["count"] for line in client.log() if line["kind"] == "udp")

    first, *others, extra = range(2000, 2001 + MOST_FLOWS)
    assert flows_opened([first, *others, first]) == MOST_FLOWS
    assert flows_opened([extra, first]) == 1
    assert flows_opened([others[0]]) == 1


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_connections_may_reach_the_limit_and_not_pass_it(many_descriptors, egress_server, sites):
    echo = sites.echo()
    with (
        egress_server.create(network_policy=policy({"ip": echo.address})) as sandbox,
        Client(sandbox) as client,
    ):

        def connect():
            return client.connect(echo.address, echo.port)

        held = [connect() for _ in range(MOST_CONNECTIONS)]
        assert not any(says_nothing(lambda wire=wire: wire) for wire in held)
        assert says_nothing(connect)
        assert len(echo.connections) == MOST_CONNECTIONS
        assert "gateway: too many connections" in {line["rule"] for line in client.log()}

        held[0].close()
        wait_until(lambda: not says_nothing(connect), "there is room for another")
