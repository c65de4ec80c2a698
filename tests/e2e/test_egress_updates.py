"""Changes to a policy and to the tenant's ceiling, and the policy's way through a sandbox's life."""

import contextlib

import pytest
from egress_client import Client, assert_refused, credential, policy, store_secret
from egress_wire import BROKEN, Truncated, chunk, take
from harness import Sandbox
from test_suspend import succeed

pytest_plugins = ["egress_fixtures"]

CEILING = "/v1/network-ceiling"


class Conversations:
    """One open connection of each kind, to sites of its own. `rules` allow them, given `exemption`."""

    def __init__(self, world, sites):
        self.world = world
        self.web, self.pinned, self.echo = sites.origin(), sites.origin(), sites.echo()
        self.stream, self.second = sites.puppet(), sites.puppet("h2")
        self.exemption = {"domain": self.pinned.name}
        self.rules = [site.name for site in (self.web, self.pinned, self.stream, self.second)]
        self.rules.append({"domain": self.echo.name, "protocol": "tcp", "ports": [self.echo.port]})

    def open(self, client):
        roots = self.world.authority.root.file.read_text()
        self.idle = [client.open(f"{scheme}://{self.web.name}") for scheme in ("http", "https")]
        self.idle.append(client.open(f"https://{self.pinned.name}", roots=roots))
        self.raw = client.dial(self.echo.name, self.echo.port)

        self.near = client.open(f"https://{self.stream.name}")
        self.near.ask()
        self.far, _ = self.stream.accept()
        self.far.answer({"Transfer-Encoding": "chunked"})
        self.body = self.near.pieces(self.near.read_head())

        self.near2 = client.open_http2(f"https://{self.second.name}")
        self.ours = self.near2.ask()
        self.far2, self.theirs, _ = self.second.accept()
        self.far2.send_headers(self.theirs, {":status": "200"})
        self.assert_working()

    def assert_working(self):
        assert [wire.request().status for wire in self.idle] == [200] * 3
        self.raw.send(b"ping")
        assert self.raw.read(4) == b"ping"
        self.far.send(chunk(b"more"))
        assert take(self.body, 4) == b"more"
        self.far2.send(self.theirs, b"more")
        assert self.near2.read(self.ours, 4) == b"more"

    def assert_closed(self):
        assert [wire.rest() for wire in (*self.idle, self.raw, self.far)] == [b""] * 5
        self.echo.ended.wait()
        with pytest.raises((Truncated, *BROKEN)):
            next(self.body)
        with pytest.raises((Truncated, *BROKEN)):
            self.near2.read(self.ours)


def test_an_update_closes_what_it_denies_and_leaves_the_rest(world, client, sites):
    kept, lost = Conversations(world, sites), Conversations(world, sites)
    exemptions = {"tls_interception_exemptions": [kept.exemption, lost.exemption]}
    client.allow(*kept.rules, *lost.rules, **exemptions)
    kept.open(client)
    lost.open(client)

    client.allow(*reversed(kept.rules), **exemptions)
    lost.assert_closed()
    kept.assert_working()

    client.set_policy(None)
    kept.assert_closed()


def test_nothing_more_passes_once_an_update_is_acknowledged(client, sites):
    echo = sites.echo()
    for _ in range(4):
        client.allow({"ip": echo.address})
        wire = client.connect(echo.address, echo.port)
        wire.send(b"before")
        assert wire.read(6) == b"before"
        client.allow()
        with contextlib.suppress(*BROKEN):
            wire.send(b"after")
        assert wire.rest() == b""
    assert {each.data for each in echo.received} == {b"before"}


def test_a_narrower_rule_ends_the_exchange_that_it_denies_and_no_other(client, sites):
    puppet = sites.puppet()
    client.allow(puppet.name)
    ends = {}
    for path in ("/kept", "/lost"):
        near = client.open(f"https://{puppet.name}")
        near.ask(path)
        ends[path] = near, puppet.accept()[0]

    client.allow({"domain": puppet.name, "path_prefixes": ["/kept"]})
    assert ends["/lost"][1].rest() == b""
    near, far = ends["/kept"]
    far.answer({"Content-Length": 0})
    assert near.read_message().status == 200
    assert_refused(near.request("/lost"), puppet.name)


@pytest.mark.parametrize("before", ["an exemption", "default-allow"])
def test_a_connection_that_was_passed_through_is_closed_once_its_requests_matter(
    world, client, sites, before
):
    origin = sites.origin()
    if before == "an exemption":
        client.allow(origin.name, tls_interception_exemptions=[{"domain": origin.name}])
    else:
        client.allow(default="allow")
    wire = client.open(f"https://{origin.name}", roots=world.authority.root.file.read_text())
    assert wire.request().status == 200
    client.allow(default="allow", deny=[{"domain": origin.name, "methods": ["POST"]}])
    assert wire.rest() == b""


@pytest.fixture
def set_ceiling(egress_server):
    yield lambda document: egress_server.api.put(CEILING, json=document).raise_for_status()
    egress_server.api.delete(CEILING).raise_for_status()


def test_the_ceiling_bounds_sandboxes_that_run_and_those_to_come(
    world, egress_server, client, sites, set_ceiling
):
    inside, outside, unasked = sites.origin(), sites.origin(), sites.origin()
    client.allow(inside.name, outside.name)
    kept, lost = (client.open(f"https://{origin.name}") for origin in (inside, outside))
    assert (kept.request().status, lost.request().status) == (200, 200)

    set_ceiling(policy({"domain": inside.name, "methods": ["GET"]}, unasked.name))
    world.resolver.lookups.clear()
    assert (lost.rest(), kept.request().status) == (b"", 200)
    assert_refused(kept.request(method="POST"), inside.name, "ceiling")
    assert_refused(client.request(f"https://{unasked.name}"), unasked.name)

    boldest = policy({"ip": outside.address}, default="allow", tls_interception="off")
    with egress_server.create(network_policy=boldest) as sandbox, Client(sandbox) as later:
        assert_refused(later.request(f"http://{outside.name}"), outside.name, "ceiling")
        assert later.connect(outside.address, 80, outside.address).request().status == 403
        assert_refused(later.request(f"https://{inside.name}", "POST"), inside.name, "ceiling")
    assert (len(outside.requests), len(unasked.requests)) == (1, 0)
    assert outside.name not in {lookup.name for lookup in world.resolver.lookups}

    egress_server.api.delete(CEILING).raise_for_status()
    assert client.request(f"https://{outside.name}").status == 200


def test_it_is_the_current_policy_that_holds_through_suspend_rollback_and_fork(egress_server, sites):
    old, new, own = origins = [sites.origin() for _ in range(3)]

    def reached(client):
        return [each for each in origins if client.request(f"https://{each.name}").status == 200]

    with contextlib.ExitStack() as stack:

        def client_of(sandbox):
            return stack.enter_context(Client(stack.enter_context(sandbox)))

        def fork(**body):
            (child,) = succeed(parent.sandbox, "fork", **body)["results"]
            return client_of(Sandbox(egress_server, child["sandbox_id"]))

        parent = client_of(egress_server.create(network_policy=policy(old.name)))
        assert reached(parent) == [old]
        snapshot_id = succeed(parent.sandbox, "checkpoint", label="old-policy")["snapshot_id"]
        stack.callback(egress_server.api.delete, f"/v1/snapshots/{snapshot_id}")

        succeed(parent.sandbox, "suspend")
        store_secret(egress_server, "travelling", "first-value")
        parent.allow(new.name, network_credential_rules=[credential(new.name, "travelling")])
        store_secret(egress_server, "travelling", "second-value")
        assert parent.sandbox.get()["state"] == "suspended"
        succeed(parent.sandbox, "wake")
        assert reached(parent) == [new]

        succeed(parent.sandbox, "rollback", snapshot_name="old-policy")
        assert reached(parent) == [new]

        heir, rebel = fork(), fork(network_policy=policy(own.name))
        parent.allow()
        assert (reached(parent), reached(heir), reached(rebel)) == ([], [new], [own])
        assert [request.headers["Authorization"] for request in new.requests] == ["Bearer second-value"] * 3

        response = egress_server.api.post("/v1/sandboxes", json={"snapshot": snapshot_id})
        assert egress_server.finish(response)["state"] == "succeeded"
        assert client_of(Sandbox(egress_server, response.json()["sandbox_id"])).lookup(old.name).code != 0
