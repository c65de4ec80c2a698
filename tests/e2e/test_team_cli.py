"""The commands for a team, and the others under a role, a quota or a rate limit."""

import contextlib
import json
import os
import re
import subprocess

import pytest
from harness import AIRLOCK, DEADLINE, wait_until
from team_client import Caller


def table(text):
    """Its rows, by heading. A cell begins where its heading does."""
    heading, *lines = text.splitlines()
    columns = list(re.finditer(r"\S+( \S+)*", heading))
    ends = [column.start() for column in columns[1:]] + [None]
    spans = list(zip(columns, ends, strict=True))
    return [{column[0]: line[column.start() : end].strip() for column, end in spans} for line in lines]


def details(text):
    return dict(re.findall(r"(.+?): +(.*)", text))


@pytest.fixture(scope="module")
def operator(server):
    return Caller(server, server.key)


@pytest.fixture
def tenant(operator):
    return operator.new_tenant()


@pytest.fixture
def member(operator, tenant):
    """Its sandboxes are deleted afterwards."""
    caller = operator.new_key("--tenant", tenant)
    yield caller
    operator.says("tenant", "quota", tenant, "--rate", "none")
    for sandbox in caller.says("ls", "-q").split():
        caller.says("rm", sandbox)


@contextlib.contextmanager
def following(caller, *arguments):
    """`events -f`, once its stream is open."""
    command = [AIRLOCK, "events", "-f", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=caller.environment, text=True, **pipes) as process:
        try:
            process.heading = process.stdout.readline()
            assert process.heading.startswith("SEQ"), process.stderr.read()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("tenant rm a", 1, "create NAME"),
        ("tenant create", 1, "create NAME"),
        ("tenant ls a", 1, "create NAME"),
        ("tenant quota a", 1, "needs a quota"),
        ("tenant show a --memory 1g", 1, "changes no quota"),
        ("tenant quota a --memory 16", 1, '--memory: "16" is not a size with a unit'),
        ("tenant quota a --cpus 1.5", 1, "--cpus"),
        ("tenant quota a --sandboxes=-1", 1, "--sandboxes"),
        ("tenant quota default --rate 0", 1, "from 1 to"),
        ("tenant quota nobody --rate 1", 1, "nobody"),
        ("tenant create Upper", 1, "name"),
        ("tenant create default", 1, "default"),
        ("key create", 1, "create NAME"),
        ("key create a --tenant=", 1, "name is empty"),
        ("key create a --role root", 1, "--role"),
        ("key create a --expires 30", 1, "needs a unit"),
        ("key create a --expires soon", 1, "--expires"),
        ("key ls --role admin", 1, "for key create"),
        ("key revoke nothing", 1, 'no key has the name or the id "nothing"'),
        ("audit -n 0", 2, "--count"),
        ("events --after x", 1, "--after"),
        ("usage nothing", 1, "no sandbox"),
    ],
)
def test_bad_input_gets_one_line(operator, arguments, status, words):
    assert words in operator.complaint(*arguments.split(), status=status)


def test_quotas_are_set_as_people_type_them_and_one_at_a_time(operator):
    tenant = operator.new_tenant("--sandboxes=5", "--cpus=8", "-m", "1.5G", "--disk=1Ti", "--stored=20GB")
    quotas = {"sandboxes": 5, "vcpu": 8, "memory_mib": 1536, "disk_mib": 1 << 20, "stored_bytes": 20 << 30}
    assert operator.json("tenant", "show", tenant)["quotas"] == {**quotas, "requests_per_second": None}

    shown = details(operator.says("tenant", "quota", tenant, "--cpus=none", "--disk=0", "--rate=50"))
    assert (shown["CPUs"], shown["Disk"], shown["Rate"]) == ("0", "0 B of 0 B", "50/s")
    (row,) = (row for row in table(operator.says("tenant", "ls")) if row["NAME"] == tenant)
    assert (row["SANDBOXES"], row["MEMORY"], row["STORED"]) == ("0 of 5", "0 B of 1.5 GiB", "0 B of 20.0 GiB")
    names = operator.says("tenant", "ls", "-q").split()
    assert names == [each["name"] for each in operator.json("tenant", "ls")]
    assert operator.says("tenant", "show", "-q") == "default\n"


def test_a_key_is_shown_once_and_is_revoked_by_its_name_or_the_start_of_its_id(operator, tenant):
    assert details(operator.says("whoami"))["Role"] == "admin (operator)"
    admin = operator.new_key("--tenant", tenant, "--role", "admin", name="lead")
    made = admin.run("key", "create", "ci", "--role", "read-only", "--expires", "30d")
    assert re.fullmatch(r"alk_[0-9a-f]{64}\n", made.stdout)
    ci = Caller(admin.server, made.stdout.strip())
    key = ci.json("whoami")["key"]
    assert key["id"] in made.stderr
    assert ci.key not in made.stderr + admin.says("key", "ls", "--json") + admin.says("audit", "--json")
    shown = details(ci.says("whoami"))
    assert (shown["Tenant"], shown["Role"]) == (tenant, "read-only")
    assert shown["Expires"] == key["expires_at"][:19] + "Z"

    twin = admin.json("key", "create", "ci")
    assert "any of 2 keys" in admin.complaint("key", "revoke", "ci")
    partly = admin.run("key", "revoke", "nothing", key["id"][:12])
    assert (partly.returncode, partly.stdout) == (1, f"{key['id']}\n")
    assert "refused the API key" in ci.complaint("ls")
    assert admin.says("key", "revoke", "ci") == f"{twin['id']}\n"
    rows = [(row["NAME"], row["ROLE"], row["STATE"]) for row in table(admin.says("key", "ls"))]
    assert rows == [("ci", "member", "revoked"), ("ci", "read-only", "revoked"), ("lead", "admin", "active")]


def test_the_audit_log_says_who_did_what_and_a_name_cannot_steer_the_terminal(operator, tenant):
    name = "a\x1b[2J\nb"
    admin = operator.new_key("--tenant", tenant, "--role", "admin", name=name)
    made = admin.json("key", "create", "ci")
    admin.says("key", "revoke", made["id"])

    rows = table(operator.says("audit", "--tenant", tenant, "--key", name))
    assert [(row["STATUS"], row["TARGET"]) for row in rows] == [("200", made["id"]), ("201", made["id"])]
    assert rows[0]["NAME"].startswith(f"{tenant}/a\\x1b[2J")
    everything = admin.json("audit")
    assert everything[2]["key_tenant"] == "default"
    assert admin.json("audit", "-n", "2") == everything[:2]
    for command in (["key", "ls"], ["whoami"], ["audit"], ["audit", "--json"]):
        assert "\x1b" not in admin.says(*command)


def test_events_and_usage_follow_a_sandbox(operator, tenant, member):
    viewer = operator.new_key("--tenant", tenant, "--role", "read-only")
    sandbox = member.says("create", "--name", "dev").strip()
    before = viewer.json("events", "dev")
    with following(viewer, "dev") as stream:
        usage = wait_until(lambda: (now := viewer.json("usage", "dev", "-n1"))["samples"] and now, "a sample")
        assert len(usage["samples"]) == 1
        samples, host = viewer.says("usage", "dev").split("\n\n")
        assert re.fullmatch(r"[\d.]+ MiB of [\d.]+ [MG]iB", table(samples)[-1]["MEMORY"])
        assert re.fullmatch(r"Its VM has used [\d.]+ s of the host's CPU.\n", host)
        member.says("rm", "dev")
        assert stream.wait(DEADLINE) == 0
        followed = stream.heading + stream.stdout.read()

    assert viewer.says("events", sandbox, "--after", str(before[-1]["sequence"])) == followed
    last = table(followed)[-1]
    assert (last["SANDBOX"], last["EVENT"], last["STATE"]) == (sandbox[:12], "operation.completed", "deleted")
    lines = viewer.says("events", "-f", "--after", "0", "--json", sandbox).splitlines()
    assert list(map(json.loads, lines)) == viewer.json("events")


def test_following_ends_with_the_key(operator, tenant, member):
    doomed = operator.new_key("--tenant", tenant, name="doomed")
    with following(doomed) as stream:
        operator.says("key", "revoke", "--tenant", tenant, "doomed")
        assert stream.wait(DEADLINE) == 1
        assert "refused the API key" in stream.stderr.read()


def test_a_role_or_a_quota_that_refuses_says_so_and_is_not_asked_again(operator, tenant, member):
    viewer = operator.new_key("--tenant", tenant, "--role", "read-only")
    sandbox = member.says("create", "--name", "dev").strip()
    assert viewer.says("ls", "-q") == f"{sandbox}\n"
    for command in (
        "inspect dev",
        "snapshot ls",
        "template ls",
        "egress log dev",
        "secret ls",
        "tenant show",
    ):
        viewer.says(*command.split())
    for command in ("create", "rm -f dev", "suspend dev", "cp dev:/etc/passwd -", "port-forward dev 0:80"):
        assert "member" in viewer.complaint(*command.split()), command
    assert "member" in viewer.complaint("exec", "dev", "true", status=125)
    for command in ("key ls", "key create mine", "audit", "egress ceiling --none"):
        assert "admin" in member.complaint(*command.split()), command
    assert "operator" in member.complaint("tenant", "quota", tenant, "--sandboxes", "none")

    operator.says("tenant", "quota", tenant, "--sandboxes", "1")
    assert "quota" in member.complaint("create")
    assert "quota" in member.complaint("run", "true", status=125)
    assert refusals(operator, tenant, "sandboxes") == 2


def refusals(operator, tenant, quota):
    series = f'airlock_quota_refusals_total{{quota="{quota}",tenant="{tenant}"}}'
    return int(re.search(rf"{re.escape(series)} (\d+)", operator.server.api.get("/metrics").text)[1])


def test_commands_wait_out_a_rate_limit_and_finish(operator, tenant, member, tmp_path):
    sandbox = member.says("create").strip()
    data = os.urandom(6 << 20)  # The refusal comes part of the way through it.
    (tmp_path / "data").write_bytes(data)
    operator.says("tenant", "quota", tenant, "--rate", "1")
    member.says("cp", tmp_path / "data", f"{sandbox}:/tmp/")
    assert member.says("exec", sandbox, "cat", "/tmp/data", text=False) == data
    assert refusals(operator, tenant, "requests_per_second") > 0


def test_a_single_machine_has_no_nodes_and_says_so(server, operator):
    for words in (["ls"], ["cordon", "a"], ["drain", "a", "--no-wait"], ["rm", "a"]):
        assert "this is not a cluster" in operator.complaint("node", *words)
    for reply in (server.api.patch("/v1/nodes/a", json={"mode": "open"}), server.api.delete("/v1/nodes/a")):
        assert reply.status_code == 400
        assert reply.json()["details"] == [{"key": "reason", "value": "not_supported"}]

    for words in (["drain"], ["ls", "a"], ["evict", "a"]):
        assert "node takes" in operator.complaint("node", *words)
    assert "only for node drain" in operator.complaint("node", "cordon", "a", "--no-wait")
    assert "--timeout" in operator.complaint("node", "drain", "a", "--timeout", "soon")
