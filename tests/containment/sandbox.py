"""A sandbox as the host sees it."""

import contextlib
import os
from pathlib import Path
from typing import Any

from .server import Server, SuiteError

Policy = dict[str, Any]

# As in src/model/links.h. Every sandbox has the same.
TAP = "workload"
GATEWAY_ADDRESS, GATEWAY_MAC = "198.18.0.1", "02:a1:00:00:00:01"
GUEST_ADDRESS, GUEST_MAC = "198.18.0.2", "02:a1:00:00:00:02"
AGENT_HOST_ADDRESS, AGENT_ADDRESS = "198.19.0.1", "198.19.0.2"


class Sandbox:
    def __init__(self, server: Server, **fields: object) -> None:
        self.server = server
        self.id: str = server.operate("POST", "/v1/sandboxes", fields)["sandbox_id"]
        self.path = f"/v1/sandboxes/{self.id}"

    def set_policy(self, policy: Policy | None) -> None:
        change = {"mode": "set", "policy": policy} if policy else {"mode": "inherit_template_default"}
        self.server.operate("PATCH", self.path, {"network_policy": change})

    def upload(self, path: str, content: bytes) -> None:
        self.server.call("PUT", f"{self.path}/files?path={path}&parents=true&user=root", content)

    def checkpoint(self) -> str:
        return str(self.server.operate("POST", f"{self.path}:checkpoint", {})["result"]["snapshot_id"])

    def disk(self) -> Path:
        (found,) = self.server.data_dir.glob(f"state/lives/{self.id}.*/disk")
        return found

    def vmm_pid(self) -> int:
        return self._process("VMM", in_our_network=False)

    def gateway_pid(self) -> int:
        return self._process("gateway", in_our_network=True)

    def _process(self, role: str, in_our_network: bool) -> int:
        ours = os.readlink("/proc/self/ns/net")
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):  # It has just ended.
                is_member = f"/airlock/{self.id}." in (process / "cgroup").read_text()
                if is_member and (os.readlink(process / "ns/net") == ours) == in_our_network:
                    return int(process.name)
        raise SuiteError(f"{self.id} has no {role}")
