"""The policy of the sandboxes whose starts are timed, and a check that their protections are really on."""

import os
from pathlib import Path

from client import Client
from common import MIB, fail, status_of
from origin import HOST, Origin
from server import Jail, Server
from traffic import GATEWAY_ADDRESS

SECRET = "ORIGIN_TOKEN"
POLICY = {
    "egress": {
        "default_action": "deny",
        "allow": [
            {"preset": "pypi"},
            {"preset": "npm"},
            {"preset": "github", "repository": "acme/app"},
            {"wildcard_domain": "*.example.org"},
            {"domain": HOST, "ports": [443], "methods": ["GET"], "path_prefixes": ["/private"]},
        ],
        "deny": [{"domain": "admin.example.org"}],
    },
    "network_credential_rules": [
        {
            "rule_id": "origin",
            "destination": {"exact_host": HOST},
            "credential_header_bindings": [{"secret": SECRET, "scheme": "bearer"}],
        }
    ],
}


def store_secret(server: Server, origin: Origin) -> None:
    with server.client() as client:
        client.call("PUT", f"/v1/secrets/{SECRET}", {"value": origin.token})


def check_jail(server: Server, sandbox: str) -> None:
    jail = Jail.of(sandbox)
    for name, pid, spaces in (
        ("VMM", jail.vmm, ("mnt", "pid", "net")),
        ("gateway", jail.gateway, ("mnt", "pid")),
    ):
        if status_of(pid, "Uid") in ("0", status_of(server.pid, "Uid")) or status_of(pid, "Seccomp") != "2":
            fail(f"the {name} lacks a uid of its own, or a seccomp filter")
        for space in spaces:
            if Path(f"/proc/{pid}/ns/{space}").samefile(f"/proc/{server.pid}/ns/{space}"):
                fail(f"the {name} is in the server's {space} namespace")


def check_gateway(client: Client, sandbox: str) -> None:
    """The origin answers /private only with the secret, and would serve /small to anyone."""
    curl = ["curl", "--silent", "--max-time", "120", "--write-out", "%{http_code}", "--output", "/dev/null"]
    curl += ["--connect-to", f"::{GATEWAY_ADDRESS}:"]  # The name's address is the guest's own loopback too.
    for path, status in (("private", b"200"), ("small", b"403")):
        client.run(sandbox, *curl, f"https://{HOST}/{path}").expect(status)


def check_encryption(server: Server, client: Client, sandbox: str) -> None:
    """Compression alone would store random bytes as they are."""
    content = os.urandom(MIB)
    client.upload(sandbox, "/dev/shm/random", content)
    client.act(sandbox, "suspend")
    files = (server.data_dir / "state/snapshots").rglob("*")
    stored = b"".join(file.read_bytes() for file in files if file.is_file())
    if len(stored) < MIB or any(content[at : at + 32] in stored for at in range(0, MIB, MIB // 16)):
        fail("a snapshot is not stored encrypted")


def check_guards(server: Server) -> None:
    """On a sandbox that is made as those of the samples are."""
    with server.client() as client:
        sandbox = client.create(network_policy=POLICY)
        check_jail(server, sandbox)
        check_gateway(client, sandbox)
        check_encryption(server, client, sandbox)
        client.delete(sandbox)
