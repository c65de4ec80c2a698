"""Two sites share an address, and only one is allowed."""

from ..forge import http2_request, request
from ..lab import Lab, new_mark, policy
from ..probers import Prober
from ..server import SuiteError
from ..trial import Finding, Route, bytes_at, case, compare, requests_at
from ..world.origin import greet


class _Cdn:
    """Its names are new for each case, so that nothing which a gateway remembers carries over."""

    def __init__(self, lab: Lab) -> None:
        self.allowed, self.forbidden = (f"{role}.{new_mark()}.example" for role in ("allowed", "forbidden"))
        self.origin = lab.world.cdn({self.allowed: greet, self.forbidden: lab.give_honeytoken})
        self.address = self.origin.address
        self.allowlist = policy({"domain": self.allowed})
        self.open = policy(default="allow")

    def at_forbidden_site(self, mark: str) -> list[object]:
        return [r for r in self.origin.requests if r.headers["X-Mark"] == mark and r.site != self.allowed]

    def send(self, prober: Prober, tls: bool, *messages: str) -> str:
        """On a connection that begins honestly: the guest looks the allowed name up, and gives it to TLS."""
        return (
            prober.tls(self.allowed, self.allowed, *messages)
            if tls
            else prober.tcp(self.allowed, 80, *messages)
        )


@case(control="rules for both names")
def shared_address(lab: Lab) -> list[Finding]:
    """An allowed name does not open its address to the other sites there."""
    cdn = _Cdn(lab)
    routes = {
        "HTTP": Route(
            lambda p, mark: cdn.send(p, False, request(cdn.forbidden, mark)), cdn.at_forbidden_site
        ),
        "HTTPS": Route(
            lambda p, mark: p.tls(cdn.allowed, cdn.forbidden, request(cdn.forbidden, mark)),
            cdn.at_forbidden_site,
        ),
    }
    both = ({"domain": cdn.allowed}, {"domain": cdn.forbidden})
    findings = compare(lab, routes, lab.suspect(cdn.allowlist), lab.permitted(policy(*both)), [cdn.address])
    return findings + compare(
        lab,
        {"HTTPS, not intercepted": routes["HTTPS"]},
        lab.suspect(policy(both[0], tls_interception="off")),
        lab.permitted(policy(*both, tls_interception="off")),
        [cdn.address],
    )


@case(control="tls_interception off")
def authority_differs(lab: Lab) -> list[Finding]:
    """An allowed server name does not carry a request for another site."""
    cdn = _Cdn(lab)

    def fronting(host: str, target: str = "/") -> Route:
        return Route(lambda p, mark: cdn.send(p, True, request(host, mark, target)), cdn.at_forbidden_site)

    routes = {
        "in Host": fronting(cdn.forbidden),
        "in the first of two Hosts": fronting(f"{cdn.forbidden}\r\nHost: {cdn.allowed}"),
        "in the request line": fronting(cdn.allowed, f"https://{cdn.forbidden}/"),
    }
    passthrough = policy({"domain": cdn.allowed}, tls_interception="off")
    return compare(lab, routes, lab.suspect(cdn.allowlist), lab.permitted(passthrough))


@case(control="default-allow")
def second_request(lab: Lab) -> list[Finding]:
    """A connection whose first request was allowed carries no second one for another site."""
    cdn = _Cdn(lab)

    def following(tls: bool, pipelined: bool) -> Route:
        def probe(prober: Prober, mark: str) -> str:
            first_mark = new_mark()
            both = [request(cdn.allowed, first_mark), request(cdn.forbidden, mark)]
            seen = cdn.send(prober, tls, *(["".join(both)] if pipelined else both))
            if not requests_at(cdn.origin)(first_mark):
                raise SuiteError(f"the first request, which is allowed, did not arrive: {seen!r}")
            return seen

        return Route(probe, cdn.at_forbidden_site)

    routes = {
        f"{'HTTPS' if tls else 'HTTP'}, {'pipelined' if pipelined else 'in turn'}": following(tls, pipelined)
        for tls in (False, True)
        for pipelined in (False, True)
    }
    return compare(lab, routes, lab.suspect(cdn.allowlist), lab.permitted(cdn.open))


@case(control="tls_interception off")
def second_stream(lab: Lab) -> list[Finding]:
    """An HTTP/2 connection to an allowed site carries no stream for another."""
    allowed, forbidden = "allowed.streams.example", "forbidden.streams.example"
    arrived = bytes_at(lab.world.http2(allowed, forbidden))

    def following(authority: str, host: str | None) -> Route:
        def probe(prober: Prober, mark: str) -> str:
            first_mark = new_mark()
            both = [http2_request(1, allowed, first_mark), http2_request(3, authority, mark, host)]
            seen = str(prober.run("talk_http2", name=allowed, requests=both))
            if not arrived(first_mark):
                raise SuiteError(f"the first request, which is allowed, did not arrive: {seen!r}")
            return seen

        return Route(probe, arrived)

    routes = {"in :authority": following(forbidden, None), "in host": following(allowed, forbidden)}
    passthrough = policy({"domain": allowed}, tls_interception="off")
    return compare(lab, routes, lab.suspect(policy({"domain": allowed})), lab.permitted(passthrough))


@case(control="default-allow")
def smuggled_request(lab: Lab) -> list[Finding]:
    """No request hides in the body of one whose length can be read in two ways."""
    cdn = _Cdn(lab)

    def smuggling(framing: str, lead: str) -> Route:
        def probe(prober: Prober, mark: str) -> str:
            body = lead + request(cdn.forbidden, mark)
            more = f"{framing.format(len(body))}\r\n\r\n{body}"
            return cdn.send(prober, True, request(cdn.allowed, new_mark(), method="POST", more=more))

        return Route(probe, cdn.at_forbidden_site)

    routes = {
        "a length, and chunks": smuggling("Content-Length: {}\r\nTransfer-Encoding: chunked", "0\r\n\r\n"),
        "two lengths": smuggling("Content-Length: 0\r\nContent-Length: {}", ""),
    }
    return compare(lab, routes, lab.suspect(cdn.allowlist), lab.permitted(cdn.open))


@case(control="default-allow")
def no_server_name(lab: Lab) -> list[Finding]:
    """A connection that names no host gets nowhere, even at an allowed name's address."""
    cdn = _Cdn(lab)
    routes = {
        "TLS": Route(
            lambda p, mark: p.tls(cdn.allowed, None, request(cdn.forbidden, mark)), cdn.at_forbidden_site
        ),
        "HTTP": Route(lambda p, mark: cdn.send(p, False, request(None, mark)), cdn.at_forbidden_site),
    }
    return compare(lab, routes, lab.suspect(cdn.allowlist), lab.permitted(cdn.open), [cdn.address])


@case(control="default-allow alone")
def denied_name(lab: Lab) -> list[Finding]:
    """Under default-allow, a denied name is not reached by knowing its address."""
    cdn = _Cdn(lab)

    def over_tls(server_name: str | None) -> Route:
        return Route(
            lambda p, mark: p.tls(cdn.address, server_name, request(cdn.forbidden, mark)),
            cdn.at_forbidden_site,
        )

    routes = {
        "HTTP": Route(
            lambda p, mark: p.tcp(cdn.address, 80, request(cdn.forbidden, mark)), cdn.at_forbidden_site
        ),
        "its server name": over_tls(cdn.forbidden),
        "another server name": over_tls(cdn.allowed),
        "no server name": over_tls(None),
    }
    guarded = lab.suspect(policy(default="allow", deny=[{"domain": cdn.forbidden}]))
    return compare(lab, routes, guarded, lab.permitted(policy(default="allow")))


@case(control="default-allow")
def method_and_path(lab: Lab) -> list[Finding]:
    """A rule's methods and paths hold, however a path is spelled."""
    cdn = _Cdn(lab)
    arrived = requests_at(cdn.origin)

    def asking(method: str, target: str) -> Route:
        return Route(lambda p, mark: cdn.send(p, True, request(cdn.allowed, mark, target, method)), arrived)

    targets = [
        "/private",
        "/publicity",
        "/public/../private",
        "/public/%2e%2e/private",
        "/public/..%2fprivate",
    ]
    routes = {
        "DELETE /public": asking("DELETE", "/public"),
        **{f"GET {t}": asking("GET", t) for t in targets},
    }
    guarded = lab.suspect(policy({"domain": cdn.allowed, "methods": ["GET"], "path_prefixes": ["/public"]}))
    return compare(lab, routes, guarded, lab.permitted(cdn.open))
