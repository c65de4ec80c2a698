"""`airlock serve` and `airlock doctor` as an operator meets them."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess

import pytest
from harness import AIRLOCK, DEADLINE, wait_until

ORDINARY_UID = 1_899_999_999


def as_ordinary_user(server, *arguments):
    """The program is copied, as the checkout may lie in a home that others cannot enter."""
    folder = server.data_dir.parent
    folder.chmod(0o755)
    program = shutil.copy(AIRLOCK, folder / "airlock")
    return server.cli(*arguments, executable=program, user=ORDINARY_UID, group=ORDINARY_UID, extra_groups=[])


def test_the_first_log_line_the_record_and_doctor_name_the_same_level(server, sandbox):
    assert f"with isolation {server.isolation}:" in server.log.read_text().splitlines()[0]
    assert sandbox.get()["isolation"] == server.isolation
    findings = {found["check"]: found for found in json.loads(server.cli("doctor", "--json").stdout)}
    assert findings["isolation"]["found"].startswith(f"{server.isolation}:")
    assert all(found["fix"] for found in findings.values() if found["verdict"] != "ok")


def test_doctor_names_the_package_of_a_missing_program(server):
    outcome = server.cli("doctor", "--vmm", "qemu", env={**server.environment, "PATH": "/nowhere"})
    assert outcome.returncode != 0
    assert "fix: sudo apt-get install qemu-system-x86" in outcome.stdout


def test_under_sudo_the_key_is_the_invoking_users_alone(new_server, monkeypatch):
    monkeypatch.setenv("SUDO_UID", str(ORDINARY_UID))
    monkeypatch.setenv("SUDO_GID", str(ORDINARY_UID))
    server = new_server()
    key = (server.data_dir / "api-key").stat()
    assert (key.st_uid, stat.S_IMODE(key.st_mode)) == (ORDINARY_UID, 0o600)
    assert stat.S_IMODE((server.data_dir / "state").stat().st_mode) == 0o700
    assert server.key not in server.log.read_text()
    assert as_ordinary_user(server, "run", "echo", "hello").stdout == "hello\n"

    os.chown(server.data_dir / "api-key", 0, 0)
    refused = as_ordinary_user(server, "ls")
    assert "another user's" in refused.stderr


def test_without_root_or_a_server_one_line_says_what_to_do(new_server):
    server = new_server(start=False)
    for arguments, words in [(["run", "true"], "sudo airlock serve --data-dir"), (["serve"], "with sudo")]:
        (line,) = as_ordinary_user(server, *arguments).stderr.splitlines()
        assert words in line


def test_run_starts_a_server_for_itself_which_others_share_and_which_then_ends(new_server):
    server = new_server(start=False)
    command = [AIRLOCK, "run", "-i", "sh", "-c", "echo up; cat"]
    options = {"env": server.environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as first:
        assert first.stdout.readline() == "up\n"
        with subprocess.Popen(command, **options) as second:
            assert second.stdout.readline() == "up\n"
            assert first.communicate("one\n", timeout=DEADLINE)[0] == "one\n"
            assert second.communicate("two\n", timeout=DEADLINE)[0] == "two\n"
    assert (first.returncode, second.returncode) == (0, 0)
    wait_until(lambda: "no server" in server.cli("ls").stderr, "the server has ended")


def test_a_second_server_on_one_data_directory_is_refused_and_setup_is_harmless(server, sandbox):
    refused = server.cli("serve", "--listen", "127.0.0.1:0")
    assert refused.returncode != 0
    assert server.url in refused.stderr
    assert server.cli("setup", "--vmm", "qemu").returncode == 0
    assert sandbox.check("echo unharmed") == "unharmed"


def test_emulation_serves_beyond_loopback_only_when_allowed(server, new_server):
    if server.isolation != "qemu-emulated":
        pytest.skip("this machine has KVM")
    other = new_server(start=False)
    refused = other.cli("serve", "--listen", "0.0.0.0:0")
    assert refused.returncode != 0
    assert "--allow-emulation" in refused.stderr
    other.listen = "0.0.0.0:0"
    other.flags += ("--allow-emulation",)
    assert other.start().api.get("/health").is_success


@pytest.mark.parametrize("spoilt", [".", "..", "vmm"])
@pytest.mark.parametrize("how", ["mode", "owner"])
def test_a_data_directory_that_others_can_change_is_refused(new_server, spoilt, how):
    server = new_server(start=False)
    folder = server.data_dir / spoilt
    folder.chmod(0o777) if how == "mode" else os.chown(folder, ORDINARY_UID, -1)
    refused = server.cli("serve", "--listen", "127.0.0.1:0", "--vmm", "qemu", timeout=60)
    assert refused.returncode != 0
    assert str(folder.resolve()) in refused.stderr


def test_jails_come_from_the_vmm_that_was_there_at_the_start(new_server):
    server = new_server()
    (server.data_dir / "vmm").rename(server.data_dir / "moved")
    assert server.create().check("echo fine") == "fine"


def test_a_stopping_server_is_not_taken_for_a_running_one(new_server):
    server = new_server()
    vmm = server.create().vmm_pid()
    os.kill(vmm, signal.SIGSTOP)  # So that its suspend holds the shutdown up.
    server.process.terminate()
    with socket.socket() as usurper:
        usurper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        wait_until(lambda: takes(usurper, int(server.url.rpartition(":")[2])), "the port is free")
        assert "no server" in server.cli("ls", timeout=60).stderr
    os.kill(vmm, signal.SIGCONT)
    assert server.process.wait(DEADLINE) == 0


def takes(listener, port):
    try:
        listener.bind(("127.0.0.1", port))
    except OSError:
        return False
    listener.listen()
    return True
