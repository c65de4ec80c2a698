"""The installed package, under the systemd of a clean system. tests/package/run prepares that."""

import os
import subprocess
import time
from pathlib import Path

import pytest

PREPARED = Path(os.environ["AIRLOCK_TEST_SYSTEM"])
DEADLINE = 600


def wait_until(condition, what):
    end = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting until {what}"
        time.sleep(1)
    return value


class System:
    def __init__(self, pid):
        self.pid = pid

    def run(self, script):
        command = ["nsenter", "--all", "--root", "--wd", "--target", str(self.pid), "env", "-i"]
        command += ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", "sh", "-ec", script]
        return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)

    def check(self, script):
        outcome = self.run(script)
        assert outcome.returncode == 0, outcome.stdout + outcome.stderr
        return outcome.stdout.strip()

    def wait_for_server(self, port=8080):
        health = f"curl -sf http://127.0.0.1:{port}/health"
        wait_until(lambda: self.run(health).returncode == 0, "the service is healthy")

    def vmms(self):
        """The ids of the processes in sandboxes' jails."""
        jails = Path("/sys/fs/cgroup/airlock").glob("sbx_*/cgroup.procs")
        return {pid for jail in jails for pid in jail.read_text().split()}


@pytest.fixture(scope="module")
def system():
    assert Path("/run/kvm-host").exists(), "this boots a systemd, so it needs a machine to throw away"
    data = PREPARED / "var/lib/airlock"
    subprocess.run(["cp", "-a", data, "/var/tmp/data"], check=True)  # Off the overlay, onto a real disk.
    subprocess.run(["mount", "--bind", "/var/tmp/data", data], check=True)
    (PREPARED / "etc/airlock/airlock.toml").write_text("pool = 0\n")
    with subprocess.Popen([Path(__file__).with_name("enter"), PREPARED, "/lib/systemd/systemd"]) as outer:
        try:
            children = Path(f"/proc/{outer.pid}/task/{outer.pid}/children")
            booted = System(int(wait_until(children.read_text, "it has a first process")))
            wait_until(Path(f"/proc/{booted.pid}/root/run/systemd/private").exists, "systemd is up")
            booted.wait_for_server()
            yield booted
            print(booted.run("journalctl --unit airlock --lines 60").stdout)
        finally:
            outer.kill()


@pytest.fixture
def token(system):
    """What a process in the sandbox `dev` holds, and only in its memory."""
    system.check("airlock create --name dev")
    value = os.urandom(8).hex()
    system.check(f"airlock exec -e TOKEN={value} dev -- sh -c 'sleep 9999 >/dev/null 2>&1 & echo $! >pid'")
    yield value
    system.check("airlock rm dev")


def held_by_the_process(system):
    return system.check("airlock exec dev -- sh -c 'grep -z ^TOKEN= /proc/$(cat pid)/environ'")


def test_the_service_starts_at_boot_and_runs_a_sandbox(system):
    assert system.check("systemctl is-enabled airlock") == "enabled"
    assert system.run("command -v cmake || command -v cc").returncode != 0
    assert system.check("airlock run -- python3 -c 'print(6 * 7)'") == "42"


def test_an_upgrade_keeps_sandboxes_running_and_the_configuration(system, token):
    server = "systemctl show --value --property MainPID airlock"
    before = system.check(server), system.vmms()
    assert before[1]
    system.check("dpkg --install /root/2.deb")
    system.wait_for_server()
    assert system.check("dpkg-query --show --showformat '${Version}' airlock") == "2"
    assert system.check(server) != before[0]
    assert system.vmms() == before[1]
    assert token in held_by_the_process(system)
    assert system.check("cat /etc/airlock/airlock.toml") == "pool = 0"


def test_a_purge_suspends_sandboxes_and_a_new_install_wakes_them(system, token):
    assert "left in /var/lib/airlock" in system.check("dpkg --purge airlock")
    assert system.vmms() == set()
    assert system.run("test -e /usr/bin/airlock || test -e /etc/airlock").returncode != 0
    system.check("mkdir /etc/airlock && echo 'pool = 0' >/etc/airlock/airlock.toml")
    system.check("dpkg --force-confold --install /root/2.deb")
    system.wait_for_server()
    assert "suspended" in system.check("airlock ls")
    assert token in held_by_the_process(system)
