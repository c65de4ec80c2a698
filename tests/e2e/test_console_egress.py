"""The console in Chromium: the egress log, and "Allow this", against mocks of the internet."""

import json

import pytest
from console_browser import make_key
from egress_client import credential, policy, store_secret
from playwright.sync_api import expect

pytest_plugins = ["console_fixtures", "egress_fixtures"]

# Before the browser starts, so that it is on the server's host.
pytestmark = pytest.mark.usefixtures("world")


@pytest.fixture
def console_server(egress_server):
    return egress_server


def policy_of(client):
    return client.sandbox.server.api.get(f"{client.sandbox.path}/network-policy").raise_for_status().json()


def offer(console, text):
    """Opens the dialog of the newest refusal with that text, and gives the rules that it offers."""
    console.row(text).get_by_role("button", name="Allow this").first.click()
    expect(console.dialog).to_be_visible()
    return console.dialog.locator("code").all_inner_texts()


def test_allow_this_adds_one_narrow_rule_and_keeps_all_the_rest(console, client, sites):
    wanted, keyed, late = sites.origin(), sites.origin(), sites.new_name()
    store_secret(console.server, "console", "the-secret")
    document = policy(
        {"preset": "github", "repository": "acme/app"},
        keyed.name,
        deny=[{"cidr": "198.51.100.0/24"}],
        network_credential_rules=[credential(keyed.name, "console")],
        tls_interception_exemptions=[{"domain": "pinned.example.test", "port": 443}],
    )
    header = {"name": "X-Key", "value": [{"text": "v1 "}, {"secret": "console"}]}
    document["egress"] |= {"header_rules": [{"domain": keyed.name, "headers": [header]}]}
    client.set_policy(document)
    console.sign_in(f"sandboxes/{client.sandbox.id}/egress")
    expect(console.page.get_by_role("region", name="Policy")).to_contain_text("github acme/app")
    assert client.request(f"https://{wanted.name}/v1/models").status == 403

    rules = offer(console, f"{wanted.name}:443/v1/models")
    assert rules == [f"GET {wanted.name}:443 /v1/models", f"GET {wanted.name}:443", f"{wanted.name}:443"]
    document["egress"]["allow"].append({"domain": late})  # Somebody else's change, while the dialog is open.
    client.set_policy(document)
    expected = policy_of(client)
    console.confirm("Allow")

    added = {"domain": wanted.name, "ports": [443], "methods": ["GET"], "path_prefixes": ["/v1/models"]}
    expected["egress"]["allow"].append(added)
    assert policy_of(client) == expected
    expect(console.row(f"{wanted.name}:443/v1/models")).to_contain_text("Now allowed")
    assert client.request(f"https://{wanted.name}/v1/models").status == 200
    assert client.request(f"https://{wanted.name}/v1/other").status == 403
    client.request(f"https://{keyed.name}/")
    headers = keyed.requests.wait().headers
    assert (headers["Authorization"], headers["X-Key"]) == ("Bearer the-secret", "v1 the-secret")


def warned(console, label):
    return console.dialog.get_by_role("region", name=label).get_by_role("listitem")


def test_the_dialog_names_the_denials_that_the_rule_would_win_over(console, client, sites):
    name = sites.origin().name
    admin = {"domain": name, "path_prefixes": ["/admin"]}
    document = policy(deny=[admin, sites.new_name(), {"domain": name, "ports": [80]}, {"ip": "198.51.100.7"}])
    document["egress"]["precedence"] = "allow"
    client.set_policy(document)
    assert client.request(f"https://{name}/public").status == 403
    console.sign_in(f"sandboxes/{client.sandbox.id}/egress")
    offer(console, f"{name}:443/public")
    console.dialog.get_by_role("radio").last.check()
    expect(warned(console, "Deny rules")).to_have_text([f"{name} /admin", "198.51.100.7"])
    console.confirm("Allow")
    assert client.request(f"https://{name}/admin").status == 200

    del document["egress"]["precedence"]
    client.set_policy(document)
    console.page.reload()
    expect(console.page.get_by_role("region", name="Policy")).to_be_visible()
    offer(console, f"{name}:443/public")
    expect(warned(console, "Deny rules")).to_have_count(0)


def test_the_dialog_names_the_secrets_that_the_host_would_get_even_after_a_change(console, client, sites):
    site = sites.origin()
    wildcard = "*." + site.name.partition(".")[2]
    for secret in ("near", "far", "token"):
        store_secret(console.server, secret, f"value-of-{secret}")

    def header_rule(pattern, secret):
        return {"wildcard_domain": pattern, "headers": [{"name": "X-Key", "value": [{"secret": secret}]}]}

    document = policy({"domain": site.name, "path_prefixes": ["/old"]})
    document["egress"]["header_rules"] = [header_rule("*.other.test", "far"), header_rule(wildcard, "near")]
    client.set_policy(document)
    assert client.request(f"https://{site.name}/new").status == 403
    console.page.add_init_script("window.setInterval = () => 0")
    console.page.route("**/v1/events*", lambda route: route.abort())  # So the page does not hear of a change.
    console.sign_in(f"sandboxes/{client.sandbox.id}/egress")
    offer(console, f"{site.name}:443/new")
    lines = [f"X-Key, with the secret near (header rule for {wildcard})"]
    expect(warned(console, "Secrets")).to_have_text(lines)

    client.set_policy(document | {"network_credential_rules": [credential(site.name, "token")]})
    before = policy_of(client)
    console.button("Allow").click()
    expect(console.dialog.get_by_role("alert")).to_contain_text("more than was shown")
    assert policy_of(client) == before
    lines.append("Authorization, with the secret token (credential rule for-token)")
    expect(warned(console, "Secrets")).to_have_text(lines)
    console.button("Allow").click()
    expect(console.dialog).to_be_hidden()
    client.request(f"https://{site.name}/new")
    headers = site.requests.wait().headers
    assert (headers["X-Key"], headers["Authorization"]) == ("value-of-near", "Bearer value-of-token")


def test_a_sandbox_with_no_policy_gets_one_that_allows_only_that(console, client, sites):
    name = sites.new_name()
    client.lookup(name)
    console.sign_in(f"sandboxes/{client.sandbox.id}/egress")
    offer(console, name)
    console.confirm("Allow")
    only = {"default_action": "deny", "allow": [{"domain": name, "ports": [443]}], "deny": []}
    assert policy_of(client)["egress"] == only


def test_a_policy_with_a_proxys_password_is_left_alone(console, client, sites):
    name, proxy = sites.new_name(), sites.echo()
    document = policy()
    login = {"username": "me", "password": "never-returned"}
    document["egress"]["socks5_proxy"] = {"address": f"{proxy.name}:1080", **login}
    client.set_policy(document)
    before = policy_of(client)
    client.lookup(name)
    console.sign_in(f"sandboxes/{client.sandbox.id}/egress")
    offer(console, name)
    console.button("Allow").click()
    expect(console.dialog.get_by_role("alert")).to_contain_text("would lose it")
    assert policy_of(client) == before


def test_a_guests_path_stays_text_and_is_never_a_pattern(console, client, sites):
    name, denied = sites.new_name(), sites.new_name()
    client.allow(deny=[denied])
    console.sign_in(f"sandboxes/{client.sandbox.id}/egress")
    for path in ("/*/admin", "/<img/id=injected>", "/" + "long" * 100):
        client.request(f"http://{name}{path}")
        assert offer(console, f"{name}:80{path[:200]}") == [f"GET {name}:80", f"{name}:80"]
        console.button("Cancel").click()

    client.request(f"http://{denied}/by-a-rule")
    expect(console.row(f"{denied}:80/by-a-rule")).to_contain_text("egress.deny[0]")
    expect(console.row(denied).get_by_role("button")).to_have_count(0)

    console.button("Sign out").click()
    reader = make_key(console.server, "read_only")
    console.sign_in(f"sandboxes/{client.sandbox.id}/egress", reader["secret"])
    expect(console.row(f"{name}:80/*/admin")).to_be_visible()
    expect(console.button("Allow this")).to_have_count(0)


def test_only_a_plain_host_is_offered_whatever_a_gateway_logs(console, client):
    """A sound gateway refuses most of these before it asks the policy, so here the log is a mock."""
    hostile = [
        "*",
        "*.example.test",
        "0.0.0.0/0",
        "::/0",
        "a.test/b",
        "a.test,b.test",
        " a.test",
        "",
        "0x7f000001",
    ]
    hostile += ["localhost.address.invalid", "LOCALHOST.address.invalid.", "<img id=injected>"]
    plain = {"a.example.test": "tcp a.example.test:22", "203.0.113.7": "tcp 203.0.113.7:22"}
    common = {"time": "2026-01-01T00:00:00Z", "kind": "tcp", "outcome": "refused", "port": 22, "count": 1}
    common |= {"method": "", "path": "", "rule": "default_action", "detail": ""}
    lines = [{"seq": seq, "host": host, **common} for seq, host in enumerate([*hostile, *plain], 1)]
    body = (
        "".join(f"event: decision\ndata: {json.dumps(line)}\n\n" for line in lines)
        + "event: end\ndata: {}\n\n"
    )
    console.page.route(
        "**/egress-log", lambda route: route.fulfill(body=body, content_type="text/event-stream")
    )

    console.sign_in(f"sandboxes/{client.sandbox.id}/egress")
    expect(console.page.locator("tbody tr")).to_have_count(len(lines))
    expect(console.button("Allow this")).to_have_count(len(plain))
    for host, rule in plain.items():
        assert offer(console, f"{host}:22") == [rule]
        console.button("Cancel").click()
