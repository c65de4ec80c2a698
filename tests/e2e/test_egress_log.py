"""What the log says of real traffic, and the policy that is suggested from it."""

import contextlib
import json

from egress_client import Client, credential, policy, store_secret
from test_cli import started

pytest_plugins = ["egress_fixtures"]


def test_a_line_says_what_was_asked_and_what_decided(client, sites):
    origin, denied, absent = sites.origin(), sites.origin(), sites.new_name()
    sites.place(absent)
    client.allow(absent, {"domain": origin.name, "methods": ["GET"]}, deny=[denied.name])
    client.request(f"https://{origin.name}/fetched")
    client.request(f"http://{origin.name}/posted", "POST")
    client.request(f"https://{denied.name}/denied")
    client.request(f"http://{absent}/absent")
    lines = client.log()
    assert [line["seq"] for line in lines] == sorted({line["seq"] for line in lines})
    fields = ("outcome", "host", "port", "method", "path", "rule")
    assert [tuple(line[name] for name in fields) for line in lines if line["kind"] == "http"] == [
        ("allowed", origin.name, 443, "GET", "/fetched", "egress.allow[1]"),
        ("refused", origin.name, 80, "POST", "/posted", "default_action"),
        ("refused", denied.name, 443, "GET", "/denied", "egress.deny[0]"),
        ("failed", absent, 80, "GET", "/absent", "egress.allow[0]"),
    ]


def test_no_secret_query_header_or_body_is_in_any_log(egress_server, client, sites):
    origin = sites.origin()
    store_secret(egress_server, "logged", "hidden-secret")
    client.allow(
        {"domain": origin.name, "methods": ["PUT"]},
        network_credential_rules=[credential(origin.name, "logged")],
    )
    for method in ("PUT", "POST"):
        for target in ("/path?hidden-query", "/%zz?hidden-query", f"https://{origin.name}/path?hidden-query"):
            wire = client.open(f"https://{origin.name}")
            wire.request(target, method, {"Cookie": "hidden-header"}, b"hidden-body")
    assert origin.requests.wait().headers["Authorization"] == "Bearer hidden-secret"
    told = json.dumps(client.log())
    assert "/path" in told and "for-logged" in told
    assert "hidden-" not in told + egress_server.log.read_text()
    databases = list(egress_server.data_dir.glob("state/*.db*"))
    assert databases and not any(b"hidden-" in file.read_bytes() for file in databases)


def test_a_flood_of_allowed_requests_is_counted_and_hides_no_refusal(client, sites):
    origin = sites.origin()
    client.allow({"domain": origin.name, "methods": ["GET"]})
    wire = client.open(f"http://{origin.name}")
    for number in range(1000):
        wire.request(f"/{number}")
    wire.request("/needle", "POST")
    lines = [line for line in client.log() if line["kind"] != "dns"]
    assert sum(line["count"] for line in lines) == 1001
    assert [line["path"] for line in lines if line["kind"] == "http" and line["outcome"] == "refused"] == [
        "/needle"
    ]


def test_a_follower_hears_of_a_decision_unasked(egress_server, client, sites):
    name = sites.new_name()
    with started(egress_server, "egress", "log", "-f", "--json", client.sandbox.id, text=True) as follower:
        client.lookup(first := sites.new_name())
        assert any(first in line for line in follower.stdout)
        client.lookup(name)
        assert json.loads(follower.stdout.readline())["host"] == name


def test_the_suggestion_allows_all_that_was_tried_and_little_else(world, egress_server, sites):
    web, other, echo = sites.origin(), sites.origin(), sites.echo()
    web.listen(8443, world.authority.issue(web.name))
    by_address = sites.echo()

    def echoes(connect):
        wire = connect()
        wire.send(b"\0ping\n")
        with contextlib.suppress(ConnectionError):
            return wire.read_some() == b"\0ping\n"
        return False

    with egress_server.create(network_policy=policy()) as sandbox, Client(sandbox) as client:

        def attempts():
            return [
                client.request(f"https://{web.name}/v1/items?page=2").status == 200,
                client.request(f"https://{web.name}:8443/v1/items/7", "PUT").status == 200,
                client.request(f"http://{web.name}/").status == 200,
                echoes(lambda: client.dial(echo.name, echo.port)),
                echoes(lambda: client.connect(by_address.address, by_address.port)),
            ]

        assert not any(attempts())
        suggested = egress_server.cli("egress", "suggest", sandbox.id)
        assert (
            egress_server.cli("egress", "set", sandbox.id, "--policy", "-", input=suggested.stdout).returncode
            == 0
        )
        assert all(attempts()), suggested.stdout
        assert client.request(f"https://{web.name}/v1/items", "DELETE").status == 403
        assert client.request(f"https://{other.name}").status == 403
