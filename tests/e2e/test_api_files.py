"""The native API's file routes. Every JSON reply here is also held to the OpenAPI document."""

import concurrent.futures
import hashlib
import random
import socket

import httpx
import pytest
from api_client import b64, blames, checked_client, connect, new_key, refusal

MIB = 1 << 20


@pytest.fixture(scope="module")
def api(server):
    with checked_client(server, server.api.get("/openapi.json").json()) as client:
        yield client


@pytest.fixture
def files(api, sandbox):
    """files(verb, **fields) posts to files:VERB."""

    def post(verb, headers=None, **fields):
        return api.post(f"{sandbox.path}/files:{verb}", json=fields, headers=headers)

    return post


def test_the_file_verbs_do_what_they_say(files, sandbox):
    assert files("mkdir", path="verbs/a").json() == {"ok": True}
    assert files("write", path="verbs/a/f", data_base64=b64(b"hello ")).json() == {"bytes_written": 6}
    entries = [
        {"path": "verbs/a/f", "data_base64": b64(b"world"), "append": True},
        {"path": "verbs/b/g", "data_base64": ""},
    ]
    assert files("write_batch", entries=entries, parents=True).json() == {"files_written": 2}
    assert files("rename", old_path="verbs/a/f", new_path="verbs/f").json() == {"ok": True}
    assert files("read", path="verbs/f", offset=4, length=3).content == b"o w"
    assert files("read", path="verbs/f", length=0).content == b""
    sandbox.check(r"""ln -s f verbs/link; touch "verbs/$(printf 'z"\n\377')" """)

    entry = files("stat", path="verbs/f").json()["entry"]
    assert (entry["path"], entry["size_bytes"], entry["mode"]) == ("/home/user/verbs/f", 11, 0o644)
    assert files("stat", path="verbs/link").json()["entry"]["symlink_target"] == "f"
    names = [entry["name"] for entry in files("list", path="verbs", depth=2).json()["entries"]]
    assert names == ["a", "b", "g", "f", "link", 'z"\n\ufffd']

    assert refusal(files("remove", path="verbs"))[:2] == (409, "conflict")
    assert files("remove", path="verbs", recursive=True).json() == {"ok": True}
    assert refusal(files("stat", path="verbs")) == (404, "not_found", {"resource": "path"})


def test_a_file_call_that_cannot_be_done_says_why(api, files, sandbox):
    assert refusal(files("read", path="/etc/shadow", length=1))[:2] == (403, "forbidden")
    assert files("read", path="/etc/shadow", length=4, user="root").content == b"root"
    assert blames(files("stat", path="/", user="nobody-at-all")) == (400, "user")
    assert blames(files("read", path="/etc", length=1))[0] == 400
    assert blames(files("read", path="/etc/passwd", length=16 * MIB + 1)) == (400, "length")
    assert blames(api.get(f"{sandbox.path}/files")) == (400, "path")
    assert blames(api.put(f"{sandbox.path}/files?path=a&mode=8")) == (400, "mode")
    assert blames(api.put(f"{sandbox.path}/files?path=a", headers={"If-None-Match": "*"}))[0] == 400
    assert api.get(f"{sandbox.path}/files?path=%FF").status_code // 100 == 4

    good = {"path": "batch", "data_base64": "aGkK"}
    assert blames(files("write_batch", entries=[good, {**good, "data_base64": "?"}])) == (400, "data_base64")
    assert files("stat", path="batch").status_code == 404
    stopped = files("write_batch", entries=[good, {**good, "path": "/etc/x"}])
    assert refusal(stopped) == (403, "forbidden", {"files_written": "1"})


def test_an_inline_file_may_be_sixteen_mebibytes_and_no_more(files):
    data = random.Random(1).randbytes(16 * MIB)
    assert files("write", path="inline", data_base64=b64(data)).json() == {"bytes_written": len(data)}
    assert blames(files("write", path="inline", data_base64=b64(data + b"x"))) == (413, "data_base64")
    assert files("read", path="inline", length=len(data)).content == data


def test_concurrent_appends_with_one_key_happen_once(files):
    key = new_key()

    def append(data):
        return files("write", key, path="once", data_base64=b64(data), append=True)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert [reply.json() for reply in pool.map(append, [b"x"] * 8)] == [{"bytes_written": 1}] * 8
    assert refusal(append(b"y"))[:2] == (409, "idempotency_conflict")
    assert files("read", path="once", length=9).content == b"x"


@pytest.mark.parametrize("pieces", [0, 40])
def test_a_raw_file_comes_back_the_same_and_inert(api, sandbox, pieces):
    data = [random.Random(i).randbytes(MIB + 1) for i in range(pieces)]
    digest = hashlib.sha256(b"".join(data)).hexdigest()
    url, query = f"{sandbox.path}/files", {"path": "/raw dir/a+b.html", "user": "root"}
    put = api.put(url, params={**query, "mode": "750", "parents": "true"}, content=iter(data))
    assert put.json() == {"bytes_written": pieces * (MIB + 1)}
    assert sandbox.check(["stat", "-c", "%a %U", query["path"]]) == "750 root"

    got = api.get(url, params=query)
    assert hashlib.sha256(got.content).hexdigest() == digest
    assert got.headers["content-type"] == "application/octet-stream"
    assert got.headers["content-security-policy"] == "sandbox"
    assert got.headers["x-content-type-options"] == "nosniff"
    assert api.head(url, params=query).headers["content-length"] == str(len(got.content))


def test_an_upload_that_breaks_off_leaves_the_old_file(server, api, sandbox):
    url = f"{sandbox.path}/files?path=kept"
    api.put(url, content=b"old").raise_for_status()
    connection = connect(server)
    connection.request("PUT", url, b"new", {"Authorization": f"Bearer {server.key}", "Content-Length": "4"})
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.getresponse().status == 400
    connection.close()
    assert api.get(url).content == b"old"


def test_a_download_that_breaks_off_is_visibly_broken(server, api):
    with server.create() as doomed:
        doomed.check("truncate -s 4G large")
        with api.stream("GET", f"{doomed.path}/files?path=large") as response:
            assert response.status_code == 200
            doomed.delete()
            with pytest.raises(httpx.TransportError):
                response.read()
