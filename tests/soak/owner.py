"""What one client has, and what every kind of step needs of it."""

import dataclasses
import itertools
import random
import time
from collections.abc import Iterator

from .client import Client, Json
from .contents import Contents
from .ledger import Ledger, Violation
from .sandbox import Sandbox

SITE = "soak.example.com"


@dataclasses.dataclass
class Owner:
    name: str  # Also that of its secret and of its template.
    tenant: str
    client: Client  # An admin of that tenant.
    stranger: Client  # Of another.
    ledger: Ledger
    random: random.Random
    secret: str = ""
    sandboxes: list[Sandbox] = dataclasses.field(default_factory=list)
    numbers: Iterator[int] = dataclasses.field(default_factory=itertools.count)

    def new_name(self) -> str:
        return f"{self.name}-{next(self.numbers)}"

    @property
    def policy(self) -> Json:
        binding = {"secret": self.name, "scheme": "bearer"}
        rule = {
            "rule_id": "own",
            "destination": {"exact_host": SITE},
            "credential_header_bindings": [binding],
        }
        egress = {"default_action": "deny", "allow": [{"domain": SITE}]}
        return {"egress": egress, "network_credential_rules": [rule]}

    def keep(
        self, sandbox_id: str, contents: Contents, start: float, parent: Sandbox | None = None
    ) -> Sandbox:
        metadata, has_network = (parent.metadata, parent.has_network) if parent else ({}, False)
        sandbox = Sandbox(
            self.client, self.ledger, sandbox_id, contents, start, metadata, has_network, seen_at=start
        )
        self.sandboxes.append(sandbox)
        self.ledger.sandboxes.add(sandbox_id)
        return sandbox

    def excuse(self, what: str, start: float, *sandboxes: Sandbox) -> None:
        """A failure is right only if a fault touched the request, or the VM that it was for."""
        faults = self.ledger.faults_since(start, (sandbox.id for sandbox in sandboxes))
        faults |= {"vmm" for sandbox in sandboxes if sandbox.may_have_lost_its_vm}
        self.ledger.say(f"{self.name} met {sorted(faults)} after {time.monotonic() - start:.1f} s: {what}")
        if not faults:
            raise Violation(f"with no fault, {what}")
        self.ledger.count("steps that a fault broke")
