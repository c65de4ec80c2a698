"""The steps that concern a tenant's records, and no guest."""

import hashlib
import io
import tarfile

from . import lifecycle
from .client import Client, Interrupted, require
from .contents import DISK, PREFIX, Contents, Write
from .owner import Owner
from .sandbox import Sandbox, digest_of


def read_everything(owner: Owner, sandbox: Sandbox) -> None:
    client = owner.client
    listed = {record["id"] for record in client.call("GET", "/v1/sandboxes?limit=1000")["data"]}
    require(listed >= {own.id for own in owner.sandboxes}, f"is not among {listed}")
    stored = {record["id"] for record in client.call("GET", f"{sandbox.path}/snapshots?limit=1000")["data"]}
    require(stored >= sandbox.checkpoints.keys(), f"has lost a checkpoint: {stored}")
    policy = client.insist("GET", f"{sandbox.path}/network-policy")
    require(policy.is_success == sandbox.has_network, f"has the policy {policy.text}")
    for part in ("egress-log", "usage", "sessions", "ports"):
        client.call("GET", f"{sandbox.path}/{part}")
    for path in (f"/v1/events?sandbox_id={sandbox.id}", f"/v1/tenants/{owner.tenant}/audit-log"):
        client.call("GET", path)
    require(client.insist("GET", "/metrics").is_success, "has no metrics")
    require(owner.stranger.insist("GET", sandbox.path).status_code == 404, "shows to another tenant")


def rotate_secret(owner: Owner, _: Sandbox | None = None) -> None:
    owner.secret = owner.random.randbytes(16).hex()
    owner.client.call("PUT", f"/v1/secrets/{owner.name}", {"value": owner.secret})


def lend_a_key(owner: Owner, sandbox: Sandbox) -> None:
    keys = f"/v1/tenants/{owner.tenant}/keys"
    key = owner.client.call("POST", keys, {"name": owner.new_name(), "role": "read_only"})
    borrower = Client(owner.client.url, key["secret"], owner.ledger)
    with borrower.http:
        borrower.call("GET", sandbox.path)
        owner.client.call("DELETE", f"{keys}/{key['id']}")
        require(borrower.insist("GET", sandbox.path).status_code == 401, "shows to a revoked key")


def _archive(name: str, data: bytes) -> bytes:
    buffer, entry = io.BytesIO(), tarfile.TarInfo(name)
    entry.size = len(data)
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def build_a_template(owner: Owner) -> None:
    """Makes a sandbox from it, which must outlive it."""
    client, name, data = owner.client, PREFIX + owner.new_name(), owner.random.randbytes(4096)
    archive = _archive(name, data)
    key = "sha256:" + hashlib.sha256(archive).hexdigest()
    client.once("PUT", f"/v1/uploads/{key}", content=archive)
    steps = [{"copy": [name], "to": f"{DISK}/", "upload": key}]
    try:
        build = client.once("POST", "/v1/builds", json={"name": owner.name, "steps": steps}).json()
        build = client.poll(f"/v1/builds/{build['id']}?wait=20", lambda record: record["ended_at"])
        if build["state"] != "ready":
            raise Interrupted(f"a build is {build['state']}: {build['error']}")
        contents = Contents({f"{DISK}/{name}": Write(digest_of(data))})
        contents.sync()
        lifecycle.create(owner, contents, template=owner.name)
    finally:
        client.remove(f"/v1/templates/{owner.name}")
