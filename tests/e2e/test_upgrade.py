"""Another VMM, and the data of an earlier Airlock."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Sandbox
from test_storage import failure_of, record_of, stored
from test_suspend import count, start_counter, succeed

FIXTURES = Path(__file__).parent / "fixtures"
PUBLIC_URL = "http://fixture.test"  # Some records hold it.


def install_newer_vmm(server, prefix, monkeypatch):
    """The same program with a later date and one more byte, first on PATH."""
    (prefix / "bin").mkdir()
    for name in ("share", "lib"):  # QEMU looks for its files from where it is.
        (prefix / name).symlink_to(f"/usr/{name}")
    for name in ("firecracker", "jailer") if server.isolation == "firecracker" else ("qemu-system-x86_64",):
        with Path(shutil.copy(shutil.which(name), prefix / "bin")).open("ab") as program:
            program.write(b"\0")
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=":")


def build_of(sandbox):
    return sandbox.server.data_dir / "vmm" / record_of(sandbox)["build"][0][0]


def test_an_old_vmm_is_kept_while_snapshots_need_it_and_without_it_the_disk_remains(
    new_server, tmp_path, monkeypatch
):
    server = new_server()
    sandbox = server.create()
    start_counter(sandbox)
    sandbox.check("echo kept > file")
    old_build, old_base = build_of(sandbox), record_of(sandbox)["base"]
    assert server.stop() == 0

    install_newer_vmm(server, tmp_path, monkeypatch)
    server.start()
    with server.create() as fresh:
        assert build_of(fresh) != old_build
        assert record_of(fresh)["base"] != old_base
    assert (count(sandbox), build_of(sandbox)) == (1, old_build)

    snapshot_id = succeed(sandbox, "suspend")["snapshot_id"]
    old_build.rename(aside := server.data_dir / "aside")
    reason = failure_of(sandbox, "wake")
    assert all(words in reason for words in (snapshot_id, "no longer here", "start"))
    succeed(sandbox, "start")
    assert sandbox.check("cat file") == "kept"

    aside.rename(old_build)
    sandbox.delete()
    assert server.stop() == 0
    server.start()
    assert not old_build.exists()


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_the_data_of_each_earlier_version_opens_whole(new_server, fixture):
    """make_fixture.py says what is in one. Its images and its base are too large to keep."""
    server = new_server("--public-url", PUBLIC_URL, start=False)
    subprocess.run(["tar", "-xf", fixture, "--numeric-owner", "-C", server.data_dir], check=True)
    made = json.loads((server.data_dir / "made.json").read_text())
    blobs = server.data_dir / "images/blobs"
    today = dict(line.split()[:2] for line in (server.data_dir / "images/manifest").read_text().splitlines())
    for name, digest in made["images"].items():
        if not (blobs / digest).exists():
            os.link(blobs / today[name], blobs / digest)

    server.start()
    assert server.key == made["api_key"]
    for path, then in made["records"].items():
        now = server.api.get(path, headers={"X-API-Key": server.key}).json()
        assert {name: now[name] for name in then} == then
    for state, key in made.get("keys", {}).items():
        reply = server.api.get("/v1/whoami", headers={"Authorization": f"Bearer {key['secret']}"})
        assert reply.status_code == (200 if state == "active" else 401)
    assert any(b"in memory" in page for _, page in stored(server, made["snapshot"]).memory())

    suspended, stopped = (Sandbox(server, made[name]) for name in ("suspended", "stopped"))
    assert "start" in failure_of(suspended, "wake")
    for sandbox, content in ((suspended, "suspended"), (stopped, "stopped")):
        with sandbox:
            succeed(sandbox, "start")
            assert sandbox.check("cat file; echo $KEPT").split() == [content, "yes"]
    if "template" in made:
        with server.create(template=made["template"]) as sandbox:
            assert sandbox.check("cat file") == "in the template"
