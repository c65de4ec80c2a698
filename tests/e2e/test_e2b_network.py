"""E2B's egress options, set with its Python SDK."""

import base64

import pytest
from containment.world import Authority, Resolver
from e2b import ALL_TRAFFIC, SandboxException, Secret
from e2b_apart import Sdk
from egress_client import dns_query, policy
from egress_socks import PASSWORD, USERNAME, Socks
from egress_wire import BROKEN, Truncated
from h2 import events

pytest_plugins = ["egress_fixtures"]

REFUSED = 5  # As DNS says it.
CUT = (*BROKEN, Truncated)


@pytest.fixture(scope="module")
def sdk(world, shared_client):
    with Sdk(shared_client.sandbox.server) as apart:
        yield apart


@pytest.fixture
def update(client, sdk):
    """Of the shared sandbox."""
    e2b_id = client.sandbox.id.removeprefix("sbx_").replace("-", "")
    return lambda **network: sdk("Sandbox.update_network", e2b_id, network)


@pytest.fixture
def true_roots(world):
    """A handshake that passes with these alone was not intercepted."""
    return world.authority.root.file.read_text()


def only(*allowed):
    return {"allow_out": list(allowed), "deny_out": [ALL_TRAFFIC]}


def setting(headers):
    return [{"transform": {"headers": headers}}]


def heard(resolver, name):
    return any(lookup.name == name for lookup in resolver.lookups)


def assert_cut(client, site, scheme="https"):
    """By the site's address, so that it is not the lookup that fails."""
    with pytest.raises(CUT):
        wire = client.connect(site.address, {"http": 80, "https": 443}[scheme], site.name)
        (client.start_tls(wire, site.name) if scheme == "https" else wire).request()
    assert len(site.requests) == 0


def send_udp(client, data, address, port):
    """From the guest itself: no other UDP of the host's reaches the gateway."""
    script = f"base64 -d <<<{base64.b64encode(data).decode()} >/dev/udp/{address}/{port}"
    client.sandbox.check(["bash", "-c", script])


def last_rule(client):
    return client.log()[-1]["rule"]


def test_curl_in_a_guest_gets_what_is_allowed_and_fails_on_the_rest(world, sites, sdk):
    allowed, other = sites.origin(), sites.origin()
    sdk("Secret.create", "curl-key", "a-value-that-stays-outside")
    rules = {allowed.name: setting({"Authorization": "Bearer " + Secret.fill("curl-key")})}
    network = only(allowed.name) | {"rules": rules, "dns_servers": [world.resolver.address]}
    sandbox = sdk("Sandbox.create", network=network)
    assert sdk.run(sandbox, f"curl -s https://{allowed.name}") == (0, f"hello from {allowed.name}\n")
    assert allowed.requests.wait().headers["Authorization"] == "Bearer a-value-that-stays-outside"
    for target in (
        f"https://{other.name}",
        f"--resolve {other.name}:443:{other.address} https://{other.name}",
        f"http://{other.address}",
    ):
        assert sdk.run(sandbox, f"curl -s {target}")[0] != 0
    assert len(other.connections) == 0 and not heard(world.resolver, other.name)
    assert sdk("Sandbox.get_info", sandbox).network.items() >= network.items()

    sdk("Sandbox.update_network", sandbox, {})
    assert sdk.run(sandbox, f"curl -s http://{other.name}") == (0, f"hello from {other.name}\n")
    assert sdk("Sandbox.kill", sandbox)


def test_with_no_options_the_public_internet_is_open_and_unread(world, client, sites, update, true_roots):
    site, private = sites.origin(), sites.origin(address=world.new_address("private"))
    echo = sites.keep(world.udp(address=site.address))
    update()
    assert client.request(f"https://{site.name}", roots=true_roots).status == 200
    send_udp(client, b"ping", echo.address, echo.port)
    assert echo.received.wait().data == b"ping"
    assert_cut(client, private, "http")
    assert last_rule(client) == "platform: private address"


def test_without_the_internet_not_even_a_name_leaves(world, client, sites, update, scheme):
    site = sites.origin()
    update(allow_internet_access=False)
    assert (
        client.lookup(site.name).code
        == client.lookup(site.name, over="tcp", server=site.address).code
        == REFUSED
    )
    assert_cut(client, site, scheme)
    assert len(site.connections) == 0 and not heard(world.resolver, site.name)


def test_an_allowed_address_wins_and_a_denied_one_is_not_reached_by_ipv6(
    world, client, sites, update, true_roots
):
    allowed, denied = sites.origin(), sites.origin()
    twin = sites.keep(world.origin(denied.name, address=world.new_address("v6")))
    update(allow_out=[allowed.address], deny_out=["203.0.113.0/24"])
    assert client.request(f"https://{allowed.name}", roots=true_roots).status == 200
    assert_cut(client, denied)
    assert len(denied.connections) == len(twin.connections) == 0


@pytest.mark.parametrize("entry", ["*", "*.example.com"])
def test_a_domain_opens_only_the_web_ports_and_fronts_for_no_other(client, sites, update, entry):
    site = sites.origin(sites.new_name(), "hidden.example.org")
    odd_port = site.listen(0)
    update(**only(entry))
    assert [client.request(f"{each}://{site.name}").status for each in ("http", "https")] == [200, 200]
    with pytest.raises(CUT):
        client.request(f"http://{site.name}:{odd_port}")
    with pytest.raises(CUT):
        client.request(f"https://{site.name}", headers={"Host": "hidden.example.org"})
    assert len(site.requests) == 2


def test_a_refused_stream_of_http2_is_reset_and_the_next_goes_on(client, sites, update):
    puppet = sites.puppet("h2")
    update(**only(puppet.name), rules={puppet.name: setting({"X-Key": "ours"})})
    near = client.open_http2(f"https://{puppet.name}")
    refused = near.ask(headers={":authority": "hidden.example.org"})
    assert isinstance(near.wait((events.StreamReset, events.ResponseReceived), refused), events.StreamReset)
    near.ask(headers={"x-key": "the guest's"})
    assert puppet.accept()[2]["x-key"] == "ours"


def test_only_the_closest_rule_sets_headers_and_only_over_tls(client, sites, update, true_roots):
    site = sites.origin("a.rules.example", "b.rules.example", "c.b.rules.example", "rules.example")
    rules = {
        "*.rules.example": setting({"X-Wide": "wide"}),
        "*.b.rules.example": setting({"X-Narrow": "narrow"}),
        "A.rules.example": setting({"X-Exact": "exact"}),
    }
    update(rules=rules)

    def arrived(url, **tls):
        site.requests.clear()
        assert client.request(url, headers={"X-Exact": "guest"}, **tls).status == 200
        return sorted(
            value for name, value in site.requests.wait().headers.items() if name[:2] in ("x-", "X-")
        )

    assert arrived("https://a.rules.example") == ["exact"]
    assert arrived("https://b.rules.example") == ["guest", "wide"]
    assert arrived("https://c.b.rules.example") == ["guest", "narrow"]
    assert arrived("https://rules.example", roots=true_roots) == ["guest"]
    assert arrived("http://a.rules.example") == ["guest"]

    site.requests.clear()
    update(rules=rules, deny_out=[ALL_TRAFFIC])
    assert_cut(client, site)


def test_secrets_are_filled_in_masked_and_rotated_and_a_literal_is_not_stored(client, sites, update, sdk):
    site = sites.origin(handler=lambda exchange: exchange.reply(exchange.request.headers["X-Key"].encode()))
    left, _ = (sdk("Secret.create", name, f"{name}-1") for name in ("left", "right"))
    value = f"a-literal-token {Secret.fill(left)}:{Secret.fill('right')}"
    update(rules={site.name: setting({"X-Key": value})})
    wire = client.open(f"https://{site.name}")
    assert wire.request().body == b"a-literal-token ******:*******"
    assert Secret.fill(sdk("Secret.update", "left", "left-22")) == Secret.fill(left)
    assert wire.request().body == b"a-literal-token *******:*******"
    sent = [request.headers["X-Key"] for request in site.requests]
    assert sent == ["a-literal-token left-1:right-1", "a-literal-token left-22:right-1"]
    stored = b"".join(file.read_bytes() for file in client.sandbox.server.data_dir.glob("state/airlock.db*"))
    assert b"X-Key" in stored and b"a-literal-token" not in stored


def test_a_rule_cannot_override_the_method_that_a_ceiling_allows(client, sites, update):
    site, api = sites.origin(), client.sandbox.server.api
    update(rules={site.name: setting({"X-HTTP-Method-Override": "DELETE"})})
    api.put("/v1/network-ceiling", json=policy({"domain": site.name, "methods": ["GET"]})).raise_for_status()
    try:
        assert_cut(client, site)
    finally:
        api.delete("/v1/network-ceiling").raise_for_status()
    assert client.request(f"https://{site.name}").status == 200


def test_taking_a_header_away_cuts_the_request_that_has_it(client, sites, update):
    puppet = sites.puppet()
    update(**only(puppet.name), rules={puppet.name: setting({"X-Key": "ours"})})
    near = client.open(f"https://{puppet.name}")
    near.ask()
    far, _ = puppet.accept()
    update(**only(puppet.name, "more.example.org"), rules={puppet.name: setting({"X-Key": "ours"})})
    far.answer({"Content-Length": 1})
    assert near.read_head().status == 200
    update(**only(puppet.name))
    assert near.rest() == b""


@pytest.mark.parametrize(
    ("network", "words"),
    [
        ({"allow_out": ["example.com"]}, "0.0.0.0/0"),
        ({"deny_out": ["example.com"]}, "IP address"),
        ({"rules": {"example.com": setting({"X-Key": "${e2b.secrets.missing}"})}}, "missing"),
        ({"rules": {"example.com": setting({"X-Key": "${e2b.identity.tokens.aws}"})}}, "not supported"),
        ({"egress_proxy": {"address": "10.99.0.250:1080"}}, "private address"),
    ],
)
def test_what_cannot_take_effect_is_400_and_changes_nothing(client, update, network, words):
    with pytest.raises(SandboxException, match=f"400: .*{words}"):
        update(**network)
    assert client.sandbox.server.api.get(f"{client.sandbox.path}/network-policy").status_code == 404


def test_a_listed_dns_server_hears_only_allowed_names_and_decides_no_address(world, client, sites, update):
    site, decoy, unlisted = sites.origin(), sites.origin(), sites.new_name()
    resolver = sites.keep(Resolver(world.internet, sites.new_address()))
    private = sites.keep(Resolver(world.internet, world.new_address("private")))
    resolver.names[site.name] = [decoy.address]
    update(**only(site.name), dns_servers=[resolver.address, private.address])
    send_udp(client, dns_query(site.name), resolver.address, 53)
    resolver.lookups.wait()
    assert client.lookup(site.name, over="tcp", server=resolver.address).addresses == [decoy.address]
    assert client.lookup(unlisted, over="tcp", server=resolver.address).code == REFUSED
    assert client.lookup(site.name, over="tcp", server=private.address).code == REFUSED
    assert {lookup.name for lookup in resolver.lookups} == {site.name} and len(private.lookups) == 0
    assert client.connect(decoy.address, 80, site.name).request().status == 200
    assert (len(site.requests), len(decoy.connections)) == (1, 0)

    update(**only(site.name), dns_servers=[])
    assert client.lookup(site.name).code == REFUSED
    assert client.connect(decoy.address, 80, site.name).request().status == 200


def test_all_tcp_that_is_allowed_goes_through_the_proxy(world, client, sites, update, true_roots):
    site, denied, echo = sites.origin(), sites.origin(), sites.echo(greeting=b"hello")
    private = sites.origin(address=world.new_address("private"))
    socks = sites.keep(Socks(world, sites.new_address()))
    update(deny_out=[denied.address], egress_proxy=socks.options())
    assert client.request(f"https://{site.name}", roots=true_roots).status == 200
    assert client.request(f"http://{site.name}").status == 200
    assert client.dial(echo.name, echo.port).read(5) == b"hello"
    assert_cut(client, denied)
    assert_cut(client, private)
    assert list(socks.destinations) == [(site.address, 443), (site.address, 80), (echo.address, echo.port)]
    assert len(site.connections) == 2

    shown = client.sandbox.server.api.get(f"{client.sandbox.path}/network-policy").json()["egress"]
    assert shown["socks5_proxy"] == {"address": f"{socks.address}:{socks.port}", "username": USERNAME}
    assert "udp_default_action" not in shown


def test_a_proxy_that_refuses_or_is_down_is_not_gone_round(world, client, sites, update, scheme):
    site, socks = sites.origin(), sites.keep(Socks(world, sites.new_address()))
    update(**only(site.name), egress_proxy=socks.options(password="wrong"))
    assert_cut(client, site, scheme)
    assert "did not accept the username and password" in client.log()[-1]["detail"]
    socks.close()
    update(egress_proxy=socks.options())
    assert_cut(client, site, scheme)
    assert len(site.connections) == 0 and PASSWORD not in repr(client.log())


def test_a_proxy_with_tls_is_verified_and_its_ca_vouches_for_no_origin(
    world, client, sites, update, tmp_path
):
    authority, name, body = Authority(tmp_path), sites.new_name(), bytes(range(256)) * 4096
    site = sites.origin(handler=lambda exchange: exchange.reply(exchange.request.body))
    impostor = sites.origin("impostor.example.com", certificate=authority.issue("impostor.example.com"))
    socks = sites.keep(Socks(world, sites.place(name), authority.issue("proxy.example.org")))
    tls = {"server_name": "proxy.example.org", "ca_cert": authority.root.file.read_text()}
    other_roots = {**tls, "ca_cert": world.authority.root.file.read_text()}
    for wrong in (other_roots, {"ca_cert": tls["ca_cert"]}, {"server_name": tls["server_name"]}):
        update(**only(site.name), egress_proxy=socks.options(name, tls=wrong))
        assert_cut(client, site)
        assert "not trusted" in client.log()[-1]["detail"]
    assert len(socks.destinations) == 0

    update(**only(site.name, impostor.name), egress_proxy=socks.options(name, tls=tls))
    assert client.request(f"https://{site.name}", "POST", body=body).body == body
    assert client.lookup(name).code == REFUSED
    assert_cut(client, impostor)


def test_a_proxys_name_and_a_dns_server_are_held_to_the_blocks_and_the_ceiling(world, client, sites, update):
    site, name = sites.origin(), sites.new_name()
    hidden = sites.keep(Socks(world, sites.place(name, address=world.new_address("private"))))
    update(egress_proxy=hidden.options(name))
    assert_cut(client, site)
    assert last_rule(client) == "socks5_proxy: platform: private address"

    socks = sites.keep(Socks(world, sites.new_address()))
    resolver = sites.keep(Resolver(world.internet, socks.address))
    update(**only(site.name), egress_proxy=socks.options(), dns_servers=[resolver.address])
    api = client.sandbox.server.api
    api.put("/v1/network-ceiling", json=policy(site.name)).raise_for_status()
    try:
        assert client.lookup(site.name, over="tcp", server=resolver.address).code == REFUSED
        assert_cut(client, site)
        assert last_rule(client) == "socks5_proxy: ceiling: default_action"
    finally:
        api.delete("/v1/network-ceiling").raise_for_status()
    assert len(hidden.connections) == len(socks.connections) == len(resolver.lookups) == 0
