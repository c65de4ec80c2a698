"""Writes this version's data directory for later versions to open: scripts/e2e make_fixture.py

Run it when a stored format changes, and keep the earlier fixtures.
"""

import json
import subprocess

from build_client import build, upload
from test_suspend import succeed
from test_upgrade import FIXTURES, PUBLIC_URL

# A sandbox with this starts only if its secret can still be decrypted.
POLICY = {
    "version": "v1",
    "egress": {"default_action": "deny", "allow": [{"domain": "kept.example"}, {"preset": "pypi"}]},
    "network_credential_rules": [
        {
            "rule_id": "kept",
            "destination": {"exact_host": "kept.example", "port": 443},
            "credential_header_bindings": [{"secret": "KEPT", "scheme": "bearer"}],
        }
    ],
}
CEILING = {"version": "v1", "egress": {"default_action": "allow", "deny": [{"domain": "refused.example"}]}}
E2B_SANDBOX = {
    "templateID": "base",
    "cpuCount": 1,
    "memoryMB": 512,
    "autoPause": True,
    "pausedRetentionSeconds": 3_000_000_000,
    "network": {
        "allowPublicTraffic": False,
        "maskRequestHost": "localhost:${PORT}",
        "httpsPorts": [8443],
        "allowOut": ["kept.example"],
        "denyOut": ["0.0.0.0/0"],
        "rules": {"kept.example": [{"transform": {"headers": {"X-Key": "sealed ${e2b.secrets.noted}"}}}]},
    },
}


def test_make_fixture(new_server):
    server = new_server("--public-url", PUBLIC_URL)
    made = {"api_key": server.key}
    for value in ("an earlier value", "the kept value"):
        server.api.put("/v1/secrets/KEPT", json={"value": value}).raise_for_status()
    server.api.put("/v1/network-ceiling", json=CEILING).raise_for_status()
    size = {"vcpu": 1, "memory_mib": 512, "disk_mib": 64}
    for name, action in (("suspended", "suspend"), ("stopped", "stop")):
        sandbox = server.create(
            name=name,
            resources=size,
            env={"KEPT": "yes"},
            metadata={"n": 1},
            auto_lifecycle={},
            network_policy=POLICY,
        )
        sandbox.check(f"echo {name} > file; echo in memory > /dev/shm/file")
        sandbox.check("getent hosts refused.example; true")
        succeed(sandbox, action)
        assert server.api.get(f"/v1/sandboxes/{sandbox.id}/egress-log").json()["data"]
        made[name] = sandbox.id
        if action == "suspend":
            made["snapshot"] = succeed(sandbox, "suspend")["snapshot_id"]
            labelled = succeed(sandbox, "checkpoint", label="kept")["snapshot_id"]
    ports = f"/v1/sandboxes/{made['suspended']}/ports"
    server.api.post(f"{ports}/8000/open", json={"visibility": "public"}).raise_for_status()
    server.api.headers["X-API-Key"] = server.key
    server.api.post(
        "/secrets", json={"name": "noted", "value": "v", "metadata": {"a": "b"}}
    ).raise_for_status()
    paused = "/sandboxes/" + server.api.post("/v2/sandboxes", json=E2B_SANDBOX).json()["sandboxID"]
    server.api.post(f"{paused}/pause").raise_for_status()
    context = upload(server, {"file": "in the template"})
    steps = ({"copy": ["file"], "to": "/srv/", "upload": context}, {"workdir": "/srv"})
    built = build(server, "kept", *steps, tags=["latest", "v1"], resources=size)
    made["template"] = f"kept@{built.digest}"
    server.api.post("/v1/tenants", json={"name": "team", "quotas": {"vcpu": 3}}).raise_for_status()
    keys = "/v1/tenants/team/keys"
    made["keys"] = {
        state: server.api.post(keys, json={"name": state, "role": "member"}).json()
        for state in ("active", "revoked")
    }
    server.api.delete(f"{keys}/{made['keys']['revoked']['id']}").raise_for_status()
    paths = [f"/v1/snapshots/{labelled}", "/v1/secrets/KEPT", "/v1/network-ceiling"]
    paths += [ports, paused, "/secrets/noted", "/v1/tenants/team"]
    paths += ["/v1/templates/kept", built.path, f"{built.path}/logs"]
    for name in ("suspended", "stopped"):
        paths += [f"/v1/sandboxes/{made[name]}{part}" for part in ("", "/network-policy", "/egress-log")]
    made["records"] = {path: server.api.get(path).json() for path in paths}
    images = dict(line.split()[:2] for line in (server.data_dir / "images/manifest").read_text().splitlines())
    made["images"] = {name: images[name] for name in ("kernel", "initramfs", "base_layer")}
    assert server.stop() == 0

    (server.data_dir / "made.json").write_text(json.dumps(made, indent=1))
    FIXTURES.mkdir(exist_ok=True)
    archive = FIXTURES / f"data-{len(list(FIXTURES.glob('*.tar.xz'))) + 1}.tar.xz"
    parts = ["made.json", "api-key", "master-key", "state/airlock.db", "state/lives", "state/snapshots"]
    subprocess.run(["tar", "-cJSf", archive, "--numeric-owner", "-C", server.data_dir, *parts], check=True)
