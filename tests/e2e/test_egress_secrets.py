"""Secrets that the gateway adds to requests, and keeps from the guest."""

import base64
import secrets

import pytest
from egress_client import credential, policy, store_secret
from egress_wire import chunk, take
from h2.events import TrailersReceived

pytest_plugins = ["egress_fixtures"]

NAME = "token"


@pytest.fixture
def secret(egress_server):
    value = f"s3cr3t-{secrets.token_hex(12)}"
    store_secret(egress_server, NAME, value)
    return value


def grant(client, site, *others, **options):
    rules = [credential(site.name, NAME, **options)]
    client.allow(site.name, *(other.name for other in others), network_credential_rules=rules)


def tokens(origin):
    return [request.headers.get_all("Authorization") for request in origin.requests]


def basic(username, secret):
    return base64.b64encode(f"{username}:{secret}".encode()).decode()


def test_a_bearer_token_goes_with_any_method_and_replaces_the_guests_own(client, sites, secret):
    origin = sites.origin()
    grant(client, origin)
    wire = client.open(f"https://{origin.name}")
    methods = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "REPORT")
    for method in methods:
        own = {"Authorization": "Bearer mine", "authorization": "Basic again", "Connection": "authorization"}
        assert wire.request(method=method, headers=own if method != "GET" else {}).status == 200
    assert tokens(origin) == [[f"Bearer {secret}"]] * len(methods)


def test_a_secret_can_be_a_password_or_any_header_and_be_named_by_its_id(
    egress_server, client, sites, secret
):
    origin = sites.origin()
    rule = credential(origin.name, NAME, scheme="basic", username="robot")
    identity = egress_server.api.get(f"/v1/secrets/{NAME}").json()["id"]
    rule["credential_header_bindings"].append(
        {"header_name": "X-Api-Key", "credential_reference_id": identity}
    )
    client.allow(origin.name, network_credential_rules=[rule])
    client.request(f"https://{origin.name}")
    headers = origin.requests.wait().headers
    assert (headers["Authorization"], headers["X-Api-Key"]) == (f"Basic {basic('robot', secret)}", secret)


def test_it_goes_only_over_tls_to_its_own_host_and_port(world, client, sites, secret):
    name = sites.new_name()
    origin = sites.origin(name, f"below.{name}", other := sites.new_name())
    origin.listen(8443, world.authority.issue(name))
    client.allow(name, f"below.{name}", other, network_credential_rules=[credential(name, NAME)])
    for url in (f"http://{name}", f"https://{name}:8443", f"https://below.{name}", f"https://{other}"):
        assert client.request(url).status == 200
    client.request(f"https://{other}", headers={"Host": name})
    client.request(f"https://{name}", headers={"Host": other})
    client.request(f"https://{name}:8443", headers={"Host": name})
    client.request(f"http://{name}", headers={"Host": f"{name}:443"})
    assert tokens(origin) == [None] * len(origin.requests)


def test_it_is_not_sent_in_the_clear_to_port_443(world, client, sites, secret):
    echo = sites.echo(port=443)
    grant(client, echo)
    wire = client.dial(echo.name, 443)
    wire.ask()
    assert secret.encode() not in echo.received.wait().data


def test_it_keeps_to_its_path_and_methods(client, sites, secret):
    origin = sites.origin()
    rule = credential(origin.name, NAME, {"path_prefix": "/ours"}) | {"supported_http_methods": ["GET"]}
    client.allow(origin.name, network_credential_rules=[rule])
    wire = client.open(f"https://{origin.name}")
    for target in ("/ours/a", "/theirs/../ours/b", "/oursx", "/ours/../theirs", "/ours/..%2ftheirs"):
        wire.request(target)
    wire.request("/ours/c", "POST")
    assert [each.target for each in origin.requests if each.headers["Authorization"]] == [
        "/ours/a",
        "/ours/b",
    ]
    assert len(origin.requests) == 6


def test_it_does_not_follow_a_redirect(client, sites, secret):
    other = sites.origin()
    target = {"Location": f"https://{other.name}/"}
    origin = sites.origin(handler=lambda exchange: exchange.reply(status=307, headers=target))
    grant(client, origin, other)
    assert client.sandbox.check(["curl", "-sS", "--location-trusted", f"https://{origin.name}"]).endswith(
        other.name
    )
    assert (tokens(origin), tokens(other)) == ([[f"Bearer {secret}"]], [None])


def test_a_rotation_reaches_a_connection_that_is_open(egress_server, client, sites, secret):
    origin = sites.origin(
        handler=lambda exchange: exchange.reply(exchange.request.headers["Authorization"].encode())
    )
    grant(client, origin)
    wire = client.open(f"https://{origin.name}")
    wire.request()
    store_secret(egress_server, NAME, "the-next-value")
    assert wire.request().body == b"Bearer **************"
    client.allow(origin.name)
    wire.request(headers={"Authorization": "mine"})
    assert tokens(origin) == [[f"Bearer {secret}"], ["Bearer the-next-value"], ["mine"]]


def test_an_echo_is_masked_throughout_a_reply_in_each_of_its_forms(client, sites, secret):
    puppet = sites.puppet()
    grant(client, puppet, scheme="basic", username="robot")
    near = client.open(f"https://{puppet.name}")
    near.ask(headers={"Accept-Encoding": "gzip, br"})
    far, request = puppet.accept()
    assert request.headers["accept-encoding"] == "identity"

    echo = f"{secret} and {basic('robot', secret)}."
    masked = f"{'*' * len(secret)} and {'*' * len(basic('robot', secret))}."
    far.answer({"Link": echo}, status="103 Early Hints")
    body = chunk(echo.encode()) + f"0\r\nX-Last: {echo}\r\n\r\n".encode()
    far.answer({"X-Echo": echo, "Transfer-Encoding": "chunked"}, body, f"401 Not {secret}")
    assert near.read_head().headers["link"] == masked
    reply = near.read_message()
    assert (reply.headers["x-echo"], reply.body.decode()) == (masked, masked)
    assert secret not in reply.line + repr(reply.trailers)


def assert_masked_wherever_it_is_cut(secret, send, receive):
    """The mark before each cut must arrive before more is sent, so the two parts cannot come together."""
    secret = secret.encode()
    for cut in range(1, len(secret)):
        send(b"<" + secret[:cut])
        heard = receive(1)
        send(secret[cut:] + b">")
        heard += receive(len(secret) + 2 - len(heard))
        shown = cut if cut < 4 else 0  # So few are not held back, or chance would stall conversations.
        assert heard == b"<" + secret[:shown] + b"*" * (len(secret) - shown) + b">"


@pytest.mark.parametrize("is_chunked", [True, False], ids=["chunked", "until the end"])
def test_an_echo_is_masked_wherever_it_is_cut_and_a_mere_beginning_is_not_lost(
    client, sites, secret, is_chunked
):
    puppet, frame = sites.puppet(), chunk if is_chunked else bytes
    grant(client, puppet)
    near = client.open(f"https://{puppet.name}")
    near.ask()
    far, _ = puppet.accept()
    far.answer({"Transfer-Encoding": "chunked"} if is_chunked else {})
    body = near.pieces(near.read_head())
    assert_masked_wherever_it_is_cut(
        secret, lambda data: far.send(frame(data)), lambda size: take(body, size)
    )
    far.send(frame(secret[:10].encode()) + frame(b""))
    far.close()
    assert b"".join(body) == secret[:10].encode()


def test_in_http_2_it_is_added_and_masked_as_well(client, sites, secret):
    puppet = sites.puppet("h2")
    grant(client, puppet)
    near = client.open_http2(f"https://{puppet.name}")
    ours = near.ask(headers={"authorization": "Bearer mine", "accept-encoding": "gzip"})
    far, theirs, request = puppet.accept()
    assert (request["authorization"], request["accept-encoding"]) == (f"Bearer {secret}", "identity")

    far.send_headers(theirs, {":status": "200", "x-echo": secret})
    assert near.reply_to(ours)["x-echo"] == "*" * len(secret)
    assert_masked_wherever_it_is_cut(
        secret, lambda data: far.send(theirs, data), lambda size: near.read(ours, size)
    )
    far.send(theirs, secret[:10].encode())
    far.send_headers(theirs, {"x-last": secret}, end=True)
    assert near.read(ours) == secret[:10].encode()
    assert near.wait(TrailersReceived).headers == [("x-last", "*" * len(secret))]


def test_it_is_masked_in_a_reply_to_a_request_that_did_not_carry_it(client, sites, secret):
    """An origin may show later what it was sent before."""
    origin = sites.origin(handler=lambda exchange: exchange.reply(secret.encode()))
    grant(client, origin, destination={"path_prefix": "/ours"})
    assert client.request(f"https://{origin.name}/history").body == b"*" * len(secret)


@pytest.mark.parametrize(
    "fault", ["no such secret", "no interception", "an exemption", "not allowed", "Host"]
)
def test_a_credential_rule_that_could_not_take_effect_fails_the_create(egress_server, secret, fault):
    host = "api.example.com"
    rule = credential(host, NAME)
    document = {
        "no such secret": policy(host, network_credential_rules=[credential(host, "missing")]),
        "no interception": policy(host, network_credential_rules=[rule], tls_interception="off"),
        "an exemption": policy(
            host, network_credential_rules=[rule], tls_interception_exemptions=[{"domain": host}]
        ),
        "not allowed": policy("other.example.com", network_credential_rules=[rule]),
        "Host": policy(host, network_credential_rules=[credential(host, NAME, header_name="Host")]),
    }[fault]
    response = egress_server.api.post("/v1/sandboxes", json={"template": "base", "network_policy": document})
    assert response.status_code == 400, response.text
    assert "network_credential_rules" in response.text
