"""Clients of /v1, and what tests read from its replies."""

import base64
import copy
import http.client
import json
import re
import uuid

import httpx
import jsonschema
from harness import DEADLINE


def operations(document):
    return [(m.upper(), path, op) for path, item in document["paths"].items() for m, op in item.items()]


def assert_described(document, operation, response):
    """The operation has the reply's status and media type, and their schema fits its body."""
    status, described = response.status_code, operation["responses"]
    fitting = [key for key in (str(status), f"{status // 100}XX", "default") if key in described]
    assert fitting, f"{operation['operationId']} has no status {status}"
    content = described[fitting[0]]["content"]
    if status == 204 or "*/*" in content:
        return
    media = content[response.headers["content-type"]]
    if response.headers["content-type"] == "application/json":
        schema = {**media["schema"], "components": document["components"]}
        jsonschema.Draft202012Validator(schema).validate(json.loads(response.read()))


def checked_client(server, document):
    """A client with the API key, which fails a reply that the document does not describe."""

    def check(response):
        request = response.request
        assert response.headers["x-request-id"]
        for method, path, operation in operations(document):
            if method == request.method and re.fullmatch(re.sub(r"{\w+}", "[^/:]+", path), request.url.path):
                assert_described(document, operation, response)

    options = {"headers": server.api.headers, "timeout": DEADLINE, "trust_env": False}
    return httpx.Client(base_url=server.url, event_hooks={"response": [check]}, **options)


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


def new_tenant(server, name, **quotas):
    """The same server, as a new tenant's admin finds it."""
    server.api.post("/v1/tenants", json={"name": name, "quotas": quotas}).raise_for_status()
    made = server.api.post(f"/v1/tenants/{name}/keys", json={"name": name, "role": "admin"})
    theirs = copy.copy(server)
    theirs.key = made.raise_for_status().json()["secret"]
    headers = {"Authorization": f"Bearer {theirs.key}"}
    theirs.api = httpx.Client(base_url=server.url, headers=headers, timeout=DEADLINE, trust_env=False)
    return theirs
