"""How the node keeps a sandbox's gateway, and the root that its guest trusts."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import AIRLOCK, DEADLINE, wait_until
from test_suspend import succeed

POLICY = {"version": "v1", "egress": {"default_action": "deny", "allow": [{"domain": "allowed.example"}]}}
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
ROOT = "/usr/local/share/ca-certificates/airlock-egress.crt"

# A gateway that has a policy answers this itself.
ASK = "curl -sSm100 -o/dev/null -w%{http_code} --connect-to ::192.0.2.1: https://denied.example"


def is_refused_at_once(sandbox):
    script = "import socket; print(socket.socket().connect_ex(('192.0.2.1', 443)))"
    return sandbox.check(["python3", "-c", script]) == str(errno.ECONNREFUSED)


@contextlib.contextmanager
def out_of_descriptors(pid):
    owner = Path(f"/proc/{pid}").stat()

    def prlimit(*options):  # As its owner, since root in a container may lack CAP_SYS_RESOURCE.
        command = ["prlimit", f"--pid={pid}", *options]
        return subprocess.check_output(command, user=owner.st_uid, group=owner.st_gid, timeout=DEADLINE)

    usual = int(prlimit("--nofile", "--noheadings", "--output=SOFT"))
    prlimit("--nofile=6:")  # All are taken, and they are enough for a launcher to poll one jail.
    try:
        yield
    finally:
        prlimit(f"--nofile={usual}:")


@pytest.mark.short
def test_a_gateway_that_dies_is_replaced_and_has_its_policy_again(server):
    with server.create(network_policy=POLICY) as sandbox:
        assert sandbox.check(ASK) == "403"
        first = sandbox.gateway_pid()
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: sandbox.run(ASK).stdout == "403", "another gateway answers")
        assert not Path(f"/proc/{first}").exists()


def test_a_gateway_that_hangs_cannot_keep_a_policy_that_was_withdrawn(server):
    with server.create(network_policy=POLICY) as sandbox:
        stuck = sandbox.gateway_pid()
        os.kill(stuck, signal.SIGSTOP)
        change = {"network_policy": {"mode": "inherit_template_default"}}
        assert server.finish(server.api.patch(sandbox.path, json=change))["state"] == "succeeded"
        assert not Path(f"/proc/{stuck}").exists()
        assert is_refused_at_once(sandbox)


@pytest.mark.parametrize("short", ["server", "launcher"])
def test_a_gateway_that_cannot_be_replaced_for_want_of_descriptors_is_ended(new_server, short):
    server = new_server()
    change = {"network_policy": {"mode": "inherit_template_default"}}
    with server.create(network_policy=POLICY) as sandbox:
        stuck = sandbox.gateway_pid()
        os.kill(stuck, signal.SIGSTOP)
        sandbox.get()  # So that the connection is open already.
        with out_of_descriptors(server.process.pid if short == "server" else server.launcher_pid()):
            refused = server.api.patch(sandbox.path, json=change)
            assert (refused.status_code, "has no network" in refused.text) == (503, True), refused.text
            assert not Path(f"/proc/{stuck}").exists()
        assert server.finish(server.api.patch(sandbox.path, json=change))["state"] == "succeeded"
        assert is_refused_at_once(sandbox)


def test_a_guest_that_ends_its_vm_leaves_word_in_the_log_that_lines_may_be_missing(server):
    with server.create(network_policy=POLICY) as sandbox:
        sandbox.run("echo b > /proc/sysrq-trigger", user="root")
        sandbox.wait_for_state("failed")
        lines = server.api.get(f"{sandbox.path}/egress-log").raise_for_status().json()["data"]
        assert [(line["kind"], line["rule"], line["count"]) for line in lines[-1:]] == [
            ("dropped", "server: lines may be missing", 0)
        ]


def test_while_no_gateway_can_start_a_policy_fails_and_says_why_and_the_sandbox_works(server):
    squat = "import socket; s = socket.create_server(('198.18.0.1', 53)); print(flush=True); input()"
    change = {"network_policy": {"mode": "set", "policy": POLICY}}
    with server.create() as sandbox:
        gateway = wait_until(sandbox.gateway_pid, "the gateway has started")
        command = ["nsenter", f"--net=/proc/{sandbox.vmm_pid()}/ns/net", sys.executable, "-c", squat]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as squatter:
            assert squatter.stdout.readline() == b"\n"
            os.kill(gateway, signal.SIGKILL)
            refused = server.api.patch(sandbox.path, json=change)
            assert refused.status_code == 503
            assert "could not start: bind a gateway's socket" in refused.text
            assert sandbox.check("echo works") == "works"
            squatter.communicate(b"\n", timeout=DEADLINE)
        wait_until(lambda: sandbox.run(ASK).stdout == "403", "a gateway has the policy after all")


@pytest.mark.short
def test_the_next_server_adopts_a_gateway_and_starts_one_that_is_missing(new_server):
    server = new_server()
    with server.create(network_policy=POLICY) as kept, server.create(network_policy=POLICY) as bereft:
        gateway = kept.gateway_pid()
        server.stop(signal.SIGKILL)
        os.kill(bereft.gateway_pid(), signal.SIGKILL)
        server.start()
        assert kept.check(ASK) == bereft.check(ASK) == "403"
        assert kept.gateway_pid() == gateway
        os.kill(gateway, signal.SIGKILL)
        wait_until(lambda: kept.run(ASK).stdout == "403", "another gateway answers")


def test_a_guest_has_the_root_once_whatever_it_goes_through(new_server):
    server = new_server()
    with server.create(network_policy=POLICY) as sandbox:
        sandbox.check(f"openssl verify -x509_strict -CAfile {BUNDLE} {ROOT}")
        # Without Debian's roots, which take minutes under emulation.
        remake = "sudo update-ca-certificates --certsconf /dev/null --etccertsdir /tmp --hooksdir /none"
        sandbox.check(f"{remake} && cmp /tmp/ca-certificates.crt {ROOT}")
        before = sandbox.check(f"cat {BUNDLE} {ROOT} | sha256sum")
        assert server.stop() == 0  # It suspends the sandbox, and the next one signs its root anew.
        server.start()
        assert sandbox.check(ASK) == "403"
        succeed(sandbox, "stop")
        succeed(sandbox, "start")
        assert sandbox.check(ASK) == "403"
        assert sandbox.check(f"cat {BUNDLE} {ROOT} | sha256sum") == before


def test_the_trust_variables_outlast_sudo_and_can_be_overridden(sandbox):
    assert sandbox.check("sudo printenv REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS").split() == [BUNDLE, ROOT]
    assert sandbox.check("printenv SSL_CERT_FILE", env={"SSL_CERT_FILE": "/mine"}) == "/mine"


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--resolver", "dns.example"),
        ("--upstream-ca", "/dev/null"),
        ("--upstream-proxy", "https://me:hunter2@a"),
    ],
)
def test_a_bad_option_is_named_before_any_set_up(tmp_path, option, value):
    command = [AIRLOCK, "serve", "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0", option, value]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
    assert refused.returncode == 1
    assert option in refused.stderr
    assert "hunter2" not in refused.stderr
    assert not (tmp_path / "data").exists()
