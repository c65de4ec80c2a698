"""The chart on a real kubelet. One release serves all the tests, and each leaves it working."""

import base64
import contextlib
import json
import os
import socket
import sys
import uuid
from pathlib import Path

import pytest
from charts import CHART, DEADLINE, EKS, ROOT, attempt, output, parse
from containment.world import Namespace, Origin, Resolver
from e2b import CommandExitException, Sandbox
from release import Release, get, kubectl, pod_names, pods, processes, wait_until

MACHINE = os.environ["AIRLOCK_TEST_NODE_ADDRESS"]
SITE = "10.245.0.1"  # The one address that the operator lets guests reach.
CTR = ("ctr", "--namespace=k8s.io", "images")


@pytest.fixture(scope="module")
def installed():
    for archive in Path(os.environ["AIRLOCK_TEST_ARCHIVES"]).glob("*-image.tar"):
        with archive.open("rb") as file:  # As Kind loads one.
            output(*CTR, "import", "--all-platforms", "--digests", "-", stdin=file)
    made = Release({"node.options.vmm": "qemu", "node.options.pool": 0, "node.options.reachable": SITE})
    try:
        made.install()
    finally:
        print(made.describe())  # Shown if a test fails.
    with pytest.MonkeyPatch.context() as patch:
        for name, value in made.environment.items():
            patch.setenv(name, value)
        yield made


@pytest.fixture
def release(installed):
    yield installed
    print(installed.describe())


@pytest.fixture
def sandbox(release):
    made = Sandbox.create(timeout=3600, request_timeout=DEADLINE)
    yield made
    made.kill()


def path_of(sandbox):
    return f"/v1/sandboxes/sbx_{uuid.UUID(sandbox.sandbox_id)}"


def test_the_install_ends_with_a_key_and_a_command_in_a_guest(release):
    assert release.outcome.stdout == f"export AIRLOCK_URL={release.url} AIRLOCK_API_KEY={release.key}\n"
    kernel = release.outcome.stderr.splitlines()[-1].split()
    assert kernel[0] == "Linux" and kernel[2] != os.uname().release
    assert [node["name"] for node in release.api.get("/v1/nodes").json()["data"]] == [socket.gethostname()]


def test_the_scenario_of_e2bs_sdk_runs(release):
    scenario = ROOT / "tests/e2e/clients/scenario_sync.py"
    assert output(sys.executable, scenario, env=release.environment) == "done\n"


def test_no_pod_has_a_token_and_a_replica_has_no_privilege(release):
    for name in pod_names("control") | pod_names("node"):
        kubectl("exec", name, "--", "test", "!", "-e", "/var/run/secrets/kubernetes.io")
    status, mounts = (
        kubectl("exec", "deployment/airlock-control", "--", "cat", f"/proc/1/{name}")
        for name in ("status", "mounts")
    )
    for line in ("Uid:\t65534", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    _, place, _, options = mounts.split()[:4]
    assert place == "/" and options.startswith("ro,")


def test_the_budget_lets_one_replica_be_evicted_and_not_both(release):
    def evict(name):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/airlock/pods/{name}/eviction"
        return attempt("kubectl", "create", "--raw", path, "--filename=-", input=json.dumps(body))

    wait_until(lambda: get("pdb/airlock-control")["status"]["disruptionsAllowed"] == 1, "both are counted")
    first, second = pod_names("control")
    kubectl("cordon", socket.gethostname())  # As `kubectl drain` begins. No successor can start.
    try:
        assert evict(first).returncode == 0
        assert "disruption budget" in evict(second).stderr
    finally:
        kubectl("uncordon", socket.gethostname())
    release.wait_until_replaced("control", {first})


def test_a_guest_with_open_egress_reaches_nothing_of_the_cluster(sandbox):
    output("ip", "address", "add", f"{SITE}/32", "dev", "lo")
    with (
        Namespace() as here,
        contextlib.closing(Resolver(here, os.environ["AIRLOCK_TEST_NODE_RESOLVER"])) as resolver,
        contextlib.closing(Origin(here, SITE)) as site,
    ):
        # Its lookups go to the machine's resolver, even for a name that the cluster's would answer.
        name = "kubernetes.default.svc.cluster.local"
        resolver.names[name] = [SITE]
        site.listen(80)
        assert sandbox.commands.run(f"curl -sS {name}", timeout=DEADLINE).stdout == f"hello from {name}\n"

    for url in (
        f"https://{MACHINE}:10250/healthz",  # The kubelet.
        f"http://{MACHINE}:30080/health/live",
        f"http://{get('service/airlock')['spec']['clusterIP']}:8080/health/live",
        f"http://{pods('control')[0]['status']['podIP']}:8080/health/live",
    ):
        command = f"curl --silent --insecure --fail {url}"
        output(*command.split())  # The machine itself can.
        with pytest.raises(CommandExitException):
            sandbox.commands.run(command, timeout=DEADLINE)


def restart(component):
    def roll(release):
        old = pod_names(component)
        kubectl(
            "rollout",
            "restart",
            "daemonset,deployment",
            f"--selector=app.kubernetes.io/component={component}",
        )
        release.wait_until_replaced(component, old)

    return roll


def upgrade_the_image(release):
    old = {component: pod_names(component) for component in ("control", "node")}
    output(*CTR, "tag", release.image, f"{release.image}-next")
    outcome = release.upgrade({"image": f"{release.image}-next"})
    assert outcome.returncode == 0, outcome.stderr
    for component, names in old.items():
        release.wait_until_replaced(component, names)


def stdout_of(response):
    """The pieces of a stream's standard output."""
    assert response.status_code == 200, response.read()
    for line in response.iter_lines():
        if line.startswith("data:") and (frame := json.loads(line[5:]))["type"] == "stdout":
            yield base64.b64decode(frame["data_base64"]).decode()


@pytest.mark.parametrize(
    "roll", [restart("node"), restart("control"), upgrade_the_image], ids=["nodes", "replicas", "both"]
)
def test_commands_go_on_through_a_roll_and_lose_no_output(release, sandbox, roll):
    # One is E2B's, and waits for input. The other is a session, and counts until it is told to stop.
    waiter = sandbox.commands.run('read -r word; echo "$$ $word"', background=True, stdin=True, timeout=0)
    path = path_of(sandbox)
    count = 'n=0; until [ -e /tmp/stop ]; do echo "$$ $((n += 1))"; sleep 1; done; echo "$$ $((n + 1))"'
    session = release.api.post(f"{path}/process-sessions", json={"command": ["sh", "-c", count]}).json()

    def follow():
        attach = (
            release.api.post(f"{path}/sessions/{session['id']}:token").raise_for_status().json()["attach"]
        )
        return release.api.stream(
            "GET", attach["events_url"], headers={"Authorization": f"Bearer {attach['token']}"}
        )

    with follow() as response:
        pieces = stdout_of(response)
        pid = next(pieces).split()[0]
        before = processes()
        assert before.keys() == {"vm", "gateway", "watchdog"}
        roll(release)
    assert processes()["vm"] >= before["vm"] and processes()["gateway"] >= before["gateway"]

    again = sandbox.commands.connect(waiter.pid, timeout=DEADLINE)
    sandbox.commands.send_stdin(waiter.pid, "after\n")
    assert again.wait().stdout == f"{waiter.pid} after\n"
    sandbox.files.write("/tmp/stop", "")
    with follow() as response:
        lines = "".join(stdout_of(response)).splitlines()
    assert len(lines) > 2 and lines == [f"{pid} {n + 1}" for n in range(len(lines))]


def test_an_image_that_cannot_be_had_fails_the_upgrade_before_any_pod_goes(release):
    before = pod_names("node") | pod_names("control")
    outcome = release.upgrade({"image": "localhost/airlock:missing"}, seconds=8)
    assert outcome.returncode != 0 and "airlock-pull" in outcome.stderr, outcome.stderr
    output("helm", "rollback", "airlock", "--namespace=airlock", "--wait", f"--timeout={DEADLINE // 2}s")
    assert pod_names("node") | pod_names("control") == before


def test_the_api_server_takes_the_values_for_eks_and_only_nodes_need_privilege():
    kubectl("create", "namespace", "eks")
    kubectl("label", "namespace", "eks", "pod-security.kubernetes.io/warn=restricted")
    rendered = parse(output("helm", "template", "airlock", CHART, "--namespace=eks", *EKS))
    warned = set()
    for name, each in rendered.items():
        outcome = attempt("kubectl", "create", "--dry-run=server", "--filename=-", input=json.dumps(each))
        assert outcome.returncode == 0, outcome.stderr
        warned |= {name} if outcome.stderr else set()
    assert "Ingress/airlock" in rendered
    assert warned == {"DaemonSet/airlock-node", "DaemonSet/airlock-halt"}


def test_an_uninstall_ends_every_vm_and_a_new_install_has_the_keys_and_disks(release, sandbox):
    def keys():
        return [get(f"secret/airlock-{name}-key")["data"] for name in ("master", "api")]

    sandbox.commands.run("echo kept >note && sync", timeout=DEADLINE)
    path, kept = path_of(sandbox), keys()
    assert processes().keys() == {"vm", "gateway", "watchdog"}

    release.uninstall()
    assert processes() == {}
    assert list(Path("/run/airlock/leases").iterdir()) == []
    kinds = "all,serviceaccounts,roles,rolebindings,networkpolicies,poddisruptionbudgets"
    wait_until(lambda: not get(kinds, "--selector=app.kubernetes.io/name=airlock")["items"], "all is gone")

    release.install()
    assert keys() == kept
    wait_until(lambda: release.api.get(path).json().get("state") == "stopped", "it is stopped")
    release.api.post(f"{path}:start").raise_for_status()
    wait_until(lambda: release.api.get(path).json()["state"] == "running", "it runs")
    assert sandbox.files.read("note") == "kept\n"
