"""The gateway's process: made ahead, outliving the server, restarted, replaced and removed."""

import os
import shutil
import signal
from pathlib import Path

import harness
import pytest
from containment.world import Namespace
from egress_client import Client, credential, policy, store_secret
from harness import wait_until
from test_pool import waiting_vm
from test_suspend import succeed

pytest_plugins = ["egress_fixtures"]

TIME_WAIT, LISTEN = "06", "0A"  # As /proc/net/tcp has them.


@pytest.fixture
def origin(sites):
    return sites.origin()


def with_secret(server, origin):
    store_secret(server, "kept", "kept-throughout")
    return policy(origin.name, network_credential_rules=[credential(origin.name, "kept")])


def assert_guest_fetches(sandbox, origin):
    origin.requests.clear()
    assert sandbox.check(["curl", "-sS", f"https://{origin.name}"]) == f"hello from {origin.name}"
    assert origin.requests.wait().headers["Authorization"] == "Bearer kept-throughout"


def wait_for_successor(sandbox, gateway, origin):
    wait_until(lambda: sandbox.gateway_pid() not in (None, gateway), "there is another gateway")
    wait_until(lambda: Client(sandbox).lookup(origin.name).addresses, "it has the policy")


def program_of(pid):
    return Path(f"/proc/{pid}/exe").read_bytes()


def test_a_gateway_waits_in_the_pool_with_no_network_and_goes_with_its_sandbox(world, new_server, origin):
    server = new_server("--pool", "1", *world.server_flags)
    waiting = waiting_vm(server, [])
    gateway = waiting.gateway_pid()
    with Client(waiting) as client, pytest.raises(ConnectionRefusedError):
        client.connect(origin.address, 443)

    with server.create(network_policy=with_secret(server, origin)) as sandbox, Client(sandbox) as client:
        assert (sandbox.id, sandbox.gateway_pid()) == (waiting.id, gateway)
        assert_guest_fetches(sandbox, origin)
        wire = client.open(f"https://{origin.name}")
        assert wire.request().status == 200

        sandbox.delete()
        assert not Path(f"/proc/{gateway}").exists()
        assert sandbox.gateway_pid() is None
        assert not [lease for lease in server.leases() if sandbox.id in lease.read_text()]
        assert wire.rest() == b""


def test_a_gateway_that_is_killed_is_replaced_with_the_same_policy(egress_server, client, sites, origin):
    denied, sandbox = sites.origin(), client.sandbox
    client.set_policy(with_secret(egress_server, origin))
    for _ in range(2):
        wire, killed = client.open(f"https://{origin.name}"), sandbox.gateway_pid()
        os.kill(killed, signal.SIGKILL)
        assert wire.rest() == b""
        wait_for_successor(sandbox, killed, origin)
    assert_guest_fetches(sandbox, origin)
    assert client.request(f"https://{denied.name}").status == 403
    assert denied.name in {line["host"] for line in client.log()}


def test_the_network_works_on_while_no_server_runs_and_obeys_the_next(world, new_server, origin):
    server = new_server("--on-exit", "keep", *world.server_flags)
    with server.create(network_policy=with_secret(server, origin)) as sandbox, Client(sandbox) as client:
        gateway, wire = sandbox.gateway_pid(), client.open(f"https://{origin.name}")
        for how in (signal.SIGKILL, signal.SIGTERM):
            server.stop(how)
            assert wire.request(f"/old/{how.name}").status == 200
            assert client.request(f"https://{origin.name}/new/{how.name}").status == 200
            server.start()
            assert (wire.request().status, sandbox.gateway_pid()) == (200, gateway)
            assert {f"/old/{how.name}", f"/new/{how.name}"} <= {line["path"] for line in client.log()}
        assert {request.headers["Authorization"] for request in origin.requests} == {"Bearer kept-throughout"}
        client.allow()
        assert wire.rest() == b""

        # Nobody is there to restart it, until the next server.
        client.set_policy(with_secret(server, origin))
        server.stop(signal.SIGKILL)
        os.kill(gateway, signal.SIGKILL)
        server.start()
        wait_for_successor(sandbox, gateway, origin)
        assert_guest_fetches(sandbox, origin)


def test_connections_that_were_open_do_not_keep_a_deleted_sandboxs_namespace(world, new_server, origin):
    server = new_server(*world.server_flags)
    with server.create(network_policy=policy(origin.name)) as sandbox:
        sandbox.check(["bash", "-c", f"exec 3<>/dev/tcp/{origin.name}/443; sleep 600 &>/dev/null &"])
        with Namespace.of(sandbox.vmm_pid()) as namespace:

            def connections():
                """Those that hold the namespace, as one in TIME_WAIT does not."""
                with namespace.entered():
                    rows = Path("/proc/thread-self/net/tcp").read_text().splitlines()[1:]
                return [row for row in rows if row.split()[3] not in (TIME_WAIT, LISTEN)]

            assert any(":01BB " in row for row in connections())
            sandbox.delete()
            # Left alone, the kernel goes on calling the dead guest for 100 seconds.
            wait_until(lambda: not connections(), "its connections are gone", deadline=60)


def test_a_sandbox_has_its_network_after_a_wake_a_restart_and_a_new_boot(world, new_server, origin):
    server = new_server(*world.server_flags)
    with server.create(network_policy=with_secret(server, origin)) as sandbox:
        assert_guest_fetches(sandbox, origin)
        succeed(sandbox, "suspend")
        assert sandbox.gateway_pid() is None
        assert_guest_fetches(sandbox, origin)

        assert server.stop() == 0  # With no process left, this is also what a reboot leaves.
        assert sandbox.gateway_pid() is None
        server.start()
        assert_guest_fetches(sandbox, origin)

        succeed(sandbox, "stop")
        succeed(sandbox, "start")
        assert_guest_fetches(sandbox, origin)


def test_an_upgrade_replaces_the_gateways_of_sandboxes_that_run_and_that_sleep(
    world, new_server, origin, tmp_path, monkeypatch
):
    server = new_server("--on-exit", "keep", *world.server_flags)
    document = with_secret(server, origin)
    with server.create(network_policy=document) as running, server.create(network_policy=document) as asleep:
        succeed(asleep, "suspend")
        vmm, gateway = running.vmm_pid(), running.gateway_pid()
        old = program_of(gateway)
        new = old[:15] + b"\1" + old[16:]  # The padding of its ELF header, which nothing reads.
        upgraded = Path(shutil.copy(harness.AIRLOCK, tmp_path / "airlock"))
        assert upgraded.read_bytes().count(old) == 1
        upgraded.write_bytes(upgraded.read_bytes().replace(old, new))

        assert server.stop() == 0
        monkeypatch.setattr(harness, "AIRLOCK", upgraded)
        server.start()
        wait_for_successor(running, gateway, origin)
        for sandbox in (running, asleep):
            assert_guest_fetches(sandbox, origin)
            assert program_of(sandbox.gateway_pid()) == new
        assert running.vmm_pid() == vmm
