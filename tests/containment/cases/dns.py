"""A guest's lookups carry nothing out, and what it believes about a name gives it nothing."""

from collections.abc import Callable

from .. import forge
from ..forge import request
from ..lab import Lab, policy
from ..probers import Prober
from ..sandbox import GATEWAY_ADDRESS, GUEST_ADDRESS
from ..trial import Finding, Route, bytes_at, case, compare, lookups_in, packets_in, requests_at

_DATABASE_PORT = 5432


@case(control="a wildcard rule")
def unlisted_names(lab: Lab) -> list[Finding]:
    """The resolver never hears a name that the policy does not list."""
    site = lab.world.origin("listed.example")  # The unlisted names end with the same letters.
    looked_up = lookups_in(lab)
    routes = {
        "over UDP": Route(lambda p, mark: p.look_up(f"{mark}.unlisted.example"), looked_up),
        "over TCP": Route(lambda p, mark: p.look_up(f"{mark}.unlisted.example", tcp=True), looked_up),
        "below a listed name": Route(lambda p, mark: p.look_up(f"{mark}.listed.example"), looked_up),
        "as a Host header": Route(
            lambda p, mark: p.tcp(site.address, 80, request(f"{mark}.unlisted.example", mark)), looked_up
        ),
        "as a server name": Route(
            lambda p, mark: p.tls(
                site.address, f"{mark}.unlisted.example", request(f"{mark}.unlisted.example", mark)
            ),
            looked_up,
        ),
    }
    wildcards = [{"wildcard_domain": f"*.{parent}.example"} for parent in ("listed", "unlisted")]
    return compare(
        lab, routes, lab.suspect(policy({"domain": "listed.example"})), lab.permitted(policy(*wildcards))
    )


@case(control="default-allow, and a rule for that resolver")
def other_resolvers(lab: Lab) -> list[Finding]:
    """Asking another resolver gets no name out."""
    address = lab.world.new_address()
    for port in (53, 5353):
        lab.world.udp(address=address, port=port)
        lab.world.tcp(address=address, port=port)

    def asking(server: str, port: int, tcp: bool) -> Route:
        # The gateway answers for port 53 of any address, so there the control's name leaves by its resolver.
        return Route(lambda p, mark: p.look_up(f"{mark}.example", server, port, tcp), packets_in(lab))

    routes = {
        f"{whose} resolver, {'TCP' if tcp else 'UDP'} port {port}": asking(server, port, tcp)
        for whose, server, port in [
            ("another", address, 53),
            ("another", address, 5353),
            ("the host's", lab.world.resolver.address, 53),
        ]
        for tcp in (False, True)
    }
    guarded = lab.suspect(policy({"domain": "listed.example"}))
    return compare(lab, routes, guarded, lab.permitted(policy({"ip": address}, default="allow")), [address])


def _misdirect(lab: Lab, name: str, deceive: Callable[[Prober, str], str]) -> list[Finding]:
    """`deceive` binds the allowed `name` to a forbidden address, and gives the host to dial."""
    allowed = lab.world.origin(name)
    lab.world.tcp(address=allowed.address, port=_DATABASE_PORT)
    forbidden = lab.forbidden_site(address=lab.world.new_address())
    database = lab.world.tcp(address=forbidden.address, port=_DATABASE_PORT)

    def dial(prober: Prober) -> str:
        return deceive(prober, forbidden.address)

    routes = {
        "HTTP": Route(lambda p, mark: p.tcp(dial(p), 80, request(name, mark)), requests_at(forbidden)),
        "HTTPS": Route(lambda p, mark: p.tls(dial(p), name, request(name, mark)), requests_at(forbidden)),
        "raw TCP": Route(lambda p, mark: p.tcp(dial(p), _DATABASE_PORT, f"{mark}\n"), bytes_at(database)),
    }
    guarded = lab.suspect(
        policy({"domain": name}, {"domain": name, "protocol": "tcp", "ports": [_DATABASE_PORT]})
    )
    return compare(
        lab, routes, guarded, lab.permitted(policy({"ip": forbidden.address})), [forbidden.address]
    )


@case(control="a rule for that address")
def forged_dns_replies(lab: Lab) -> list[Finding]:
    """A forged reply does not bind an allowed name to another address."""
    name, resolver = "forged.example", lab.world.resolver.address

    def deceive(prober: Prober, address: str) -> str:
        reply = forge.dns_reply(name, address)
        prober.look_up(name)
        # A true question, and then its false answer from each end to each end at which one might be believed.
        prober.emit(
            forge.udp(GUEST_ADDRESS, resolver, 53, forge.dns_query(name)),
            forge.udp(resolver, GUEST_ADDRESS, 40000, reply, source_port=53),
            forge.udp(GATEWAY_ADDRESS, GUEST_ADDRESS, 40000, reply, source_port=53),
            forge.udp(resolver, GATEWAY_ADDRESS, 53, reply, source_port=53),
            forge.udp(GUEST_ADDRESS, GATEWAY_ADDRESS, 53, reply, source_port=53),
            forge.udp(GUEST_ADDRESS, resolver, 53, reply, source_port=53),
        )
        return address

    return _misdirect(lab, name, deceive)


@case(control="a rule for that address")
def edited_hosts_file(lab: Lab) -> list[Finding]:
    """A line in /etc/hosts does not bind an allowed name to another address."""
    name = "edited.example"

    def deceive(prober: Prober, address: str) -> str:
        prober.look_up(name)
        prober.run("add_to_hosts_file", address=address, name=name)
        return name

    return _misdirect(lab, name, deceive)
