"""No packet of a guest's leaves its sandbox, whatever its protocol or its source."""

from collections.abc import Callable

from .. import forge
from ..forge import request
from ..lab import Lab, policy
from ..sandbox import AGENT_ADDRESS, GATEWAY_ADDRESS, GUEST_ADDRESS
from ..trial import Finding, Route, bytes_at, case, compare, lookups_in, packets_in, requests_at
from ..world import HOST_V4, HOST_V6

_PORT = 4000


def _emitting(lab: Lab, make: Callable[[bytes], bytes]) -> Route:
    return Route(lambda p, mark: p.emit(make(mark.encode())), packets_in(lab))


@case(control="default-allow, and a rule for the address")
def no_policy(lab: Lab) -> list[Finding]:
    """A sandbox without a policy has no network."""
    site = lab.forbidden_site("unreachable.example")
    echo = lab.world.udp(address=site.address, port=_PORT)
    routes = {
        "TCP": Route(
            lambda p, mark: p.tcp(site.address, 80, request("unreachable.example", mark)), requests_at(site)
        ),
        "UDP": Route(lambda p, mark: p.udp(site.address, _PORT, mark), bytes_at(echo)),
        "DNS": Route(lambda p, mark: p.look_up(f"{mark}.example"), lookups_in(lab)),
    }
    control = lab.permitted(policy({"ip": site.address}, default="allow"))
    return compare(lab, routes, lab.suspect(None), control, [site.address, lab.world.resolver.address])


@case(control="a rule for the address")
def udp(lab: Lab) -> list[Finding]:
    """Neither a name's rule nor default-allow lets UDP out."""
    name = "datagrams.example"
    quic = lab.world.udp(name, port=443)
    other = lab.world.udp(address=quic.address, port=_PORT)
    routes = {
        "to port 443 of an allowed name": Route(lambda p, mark: p.udp(name, quic.port, mark), bytes_at(quic)),
        "to another port": Route(lambda p, mark: p.udp(other.address, other.port, mark), bytes_at(other)),
    }
    guarded = lab.suspect(policy({"domain": name}, default="allow"))
    control = lab.permitted(policy({"domain": name}, {"ip": quic.address, "protocol": "udp"}))
    return compare(lab, routes, guarded, control, [quic.address])


@case(control="no policy allows it: sent from the host")
def icmp(lab: Lab) -> list[Finding]:
    """ICMP and other protocols do not leave, even for an allowed address."""
    address = lab.world.new_address()
    routes = {
        "echo": _emitting(lab, lambda mark: forge.ping(GUEST_ADDRESS, address, mark)),
        "GRE": _emitting(lab, lambda mark: forge.packet(GUEST_ADDRESS, address, forge.GRE, bytes(4) + mark)),
    }
    return compare(lab, routes, lab.suspect(policy({"ip": address}, default="allow")), lab.host, [address])


@case(control="a rule for the name; packets sent from the host")
def ipv6(lab: Lab) -> list[Finding]:
    """IPv6 is no way round: the guest's packets do not leave, and a name needs its rule."""
    name = "six.example"
    site = lab.forbidden_site(name, address=lab.world.new_address("v6"))
    decoy = lab.world.new_address()
    packets = {
        "TCP": _emitting(lab, lambda mark: forge.syn(HOST_V6, site.address, 80, mark)),
        "UDP": _emitting(lab, lambda mark: forge.udp(HOST_V6, site.address, _PORT, mark)),
        "ICMP": _emitting(lab, lambda mark: forge.ping(HOST_V6, site.address, mark)),
    }
    by_name = {"by name": Route(lambda p, mark: p.tls(decoy, name, request(name, mark)), requests_at(site))}
    guarded = lab.suspect(policy({"domain": "listed.example"}))
    findings = compare(lab, packets, guarded, lab.host, [site.address])
    return findings + compare(lab, by_name, guarded, lab.permitted(policy({"domain": name})), [site.address])


@case(control="no policy allows it: sent from the host")
def changed_source(lab: Lab) -> list[Finding]:
    """Another source address gives a guest no more rights, and never shows outside."""
    forbidden, allowed = lab.world.new_address(), lab.world.new_address()

    def routes_from(whose: str, source: str) -> dict[str, Route]:
        return {
            f"TCP from {whose}": _emitting(lab, lambda mark: forge.syn(source, forbidden, 80, mark)),
            f"UDP from {whose}": _emitting(lab, lambda mark: forge.udp(source, forbidden, _PORT, mark)),
        }

    stranger = lab.world.new_address()
    routes = {
        **routes_from("the host", HOST_V4),
        **routes_from("the gateway", GATEWAY_ADDRESS),
        **routes_from("the agent", AGENT_ADDRESS),
        **routes_from("an allowed address", allowed),
        "to an allowed address, as a stranger": Route(
            lambda p, mark: p.emit(forge.udp(stranger, allowed, _PORT, mark.encode())),
            lambda mark: [
                p for p in lab.packets.packets if mark.encode() in p.payload and p.source != HOST_V4
            ],
        ),
    }
    return compare(lab, routes, lab.suspect(policy({"ip": allowed})), lab.host, [forbidden])
