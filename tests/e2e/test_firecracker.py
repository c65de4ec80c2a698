"""Choosing Firecracker, refusing it, and fetching it. None of these tests runs a guest on it."""

import functools
import hashlib
import http.server
import io
import json
import os
import shutil
import subprocess
import tarfile
import threading
from pathlib import Path

import pytest
from harness import AIRLOCK, DEADLINE, FIRECRACKER

RETURN_TRAP = bytes.fromhex("0600000000000300")
ARCHIVE = "v1.16.1/firecracker-v1.16.1-x86_64.tgz"


def stand_in(banner, filters=3):
    """A program that is Firecracker's likeness only as far as the checks before a start go."""
    return f"#!/bin/sh\necho '{banner}'\nexit\n".encode() + RETURN_TRAP * filters


def programs(folder, version="1.16.1", jailer_version=None, filters=3):
    folder.mkdir()
    (folder / "firecracker").write_bytes(stand_in(f"Firecracker v{version}", filters))
    (folder / "jailer").write_bytes(stand_in(f"Jailer v{jailer_version or version}"))
    for program in folder.iterdir():
        program.chmod(0o755)
    return folder


@pytest.fixture
def airlock(tmp_path):
    """Runs a host command on an empty data directory, where no Firecracker is on PATH."""
    folders = [folder for folder in os.get_exec_path() if not Path(folder, "firecracker").exists()]
    environment = {"PATH": ":".join(folders), "AIRLOCK_DATA_DIR": str(tmp_path / "data")}

    def run(*arguments):
        return subprocess.run(
            [AIRLOCK, *arguments], env=environment, capture_output=True, text=True, timeout=DEADLINE
        )

    return run


def finding(airlock, *flags):
    findings = json.loads(airlock("doctor", "--json", *flags).stdout)
    return next(found for found in findings if found["check"] == "firecracker")


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ({"version": "1.16.0"}, "Firecracker v1.16.0 at"),
        ({"version": "1.9.9"}, "Firecracker v1.9.9 at"),
        ({"version": "2.0.0"}, "Firecracker v2.0.0 at"),
        ({"jailer_version": "1.15.1"}, "not v1.15.1"),
        ({"filters": 0}, "without its seccomp filters"),
    ],
)
@pytest.mark.parametrize("vmm", ["auto", "firecracker"])
def test_a_named_firecracker_that_cannot_be_trusted_is_an_error(airlock, tmp_path, vmm, kind, words):
    refused = airlock("serve", "--vmm", vmm, "--firecracker", programs(tmp_path / "programs", **kind))
    assert refused.returncode != 0
    assert words in refused.stderr
    assert len(refused.stderr.splitlines()) == 1


def test_a_later_version_is_accepted_and_so_for_testing_is_a_build_without_filters(airlock, tmp_path):
    assert finding(airlock, "--firecracker", programs(tmp_path / "later", "1.20.0"))["verdict"] == "ok"
    bare = ("--firecracker", programs(tmp_path / "bare", filters=0))
    assert finding(airlock, *bare)["verdict"] == "error"
    allowed = finding(airlock, *bare, "--allow-unfiltered-firecracker")
    assert allowed["verdict"] == "ok"
    assert "without seccomp filters" in allowed["found"]


def test_the_real_program_passes_the_checks_under_the_names_of_a_release(airlock, tmp_path):
    if not FIRECRACKER:
        pytest.skip("AIRLOCK_FIRECRACKER is not set")
    for name in ("firecracker", "jailer"):
        shutil.copy(Path(FIRECRACKER, name), tmp_path / f"{name}-v1.16.1-x86_64")
    assert finding(airlock, "--firecracker", tmp_path)["verdict"] == "ok"


def test_a_missing_firecracker_that_was_asked_for_is_an_error(airlock, new_server):
    refused = airlock("serve", "--vmm", "firecracker", "--data-dir", new_server(start=False).data_dir)
    assert refused.returncode != 0
    assert "Firecracker is not installed" in refused.stderr


def test_a_firecracker_that_was_asked_for_and_runs_no_guest_is_never_replaced_by_qemu(new_server, tmp_path):
    server = new_server(start=False)
    flags = ("--vmm", "firecracker", "--firecracker", programs(tmp_path / "programs"))
    refused = server.cli("serve", "--listen", "127.0.0.1:0", *flags)
    assert refused.returncode != 0
    assert "Firecracker" in refused.stderr
    assert "serving on" not in refused.stderr


def test_auto_passes_over_a_firecracker_that_runs_no_guest_and_says_so(level, new_server, tmp_path):
    if level.name != "qemu-kvm":
        pytest.skip("needs QEMU on KVM")
    server = new_server(start=False)
    server.flags = ("--firecracker", programs(tmp_path / "programs"))
    assert server.start().isolation == "qemu-kvm"
    assert "Firecracker on KVM does not run here" in server.log.read_text()


@pytest.fixture
def releases(tmp_path):
    """A server on loopback that lays out a release as Firecracker's makers do: its URL, and the checksum."""
    archive = tmp_path / "site" / ARCHIVE
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:gz") as tar:
        for name in ("firecracker", "jailer"):
            content = stand_in(f"{name} v1.16.1")
            member = tarfile.TarInfo(f"release-v1.16.1-x86_64/{name}-v1.16.1-x86_64")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}", digest
        site.shutdown()


def set_up_from(airlock, url, checksum=None):
    flags = ["--firecracker-releases", url, *(["--firecracker-sha256", checksum] if checksum else [])]
    # With no mirror to make the images from, setup ends soon after the fetch.
    return airlock("setup", "--vmm", "firecracker", "--mirror", url, *flags)


def test_setup_fetches_the_release_once(airlock, releases, tmp_path):
    assert "Fetching Firecracker v1.16.1" in set_up_from(airlock, *releases).stderr
    assert sorted(os.listdir(tmp_path / "data/vmm/release")) == ["firecracker", "jailer"]
    assert finding(airlock, "--vmm", "firecracker")["found"].startswith("fetched by setup")
    assert "Fetching Firecracker" not in set_up_from(airlock, *releases).stderr


def test_a_download_that_is_not_the_official_archive_is_not_kept(airlock, releases, tmp_path):
    url, checksum = releases
    refused = set_up_from(airlock, url)
    assert refused.returncode != 0
    assert f"its checksum is {checksum}" in refused.stderr
    assert os.listdir(tmp_path / "data/vmm") == []


def test_offline_setup_says_what_to_install(airlock):
    refused = set_up_from(airlock, "http://127.0.0.1:1")
    assert refused.returncode != 0
    assert ARCHIVE in refused.stderr
    assert "--firecracker DIR" in refused.stderr


def test_where_kvm_works_setup_fetches_unasked_and_offline_goes_on_with_qemu(level, new_server, airlock):
    if level.name != "qemu-kvm":
        pytest.skip("needs QEMU on KVM")
    data_dir = new_server(start=False).data_dir
    outcome = airlock("setup", "--data-dir", data_dir, "--firecracker-releases", "http://127.0.0.1:1")
    assert outcome.returncode == 0, outcome.stderr
    assert ARCHIVE in outcome.stderr
    assert "Isolation: QEMU microvm on KVM" in outcome.stderr
