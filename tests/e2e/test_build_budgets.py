"""What the server's flags allow builds, and what goes once nothing needs it."""

import os
import shutil

from build_client import build, upload
from harness import wait_until
from test_suspend import succeed

MIB = 1 << 20


def test_a_deleted_template_lasts_as_long_as_its_sandbox_and_then_leaves_nothing(new_server):
    server = new_server("--build-cache-mib", "0")

    def files_in(folder):
        return list((server.data_dir / "state" / folder).iterdir())

    build(server, "brief", "echo kept > ~/file")
    sandbox = server.create(template="brief")
    succeed(sandbox, "stop")
    server.api.delete("/v1/templates/brief").raise_for_status()
    wait_until(lambda: len(files_in("snapshots/manifests")) == 1, "only the layer is left")
    assert server.stop() == 0

    server.start()
    succeed(sandbox, "start")
    assert sandbox.check("cat ~/file") == "kept"
    sandbox.delete()
    assert server.stop() == 0

    server.start()
    for folder in ("snapshots/manifests", "snapshots/packs", "layers"):
        wait_until(lambda folder=folder: not files_in(folder), f"{folder} is empty")


def test_uploads_and_builds_keep_to_their_limits(new_server):
    flags = ("--uploads-mib", "4", "--disk-reserve", "64", "--build-timeout", "1")
    server = new_server(*flags, state_mib=2048)
    late = build(server, "late", "sleep 600", state="failed")
    assert "time limit of 1 s" in late.error["message"]

    first, second = (f"/v1/uploads/{upload(server, os.urandom(3 * MIB))}" for _ in range(2))
    assert [server.api.head(path).status_code for path in (first, second)] == [404, 200]
    assert server.api.put("/v1/uploads/large", content=bytes(4 * MIB + 1)).status_code == 413

    ballast = server.data_dir / "state/ballast"
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(ballast).free - 32 * MIB)
    assert "the host's disk is full" in server.api.put("/v1/uploads/small", content=b"x").text
