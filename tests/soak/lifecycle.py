"""The steps that are operations. Each brings the client's picture up to date, whether it succeeds or not."""

import time

from .client import Interrupted, Json, require
from .contents import Contents
from .owner import Owner
from .sandbox import AT_REST, WITH_MEMORY, Sandbox


def _succeeded(operation: Json) -> Json:
    if operation["state"] != "succeeded":
        raise Interrupted(f"{operation['id']} is {operation['state']}: {operation['terminal_error']}")
    return operation.get("result")


def _act(sandbox: Sandbox, action: str, body: Json = None) -> Json:
    return _succeeded(sandbox.client.operate("POST", f"{sandbox.path}:{action}", body))


def _act_after_a_sync(sandbox: Sandbox, action: str, body: Json = None) -> Json:
    """For an action that has a running guest sync first, which only a fault keeps it from."""
    start = sandbox.seen_at
    result = _act(sandbox, action, body)
    is_calm = not sandbox.ledger.faults_since(start) and not sandbox.may_have_lost_its_vm
    if sandbox.state == "running" and is_calm:
        sandbox.contents.sync()
    return result


def _captured(sandbox: Sandbox) -> Contents:
    """With its VMM killed, a capture may have come before that or after."""
    contents = sandbox.contents.copy()
    if sandbox.may_have_lost_its_vm:
        contents.perhaps_lose_memory()
    return contents


def _discard_stillborn(owner: Owner, sandbox: Sandbox, outcome: Json, start: float) -> None:
    console = owner.client.call("GET", sandbox.path)["console"]
    owner.excuse(f"the create of {sandbox.id} failed: {outcome} {console or ''}", start, sandbox)
    sandbox.state = "failed"
    sandbox.look()
    delete(owner, sandbox)


def create(owner: Owner, contents: Contents | None = None, **origin: Json) -> None:
    start, has_network = time.monotonic(), owner.random.random() < 0.5
    body = (origin or {"template": "base"}) | ({"network_policy": owner.policy} if has_network else {})
    operation = owner.client.operate("POST", "/v1/sandboxes", body)
    sandbox = owner.keep(operation["sandbox_id"], contents or Contents(), start)
    sandbox.has_network = has_network
    if operation["state"] == "succeeded":
        owner.ledger.count("lifecycles")
    else:
        _discard_stillborn(owner, sandbox, operation["terminal_error"], start)


def create_from_checkpoint(owner: Owner, sandbox: Sandbox) -> None:
    snapshot, contents = owner.random.choice(list(sandbox.checkpoints.items()))
    create(owner, contents.copy(), snapshot=snapshot)


def fork(owner: Owner, sandbox: Sandbox) -> None:
    start, count = time.monotonic(), owner.random.choice([1, 1, 2, 3])
    operation = owner.client.operate("POST", f"{sandbox.path}:fork", {"count": count})
    outcomes = (operation.get("result") or {}).get("results", [])
    if operation["state"] == "succeeded":
        require(len(outcomes) == count, f"a fork of {count} gave {outcomes}")
    for outcome in outcomes:
        child = owner.keep(outcome["sandbox_id"], _captured(sandbox), start, parent=sandbox)
        if outcome["state"] == "succeeded":
            owner.ledger.count("lifecycles")
        else:
            _discard_stillborn(owner, child, outcome["error"], start)
    if not outcomes:
        _succeeded(operation)


def pause(_: Owner, sandbox: Sandbox) -> None:
    start = time.monotonic()
    _act_after_a_sync(sandbox, "pause")
    sandbox.become("paused", start)


def suspend(_: Owner, sandbox: Sandbox) -> None:
    start = time.monotonic()
    _act_after_a_sync(sandbox, "suspend")
    sandbox.become("suspended", start)


def wake(_: Owner, sandbox: Sandbox) -> None:
    start = time.monotonic()
    _act(sandbox, "wake")
    sandbox.become("running", start)


def stop(owner: Owner, sandbox: Sandbox) -> None:
    start = time.monotonic()
    _act_after_a_sync(sandbox, owner.random.choice(["stop", "kill"]))
    sandbox.become(
        "failed" if sandbox.client.call("GET", sandbox.path)["failure_reason"] else "stopped", start
    )


def start_from_disk(_: Owner, sandbox: Sandbox) -> None:
    start = time.monotonic()
    _act(sandbox, "start")
    sandbox.become("running", start)


def checkpoint(_: Owner, sandbox: Sandbox) -> None:
    snapshot = _act_after_a_sync(sandbox, "checkpoint")["snapshot_id"]
    sandbox.checkpoints[snapshot] = _captured(sandbox)


def rollback(owner: Owner, sandbox: Sandbox) -> None:
    start = time.monotonic()
    snapshot, contents = owner.random.choice(list(sandbox.checkpoints.items()))
    _act(sandbox, "rollback", {"snapshot_name": snapshot})
    sandbox.become("running", start)
    sandbox.contents, sandbox.vm_since, sandbox.is_checked = contents.copy(), start, False


def verify_checkpoint(owner: Owner, sandbox: Sandbox) -> None:
    snapshot = owner.random.choice(list(sandbox.checkpoints))
    verdict = sandbox.client.call("POST", f"/v1/snapshots/{snapshot}:verify")
    require(verdict["ok"], f"has a damaged snapshot: {verdict}")


def _patch(sandbox: Sandbox, body: Json) -> None:
    operation = sandbox.client.operate("PATCH", sandbox.path, body)
    require(operation["state"] == "succeeded", f"refused {body}: {operation}")


def set_metadata(owner: Owner, sandbox: Sandbox) -> None:
    metadata = {"number": next(owner.numbers)}
    _patch(sandbox, {"metadata": metadata})
    sandbox.metadata = metadata


def switch_network(owner: Owner, sandbox: Sandbox) -> None:
    change = {"mode": "set", "policy": owner.policy}
    _patch(
        sandbox, {"network_policy": {"mode": "inherit_template_default"} if sandbox.has_network else change}
    )
    sandbox.has_network = not sandbox.has_network


def fall_asleep(_: Owner, sandbox: Sandbox) -> None:
    start = time.monotonic()
    _patch(sandbox, {"idle_timeout": "1s", "idle_action": "suspend"})
    sandbox.client.poll(sandbox.path, lambda record: record["state"] in set(AT_REST) - {"running"})
    _patch(sandbox, {"idle_timeout": "6h", "idle_action": "suspend"})
    sandbox.become("suspended", start)
    sandbox.look(*(WITH_MEMORY if sandbox.may_have_lost_its_vm else ()))


def delete(owner: Owner, sandbox: Sandbox) -> None:
    """No fault excuses a delete that fails, and its checkpoints outlive it."""
    operation = sandbox.client.operate("DELETE", sandbox.path)
    require(operation["state"] == "succeeded", f"could not be deleted: {operation}")
    require(sandbox.client.insist("GET", sandbox.path).status_code == 404, "is there after its delete")
    owner.sandboxes.remove(sandbox)
    for snapshot in sandbox.checkpoints:
        sandbox.client.call("GET", f"/v1/snapshots/{snapshot}")
        sandbox.client.remove(f"/v1/snapshots/{snapshot}")
