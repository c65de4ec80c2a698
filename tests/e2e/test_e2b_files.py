"""Files, signed URLs and watches through E2B's SDK."""

import asyncio
import gzip
import hashlib
import random
import zlib

import httpx
import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    FileNotFoundException,
    FilesystemEventType,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
    Sandbox,
    SandboxException,
)
from envd_client import MIB, client_for, resident
from harness import DEADLINE, wait_until

RAW = {"Content-Type": "application/octet-stream"}
PARTS = {"Content-Type": "multipart/form-data; boundary=b"}
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def box(e2b):
    with Sandbox.create(timeout=3600) as made:
        yield made


@pytest.fixture(scope="module")
def raw(server, box):
    with client_for(server, box) as client:
        yield client


@pytest.fixture(scope="module")
def stranger():
    with httpx.Client(timeout=DEADLINE, trust_env=False) as client:
        yield client


def part(content):
    return b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + content + b"\r\n"


@pytest.mark.parametrize("size", [0, 1, 256 * 1024 + 1])
@pytest.mark.parametrize(
    "how", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=["parts", "raw", "gzip"]
)
def test_a_file_comes_back_the_same(box, how, size):
    content = random.Random(size).randbytes(size)
    assert box.files.write("new/same", content, **how).path == "/home/user/new/same"
    assert box.files.read("new/same", format="bytes") == content


def test_names_that_need_escaping_arrive_as_they_were_given(box):
    names = sorted(['say "hi"', "back\\slash\\", "100%25 ü;=", "a+b&c"])
    box.files.write_files([{"path": f"names/{name}", "data": name} for name in names])
    assert [entry.name for entry in box.files.list("names")] == names
    assert [box.files.read(f"names/{name}") for name in names] == names


def test_a_large_file_passes_through_the_server_without_staying_in_it(server, box, raw):
    size, sent, received, samples = 48 * MIB, hashlib.sha256(), hashlib.sha256(), [resident(server)]

    def packed():
        generator, packer = random.Random(1), zlib.compressobj(1, wbits=31)
        yield packer.compress(part(b"")[:-2])
        for index in range(size // MIB):
            sent.update(piece := generator.randbytes(MIB) if index < 16 else bytes(MIB))
            samples.append(resident(server))
            yield packer.compress(piece)
        yield packer.compress(b"\r\n--b--") + packer.flush()

    raw.post("/files?path=large", content=packed(), headers=PARTS | GZIP).raise_for_status()
    for piece in box.files.read("large", format="stream"):
        received.update(piece)
        samples.append(resident(server))
    assert received.digest() == sent.digest()
    assert max(samples) - samples[0] < size / 4


def test_a_broken_upload_leaves_the_old_file(box, raw):
    box.files.write("kept/file", "old")
    for body, headers in [
        (part(b"new"), PARTS),
        (part(b"new") + part(b"twice") + b"--b--", PARTS),
        (gzip.compress(b"new")[:-1], RAW | GZIP),
        (gzip.compress(part(b"new") + b"--b--")[:-8] + bytes(8), PARTS | GZIP),
        (b"new", RAW | {"Content-Encoding": "br"}),
        (b"new", RAW | {"If-None-Match": "*"}),
        (b"new", {"Content-Type": "text/plain"}),
    ]:
        response = raw.post("/files?path=kept/file", content=body, headers=headers)
        assert (response.status_code, response.json()["code"]) == (400, 400), body
        assert box.files.read("kept/file") == "old"

    def cut_short():
        yield b"new"
        wait_until(lambda: len(box.files.list("kept")) == 2, "the upload has begun")
        raise InterruptedError

    with pytest.raises((InterruptedError, httpx.WriteError)):
        raw.post("/files?path=kept/file", content=cut_short(), headers=RAW)
    wait_until(lambda: len(box.files.list("kept")) == 1, "the upload is given up")
    assert box.files.read("kept/file") == "old"


def test_a_full_disk_says_so_and_leaves_the_old_file(box):
    mount = "import ctypes; exit(ctypes.CDLL(None).mount(b'small', b'/small', b'tmpfs', 0, b'size=1m'))"
    box.commands.run(f'mkdir /small && python3 -c "{mount}"', user="root")
    box.files.write("/small/file", "old")
    with pytest.raises(NotEnoughSpaceException):
        box.files.write("/small/file", bytes(2 * MIB))
    assert box.files.read("/small/file") == "old"


def test_calls_have_roots_rights_and_the_users_home(box):
    assert box.files.write("own", "secret", user="root").path == "/root/own"
    assert box.files.read("/root/own") == "secret"
    box.files.write("/etc/made/file", "")
    assert [box.files.get_info(path).owner for path in ("/root/own", "/etc/made")] == ["root", "user"]
    for call in (box.files.read, box.files.get_info):
        with pytest.raises(AuthenticationException, match="invalid username"):
            call("own", user="nobody-at-all")


def test_entries_describe_files_directories_and_links(box):
    assert (box.files.make_dir("tree/sub"), box.files.make_dir("tree/sub")) == (True, False)
    box.files.write("tree/old", "four", metadata={"Key": "value"})
    file = box.files.rename("tree/old", "tree/sub/deep/file")
    assert (file.size, file.mode, file.permissions, file.metadata) == (
        4,
        0o644,
        "-rw-r--r--",
        {"key": "value"},
    )
    box.commands.run("ln -s sub tree/link")
    link = box.files.get_info("tree/link")
    assert (link.symlink_target, link.mode, link.permissions) == ("/home/user/tree/sub", 0o755, "Lrwxrwxrwx")
    assert [entry.name for entry in box.files.list("tree", depth=3)] == ["link", "sub", "deep", "file"]

    for call, path in [(box.files.read, "tree"), (box.files.list, file.path), (box.files.remove, "")]:
        with pytest.raises(InvalidArgumentException):
            call(path)
    box.files.remove("tree")
    box.files.remove("tree")
    with pytest.raises(FileNotFoundException):
        box.files.read(file.path)


def test_a_range_is_served_through_a_link_too(box, raw):
    box.commands.run("printf 0123456789 >digits; ln -s digits to-digits")

    def get(range_, **headers):
        response = raw.get("/files?path=to-digits", headers={"Range": range_, **headers})
        return response.status_code, response.headers.get("Content-Range"), response.text

    assert get("bytes=2-4") == (206, "bytes 2-4/10", "234")
    assert get("bytes=-3") == (206, "bytes 7-9/10", "789")
    assert get("bytes=10-")[:2] == (416, "bytes */10")
    assert get("bytes=2-4", **{"If-Range": '"old"'}) == (200, None, "0123456789")
    assert raw.head("/files?path=digits").headers["Content-Length"] == "10"


def test_a_guests_page_cannot_act_as_the_api_nor_its_name_as_a_header(box, stranger):
    name = 'a"\r\nSet-Cookie: b=c.html'
    box.files.write(name, "<script></script>")
    headers = stranger.get(box.download_url(name)).raise_for_status().headers
    assert (headers["Content-Security-Policy"], headers["X-Content-Type-Options"]) == ("sandbox", "nosniff")
    assert headers["Content-Disposition"] == "inline; filename*=UTF-8''a%22%0D%0ASet-Cookie%3A%20b%3Dc.html"


def test_a_signed_upload_goes_to_its_path_whatever_its_filename(box, stranger):
    written = stranger.post(box.upload_url("signed"), files={"file": ("/etc/elsewhere", b"content")})
    assert written.json() == [{"name": "signed", "path": "/home/user/signed", "type": "file"}]


def test_a_signed_url_is_good_for_its_own_path_operation_user_and_sandbox(server, box, stranger):
    box.files.write("signed", "content")
    up = httpx.URL(box.upload_url("signed", use_signature_expiration=600))
    down = httpx.URL(box.download_url("signed", use_signature_expiration=600))
    assert stranger.get(down).text == "content"

    with server.create() as other:
        elsewhere = {"E2b-Sandbox-Id": other.id[4:].replace("-", ""), "E2b-Sandbox-Port": "49983"}
        refused = [
            stranger.get(up),
            stranger.post(down, content=b"new", headers=RAW),
            stranger.get(down.copy_set_param("path", "/etc/shadow")),
            stranger.get(down.copy_set_param("username", "root")),
            stranger.get(down.copy_remove_param("signature_expiration")),
            stranger.get(down, headers={"X-Access-Token": "wrong"}),
            stranger.get(down, headers=elsewhere),
            stranger.get(
                down.copy_with(path="/envs"), headers=elsewhere | {"E2b-Sandbox-Id": box.sandbox_id}
            ),
        ]
    assert [response.status_code for response in refused] == [401] * len(refused)


def test_a_signed_url_expires(box, stranger):
    expired = stranger.get(box.download_url("signed", use_signature_expiration=-10))
    assert expired.json() == {"code": 401, "message": "signature is already expired"}


def events_until(watcher, name, kind):
    seen = []

    def has_come():
        seen.extend(watcher.get_new_events())
        return any((event.name, event.type) == (name, kind) for event in seen)

    wait_until(has_come, f"{name} is reported")
    return seen


def test_a_polled_watch_reports_changes_and_lasts_through_a_pause(box):
    box.files.make_dir("polled")
    watcher = box.files.watch_dir("polled", recursive=True, include_entry=True)
    box.files.write("polled/before", "four")
    [created, written] = events_until(watcher, "before", FilesystemEventType.WRITE)
    assert (created.type, written.entry.size) == (FilesystemEventType.CREATE, 4)
    assert watcher.get_new_events() == []

    box.pause()
    box.connect(timeout=3600)
    box.files.write("polled/sub/after", "")
    events_until(watcher, "sub/after", FilesystemEventType.CREATE)
    box.files.remove("polled")
    events_until(watcher, ".", FilesystemEventType.REMOVE)
    watcher.stop()

    with pytest.raises(FileNotFoundException):
        box.files.watch_dir("polled")
    with pytest.raises(SandboxException):
        box.files.watch_dir("/etc/passwd")


def test_a_streamed_watch_reports_each_kind_of_change(box):
    async def watch():
        connected, events = await AsyncSandbox.connect(box.sandbox_id, timeout=3600), asyncio.Queue()
        await connected.files.make_dir("streamed")
        handle = await connected.files.watch_dir("streamed", events.put_nowait, include_entry=True)
        await connected.commands.run("cd streamed; mkdir d; echo >a; chmod 600 a; mv a b; rm b")
        seen = [await asyncio.wait_for(events.get(), DEADLINE) for _ in range(7)]
        await handle.stop()
        return seen

    seen = asyncio.run(watch())
    assert (seen[0].entry.type, seen[0].entry.path) == (FileType.DIR, "/home/user/streamed/d")
    assert [f"{event.type.value} {event.name}" for event in seen] == [
        "create d",
        "create a",
        "write a",
        "chmod a",
        "rename a",
        "create b",
        "remove b",
    ]
