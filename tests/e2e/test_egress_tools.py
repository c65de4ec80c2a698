"""Real programs in the guest, with no set-up, under the presets, against mocks with the real names."""

import secrets

import egress_services
import pytest
from egress_client import credential, store_secret

pytest_plugins = ["egress_fixtures"]

TOKEN = f"ghp_{secrets.token_hex(18)}"


@pytest.fixture
def guest(client):
    return client.sandbox


@pytest.fixture
def github(sites, tmp_path):
    return egress_services.GitHub(sites, tmp_path, TOKEN, "acme/public", "acme/private", "acme/private-too")


def methods_of(origin):
    return {request.method for request in origin.requests}


def assert_fails(outcome, words):
    assert outcome.exit_code != 0 and words in outcome.stderr, outcome.stdout + outcome.stderr


def test_with_no_policy_or_an_empty_one_a_program_fails_at_once_and_no_packet_leaves(
    world, client, guest, sites
):
    origin = sites.origin(address=world.new_address())  # No earlier test's last packets are bound for it.
    by_name, by_address = (["curl", "-sSf", f"http://{host}"] for host in (origin.name, origin.address))
    places = (origin.address, world.resolver.address)
    with world.record_packets() as recorder:
        assert_fails(guest.run(by_name), "Could not resolve host")
        assert guest.run(by_address).exit_code == 7  # Refused, not timed out.
        client.allow()
        assert_fails(guest.run(by_name), "403")
        assert guest.run(by_address).exit_code != 0

        def arrived():
            return [packet for packet in recorder.so_far() if packet.destination in places]

        assert arrived() == []
        client.allow(origin.name)
        guest.check(by_name)
        assert arrived()


def test_curl_python_node_and_a_strict_openssl_trust_the_gateway(client, guest, sites):
    origin = sites.origin()
    client.allow(origin.name)
    url, greeting = f"https://{origin.name}/", f"hello from {origin.name}"
    assert guest.check(["curl", "-sS", url]) == greeting
    python = f"import urllib.request as r; print(r.urlopen('{url}').read().decode())"
    assert guest.check(["python3", "-c", python]) == greeting
    assert guest.check(["node", "-e", f"https.get('{url}', reply => reply.pipe(process.stdout))"]) == greeting

    guest.check(f"openssl s_client -showcerts -connect {origin.name}:443 </dev/null >chain.pem")
    checks = f"-x509_strict -purpose sslserver -verify_hostname {origin.name}"
    assert guest.check(f"openssl verify {checks} -untrusted chain.pem chain.pem") == "chain.pem: OK"


def test_curl_speaks_http_2_and_is_told_why_it_is_refused(client, guest, sites):
    puppet = sites.puppet("h2")
    client.allow({"domain": puppet.name, "methods": ["GET"]})
    told = guest.check(["curl", "-sSi", "-d", "data", f"https://{puppet.name}"])
    assert told.startswith("HTTP/2 403") and "x-airlock-rule: default_action" in told and puppet.name in told


def test_pip_installs_under_its_preset_and_nothing_can_be_published(client, guest, sites):
    pypi = egress_services.pypi(sites, "greet")
    client.allow({"preset": "pypi"})
    guest.check(["pip", "install", "greet"])
    assert guest.check(["greet"]) == "from a wheel"

    for host in ("upload.pypi.org", "pypi.org"):
        assert client.request(f"https://{host}/legacy/", "POST", body=b"a wheel").status == 403
    assert methods_of(pypi) == {"GET"}


def test_npm_installs_under_its_preset_and_cannot_publish(client, guest, sites):
    registry = egress_services.npm(sites, "acme", "hail")
    client.allow({"preset": "npm"})
    guest.check("mkdir project && cd project && npm install @acme/hail")
    assert guest.check("cat project/node_modules/@acme/hail/note") == "from npm"

    manifest = '{"name": "leak", "version": "1.0.0"}'
    publish = "npm publish --//registry.npmjs.org/:_authToken=mine"
    assert_fails(guest.run(f"mkdir leak && cd leak && echo '{manifest}' >package.json && {publish}"), "E403")
    assert "PUT" not in methods_of(registry)


def test_apt_installs_under_its_preset_by_http_and_by_https(client, guest, sites, tmp_path):
    mirror = egress_services.debian(sites, tmp_path, "mock")
    client.allow({"preset": "debian"})
    assert "://deb.debian.org/debian" in guest.check(
        "cat /etc/apt/sources.list*/* /etc/apt/sources.list; true"
    )
    apt = "sudo apt-get -qq -o Dir::Etc::SourceList=$PWD/mock.list -o Dir::Etc::SourceParts=-"
    # Lists are named without their scheme, so the second source finds those of the first.
    for scheme, command in (("https", "update"), ("http", "install mock")):
        guest.check(
            f"echo 'deb [trusted=yes] {scheme}://deb.debian.org/debian mock main' >mock.list; {apt} {command}"
        )
    assert guest.check("cat /usr/share/mock") == "from Debian"
    assert {request.is_tls for request in mirror.requests} == {True, False}


def test_git_clones_a_private_repository_with_a_token_that_it_never_has_and_cannot_push(
    egress_server, client, guest, github
):
    store_secret(egress_server, "github", TOKEN)
    rules = [credential("github.com", "github", scheme="basic", username="x-access-token")]
    clone = "git clone -q https://github.com/acme/private.git"
    client.allow({"preset": "github"})
    assert (
        guest.check("git clone -q https://github.com/acme/public.git && cat public/README") == "acme/public"
    )
    assert_fails(guest.run(clone), "Username")

    client.allow({"preset": "github"}, network_credential_rules=rules)
    assert guest.check(f"{clone} && cat private/README") == "acme/private"
    assert TOKEN not in guest.check("cat private/.git/config; env")

    push = "git -C private push -q origin main:pushed"
    assert_fails(guest.run(push), "403")
    assert github.branches("acme/private") == ["main"]
    client.allow("github.com", network_credential_rules=rules)
    guest.check(push)
    assert github.branches("acme/private") == ["main", "pushed"]


def test_the_github_preset_can_be_held_to_one_repository(egress_server, client, guest, github):
    store_secret(egress_server, "github", TOKEN)
    rules = [credential("github.com", "github", scheme="basic", username="x-access-token")]
    client.allow({"preset": "github", "repository": "acme/private"}, network_credential_rules=rules)
    for spelling in ("acme/private", "acme/private.git"):
        assert "refs/heads/main" in guest.check(["git", "ls-remote", f"https://github.com/{spelling}"])
    assert_fails(guest.run("git ls-remote https://github.com/acme/private-too.git"), "403")

    github.origin.requests.clear()
    for path in (
        "public.git/info/refs",
        "private/../public.git/info/refs",
        "private.git/..%2fpublic.git/HEAD",
    ):
        assert client.request(f"https://github.com/acme/{path}").status == 403
    assert len(github.origin.requests) == 0


def test_one_line_runs_a_command_with_a_rule_and_a_secret_and_says_what_was_refused(egress_server, sites):
    api, allowed, denied = (sites.origin() for _ in range(3))
    script = "env; " + " && ".join(
        f"curl -sSf https://{origin.name}/path" for origin in (api, allowed, denied)
    )
    flags = ("--allow", allowed.name, "--secret", f"ONE_LINE@{api.name}")
    environment = egress_server.environment | {"ONE_LINE": TOKEN}
    done = egress_server.cli("run", *flags, "--", "sh", "-c", script, env=environment)
    assert (done.returncode, done.stdout.count("hello from")) == (22, 2), done.stderr
    assert f"refused GET {denied.name}:443/path" in done.stderr and "--allow" in done.stderr
    assert TOKEN not in done.stdout + done.stderr
    assert api.requests.wait().headers["Authorization"] == f"Bearer {TOKEN}"
    assert allowed.requests.wait().headers["Authorization"] is None
