"""What the server holds once its tenants have deleted all that they had."""

import dataclasses
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from .client import Client
from .host import MIB, POOL, Host
from .ledger import Ledger

PATIENCE = 150  # The build cache is swept once a minute.


@dataclasses.dataclass(frozen=True)
class Holdings:
    """These depend on what a process has done so far, so they are compared with its own earlier ones."""

    descriptors: int
    threads: int
    memory_mib: float

    @classmethod
    def of(cls, pid: int) -> "Holdings":
        status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
        return cls(
            len(os.listdir(f"/proc/{pid}/fd")), int(status["Threads"]), int(status["RssAnon"]) * 1024 / MIB
        )


def _cgroups() -> list[Path]:
    mine = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    roots = [Path("/sys/fs/cgroup", name, path.lstrip("/")) for _, name, path in mine]
    return [jail for root in (Path("/sys/fs/cgroup"), *roots) for jail in root.glob("airlock/sbx_*")]


def count_leaks(host: Host, tenants: Sequence[Client], operator: Client, ledger: Ledger) -> dict[str, int]:
    """Of each kind, how many there are beyond those of the pool."""
    jails = host.jails()
    pooled = {jail.sandbox for jail in jails}
    leaks = {
        "jails": len(jails) - POOL,
        "processes in jails": sum(len(list(jail.members())) for jail in jails) - 2 * POOL,
        "cgroups": sum(cgroup.name.partition(".")[0] in ledger.sandboxes - pooled for cgroup in _cgroups()),
    }
    expected = {"lives": 0, "scratch": POOL, "layers": 0, "snapshots/manifests": 0, "snapshots/packs": 0}
    leaks |= {f"files in {name}": len(os.listdir(host.state / name)) - n for name, n in expected.items()}
    for name in ("sandboxes", "snapshots"):
        leaks[f"{name} on record"] = sum(len(tenant.call("GET", f"/v1/{name}")["data"]) for tenant in tenants)
    metrics = operator.insist("GET", "/metrics").text
    promises = re.findall(r"^airlock_(?:promised_bytes|tenant_usage)\{(.*)\} (\S+)$", metrics, re.M)
    is_held = [float(value) > 0 and "requests_per_second" not in labels for labels, value in promises]
    leaks["shares of capacity and quotas"] = sum(is_held)
    return {kind: number for kind, number in leaks.items() if number != 0}


def wait_for_no_leaks(
    host: Host, tenants: Sequence[Client], operator: Client, ledger: Ledger
) -> dict[str, int]:
    """Those that are left in the end. Space is given back, and the pool refilled, in the background."""
    end = time.monotonic() + PATIENCE
    while (leaks := count_leaks(host, tenants, operator, ledger)) and time.monotonic() < end:
        time.sleep(0.5)
    return leaks


def settled_holdings(pid: int) -> Holdings:
    """The fewest over a few seconds, since a timer or a refill may have a file open for a moment.

    That is long enough for the server to hand back the memory that it has freed.
    """
    samples = []
    for _ in range(25):
        time.sleep(0.3)
        samples.append(Holdings.of(pid))
    return min(samples, key=lambda holdings: (holdings.descriptors, holdings.threads, holdings.memory_mib))
