"""What the OpenAPI documents say. test_schemathesis.py holds the server to them with generated requests."""

import re

import httpx
import jsonschema
import openapi_spec_validator
import pytest
from api_client import assert_described, blames, operations
from egress_client import credential, policy
from port_client import say, start_services
from port_services import HTTP
from test_streams import bearer, create

FROZEN = {
    *("createSandbox", "listSandboxes", "getSandbox", "deleteSandbox", "getOperation", "createCommand"),
    *("listProcesses", "getProcess", "signalProcess", "killProcess", "streamSessionEvents"),
    *("pauseSandbox", "suspendSandbox", "wakeSandbox"),
}


@pytest.fixture(scope="module")
def document(server):
    return server.api.get("/openapi.json").json()


@pytest.mark.parametrize("path", ["/openapi.json", "/openapi-m1.json", "/openapi-full.json"])
def test_the_openapi_documents_are_valid(server, path):
    served = server.api.get(path).json()
    openapi_spec_validator.validate(served, cls=openapi_spec_validator.OpenAPIV31SpecValidator)
    ids = {operation["operationId"] for _, _, operation in operations(served)}
    assert ids == FROZEN if "m1" in path else ids > FROZEN


def test_every_route_but_three_wants_its_own_credential(server, sandbox, document):
    command = server.api.post(f"{sandbox.path}/commands", json={"command": ["true"]}).json()
    other = server.api.post(f"{sandbox.path}/commands", json={"command": ["true"]}).json()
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
    assert server.api.get(f"{sandbox.path}/sessions/{command['session_id']}").json()["state"] == "pending"


def test_whatever_a_service_answers_through_the_proxy_is_described(server, sandbox, document):
    session = create(start_services(sandbox), "port", port=HTTP, protocol="http")
    operation = document["paths"]["/v1/sessions/{session_id}/proxy/{path}"]["get"]
    for status, media_type in ((302, "text/html"), (404, "text/html"), (500, "application/json")):
        target = say(f"HTTP/1.1 {status} X\r\nContent-Type: {media_type}\r\n\r\n[]")
        reply = server.api.get(session["attach"]["url"] + target, headers=bearer(session))
        assert reply.status_code == status
        assert_described(document, operation, reply)


@pytest.mark.parametrize("route", ["events", "attach"])
def test_the_refusal_of_a_head_that_is_too_large_is_described_for_a_session_too(server, document, route):
    reply = server.api.get(f"/v1/sessions/any/{route}", headers={"Padding": "x" * 65536})
    assert reply.status_code == 431
    assert_described(document, document["paths"][f"/v1/sessions/{{session_id}}/{route}"]["get"], reply)


def test_a_credential_rule_needs_its_id_in_the_document_as_it_does_on_the_server(server, document):
    rule = credential("example.com", "any")
    body = {"template": "base", "network_policy": policy("example.com", network_credential_rules=[rule])}
    schema = {"$ref": "#/components/schemas/CreateSandboxRequest", "components": document["components"]}
    assert jsonschema.Draft202012Validator(schema).is_valid(body)
    del rule["rule_id"]
    assert not jsonschema.Draft202012Validator(schema).is_valid(body)
    field = "network_policy.network_credential_rules[0].rule_id"
    assert blames(server.api.post("/v1/sandboxes", json=body)) == (400, field)
