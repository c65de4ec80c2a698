"""Requests that Schemathesis makes from the OpenAPI document, valid and not, for every operation.

No reply may be a 5xx, and each must have a status, a media type and a body that the document gives it.
"""

import collections
import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest
from api_client import blames, new_tenant, operations
from build_client import build
from containment.world import Namespace
from containment.world.resolver import Resolver
from egress_client import policy, store_secret
from harness import rounds
from port_client import start_services
from port_services import HTTP

CLIENTS = Path(__file__).with_name("clients")
RESOLVER = "127.0.0.53"
CEILING = policy(default="allow")
ROOM = {"sandboxes": 6}
# The first takes a WebSocket, and the rest a cluster.
NEVER_SUCCEED = {"attachSession", "listNodes", "updateNode", "deleteNode"}


@pytest.fixture
def server(new_server):
    """Generated input may name any host. This server has no route out, and its resolver knows no name."""
    with Namespace() as here, contextlib.closing(Resolver(here, RESOLVER)):
        yield new_server("--resolver", RESOLVER)


def furnish(server):
    """What the hooks are given."""
    server.api.patch("/v1/tenants/default/quotas", json=ROOM).raise_for_status()
    new_tenant(server, "other")
    store_secret(server, "kept", "kept")
    server.api.put("/v1/network-ceiling", json=CEILING).raise_for_status()
    build(server, "built")
    sandbox = start_services(server.create(network_policy=policy("example.com")))
    return {
        "url": server.url,
        "key": server.key,
        "key_without_room": new_tenant(server, "full", sandboxes=0, disk_mib=0).key,
        "tenant": "other",
        "sandbox_id": sandbox.id,
        "port": HTTP,
        "ceiling": CEILING,
    }


def shortened(document):
    """A policy's members take hundreds of requests, so a short run tries them in only two operations."""
    if rounds(1) == 1:
        for request in ("CreateBuildRequest", "ForkRequest", "UpdateSandboxRequest"):
            del document["components"]["schemas"][request]["properties"]["network_policy"]
    return document


@pytest.mark.timeout(1800 * rounds(1))
def test_no_generated_request_gets_a_5xx_or_a_reply_that_the_document_does_not_describe(server, tmp_path):
    document = shortened(server.api.get("/openapi.json").json())
    (tmp_path / "openapi.json").write_text(json.dumps(document))  # Given a URL, it would skip that route.
    environment = {
        "AIRLOCK_TEST_GIVEN": json.dumps(furnish(server)),
        "SCHEMATHESIS_HOOKS": str(CLIENTS / "schemathesis_hooks.py"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",
    }
    command = [os.environ["AIRLOCK_TEST_SCHEMATHESIS"], "--config-file", CLIENTS / "schemathesis.toml", "run"]
    command += ["openapi.json", f"--url={server.url}", "--seed=1", f"--max-examples={5 * rounds(1)}"]
    run = subprocess.run(command, env=environment, cwd=tmp_path, stdin=subprocess.DEVNULL)

    replies = [line.split() for line in (tmp_path / "replies").read_text().splitlines()]
    every = {operation["operationId"] for *_, operation in operations(document)}
    statuses = collections.Counter(status for _, status in replies)
    print(f"{len(every)} operations, {len(replies)} requests:", sorted(statuses.items()))
    assert run.returncode == 0
    assert every - {name for name, _ in replies} == set()
    assert every - {name for name, status in replies if status.startswith("2")} == NEVER_SUCCEED

    assert [line for line in server.log.read_text().splitlines() if line.split()[1:2] == ["error"]] == []
    for left in server.api.get("/v1/sandboxes").json()["data"]:
        server.finish(server.api.delete(f"/v1/sandboxes/{left['id']}"))
    with server.create() as sandbox:
        assert sandbox.check("echo alive") == "alive"


def test_an_image_on_a_host_that_does_not_exist_is_the_requests_fault(server):
    refused = server.api.post("/v1/sandboxes", json={"image": "nowhere.example.com/any"})
    assert blames(refused) == (400, "image")
