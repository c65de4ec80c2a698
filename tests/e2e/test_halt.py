"""`airlock halt`, on the VMs that a server left running."""

import signal

from harness import Server


def test_halt_ends_one_data_directorys_vms_and_keeps_their_disks(new_server, sandbox):
    server = new_server()
    left = server.create()

    refused = server.cli("halt")
    assert refused.returncode != 0 and "is already using" in refused.stderr
    server.stop(signal.SIGUSR2)
    assert left.vmm_pid() and left.gateway_pid()

    halted = server.cli("halt")
    assert (halted.returncode, halted.stderr.splitlines()[-1]) == (0, f"Ended 1 VM of {server.data_dir}")
    assert (left.vmm_pid(), left.gateway_pid(), server.leases()) == (None, None, [])
    assert "Ended 0 VMs" in server.cli("halt").stderr
    assert sandbox.check("echo another server") == "another server"

    server.start()
    left.wait_for_state("stopped")
    assert len(list(server.data_dir.glob("state/lives/*/disk"))) == 1
    left.delete()


def test_halt_makes_no_data_directory(tmp_path):
    outcome = Server(tmp_path / "missing").cli("halt")
    assert outcome.returncode != 0 and "there is no" in outcome.stderr
    assert not (tmp_path / "missing").exists()
