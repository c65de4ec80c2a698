"""What the kernel really applied to the VMM, the gateway and the server, as /proc tells it."""

import contextlib
import errno
import hashlib
import json
import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from harness import SERVER_UID, wait_until

MIB = 1 << 20


def status_of(task):
    lines = Path(f"/proc/{task}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def threads_of(pid):
    """The kernel's own helpers, which KVM puts in the process, run none of its code."""
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found.append(status_of(f"{pid}/task/{task.name}"))
    return [thread for thread in found if not thread["Name"][0].startswith("kvm-")]


def cgroup_file(pid, controller, v1_name, v2_name):
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            return Path(f"/sys/fs/cgroup/{controller}{path}/{v1_name}")
    return Path(f"/sys/fs/cgroup{path}/{v2_name}")


def assert_unprivileged(thread, uid):
    assert thread["Uid"] == thread["Gid"] == [str(uid)] * 4
    assert thread["Groups"] == []
    assert thread["NoNewPrivs"] == ["1"]
    for kind in ("CapInh", "CapPrm", "CapEff", "CapAmb"):
        assert int(thread[kind][0], 16) == 0, kind


@pytest.fixture(scope="module")
def vmm(sandbox):
    return sandbox.vmm_pid()


@pytest.fixture(scope="module")
def gateway(sandbox):
    """Once it runs its own program."""

    def started():
        pid = sandbox.gateway_pid()
        return pid and Path(f"/proc/{pid}/cmdline").read_text() == "airlock-gateway\0" and pid

    return wait_until(started, "the gateway has started")


def test_the_server_is_not_root(server):
    for thread in threads_of(server.process.pid):
        assert_unprivileged(thread, SERVER_UID)
        assert int(thread["CapBnd"][0], 16) == 0
        assert thread["Seccomp"] == ["2"]


def test_the_launcher_holds_no_network_socket(server, sandbox):
    launcher = server.launcher_pid()
    assert status_of(launcher)["Uid"][0] == "0"
    sockets = set()
    for fd in Path(f"/proc/{launcher}/fd").iterdir():
        with contextlib.suppress(OSError):
            sockets.add(os.getxattr(fd, "system.sockprotoname").rstrip(b"\0"))
    assert sockets == {b"UNIX"}


@pytest.mark.short
def test_every_thread_of_the_vmm_is_unprivileged_and_filtered(vmm):
    uid = int(status_of(vmm)["Uid"][0])
    assert uid > SERVER_UID
    for thread in threads_of(vmm):
        assert_unprivileged(thread, uid)
        assert thread["Seccomp"] == ["2"]


def test_qemu_has_the_launchers_filter_as_well_as_its_own(server, vmm):
    if server.isolation == "firecracker":
        pytest.skip("Firecracker has only its own")
    inherited = int(status_of("self")["Seccomp_filters"][0])
    assert int(status_of(vmm)["Seccomp_filters"][0]) == inherited + 2
    assert int(status_of(vmm)["CapBnd"][0], 16) == 0


@pytest.mark.short
def test_each_vmm_has_a_uid_and_namespaces_of_its_own(server, vmm):
    with server.create() as other:
        processes = [vmm, other.vmm_pid(), server.process.pid]
        assert len({status_of(pid)["Uid"][0] for pid in processes}) == 3
        for kind in ("mnt", "pid", "net", "ipc", "uts", "cgroup"):
            assert len({os.readlink(f"/proc/{pid}/ns/{kind}") for pid in processes}) == 3, kind


@pytest.mark.short
def test_the_root_holds_only_the_vmm_and_its_files(server, vmm):
    firecracker = server.isolation == "firecracker"
    own = {"firecracker", "firecracker.pid", "dev", "run"} if firecracker else {"qemu", "lib64", "dev"}
    assert {"vm"} <= set(os.listdir(f"/proc/{vmm}/root")) <= {"vm", *own}
    mounts = [line.split() for line in Path(f"/proc/{vmm}/mountinfo").read_text().splitlines()]
    writable = {fields[4] for fields in mounts if "rw" in fields[5].split(",")}
    assert writable == {"/vm/disk", "/vm/state"} | ({"/"} if firecracker else set())
    assert all("nosuid" in fields[5] for fields in mounts)
    assert b"AIRLOCK" not in Path(f"/proc/{vmm}/environ").read_bytes()


@pytest.mark.short
def test_the_only_file_that_the_vmm_can_write_is_its_disk(vmm):
    writable = set()
    for fd in Path(f"/proc/{vmm}/fd").iterdir():
        assert not stat.S_ISDIR(fd.stat().st_mode)
        if stat.S_ISREG(fd.stat().st_mode) and fd.lstat().st_mode & stat.S_IWUSR:
            writable.add(os.readlink(fd))
    assert {name for name in writable if not name.startswith("anon_inode:")} == {"/vm/disk"}
    with pytest.raises(OSError, match=os.strerror(errno.EROFS)):
        os.open(f"/proc/{vmm}/root/vm/memory", os.O_RDWR)


def test_a_guest_that_fills_its_memory_leaves_the_base_as_it_was(sandbox, vmm):
    def digest_of_base():
        with open(f"/proc/{vmm}/root/vm/memory", "rb") as memory:
            return hashlib.file_digest(memory, "sha1").hexdigest()

    before = digest_of_base()
    sandbox.check("head -c 32M /dev/zero | tr '\\0' x > /dev/shm/fill && rm /dev/shm/fill")
    assert digest_of_base() == before


@pytest.mark.short
def test_cpu_memory_and_threads_are_limited(vmm):
    assert cgroup_file(vmm, "cpu", "cpu.cfs_quota_us", "cpu.max").read_text().split()[0] == "250000"
    assert int(cgroup_file(vmm, "memory", "memory.limit_in_bytes", "memory.max").read_text()) == 1728 * MIB
    assert int(cgroup_file(vmm, "pids", "pids.max", "pids.max").read_text()) == 130


def test_the_vmm_cannot_grow_its_disk_or_dump_its_memory(vmm):
    limits = " ".join(Path(f"/proc/{vmm}/limits").read_text().split())
    assert f"Max file size {10240 * MIB} {10240 * MIB} " in limits
    assert "Max core file size 0 0 " in limits


def test_the_network_namespace_has_only_taps_and_does_not_forward(vmm):
    def inside(*command):
        command = ["nsenter", f"--net=/proc/{vmm}/ns/net", *command]
        return subprocess.run(command, capture_output=True, check=True, text=True, timeout=60).stdout

    links = json.loads(inside("ip", "-details", "-json", "link", "show", "up"))
    kinds = {link["ifname"]: link.get("linkinfo", {}).get("info_kind") for link in links}
    assert kinds == {"lo": None, "workload": "tun", "agent": "tun"}
    assert all(link["linkinfo"]["info_data"]["persist"] for link in links[1:])  # Or its end would be slow.
    assert not any("gateway" in route for route in json.loads(inside("ip", "-json", "route")))
    assert inside("cat", "/proc/sys/net/ipv4/ip_forward").strip() == "0"


@pytest.mark.short
def test_the_gateway_is_one_unprivileged_and_filtered_thread(vmm, gateway):
    (thread,) = threads_of(gateway)
    assert_unprivileged(thread, int(status_of(vmm)["Uid"][0]) + 65_536)
    assert int(thread["CapBnd"][0], 16) == 0
    assert int(thread["Seccomp_filters"][0]) == int(status_of("self")["Seccomp_filters"][0]) + 1
    assert os.stat(f"/proc/{gateway}/mem").st_uid == 0  # It is not dumpable.


@pytest.mark.short
def test_the_gateway_shares_only_the_hosts_network_and_the_vmms_cgroup(server, vmm, gateway):
    for kind in ("mnt", "pid", "ipc", "uts", "cgroup"):
        assert len({os.readlink(f"/proc/{pid}/ns/{kind}") for pid in (gateway, vmm, server.process.pid)}) == 3
    assert os.readlink(f"/proc/{gateway}/ns/net") == os.readlink(f"/proc/{server.process.pid}/ns/net")
    assert Path(f"/proc/{gateway}/cgroup").read_text() == Path(f"/proc/{vmm}/cgroup").read_text()


@pytest.mark.short
def test_the_gateway_has_an_empty_root_and_no_file_of_the_hosts(gateway):
    assert os.listdir(f"/proc/{gateway}/root") == []
    (mount,) = Path(f"/proc/{gateway}/mountinfo").read_text().splitlines()
    assert "ro" in mount.split()[5].split(",")
    assert Path(f"/proc/{gateway}/environ").read_bytes() == b""
    for fd in Path(f"/proc/{gateway}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            assert os.readlink(fd).startswith(("/dev/null", "socket:", "anon_inode:[", "/memfd:roots"))
            assert "pidfd" not in os.readlink(fd)


def test_the_gateways_memory_and_descriptors_are_limited(gateway):
    limits = " ".join(Path(f"/proc/{gateway}/limits").read_text().split())
    assert f"Max data size {320 * MIB} {320 * MIB} " in limits
    assert "Max open files 2300 2300 " in limits
    assert "Max core file size 0 0 " in limits


def test_a_guest_is_refused_at_once_whatever_it_dials(server, sandbox):
    port = int(server.url.rpartition(":")[2])
    script = "import socket, sys; print(socket.socket().connect_ex((sys.argv[1], int(sys.argv[2]))))"
    for address in ("198.18.0.1", "198.19.0.1", "192.0.2.1"):  # All of them end in the jail's namespace.
        assert sandbox.check(["python3", "-c", script, address, str(port)]) == str(errno.ECONNREFUSED)


def test_a_flood_on_the_serial_port_leaves_a_bounded_console(server):
    with server.create() as noisy:
        noisy.check("yes flood | head -c 30000 > /dev/ttyS0", user="root")
        os.kill(noisy.vmm_pid(), signal.SIGKILL)
        console = noisy.wait_for_state("failed")["console"]
        assert "flood" in console
        assert len(console) <= 8192


@pytest.mark.short
def test_a_kernel_panic_fails_the_sandbox_and_shows_the_console(server):
    with server.create() as doomed:
        doomed.run("echo c > /proc/sysrq-trigger", user="root")
        record = doomed.wait_for_state("failed")
        assert "panicked" in record["failure_reason"]
        assert "sysrq" in str(record["console"])


def test_a_deleted_sandbox_leaves_nothing(new_server):
    server = new_server()

    def open_descriptors():
        return len(os.listdir(f"/proc/{server.launcher_pid()}/fd"))

    before = open_descriptors()
    with server.create() as passing:
        pid = passing.vmm_pid()
        gateway = wait_until(passing.gateway_pid, "the gateway has started")
        cgroup = cgroup_file(pid, "pids", "", "")
        disk = server.data_dir / f"state/lives/{passing.id}.1/disk"
        assert cgroup.exists()
        assert disk.exists()
    assert not Path(f"/proc/{pid}").exists()
    assert not Path(f"/proc/{gateway}").exists()
    assert not cgroup.exists()
    assert not disk.exists()
    wait_until(lambda: open_descriptors() == before, "the launcher has closed the jail's descriptors")
