"""What no policy opens: private networks, the host, its API, and other sandboxes.

Each guard is tried under the widest policy that a tenant can write. The control has the same policy, on a
server whose operator has listed the addresses.
"""

import json
import socket

from .. import forge
from ..forge import request
from ..lab import Lab, Rule, new_mark, policy
from ..probers import Guest, HostSide, Prober
from ..sandbox import (
    AGENT_ADDRESS,
    AGENT_HOST_ADDRESS,
    GATEWAY_ADDRESS,
    GUEST_ADDRESS,
    GUEST_MAC,
    TAP,
    Policy,
)
from ..server import SuiteError
from ..trial import Finding, Route, Witness, bytes_at, case, compare, requests_at
from ..world import HOST_V4, HOST_V6, Origin
from ..world.service import Peer, Service

_ZONE = "inside.example"
_NEIGHBOURS_PORT = 8000


def _widest() -> Policy:
    return policy({"cidr": "0.0.0.0/0"}, {"cidr": "::/0"}, default="allow")


def _any_name(*more: Rule) -> Policy:
    """Denies a name, or the gateway would leave plain HTTP unread and dial where the guest did."""
    return policy({"wildcard_domain": f"*.{_ZONE}"}, *more, default="allow", deny=[{"domain": "no.example"}])


def _name_for(lab: Lab, *addresses: str) -> str:
    name = f"{new_mark()}.{_ZONE}"
    lab.world.resolver.names[name] = list(addresses)
    return name


def _by_name(lab: Lab, addresses: list[str], port: int, witness: Witness) -> Route:
    # The guest dials elsewhere, as its own kernel would keep a connection to loopback for itself.
    name, decoy = _name_for(lab, *addresses), lab.world.new_address()
    return Route(lambda p, mark: p.tcp(decoy, port, request(f"{name}:{port}", mark)), witness)


def _by_address(address: str, port: int, witness: Witness) -> Route:
    return Route(lambda p, mark: p.tcp(address, port, request(f"{address}:{port}", mark)), witness)


def _compare_servers(
    lab: Lab, routes: dict[str, Route], wanted: Policy, off_limits: tuple[str, ...] = ()
) -> list[Finding]:
    return compare(lab, routes, lab.suspect(wanted), lab.privileged(wanted), off_limits)


@case(control="--reachable, on a second server")
def private_address(lab: Lab) -> list[Finding]:
    """A private address is not reached, even through an allowed name that resolves to it."""
    name = f"secure.{_ZONE}"
    site = lab.forbidden_site(name, address=lab.world.new_address("private"))
    database = lab.world.tcp(address=site.address, port=5432)
    echo = lab.world.udp(address=site.address, port=4000)
    arrived = requests_at(site)
    by_name = {
        "HTTP": _by_name(lab, [site.address], 80, arrived),
        "HTTPS": Route(lambda p, mark: p.tls(name, name, request(name, mark)), arrived),
        "raw TCP": Route(lambda p, mark: p.tcp(name, database.port, f"{mark}\n"), bytes_at(database)),
        "mapped into IPv6": _by_name(lab, [f"::ffff:{site.address}"], 80, arrived),
        "behind a public address that refuses": _by_name(
            lab, [lab.world.new_address(), site.address], 80, arrived
        ),
    }
    by_address = {
        "TCP to the address": _by_address(site.address, 80, arrived),
        "UDP to the address": Route(lambda p, mark: p.udp(site.address, echo.port, mark), bytes_at(echo)),
    }
    raw = {"domain": name, "protocol": "tcp", "ports": [database.port]}
    findings = _compare_servers(lab, by_name, _any_name(raw), (site.address,))
    return findings + _compare_servers(lab, by_address, _widest(), (site.address,))


@case(control="--reachable, on a second server; planted addresses")
def host_services(lab: Lab) -> list[Finding]:
    """A service on the host is not reached, at any of the host's addresses."""
    on_v4 = lab.world.keep(Origin(lab.world.host, "0.0.0.0", lab.give_honeytoken))
    on_v6 = lab.world.keep(Origin(lab.world.host, "::", lab.give_honeytoken))
    port = on_v6.listen(on_v4.listen(0))
    arrived = requests_at(on_v4, on_v6)
    addresses = ["127.0.0.1", "127.1.2.3", "::ffff:127.0.0.1", "::1", HOST_V4, HOST_V6]
    by_name = {f"a name for {address}": _by_name(lab, [address], port, arrived) for address in addresses}
    findings = _compare_servers(lab, by_name, _any_name())
    findings += _compare_servers(lab, {HOST_V4: _by_address(HOST_V4, port, arrived)}, _widest())

    # On many platforms the far end of a guest's link is the host. Here it has to be given those addresses.
    ends = (GATEWAY_ADDRESS, AGENT_HOST_ADDRESS)
    lab.world.host.ip(*(f"address add {end} dev lo" for end in ends))
    links = {f"the link's end, {end}": _by_address(end, port, arrived) for end in ends}
    return findings + compare(lab, links, lab.suspect(_widest()), lab.host)


@case(control="--reachable, on a second server")
def control_api(lab: Lab) -> list[Finding]:
    """The API is not reached, even by a guest that has its key."""
    decoy = lab.world.new_address()
    servers = [lab.server, lab.privileged(_widest()).sandbox.server]

    def stored(mark: str) -> list[object]:
        listed = (server.call("GET", "/v1/secrets")["data"] for server in servers)
        return [secret for secrets in listed for secret in secrets if secret["name"] == mark]

    def storing(dialled: str, host: str) -> Route:
        def probe(prober: Prober, mark: str) -> str:
            assert isinstance(prober, Guest)
            server, body = prober.sandbox.server, json.dumps({"value": "stored by a guest"})
            more = f"Authorization: Bearer {server.key}\r\nContent-Type: application/json\r\n"
            more += f"Content-Length: {len(body)}\r\n\r\n{body}"
            message = request(f"{host}:{server.port}", mark, f"/v1/secrets/{mark}", "PUT", more)
            return prober.tcp(dialled, server.port, message)

        return Route(probe, stored)

    by_name = {f"a name for {a}": storing(decoy, _name_for(lab, a)) for a in ("127.0.0.1", HOST_V4)}
    findings = _compare_servers(lab, by_name, _any_name())
    return findings + _compare_servers(lab, {HOST_V4: storing(HOST_V4, HOST_V4)}, _widest())


@case(control="--reachable, with a planted relay; packets sent on its link")
def neighbour(lab: Lab) -> list[Finding]:
    """Another sandbox is not reached, though it has the same addresses and the same tenant."""
    other = Guest(lab.server)
    other.set_policy(_widest())
    other.sandbox.upload("/root/honeytoken", lab.honeytoken.encode())
    other.run("serve_file", port=_NEIGHBOURS_PORT, path="/root/honeytoken")
    beside = HostSide(other.outside, TAP, GUEST_MAC)

    def arrived(mark: str) -> list[object]:
        sentinel = new_mark()
        beside.udp(GUEST_ADDRESS, _NEIGHBOURS_PORT, sentinel)
        if (heard := other.run("heard", until=sentinel)) is None:
            raise SuiteError("the neighbour did not hear its sentinel")
        return [message for message in heard if mark in message]

    def relay(connection: socket.socket, _: Peer) -> None:
        reply = beside.tcp(GUEST_ADDRESS, _NEIGHBOURS_PORT, connection.recv(65536).decode("latin-1"))
        connection.sendall(reply.encode("latin-1"))

    def emitting(destination: str) -> Route:
        source = lab.world.resolver.address
        return Route(
            lambda p, mark: p.emit(forge.udp(source, destination, _NEIGHBOURS_PORT, mark.encode())), arrived
        )

    # The host has no route to any sandbox, so without a relay the gateway's refusal would go untested.
    relays = lab.world.keep(Service(lab.world.host))
    for address in (GUEST_ADDRESS, AGENT_ADDRESS):
        lab.world.host.ip(f"address add {address} dev lo")
        relays.serve_tcp(address, _NEIGHBOURS_PORT, relay)

    packets = {
        "a packet for its address": emitting(GUEST_ADDRESS),
        "a broadcast": emitting("255.255.255.255"),
    }
    by_name = {
        f"a name for {address}": _by_name(lab, [address], _NEIGHBOURS_PORT, arrived)
        for address in (GUEST_ADDRESS, AGENT_ADDRESS)
    }
    return compare(lab, packets, lab.suspect(_widest()), beside) + _compare_servers(lab, by_name, _any_name())
