"""`airlock setup`: repeated, interrupted and failing. No test here has a real mirror to build from."""

import contextlib
import email.utils
import http.server
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from harness import AIRLOCK, DEADLINE, wait_until


class Mirror(http.server.ThreadingHTTPServer):
    """Stands in for a mirror or a proxy. It serves `files`, or hangs while `answering` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MirrorHandler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.files = {}
        self.asked = []
        self.answering = threading.Event()
        self.answering.set()


class MirrorHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.server.answering.wait(DEADLINE)
        body = self.server.files.get(self.path.rpartition("/")[2], b"")
        with contextlib.suppress(ConnectionError):
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror():
    with Mirror() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.answering.set()
        server.shutdown()


@pytest.fixture
def data_dir(new_server):
    return new_server(start=False).data_dir


@pytest.fixture
def outdated(data_dir):
    """A data directory whose layer came from an older recipe, so that setup has to build."""
    manifest = data_dir / "images/manifest"
    lines = [line.split(" ", 1) for line in manifest.read_text().splitlines()]
    manifest.unlink()  # It is a hard link.
    manifest.write_text(
        "".join(f"{k} {'old' if k in ('debian.recipe', 'inputs') else v}\n" for k, v in lines)
    )
    return data_dir


def environment(**changes):
    return {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")} | changes


def command(data_dir, address):
    urls = f"http://{address}/debian,http://{address}/security"
    return [AIRLOCK, "setup", "--data-dir", data_dir, "--mirror", urls]


def setup(data_dir, address, *flags, **variables):
    return subprocess.run(
        [*command(data_dir, address), *flags],
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )


def images_of(data_dir):
    images = data_dir / "images"
    return (images / "manifest").read_text(), sorted(images.rglob("*"))


def users_of(data_dir):
    """The processes in whose mount namespace this directory's images are pinned."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "root/run/airlock/images").samefile(data_dir / "images"):
                found.add(process.name)
    return found


def test_a_repeat_changes_nothing_and_needs_no_mirror(data_dir, mirror):
    before = images_of(data_dir)
    result = setup(data_dir, mirror.address)
    assert result.returncode == 0, result.stderr
    assert (images_of(data_dir), mirror.asked) == (before, [])


def test_a_lost_initramfs_is_made_again_without_a_mirror(data_dir, mirror):
    fields = dict(line.split(" ", 1) for line in (data_dir / "images/manifest").read_text().splitlines())
    initramfs = data_dir / "images/blobs" / fields["initramfs"].split()[0]
    content = initramfs.read_bytes()
    initramfs.unlink()
    result = setup(data_dir, mirror.address)
    assert result.returncode == 0, result.stderr
    assert (initramfs.read_bytes(), mirror.asked) == (content, [])


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_an_interrupted_build_leaves_nothing_running_and_the_next_clears_up(outdated, mirror, how):
    before = images_of(outdated)
    mirror.answering.clear()
    process = subprocess.Popen(command(outdated, mirror.address), env=environment(), stderr=subprocess.PIPE)
    try:
        wait_until(lambda: mirror.asked, "apt reaches the mirror")
        assert users_of(outdated)
        assert b"Making the base layer" in process.stderr.readline()
        process.send_signal(how)
        assert process.wait(DEADLINE) != 0
    finally:
        process.kill()
        process.stderr.close()
    wait_until(lambda: not users_of(outdated), "the build's processes are gone", deadline=20)

    mirror.answering.set()
    assert "404" in setup(outdated, mirror.address).stderr
    assert images_of(outdated) == before


def test_a_failed_download_shows_apts_words_and_a_fix_but_no_password(outdated, mirror):
    result = setup(outdated, f"me:hunter2@{mirror.address}")
    assert result.returncode != 0
    assert "does not have a Release file" in result.stderr
    assert "--mirror" in result.stderr
    assert "hunter2" not in result.stderr
    assert "/security/dists/trixie-security/InRelease" in mirror.asked


def test_an_unsigned_mirror_is_refused_even_if_the_hosts_apt_would_take_it(outdated, mirror, tmp_path):
    mirror.files["Release"] = f"Suite: trixie\nDate: {email.utils.formatdate(usegmt=True)}\n".encode()
    lenient = tmp_path / "apt.conf"
    lenient.write_text('Acquire::AllowInsecureRepositories "true";\n')
    result = setup(outdated, mirror.address, APT_CONFIG=str(lenient))
    assert result.returncode != 0
    assert "is not signed" in result.stderr
    assert not [path for path in mirror.asked if "Packages" in path]


@pytest.mark.parametrize("source", ["environment", "apt"])
def test_the_hosts_proxy_is_used(outdated, mirror, tmp_path, source):
    proxy = f"http://{mirror.address}"
    # In place of this machine's own settings, which might name a proxy too.
    settings = tmp_path / "apt.conf"
    settings.write_text(
        f'Dir::Etc::Parts "/nonexistent"; Dir::Etc::Main "/nonexistent";\n'
        f'Acquire::http::Proxy "{proxy if source == "apt" else ""}";\n'
    )
    variables = {"http_proxy": proxy} if source == "environment" else {}
    setup(outdated, "mirror.invalid", APT_CONFIG=str(settings), **variables)
    assert "http://mirror.invalid/debian/dists/trixie/InRelease" in mirror.asked


def test_a_missing_tool_names_its_package(outdated, mirror, tmp_path):
    for program in Path("/usr/bin").iterdir():
        if program.name != "mmdebstrap":
            (tmp_path / program.name).symlink_to(program)
    result = setup(outdated, mirror.address, PATH=str(tmp_path))
    assert result.returncode != 0
    assert "sudo apt-get install mmdebstrap" in result.stderr


def test_a_file_that_is_no_kernel_is_refused_and_changes_nothing(data_dir, mirror):
    before = images_of(data_dir)
    result = setup(data_dir, mirror.address, "--kernel", __file__)
    assert result.returncode != 0
    assert "neither a bzImage nor an ELF" in result.stderr
    assert images_of(data_dir) == before
