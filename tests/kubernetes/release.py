"""The chart as deploy/local installs it, on the cluster that tests/kubernetes/cluster started."""

import contextlib
import json
import os
import shlex
import time
from pathlib import Path

import httpx
from charts import CHART, DEADLINE, ROOT, as_flags, attempt, output

SERVER_UID = 1_900_000_000
FIRST_GATEWAY_UID = SERVER_UID + 1 + 65_536


def wait_until(condition, what):
    end = time.monotonic() + DEADLINE / 2
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting until {what}"
        time.sleep(0.5)
    return value


def kubectl(*arguments, **options):
    return output("kubectl", "--namespace", "airlock", *arguments, **options)


def get(*arguments):
    return json.loads(kubectl("get", "--output", "json", *arguments))


def pods(component):
    return get("pods", "--selector", f"app.kubernetes.io/component={component}")["items"]


def pod_names(component):
    return {pod["metadata"]["name"] for pod in pods(component)}


def processes():
    """The machine's processes that outlive a node's pod: {"vm", "gateway" or "watchdog": a set of pids}."""
    found = {}
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
            uid = int(fields["Uid"].split()[0])
            if fields["Name"].strip() == "airlock-watch":
                kind = "watchdog"
            elif uid > SERVER_UID:
                kind = "gateway" if uid >= FIRST_GATEWAY_UID else "vm"
            else:
                continue
            if fields["State"].split()[0] != "Z":
                found.setdefault(kind, set()).add(int(status.parent.name))
    return found


class Release:
    def __init__(self, values):
        self.values = values
        self.image = os.environ["AIRLOCK_TEST_IMAGE"]
        self.url = f"http://{os.environ['AIRLOCK_TEST_NODE_ADDRESS']}:30080"

    def install(self):
        """As scripts/kind does it, once it has a cluster."""
        services = os.environ["AIRLOCK_TEST_SERVICES_IMAGE"]
        flags = (*as_flags(self.values), f"--timeout={DEADLINE // 2}s")
        self.outcome = attempt(ROOT / "deploy/local/install", self.image, services, self.url, *flags)
        assert self.outcome.returncode == 0, self.outcome.stderr
        given = self.variables(self.outcome.stdout)
        self.environment = self.variables(output(os.environ["AIRLOCK_BIN"], "env", env=given))
        self.key = given["AIRLOCK_API_KEY"]
        # A kept connection may lead to a replica that is gone.
        headers = {"Authorization": f"Bearer {self.key}", "Connection": "close"}
        self.api = httpx.Client(base_url=self.url, headers=headers, timeout=DEADLINE, trust_env=False)

    @staticmethod
    def variables(exports):
        return dict(word.split("=", 1) for word in shlex.split(exports) if word != "export")

    def upgrade(self, values, seconds=DEADLINE):
        flags = ("--namespace=airlock", "--reuse-values", "--wait", f"--timeout={seconds}s")
        return attempt("helm", "upgrade", "airlock", CHART, *flags, *as_flags(values))

    def uninstall(self):
        output("helm", "uninstall", "airlock", "--namespace=airlock", f"--timeout={DEADLINE // 2}s")

    def wait_until_replaced(self, component, old):
        workload = {"node": "daemonset", "control": "deployment"}[component]
        kubectl("rollout", "status", f"{workload}/airlock-{component}", f"--timeout={DEADLINE // 2}s")
        wait_until(lambda: not old & pod_names(component), "the old pods are gone")
        wait_until(lambda: self.api.get("/health").is_success, "a create would work")

    def describe(self):
        """For whoever looks into a failure."""
        logs = ("logs", "--all-containers", "--prefix", "--ignore-errors", "--tail=40", "--selector")
        return "\n".join(
            attempt("kubectl", "--namespace=airlock", *arguments).stdout
            for arguments in (
                ("get", "pods", "--output=wide"),
                ("get", "events", "--field-selector=type=Warning"),
                (*logs, "app.kubernetes.io/name=airlock"),
            )
        )
