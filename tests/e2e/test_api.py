"""The native API's requests and replies. Every JSON reply here is also held to the OpenAPI document."""

import base64
import concurrent.futures
import hashlib
import http.client
import json
import random
import re
import socket
import uuid

import httpx
import jsonschema
import openapi_spec_validator
import pytest
from harness import DEADLINE, Sandbox, wait_until

MIB = 1 << 20
NO_SANDBOX = f"sbx_{uuid.UUID(int=0)}"
FROZEN = {
    *("createSandbox", "listSandboxes", "getSandbox", "deleteSandbox", "getOperation", "createCommand"),
    *("listProcesses", "getProcess", "signalProcess", "killProcess", "streamSessionEvents"),
    *("pauseSandbox", "suspendSandbox", "wakeSandbox"),
}


def operations(document):
    return [(m.upper(), path, op) for path, item in document["paths"].items() for m, op in item.items()]


@pytest.fixture(scope="module")
def document(server):
    return server.api.get("/openapi.json").json()


def checked_client(server, document):
    """A client with the API key, which fails a reply that does not fit its operation's schema."""

    def check(response):
        request = response.request
        assert response.headers["x-request-id"]
        for method, path, operation in operations(document):
            if method == request.method and re.fullmatch(re.sub(r"{\w+}", "[^/:]+", path), request.url.path):
                status = response.status_code
                content = operation["responses"][str(status) if status < 400 else f"{status // 100}XX"][
                    "content"
                ]
                if status == 204:
                    continue
                media = content[response.headers["content-type"]]
                if response.headers["content-type"] == "application/json":
                    schema = {**media["schema"], "components": document["components"]}
                    jsonschema.Draft202012Validator(schema).validate(json.loads(response.read()))

    options = {"headers": server.api.headers, "timeout": DEADLINE, "trust_env": False}
    return httpx.Client(base_url=server.url, event_hooks={"response": [check]}, **options)


@pytest.fixture(scope="module")
def api(server, document):
    with checked_client(server, document) as client:
        yield client


@pytest.fixture
def files(api, sandbox):
    """files(verb, **fields) posts to files:VERB."""

    def post(verb, headers=None, **fields):
        return api.post(f"{sandbox.path}/files:{verb}", json=fields, headers=headers)

    return post


def refusal(response):
    """The status, the code and the details of an error."""
    error = response.json()
    assert error["request_id"] == response.headers["x-request-id"]
    return response.status_code, error["code"], {d["key"]: d["value"] for d in error["details"]}


def blames(response):
    """The status of an invalid request, and the field that it names."""
    status, code, details = refusal(response)
    assert code == "invalid_request"
    return status, details.get("field")


def new_key():
    return {"Idempotency-Key": str(uuid.uuid4())}


def b64(data):
    return base64.b64encode(data).decode()


def connect(server):
    return http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=DEADLINE)


def test_the_steps_of_spaces_first_example_work(server):
    def fetch(method, path, body=None, token=server.key, accept="application/json"):
        headers = {"Authorization": f"Bearer {token}", "Accept": accept}
        headers |= new_key() if method != "GET" else {}
        headers |= {"Content-Type": "application/json"} if body else {}
        connection = connect(server)
        connection.request(method, path, body and json.dumps(body), headers)
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        assert response.status // 100 == 2, text
        return json.loads(text) if accept == "application/json" else text

    def await_state(path, wanted):
        def reached():
            state = fetch("GET", path)["state"]
            assert state not in ("failed", "canceled", "expired", "deleted", "deleting", "stopped")
            return state == wanted

        wait_until(reached, f"{path} is {wanted}")

    created = fetch("POST", "/v1/sandboxes", {"template": "seed:latest", "runtime": "fc"})
    assert re.fullmatch(r"sbx_[\w-]+", created["sandbox_id"])
    assert re.fullmatch(r"op_[\w-]+", created["operation_id"])
    path = f"/v1/sandboxes/{created['sandbox_id']}"
    await_state(f"/v1/operations/{created['operation_id']}", "succeeded")
    await_state(path, "running")
    assert fetch("GET", f"{path}/processes?limit=1")["data"] == []

    command = fetch("POST", f"{path}/commands", {"command": ["sh", "-c", "echo hello"], "timeout": "30s"})
    assert re.fullmatch(r"proc_[\w-]+", command["session_id"])
    assert command["process_id"] == command["session_id"]
    attach = command["attach"]
    assert attach["events_url"] == f"/v1/sessions/{command['session_id']}/events"
    stream = fetch("GET", attach["events_url"], token=attach["token"], accept="text/event-stream")
    assert stream.endswith("\n\n")
    frames = [json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data:")]
    assert [f["type"] for f in frames] == [
        "attached",
        "process_started",
        "stdout",
        "process_exited",
        "closed",
    ]
    assert frames[2]["data_base64"] == b64(b"hello\n")
    assert (frames[3]["exit_code"], frames[3]["output_truncated"]) == (0, False)

    assert created["sandbox_id"] in [s["id"] for s in fetch("GET", "/v1/sandboxes?limit=10")["data"]]
    await_state(f"/v1/operations/{fetch('DELETE', path)['operation_id']}", "succeeded")
    assert server.api.get(path).status_code == 404


@pytest.mark.parametrize("path", ["/openapi.json", "/openapi-m1.json", "/openapi-full.json"])
def test_the_openapi_documents_are_valid(api, path):
    served = api.get(path).json()
    openapi_spec_validator.validate(served, cls=openapi_spec_validator.OpenAPIV31SpecValidator)
    ids = {operation["operationId"] for _, _, operation in operations(served)}
    assert ids == FROZEN if "m1" in path else ids > FROZEN


def test_every_route_but_three_wants_its_own_credential(server, api, sandbox, document):
    command = api.post(f"{sandbox.path}/commands", json={"command": ["true"]}).json()
    other = api.post(f"{sandbox.path}/commands", json={"command": ["true"]}).json()
    open_paths = set()
    with httpx.Client(base_url=server.url, trust_env=False) as anonymous:
        for method, template, operation in operations(document):
            path = re.sub(r"{\w+}", command["session_id"], template.replace("{sandbox_id}", sandbox.id))

            def status(value, method=method, path=path):
                return anonymous.request(
                    method, path, headers={"Authorization": value} if value else {}
                ).status_code

            if operation["security"] == []:
                assert status(None) == 200
                open_paths.add(path)
            elif operation["security"] == [{"apiKey": []}]:
                wrong = [None, f"Bearer {command['attach']['token']}", f"bearer {server.key}", "Bearer x"]
                assert [status(value) for value in wrong] == [401] * 4, path
                assert not path.startswith("/v1") or status(None, path=f"/api{path}") == 401
            else:
                wrong = [None, f"Bearer {server.key}", f"Bearer {other['attach']['token']}"]
                assert [status(value) for value in wrong] == [401, 400, 403], path
                assert anonymous.get(path).json()["error"]["code"] == "unauthorized"
                assert anonymous.get(path, params={"token": command["attach"]["token"]}).status_code == 400
    assert open_paths == {"/health", "/openapi.json", "/openapi-m1.json"}
    assert api.get(f"{sandbox.path}/sessions/{command['session_id']}").json()["state"] == "pending"


def test_the_conventions_hold(server, api, sandbox):
    got = api.get(sandbox.path, headers={"x-request-id": "mine-1"})
    assert got.headers["x-request-id"] == "mine-1"
    assert api.get(sandbox.path, headers={"x-request-id": "a b"}).headers["x-request-id"].startswith("req_")
    assert api.get(f"/api{sandbox.path}").json() == got.json()
    head = api.head(sandbox.path)
    assert (head.status_code, head.content, head.headers["content-length"]) == (
        200,
        b"",
        str(len(got.content)),
    )
    assert api.get("/v1/info").json()["isolation"] == got.json()["isolation"] == server.isolation


def test_templates_are_listed_and_found_by_either_name(api):
    base = api.get("/v1/templates").json()["data"][0]
    assert base["name"] == "base"
    assert api.get("/v1/templates/seed").json() == base
    assert api.get("/v1/templates/other").status_code == 404


def test_a_bad_request_gets_its_own_status(api, sandbox):
    as_json = {"Content-Type": "application/json; charset=utf-8"}
    assert refusal(api.get("/v1/nothing"))[:2] == (404, "not_found")
    assert refusal(api.get(f"/v1/sandboxes/{NO_SANDBOX}"))[:2] == (404, "not_found")
    assert blames(api.get("/v1/sandboxes/1")) == (400, "sandbox_id")
    assert blames(api.get("/v1/operations/1")) == (400, "operation_id")
    assert blames(api.get(f"{sandbox.path}/sessions/1")) == (400, "session_id")
    assert blames(api.get(f"{sandbox.path}/processes/{'x' * 129}")) == (400, "process_id")
    assert blames(api.get("/v1/sandboxes?nmae=a")) == (400, "nmae")
    assert blames(api.get("/v1/sandboxes?name=a&name=b")) == (400, "name")
    assert blames(api.get("/v1/sandboxes?metadata=a")) == (400, "metadata")
    assert blames(api.get("/v1/sandboxes?limit=65536")) == (400, "limit")
    assert blames(api.get("/v1/sandboxes?cursor=pc1_a.b")) == (400, "cursor")
    assert blames(api.post("/v1/sandboxes", content="{", headers=as_json))[0] == 400
    assert blames(api.post("/v1/sandboxes", content="{}", headers=as_json)) == (422, "template")
    assert blames(api.post("/v1/sandboxes", content="{}")) == (415, "Content-Type")
    assert blames(api.get("/v1/info", headers={"Padding": "x" * 65536}))[0] == 431
    wrong_method = api.put("/v1/sandboxes")
    assert (blames(wrong_method)[0], wrong_method.headers["allow"]) == (405, "POST, GET, HEAD")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("template", "nothing"),
        ("template", "base:"),
        ("name", "x" * 257),
        ("env", {f"K{i}": "x" * 8192 for i in range(8)}),
        ("metadata", {str(i): i for i in range(65)}),
        ("runtime", "gvisor"),
        ("idle_timeout", "1.5s"),
        ("auto_lifecycle", {"on_moon": "full"}),
        ("snapshot", f"snap_{uuid.UUID(int=0)}"),
        ("volume_mounts", [{}]),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_refused_create_names_its_field_and_makes_nothing(api, field, value):
    before = [s["id"] for s in api.get("/v1/sandboxes").json()["data"]]
    assert blames(api.post("/v1/sandboxes", json={"template": "base", field: value})) == (400, field)
    assert [s["id"] for s in api.get("/v1/sandboxes").json()["data"]] == before


def test_what_is_not_supported_says_so(api, sandbox):
    for route in (":disable_snapshots", "/protocol-sessions"):
        assert refusal(api.post(sandbox.path + route)) == (
            400,
            "invalid_request",
            {"reason": "not_supported"},
        )
    assert sandbox.get()["state"] == "running"


def test_the_replies_of_lifecycle_routes_fit_their_schemas_and_replay(server, api):
    with server.create(checkpoints={"every": "1d"}, max_lifetime="2d") as made:
        key = new_key()
        handle, again = (api.post(f"{made.path}:checkpoint?wait=300", headers=key).json() for _ in range(2))
        assert handle["operation"] == again["operation"]
        assert api.get(f"{made.path}/snapshots").json()["data"] == [handle["snapshot"]]
        snapshot = f"/v1/snapshots/{handle['snapshot']['id']}"
        assert api.post(f"{snapshot}:verify").json()["ok"] is api.delete(snapshot).json()["ok"] is True

        (child,) = api.post(f"{made.path}:fork?wait=300").json()["operation"]["result"]["results"]
        Sandbox(server, child["sandbox_id"]).delete()
        assert api.post(f"{made.path}:set_timeout", json={"timeout": "1h"}).json()["idle_timeout"] == "3600s"
        assert api.patch(made.path, json={"auto_lifecycle": {}}).json()["sandbox"]["expires_at"] is None
        assert api.post(f"{made.path}:set_timeout", json={"timeout": "1h"}).status_code == 412


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_may_be_two_mebibytes_and_no_more(api, sandbox, chunked):
    def post(size):
        body = b'{"command":["true"]}'.ljust(size)
        headers = {"Content-Type": "application/json"}
        return api.post(
            f"{sandbox.path}/commands", content=iter([body]) if chunked else body, headers=headers
        )

    assert post(2 * MIB).status_code == 201
    assert blames(post(2 * MIB + 1))[0] == 413


def test_a_create_at_its_limits_returns_running_and_replays(server, api):
    label = str(uuid.uuid4())
    metadata = {"label": label, "a=b": "c=d", "flag": True, **{f"n{i}": i for i in range(61)}}
    body = {"template": "base", "name": "é" * 128, "env": {"SECRET": "s" * 8192}, "metadata": metadata}
    key = new_key()

    def create(_):
        return api.post("/v1/sandboxes?wait=300", json=body, headers=key)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(create, range(8)))
    (ids,) = {(r.json()["sandbox_id"], r.json()["operation_id"]) for r in replies}
    with Sandbox(server, ids[0]) as made:
        handle = replies[0].json()
        assert (handle["operation"]["state"], handle["sandbox"]["state"]) == ("succeeded", "running")
        assert (handle["sandbox"]["name"], handle["sandbox"]["metadata"]) == (body["name"], metadata)
        assert "SECRET" not in replies[0].text
        assert made.check("echo ${#SECRET}") == "8192"

        def found(**filters):
            return [s["id"] for s in api.get("/v1/sandboxes", params=filters).json()["data"]]

        assert found(metadata=[f"label={label}", "n3=3", "flag=true"], name=body["name"]) == [made.id]
        assert found(metadata=[f"label={label}", "n3=4"]) == found(metadata=f"label={label}", name="x") == []

        reordered = api.post("/v1/sandboxes", json=dict(reversed(body.items())), headers=key)
        assert reordered.json()["sandbox_id"] == made.id
        changed = api.post("/v1/sandboxes", json={**body, "name": "x"}, headers=key)
        assert refusal(changed)[:2] == (409, "idempotency_conflict")

        deleted = api.delete(f"{made.path}?wait=300", headers=key).json()
        assert deleted["operation"]["result"]["state"] == "deleted"
        assert api.delete(made.path, headers=key).json() == deleted
        assert api.delete(made.path).status_code == 404


def test_a_create_need_not_wait_and_its_sandbox_takes_a_command_at_once(server, api, sandbox):
    handle = api.post("/v1/sandboxes?wait=0", json={"template": "base"}).json()
    with Sandbox(server, handle["sandbox_id"]) as made:
        assert made.check("echo ready") == "ready"
        operation = api.get(f"/v1/operations/{handle['operation_id']}?wait=300").json()
        assert operation["state"] == "succeeded"

        first = api.get("/v1/sandboxes?limit=1").json()
        rest = api.get("/v1/sandboxes", params={"cursor": first["next_cursor"]}).json()
        assert [s["id"] for s in first["data"]] == [made.id]
        assert sandbox.id in [s["id"] for s in rest["data"]]
        assert rest["next_cursor"] is None


def test_pages_cover_a_list_once_while_it_grows(api, sandbox):
    def make():
        return api.post(f"{sandbox.path}/process-sessions", json={"command": ["true"]}).json()["id"]

    made = [make() for _ in range(7)]
    seen, query = [], {"limit": 3}
    while True:
        page = api.get(f"{sandbox.path}/sessions", params=query).json()
        assert len(page["data"]) <= 3
        assert all(session["attach"] is None for session in page["data"])
        seen += [session["id"] for session in page["data"]]
        make()
        if page["next_cursor"] is None:
            break
        assert re.fullmatch(r"pc1_[\w-]+\.[\w-]+", page["next_cursor"])
        query["cursor"] = page["next_cursor"]
    assert seen[:7] == made[::-1]
    assert len(seen) == len(set(seen))
    assert blames(api.get("/v1/sandboxes", params=query)) == (400, "cursor")


def test_a_replayed_command_is_the_same_session_with_a_new_token_until_it_is_revoked(api, sandbox):
    key = new_key()

    def create(headers=key):
        return api.post(f"{sandbox.path}/commands", json={"command": ["true"]}, headers=headers)

    first, second = create().json(), create().json()
    assert first["session_id"] == second["session_id"]
    assert first["attach"]["token"] != second["attach"]["token"]
    assert api.delete(f"{sandbox.path}/sessions/{first['session_id']}").json()["state"] == "revoked"
    assert refusal(create()) == (409, "conflict", {"reason": "session_ended"})
    assert create({"Idempotency-Key": "k" * 1024}).status_code == 201
    assert blames(create({"Idempotency-Key": "k" * 1025})) == (400, "Idempotency-Key")


def test_a_process_can_be_listed_signalled_and_killed(api, sandbox):
    def start():
        command = api.post(f"{sandbox.path}/commands", json={"command": ["sleep", "600"]}).json()
        path = f"{sandbox.path}/processes/{command['process_id']}"
        assert api.get(path).status_code == 404
        attach = command["attach"]
        with api.stream("GET", attach["events_url"], headers={"Authorization": f"Bearer {attach['token']}"}):
            return path

    def exit_of(path):
        process = wait_until(lambda: "state" in (got := api.get(path).json()) and got, "it exits")
        return process["exit_code"], process["exit_status"], process["signal"]

    first, second = start(), start()
    listed = api.get(f"{sandbox.path}/processes").json()["data"]
    assert [(p["command"], p["user"]) for p in listed] == [(["sleep", "600"], "user")] * 2
    assert blames(api.post(f"{first}:signal", json={"signal": 65})) == (400, "signal")
    assert api.post(f"{first}:signal", json={"signal": 15}).json() == {"ok": True}
    assert api.post(f"{second}:kill").json() == {"ok": True}
    assert (exit_of(first), exit_of(second)) == ((143, "signaled", 15), (137, "signaled", 9))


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
