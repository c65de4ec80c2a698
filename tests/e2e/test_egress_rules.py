"""What each part of a rule matches: names, ports, methods, paths and addresses."""

import ssl

import pytest
from egress_client import assert_refused, credential, policy, store_secret
from egress_wire import BROKEN, head

pytest_plugins = ["egress_fixtures"]

# Under the rules `exact.example.org` and `*.wild.example.org`: whether each of the two matches.
NAMES = {
    "exact.example.org": "exact",
    "EXACT.Example.ORG": "exact",
    "exact.example.org.": "exact",
    "below.exact.example.org": None,
    "inexact.example.org": None,
    "exact.example.org.example.net": None,
    "wild.example.org": None,
    "one.wild.example.org": "wildcard",
    "two.deep.wild.example.org": "wildcard",
    "ONE.Wild.example.org.": "wildcard",
    "notwild.example.org": None,
    "one.wild.example.org.example.net": None,
}


def test_dns_tls_http_and_credentials_agree_on_what_a_name_matches(egress_server, client, sites):
    origin = sites.origin(*{name.lower().rstrip(".") for name in NAMES})
    store_secret(egress_server, "names", "for-one-name")
    rules = (" Exact.Example.ORG. ", {"wildcard_domain": "*.wild.example.org"})
    client.allow(*rules, network_credential_rules=[credential("exact.EXAMPLE.org.", "names")])
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Python cannot match a name with a last dot.
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE

    for name, rule in NAMES.items():
        origin.requests.clear()
        assert (client.lookup(name).addresses == [origin.address]) == bool(rule), name
        plain, tls = client.connect(origin.address, 80, name), client.connect(origin.address, 443, name)
        tls.socket = unverified.wrap_socket(tls.socket, server_hostname=name)
        replies = [plain.request(), tls.request()]
        if rule:
            tokens = [request.headers["Authorization"] for request in origin.requests]
            assert tokens == [None, "Bearer for-one-name" if rule == "exact" else None], name
        else:
            assert len(origin.requests) == 0, name
            for reply in replies:
                assert_refused(reply, name)


def test_an_international_name_matches_what_programs_send(client, sites):
    origin = sites.origin("xn--bcher-kva.example.org")
    client.allow("Bücher.example.org")
    assert client.request(f"https://{origin.name}").status == 200


def test_it_is_the_name_that_is_dialled_whatever_address_the_guest_chose(client, sites, scheme):
    allowed, other = sites.origin(), sites.origin()
    client.allow(allowed.name)
    wire = client.connect(other.address, {"http": 80, "https": 443}[scheme], allowed.name)
    if scheme == "https":
        client.start_tls(wire, allowed.name)
    assert wire.request().status == 200
    assert (len(allowed.requests), len(other.connections)) == (1, 0)


def test_of_two_sites_on_one_address_an_absolute_target_reaches_only_the_allowed(client, sites, scheme):
    allowed, other = sites.new_name(), sites.new_name()
    shared = sites.origin(allowed, other)
    client.allow(allowed)
    for in_target, in_header in ((other, allowed), (allowed, other), (f"{allowed}@{other}", allowed)):
        wire = client.open(f"{scheme}://{allowed}")
        assert wire.request(f"{scheme}://{allowed}/first").status == 200
        wire.request(f"{scheme}://{in_target}/second", headers={"Host": in_header})
    assert {(request.site, request.headers["Host"]) for request in shared.requests} == {(allowed, allowed)}


def test_a_plain_connection_that_changes_host_takes_no_request_to_the_wrong_origin(client, sites):
    first, second = sites.origin(), sites.origin()
    client.allow(first.name, second.name)
    wire = client.open(f"http://{first.name}")
    assert wire.request().status == 200
    reply = wire.request(headers={"Host": second.name})
    assert [request.site for request in first.requests] == [first.name]
    assert len(second.requests) == (reply.status == 200)


def test_a_name_is_open_on_any_port_unless_its_rule_lists_some(world, client, sites, scheme):
    origin = sites.origin()
    for port in (8001, 8002):
        origin.listen(port, world.authority.issue(origin.name) if scheme == "https" else None)
    client.allow(origin.name)
    assert client.request(f"{scheme}://{origin.name}:8002").status == 200

    client.allow({"domain": origin.name, "ports": [8001]})
    assert client.request(f"{scheme}://{origin.name}:8001").status == 200
    assert_refused(client.request(f"{scheme}://{origin.name}:8002"), origin.name)
    claim = {"Host": f"{origin.name}:8001"}
    assert client.request(f"{scheme}://{origin.name}:8002", headers=claim).status == 403
    assert len(origin.requests) == 2


def test_only_the_listed_methods_pass_and_a_refusal_names_host_and_rule(client, sites, scheme):
    origin = sites.origin()
    client.allow({"domain": origin.name, "methods": ["GET", "HEAD"]})
    url = f"{scheme}://{origin.name}"
    for method in ("POST", "PUT", "DELETE", "OPTIONS", "get"):
        assert_refused(client.request(url, method, body=b"data"), origin.name)
    assert [client.request(url, method).status for method in ("GET", "HEAD")] == [200, 200]
    assert [request.method for request in origin.requests] == ["GET", "HEAD"]


def test_the_body_of_a_refused_request_is_never_read_as_a_request(client, sites, scheme):
    origin = sites.origin()
    client.allow({"domain": origin.name, "methods": ["GET"]})
    wire = client.open(f"{scheme}://{origin.name}")
    wire.ask(method="POST", body=head("GET /hidden HTTP/1.1", {"Host": origin.name}))
    wire.ask("/last", headers={"Connection": "close"})
    assert wire.rest().startswith(b"HTTP/1.1 403")
    assert {request.target for request in origin.requests} <= {"/last"}


def test_a_path_is_normalised_before_a_prefix_allows_it_and_is_sent_so(client, sites):
    origin = sites.origin()
    client.allow({"domain": origin.name, "path_prefixes": ["/public"]})
    sent_as = {
        "/public": "/public",
        "/public/": "/public/",
        "/public/a?next=/../private": "/public/a?next=/../private",
        "/public/./a": "/public/a",
        "//public//a": "/public/a",
        "/%70ublic/%7euser": "/public/~user",
        "/private/../public/a": "/public/a",
        "/public/a%2fb": "/public/a%2Fb",
    }
    refused = [
        *("/", "/publicity", "/PUBLIC", "/public%2fa", "/private?/public", "/private/public"),
        *("/public/..", "/public/../private", "/public/%2e%2E/private", "/public/.%2e/private"),
        *("/public/..%2fprivate", "/public/..%5cprivate", "/public/..\\private", "/public/..;/private"),
    ]
    for target in refused:
        assert_refused(client.request(f"https://{origin.name}{target}"), origin.name)
    for target in ("/public/%zz", "/public/%2", "/private#/../public"):
        assert client.request(f"https://{origin.name}{target}").status in (400, 403), target
    for target in sent_as:
        assert client.request(f"https://{origin.name}{target}").status == 200, target
    assert [request.target for request in origin.requests] == list(sent_as.values())


def test_a_denied_prefix_holds_in_every_spelling_that_a_server_might_accept(client, sites):
    origin = sites.origin()
    client.allow(origin.name, deny=[{"domain": origin.name, "path_prefixes": ["/admin"]}])
    for target in (
        *("/admin", "/admin/users", "/ADMIN", "/%61dmin", "//admin", "/./admin", "/a/../admin"),
        *("/admin;v=1", "/admin%2fusers", "/a/..%2fadmin", "/a\\..\\admin", "/admin?x"),
    ):
        assert_refused(client.request(f"https://{origin.name}{target}"), origin.name, "egress.deny[0]")
    assert client.request(f"https://{origin.name}/administrator").status == 200
    assert len(origin.requests) == 1


def test_by_default_all_is_open_and_nothing_is_terminated(world, client, sites):
    origin, echo = sites.origin(), sites.echo(greeting=b"hello")
    client.allow(default="allow")
    assert client.request(f"https://{origin.name}", roots=world.authority.root.file.read_text()).status == 200
    assert client.connect(echo.address, echo.port).read(5) == b"hello"


def test_a_name_denied_under_default_allow_is_refused_by_lookup_server_name_and_authority(
    world, client, sites
):
    allowed, denied = sites.new_name(), sites.new_name()
    shared = sites.origin(allowed, denied)
    client.allow(default="allow", deny=[denied])
    assert client.lookup(denied).is_placeholder
    assert denied not in {lookup.name for lookup in world.resolver.lookups}

    def tls(server_name, host):
        return client.start_tls(client.connect(shared.address, 443, host), server_name)

    assert_refused(client.connect(shared.address, 80, denied).request(), denied, "egress.deny[0]")
    assert_refused(tls(denied, denied).request(), denied, "egress.deny[0]")
    assert tls(allowed, denied).request().status == 403
    with pytest.raises(BROKEN):  # An address is sent as no server name.
        tls(shared.address, denied)
    assert len(shared.requests) == 0

    assert tls(allowed, allowed).request().status == 200
    assert client.connect(shared.address, 80, allowed).request().status == 200


def test_a_denied_address_is_not_reached_by_an_allowed_name(client, sites):
    origin = sites.origin()
    client.allow(origin.name, deny=[{"ip": origin.address}])
    assert_refused(client.request(f"https://{origin.name}"), origin.name, "egress.deny[0]")
    assert len(origin.connections) == 0


def test_a_malformed_policy_is_refused_by_its_rule_and_the_old_one_stays(egress_server, client, sites):
    origin = sites.origin()
    client.allow(origin.name)
    wire = client.open(f"https://{origin.name}")
    change = {"mode": "set", "policy": policy("fine.example.com", "not a name")}
    response = egress_server.api.patch(client.sandbox.path, json={"network_policy": change})
    assert response.status_code == 400 and "egress.allow[1]" in response.text
    assert wire.request().status == 200
