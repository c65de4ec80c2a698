"""What holds for every VMM: the watchdog, the rate limits and the CPU that a guest sees."""

import os
import signal
import subprocess
import sys
import time

import pytest

MIB = 1 << 20

# Runs on the host, in the sandbox's network namespace. Takes bytes from one connection, then sends as many.
PEER = """
import socket, sys
size = int(sys.argv[1])
with socket.create_server(("198.18.0.1", 7000)) as server:
    print("listening", flush=True)
    peer, _ = server.accept()
    peer.makefile("rb").read(size)
    peer.sendall(bytes(size))
"""

CLIENT = """
import socket, sys, time
size = int(sys.argv[1])
peer = socket.create_connection(("198.18.0.1", 7000))
began = time.monotonic()
peer.sendall(bytes(size))
reader = peer.makefile("rb")
reader.read(1)
turned = time.monotonic()
assert len(reader.read(size - 1)) == size - 1
print(turned - began, time.monotonic() - turned)
"""


def test_a_vmm_that_stops_answering_is_killed_and_its_neighbour_is_not(level, new_server):
    server = new_server("--watchdog", "30" if level.name else "10")  # KVM may be emulated, and slow.
    stuck, neighbour = server.create(), server.create()
    os.kill(stuck.vmm_pid(), signal.SIGSTOP)
    assert "stopped answering" in stuck.wait_for_state("failed")["failure_reason"]
    assert stuck.vmm_pid() is None
    assert neighbour.check("echo alive") == "alive"


# A limit sets a least time, which a slow machine can only lengthen. Each bucket starts with a second's worth.
def test_the_disk_and_the_network_are_held_to_their_rates(new_server):
    sandbox = new_server("--disk-rate", "4", "--network-rate", "1").create()

    began = time.monotonic()
    sandbox.check("dd if=/dev/zero of=/data/file bs=1M count=24 oflag=direct")
    assert time.monotonic() - began > 4

    command = ["nsenter", f"--net=/proc/{sandbox.vmm_pid()}/ns/net", sys.executable, "-c", PEER, str(5 * MIB)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as peer:
        try:
            assert peer.stdout.readline() == "listening\n"
            sending, receiving = map(float, sandbox.check(["python3", "-c", CLIENT, str(5 * MIB)]).split())
        finally:
            peer.kill()
    assert sending > 3
    assert receiving > 3


def test_disk_operations_are_held_to_their_rate(new_server):
    sandbox = new_server("--disk-iops", "200").create()
    began = time.monotonic()
    sandbox.check("dd if=/dev/zero of=/data/file bs=4k count=1000 oflag=direct")
    assert time.monotonic() - began > 3


@pytest.mark.short
def test_a_guest_is_offered_no_virtualization_of_its_own(sandbox):
    flags = set(sandbox.check("grep ^flags /proc/cpuinfo").split())
    assert flags & {"hypervisor", "vmx", "svm"} == {"hypervisor"}


def test_a_guest_kernel_that_has_booted_can_patch_code_that_another_vcpu_is_running(server):
    script = """
        taskset -c 1 sh -c 'while :; do sleep 0.001; done' &
        taskset -c 1 python3 -c 'import os\nwhile True: os.sched_yield()' &
        taskset -pc 0 $$ >/dev/null
        while ((SECONDS < 8)); do for on in 1 0; do echo $on >/proc/sys/kernel/sched_schedstats; done; done
        echo alive
    """
    with server.create() as sandbox:
        for action in ("stop", "start"):
            assert server.finish(server.api.post(f"{sandbox.path}:{action}"))["state"] == "succeeded"
        assert sandbox.check(["bash", "-c", script], user="root") == "alive"


def test_an_emulated_kernel_does_without_the_instruction_that_qemu_gets_wrong(server, sandbox):
    uses_it = "cx16" in sandbox.check("grep -m1 ^flags /proc/cpuinfo").split()
    assert uses_it == (server.isolation != "qemu-emulated")
