"""The native API's requests and replies. Every JSON reply here is also held to the OpenAPI document."""

import concurrent.futures
import json
import re
import uuid

import pytest
from api_client import b64, blames, checked_client, connect, new_key, refusal
from harness import Sandbox, wait_until

MIB = 1 << 20
NO_SANDBOX = f"sbx_{uuid.UUID(int=0)}"


@pytest.fixture(scope="module")
def api(server):
    with checked_client(server, server.api.get("/openapi.json").json()) as client:
        yield client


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
