"""For starts.py: where the time until first output goes. Means, since medians would not add up."""

import collections
import dataclasses
import re

from client import id_of
from common import Row, fail, print_table, progress
from first_output import create_and_echo, name_of
from server import Server

# In their order. The keys are those of docs/monitoring.md: of the histograms, or else of the log.
NAMES = {
    "admit": "admission",
    "queue": "record the request",
    "disk": "copy the disk",
    "jail": "jail and namespace",
    "vmm": "start the VMM",
    "gateway": "wait for the gateway",
    "load": "load the VM's state",
    "agent": "the agent's first answer, and its clock",
    "sync": "wait for the disk's syncs",
    "publish": "publish its directory",
    "perform": "the rest of `perform`",
    "commit": "record the outcome",
    "tidy": "tidy",
    "session": "the command: until it has started",
    "command": "the command: until its first output",
    "remainder": "the remainder: HTTP, checks, the client",
}
IN_METRICS = {"admit", "queue", "perform", "commit", "tidy"}
OF_A_POOLED_VM = ["gateway", "agent", "publish"]
OF_A_NEW_VM = ["disk", "jail", "vmm", "gateway", "load", "agent", "sync", "publish"]


@dataclasses.dataclass
class Breakdown:
    pool: int
    count: int
    ms: dict[str, float]  # By step.

    @property
    def whole_ms(self) -> float:
        return sum(self.ms.values())


def histograms(server: Server, part: str) -> dict[str, float]:
    """The `sum` or the `count` of each step of a create."""
    with server.client() as operator:
        text = operator.fetch("GET", "/metrics").decode()
    series = rf'airlock_lifecycle_step_duration_seconds_{part}{{kind="create",step="(\w+)"}} (\S+)'
    return collections.defaultdict(float, {step: float(value) for step, value in re.findall(series, text)})


def sample(server: Server, pool: int) -> dict[str, float]:
    if pool:
        server.wait_for_pool()
    server.settle()
    counts, seconds = histograms(server, "count"), histograms(server, "sum")
    logged = server.log.stat().st_size  # What a pooled VM did before this is no part of the create.
    with server.client() as client:
        start = create_and_echo(client)
        client.delete(start.sandbox)

    if histograms(server, "count") != {step: counts[step] + 1 for step in IN_METRICS}:
        fail("the histograms did not count one create")
    ms = {step: (total - seconds[step]) * 1000 for step, total in histograms(server, "sum").items()}
    line = rf"start target={id_of(start.sandbox)} step=(\w+) duration_us=(\d+)"
    parts = re.findall(line, server.log.read_bytes()[logged:].decode())
    if [step for step, _ in parts] != (OF_A_POOLED_VM if pool else OF_A_NEW_VM):
        fail(f"a create, {name_of(pool)}, logged the steps {parts}")
    for step, microseconds in parts:
        ms[step] = int(microseconds) / 1000
        ms["perform"] -= ms[step]
    ms["session"] = (start.command.started_at - start.created_at) * 1000
    ms["command"] = (start.command.first_output_at - start.command.started_at) * 1000
    ms["remainder"] = start.ms - sum(ms.values())
    return ms


def measure(server: Server, pool: int, count: int) -> Breakdown:
    progress(f"Timing the steps of {count} creates, {name_of(pool)}")
    samples = [sample(server, pool) for _ in range(count)]
    ms = {step: sum(each[step] for each in samples) / count for step in NAMES if step in samples[0]}
    if min(ms.values()) < 0:
        fail(f"the steps add up to more than the whole: {ms}")
    return Breakdown(pool, count, ms)


def report(breakdowns: list[Breakdown]) -> None:
    def cell(of: Breakdown, step: str) -> str:
        return f"{of.ms[step]:,.2f} ms, {of.ms[step] / of.whole_ms:.0%}" if step in of.ms else ""

    rows: list[Row] = [[name, *(cell(each, step) for each in breakdowns)] for step, name in NAMES.items()]
    rows.append(["**until first output**", *(f"**{each.whole_ms:,.2f} ms**" for each in breakdowns)])
    heading = [name_of(each.pool).capitalize() for each in breakdowns]
    print_table([f"Step, the mean of {breakdowns[0].count}", *heading], rows)
