"""The gateway's resolver, and what it lets the upstream one see."""

import contextlib
import socket
import time

import pytest
from egress_client import RESOLVER, Answer, Client, dns_query, policy

pytest_plugins = ["egress_fixtures"]

NO_SUCH_NAME = 3
WILDCARD_BURST, WILDCARD_RATE = 50, 5


@pytest.fixture(params=["udp", "tcp"])
def over(request):
    return request.param


@pytest.fixture
def upstream(world, client):
    """The questions that leave the host."""
    world.resolver.lookups.clear()
    return world.resolver.lookups


def test_an_allowed_name_has_its_real_addresses_and_an_unknown_one_has_none(world, client, sites, over):
    known, unknown = sites.new_name(), sites.new_name()
    sites.place(known)
    world.resolver.names[known].append(sites.new_address())
    client.allow(known, unknown)
    assert sorted(client.lookup(known.upper(), over=over).addresses) == sorted(world.resolver.names[known])
    assert client.lookup(unknown, over=over) == Answer(NO_SUCH_NAME, [])


def test_an_answer_too_long_for_a_datagram_is_fetched_by_tcp(world, client, sites, upstream):
    name = sites.new_name()
    sites.place(name)
    world.resolver.names[name] = [f"203.0.113.{number}" for number in range(100, 200)]
    client.allow(name)
    found = client.lookup(name, over="tcp").addresses
    assert found and set(found) <= set(world.resolver.names[name])
    assert "tcp" in {lookup.transport for lookup in upstream}


def test_under_an_allowlist_no_other_name_goes_upstream(world, client, sites, upstream):
    allowed, denied = sites.origin().name, sites.origin().name
    client.allow(allowed)
    ways = [
        ("udp", RESOLVER),
        ("tcp", RESOLVER),
        ("tcp", world.resolver.address),
        ("tcp", sites.new_address()),
    ]
    for over, server in ways:
        for name in (denied, f"data.{allowed}", f"{allowed}.example.net"):
            assert client.lookup(name, "A", over, server).is_placeholder
            for kind in ("AAAA", "TXT", "MX", "NS", "SRV", "HTTPS", "ANY"):
                assert client.lookup(name, kind, over, server).addresses == []
        assert client.lookup(allowed, "A", over, server).addresses == world.resolver.names[allowed]
    assert client.request(f"https://{denied}").status == 403
    assert {lookup.name for lookup in upstream} == {allowed}


def test_a_rule_for_the_resolvers_address_still_sends_it_no_other_name(world, client, sites, upstream):
    client.allow({"ip": world.resolver.address})
    assert client.lookup(sites.origin().name, over="tcp", server=world.resolver.address).is_placeholder
    assert list(upstream) == []


def test_other_records_of_an_allowed_name_are_asked_for_unless_they_would_mislead(
    world, client, sites, upstream
):
    name = sites.origin(address=world.new_address("v6")).name
    client.allow(name)
    for kind in ("AAAA", "HTTPS", "ANY"):
        assert client.lookup(name, kind) == Answer(0, [])
    assert list(upstream) == []
    for kind in ("TXT", "MX", "SRV"):
        assert client.lookup(name, kind) == Answer(0, [])
    assert [lookup.type for lookup in upstream] == ["16", "15", "33"]


def test_with_no_policy_lookups_fail_and_are_logged_and_connections_are_refused(client, sites, upstream):
    origin = sites.origin()
    with pytest.raises(ConnectionRefusedError):
        client.lookup(origin.name, over="tcp")
    with pytest.raises(ConnectionRefusedError):
        client.connect(origin.address, 443)
    answer = client.lookup(origin.name)
    assert answer.code != 0 and answer.addresses == []
    assert [(line["kind"], line["host"], line["rule"]) for line in client.log()] == [
        ("dns", origin.name, "no policy")
    ]
    assert (len(upstream), len(origin.connections)) == (0, 0)


def test_queries_may_share_a_connection_and_a_packet(client, sites):
    origins = [sites.origin() for _ in range(3)]
    client.allow(*(origin.name for origin in origins))
    queries = [dns_query(origin.name, number=number) for number, origin in enumerate(origins)]
    wire = client.connect(RESOLVER, 53)
    wire.send(b"".join(len(query).to_bytes(2) + query for query in queries))
    replies = sorted(wire.read(int.from_bytes(wire.read(2))) for _ in queries)
    for origin, query, reply in zip(origins, queries, replies, strict=True):
        assert Answer.parse(query, reply).addresses == [origin.address]


def test_bytes_that_are_no_query_go_nowhere_and_harm_nothing(client, sites, upstream):
    origin = sites.origin()
    client.allow(origin.name)
    query, gateway = dns_query(origin.name), client.sandbox.gateway_pid()
    for bad in (b"\0", query[:-3], query[:12] + b"\xc0\x0c\0\1\0\1", b"\xff" * 600):
        wire = client.connect(RESOLVER, 53)
        wire.send(len(bad).to_bytes(2) + bad)
        with contextlib.suppress(OSError):  # It may have been reset already.
            wire.socket.shutdown(socket.SHUT_WR)
        wire.rest()
    assert list(upstream) == []
    assert (client.lookup(origin.name).addresses, client.sandbox.gateway_pid()) == ([origin.address], gateway)


def test_lookups_under_a_wildcard_are_limited_and_others_go_on(egress_server, sites, upstream):
    parent, exact = sites.new_name(), sites.origin()
    address = sites.place(f"*.{parent}")
    document = policy({"wildcard_domain": f"*.{parent}"}, exact.name)
    with egress_server.create(network_policy=document) as sandbox, Client(sandbox) as client:
        began, answered = time.monotonic(), 0
        while client.lookup(f"name{answered}.{parent}").addresses == [address]:
            answered += 1
            assert answered <= WILDCARD_BURST + WILDCARD_RATE * (time.monotonic() - began) + 1
        assert answered >= WILDCARD_BURST
        assert len({lookup.name for lookup in upstream}) == answered
        assert client.lookup(exact.name).addresses == [exact.address]
        refused = [line for line in client.log() if line["outcome"] == "refused"]
        assert [line["rule"].partition(":")[0] for line in refused] == ["gateway"]
