"""The warm pool."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

from harness import Sandbox, wait_until
from test_suspend import assert_hosts_time


def cpu_time(pid):
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def waiting_vm(server, used):
    """The VM that is in the pool, once it uses no CPU at all."""

    def find():
        with contextlib.suppress(OSError, ValueError):  # It is being made.
            ids = {re.findall(r"sbx_[-\w]+", lease.read_text())[0] for lease in server.leases()}
            (sandbox,) = (Sandbox(server, each) for each in ids - {each.id for each in used})
            before = cpu_time(sandbox.vmm_pid())
            time.sleep(2)
            return before and cpu_time(sandbox.vmm_pid()) == before and sandbox
        return None

    return wait_until(find, "a VM waits in the pool")


def test_a_create_claims_a_waiting_vm_which_is_replaced_and_never_used_again(new_server):
    server = new_server("--pool", "1")
    waiting = waiting_vm(server, [])
    vmm = waiting.vmm_pid()
    assert server.api.get(waiting.path).status_code == 404
    with server.create() as first:
        assert (first.id, first.vmm_pid()) == (waiting.id, vmm)
        assert_hosts_time(first)
        first.check("touch /dev/shm/mine")
        assert server.api.get(f"{first.path}/processes").json()["data"] == []

    # One that dies while it waits costs only time.
    os.kill(waiting_vm(server, []).vmm_pid(), signal.SIGKILL)
    second = server.create()
    assert second.vmm_pid() != vmm
    assert second.check("ls /dev/shm") == ""

    # It does not outlive the server.
    waiting = waiting_vm(server, [second])
    server.stop(signal.SIGKILL)
    wait_until(lambda: not waiting.vmm_pid(), "it is gone")
    server.start()
    assert second.check("echo adopted") == "adopted"


def test_a_pool_that_makes_no_sense_is_refused(new_server):
    refused = new_server(start=False).cli("serve", "--pool", "base:2x1024=3")
    assert refused.returncode != 0
    assert "VCPUSxMEMORY_MIBxDISK_MIB" in refused.stderr
