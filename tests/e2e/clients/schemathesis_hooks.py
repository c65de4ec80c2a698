"""Schemathesis loads this for test_schemathesis.py.

Generated ids name nothing, so most of those that are well formed are exchanged for real ones. What a request
makes is removed again, and what it uses up is replaced. Each reply adds a line to the file `replies`.
"""

import contextlib
import functools
import itertools
import json
import os
import random
import re
import urllib.parse

import jsonschema_rs
import requests
import schemathesis
from schemathesis.core.parameters import ParameterLocation

GIVEN = json.loads(os.environ["AIRLOCK_TEST_GIVEN"])
DEADLINE = 240
EVENTS = "text/event-stream"
SERVED = f"/v1/sandboxes/{GIVEN['sandbox_id']}"  # It stays as it is, and has a service on a port.
TENANT = f"/v1/tenants/{GIVEN['tenant']}"  # Not the caller's, whose key and quotas are thus safe.

# For the members of a body or a query that have these names.
WORDS = {
    "template": ["base", "built"],
    "user": ["user", "root"],
    "path": ["/tmp/file", "/tmp/folder"],
    "old_path": ["/tmp/file", "/tmp/folder"],
    "cwd": ["/tmp"],
    "to": ["latest"],
    "image": ["registry.example.com/any"],
    "address": ["proxy.example.com:1080"],
    "rule_id": ["rule"],
    "secret": ["kept"],
    "domain": ["example.com"],
    "exact_host": ["example.com"],
    "wildcard_domain": ["*.example.com"],
    "ip": ["192.0.2.1"],
    "cidr": ["192.0.2.0/24"],
    **{name: ["2h", "90s"] for name in ("timeout", "idle_timeout", "at", "every", "expires_in")},
}

# The operations whose bodies are thinned out, with what each needs; and the members that are always kept.
LEAST_BODIES = {
    "createSandbox": {"template": "base"},
    "createBuild": {"name": "generated"},
    "forkSandbox": {},
    "updateSandbox": {},
    "putNetworkCeiling": {},
}
NEEDED = {"mode", "policy", "egress", "default_action", "destination", "exact_host", "address", "kind", "at"}
NEEDED |= {"domain", "rule_id", "credential_header_bindings", "condition_set", "action"}

own = requests.Session()
own.headers["Authorization"] = f"Bearer {GIVEN['key']}"


def ask(method, path, body=None, may_fail=False, **options):
    reply = own.request(method, GIVEN["url"] + path, json=body, timeout=DEADLINE, **options)
    assert reply.ok or (may_fail and reply.status_code < 500), f"{method} {path}: {reply.text}"
    return reply.json() if reply.content else None


def delete_sandbox(sandbox_id):
    ask("DELETE", f"/v1/sandboxes/{sandbox_id}?wait={DEADLINE}", may_fail=True)


class Things:
    """What the requests of one operation can name. Each is made when it is first needed."""

    def __init__(self, operation):
        self.operation = operation
        self.dice = random.Random(operation.label)
        self.has_succeeded = False
        self.made = contextlib.ExitStack()
        changes_it = operation.method.upper() != "GET" and operation.path.endswith("{sandbox_id}")
        self.needs_spare = changes_it or "{sandbox_id}:" in operation.path or "/files" in operation.path

    def forget(self):
        self.made.close()
        for name, member in vars(Things).items():
            if isinstance(member, functools.cached_property):
                vars(self).pop(name, None)

    @functools.cached_property
    def sandbox_id(self):
        if not self.needs_spare:
            return GIVEN["sandbox_id"]
        made = ask("POST", f"/v1/sandboxes?wait={DEADLINE}", {"template": "base"})["sandbox_id"]
        self.made.callback(delete_sandbox, made)
        if "/files" in self.operation.path:
            entries = [{"path": path, "data_base64": "aGkK"} for path in ("/tmp/file", "/tmp/folder/file")]
            ask("POST", f"/v1/sandboxes/{made}/files:write_batch", {"entries": entries, "parents": True})
        return made

    @functools.cached_property
    def checkpoint(self):
        return ask("POST", f"/v1/sandboxes/{self.sandbox_id}:checkpoint?wait={DEADLINE}")

    @functools.cached_property
    def session(self):
        if "/proxy" in self.operation.path:
            return ask("POST", f"{SERVED}/port-sessions", {"port": GIVEN["port"], "protocol": "http"})
        return ask("POST", f"{SERVED}/process-sessions", {"command": ["sleep", "600"]})

    @functools.cached_property
    def token(self):
        return self.session["attach"]["token"]

    @functools.cached_property
    def process_id(self):
        url, headers = self.session["attach"]["events_url"], {"Authorization": f"Bearer {self.token}"}
        own.get(GIVEN["url"] + url, headers=headers, stream=True, timeout=DEADLINE).close()  # Starts it.
        return self.session["id"]

    @functools.cached_property
    def build(self):
        built = ask("POST", f"/v1/builds?wait={DEADLINE}", {"name": "spare", "tags": ["latest", "other"]})
        assert built["state"] == "ready", built
        return built

    @functools.cached_property
    def secret(self):
        return ask("PUT", "/v1/secrets/spare", {"value": "spare"})

    @functools.cached_property
    def upload(self):
        ask("PUT", "/v1/uploads/spare", data=b"spare")
        return "spare"

    @functools.cached_property
    def key_id(self):
        return ask("POST", f"{TENANT}/keys", {"name": "spare", "role": "member"})["id"]

    def named(self, name):
        """A real value for the parameter or the member of this name, or None."""
        match name:
            case "sandbox_id" | "process_id" | "key_id":
                return getattr(self, name)
            case "snapshot_id" | "snapshot" | "snapshot_name":
                return self.checkpoint["snapshot"]["id"]
            case "operation_id":
                return self.checkpoint["operation_id"]
            case "session_id":
                return self.session["id"]
            case "build_id":
                return self.build["id"]
            case "key" | "upload" | "archive":
                return self.upload
            case "tenant":
                return GIVEN["tenant"]
            case "tag":
                return "other"
            case "name" if "/secrets/" in self.operation.path:
                return self.secret["name"]
            case "name" if "/templates/" in self.operation.path:
                return self.build["name"]
        return self.dice.choice(WORDS[name]) if name in WORDS else None

    def seldom(self):
        """Whether to leave something as it was generated. Not before the operation has had a success."""
        return self.dice.random() < 0.125 and self.has_succeeded

    def plant_in(self, value, name=None):
        if isinstance(value, dict):
            return {key: self.plant_in(member, key) for key, member in value.items()}
        if isinstance(value, list):
            return [self.plant_in(item) for item in value]
        return (isinstance(value, str) and not self.seldom() and self.named(name)) or value


things = None
numbers = itertools.count()


def definition(case):
    return case.operation.definition.raw


def is_valid(case, location):
    part = case.meta.components.get(location)
    return part is not None and part.mode.is_positive


def plant_in_path(case):
    for parameter in definition(case)["parameters"]:
        name = parameter["name"]
        if parameter["in"] != "path" or name == "path" or name not in case.path_parameters:
            continue
        value = urllib.parse.unquote(str(case.path_parameters[name]))
        is_own = value == "default"  # The caller's tenant.
        if is_own or (jsonschema_rs.is_valid(parameter["schema"], value) and not things.seldom()):
            case.path_parameters[name] = things.named(name) or case.path_parameters[name]


def thin_out(value, wanted):
    """Many members exclude some other, so a body that has them all is refused before most are read."""
    if isinstance(value, list):
        return [thin_out(item, wanted) for item in value]
    if not isinstance(value, dict):
        return value
    return {name: thin_out(value[name], wanted) for name in value if name in wanted or things.seldom()}


def plant_in_body(case):
    least = LEAST_BODIES.get(definition(case)["operationId"])
    if least is not None and not things.seldom():
        # A case of the coverage phase says which member it is about.
        about = [getattr(case.meta.phase.data, name, None) for name in ("location", "description")]
        case.body = thin_out(case.body, NEEDED | set(re.findall(r"\w+", str(about))))
        if not {"image", "snapshot", "built_in"} & case.body.keys():
            case.body = least | case.body
    if least is not None or is_valid(case, ParameterLocation.BODY):
        case.body = things.plant_in(case.body)


def spare_the_machine(case):
    """A quota is to refuse most requests for a VM, and all for a size of their own, which takes a boot."""
    operation_id = definition(case)["operationId"]
    refuse = things.has_succeeded and not things.seldom()
    if operation_id in ("createSandbox", "createBuild") and (refuse or case.body.get("resources")):
        case.headers["Authorization"] = f"Bearer {GIVEN['key_without_room']}"
    if operation_id == "forkSandbox" and refuse:
        case.body = {"count": 100} | case.body
    if operation_id == "createBuild" and is_valid(case, ParameterLocation.QUERY):
        case.query.pop("wait", None)  # It is cancelled at once.


def hang_up_on_events(response, **_):
    """A stream may have no end."""
    if response.headers.get("Content-Type") == EVENTS:
        response.raw.close()


@schemathesis.hook
def before_call(_, case, kwargs):
    global things
    if things is None or things.operation.label != case.operation.label:
        if things:
            things.forget()
        things = Things(case.operation)

    plant_in_path(case)
    if is_valid(case, ParameterLocation.QUERY):
        case.query = things.plant_in(case.query)
        if not things.seldom():
            case.query.pop("cursor", None)  # One that was made up is refused.
    if is_valid(case, ParameterLocation.HEADER) and "Idempotency-Key" in case.headers and not things.seldom():
        case.headers["Idempotency-Key"] = f"key-{next(numbers)}"
    if EVENTS in str(definition(case)["responses"]) and things.seldom():
        case.headers["Accept"] = EVENTS
    credential = things.token if definition(case)["security"] == [{"attachToken": []}] else GIVEN["key"]
    case.headers["Authorization"] = f"Bearer {credential}"
    if isinstance(case.body, dict):
        plant_in_body(case)
        spare_the_machine(case)
    kwargs["hooks"] = {"response": hang_up_on_events}


@schemathesis.hook
def after_call(_, case, response):
    operation_id, status = definition(case)["operationId"], response.status_code
    if case.method.upper() != case.operation.method.upper():
        operation_id = "-"  # A method that the path does not have.
    with open("replies", "a") as replies:
        print(operation_id, status, file=replies)
    if status >= 300 or operation_id == "-":
        return
    things.has_succeeded = True
    if operation_id == "createSandbox":
        delete_sandbox(response.json()["sandbox_id"])
    elif operation_id == "forkSandbox":
        fork = ask("GET", f"/v1/operations/{response.json()['operation_id']}?wait={DEADLINE}")
        for child in (fork["result"] or {}).get("results", []):
            delete_sandbox(child["sandbox_id"])
    elif operation_id == "createBuild":
        its_key = {"Authorization": case.headers["Authorization"]}
        ask("POST", f"/v1/builds/{response.json()['id']}:cancel", headers=its_key)
    elif operation_id in ("putNetworkCeiling", "deleteNetworkCeiling"):
        ask("PUT", "/v1/network-ceiling", GIVEN["ceiling"])
    elif case.method.upper() == "DELETE" and "/v1/sessions/" not in case.operation.path:
        things.forget()
