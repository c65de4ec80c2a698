"""The console's files, as the server gives them."""

import httpx
import pytest

TYPES = {
    "": "text/html; charset=utf-8",
    "console.js": "text/javascript; charset=utf-8",
    "console.css": "text/css; charset=utf-8",
    "icon.svg": "image/svg+xml",
    "licenses.txt": "text/plain; charset=utf-8",
}


@pytest.fixture
def anyone(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        yield client


def test_each_file_has_its_type_and_a_tag_of_its_own(anyone):
    tags = set()
    for name, kind in TYPES.items():
        got, head = anyone.get(f"/console/{name}"), anyone.head(f"/console/{name}")
        assert (got.status_code, got.headers["content-type"]) == (200, kind)
        assert (head.status_code, head.content, head.headers["etag"]) == (200, b"", got.headers["etag"])
        tag = got.headers["etag"]
        tags.add(tag)
        for held, status in ((tag, 304), (f'"other", W/{tag}', 304), ('"other"', 200)):
            assert anyone.get(f"/console/{name}", headers={"If-None-Match": held}).status_code == status
    assert len(tags) == len(TYPES)


def test_the_licences_of_its_libraries_go_with_it(anyone):
    text = anyone.get("/console/licenses.txt").text
    assert text.count("Permission is hereby granted") == 3
    assert "== preact " in text and "== @xterm/xterm " in text


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/console/", 200),
        ("GET", "/console", 308),
        ("GET", "/console/absent", 404),
        ("GET", "/console/console.js/", 404),
        ("GET", "/console/..%2Fapi-key", 404),
        ("POST", "/console/", 405),
        ("OPTIONS", "/console/", 405),
    ],
)
def test_every_reply_is_locked_down(anyone, method, path, status):
    reply = anyone.request(method, path)
    assert reply.status_code == status
    assert reply.headers.get("location") == ("/console/" if status == 308 else None)
    assert reply.headers.get("allow") == ("GET, HEAD" if status == 405 else None)
    policy = dict(part.split(" ", 1) for part in reply.headers["content-security-policy"].split("; "))
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert set(policy.values()) == {"'none'", "'self'"}
    for directive in ("default-src", "base-uri", "form-action", "frame-ancestors", "trusted-types"):
        assert policy[directive] == "'none'"
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert reply.headers["referrer-policy"] == "no-referrer"
    assert "set-cookie" not in reply.headers


@pytest.mark.parametrize("port", [3000, 49983])
def test_it_is_not_on_a_sandboxs_host_name(anyone, port):
    page = anyone.get("/console/").text
    sandbox = "0123456789abcdef" * 2
    by_name = {"Host": f"{port}-{sandbox}.example.test"}
    by_headers = {"E2b-Sandbox-Id": sandbox, "E2b-Sandbox-Port": str(port)}
    for headers in (by_name, by_headers):
        reply = anyone.get("/console/", headers=headers)
        assert reply.is_error and reply.text != page
