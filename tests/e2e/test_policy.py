"""Policies, secrets and the egress log, through the API and the CLI. Nothing here needs an origin."""

import json
import os
import pty
import select
import signal
import termios
import uuid

import pytest
from api_client import blames, checked_client, refusal
from harness import DEADLINE, Sandbox, events
from test_cli import assert_error, output, started

VALUE = "correct-horse-battery"


def allowing(*names):
    return {"egress": {"default_action": "deny", "allow": [{"domain": name} for name in names]}}


def allowed(policy):
    return [rule.get("domain") or rule["preset"] for rule in policy["egress"]["allow"]]


def policy_of(sandbox):
    return sandbox.server.api.get(f"{sandbox.path}/network-policy").raise_for_status().json()


def knock(sandbox, url):
    return sandbox.check(["curl", "-sS", "-o", "/dev/null", "-w", "%{http_code}", url])


def next_line(pipe):
    """Of a pipe without a buffer."""
    assert select.select([pipe], [], [], DEADLINE)[0]
    return pipe.readline().decode()


@pytest.fixture(scope="module")
def api(server):
    with checked_client(server, server.api.get("/openapi.json").json()) as client:
        yield client


@pytest.fixture
def name(server):
    """For a secret of this test's own."""
    text = f"TOKEN_{uuid.uuid4().hex}"
    yield text
    server.api.delete(f"/v1/secrets/{text}")


@pytest.fixture(scope="module")
def guarded(server):
    with server.create(network_policy=allowing("allowed.test")) as made:
        yield made


def test_a_policy_is_set_read_and_removed_and_a_bad_one_changes_nothing(api, sandbox):
    def change(**fields):
        return api.patch(sandbox.path, json={"network_policy": fields})

    path = f"{sandbox.path}/network-policy"
    assert api.get(path).status_code == 404
    assert change(mode="set", policy=allowing(" A.Test. ")).json()["operation"]["state"] == "succeeded"
    first = api.get(path)
    assert allowed(first.json()) == ["a.test"]

    bad = change(mode="set", policy=allowing("b.test", "not a name"))
    assert blames(bad) == (400, "network_policy.egress.allow[1].domain")
    assert api.get(path).headers["etag"] == first.headers["etag"]

    assert change(mode="inherit_template_default").status_code == 202
    assert api.get(path).status_code == 404


def test_a_refused_request_is_logged_followed_and_suggested(api, guarded):
    log = f"{guarded.path}/egress-log"
    with guarded.server.api.stream("GET", log, headers={"Accept": "text/event-stream"}) as stream:
        assert knock(guarded, "http://denied.test/page?key=hidden") == "403"
        heard = next(e for e in events(stream) if (e["kind"], e["host"]) == ("http", "denied.test"))
    assert heard.pop("id") == str(heard["seq"])
    assert (heard["outcome"], heard["port"], heard["method"], heard["path"]) == (
        "refused",
        80,
        "GET",
        "/page",
    )
    assert api.get(log, params={"after": heard["seq"] - 1, "limit": 1}).json()["data"] == [heard]
    assert "hidden" not in api.get(log).text
    assert "denied.test" in allowed(api.get(f"{guarded.path}/egress-suggestion").json())


def test_a_secret_is_never_given_back_and_stays_while_a_policy_uses_it(api, sandbox, name):
    path = f"/v1/secrets/{name}"
    made, rotated = (api.put(path, json={"value": VALUE}) for _ in range(2))
    assert [(r.status_code, r.json()["version"]) for r in (made, rotated)] == [(201, 1), (200, 2)]
    output(sandbox.server.cli("egress", "set", sandbox.id, "--secret", f"{name}@a.test"))
    replies = [made, api.get(path), api.get("/v1/secrets"), api.get(f"{sandbox.path}/network-policy")]
    assert all(name in reply.text and VALUE not in reply.text for reply in replies)
    assert refusal(api.delete(path))[:2] == (412, "failed_precondition")
    output(sandbox.server.cli("egress", "set", sandbox.id, "--none"))
    assert (api.delete(path).status_code, api.get(path).status_code) == (204, 404)
    assert VALUE not in sandbox.server.log.read_text()


def test_the_ceiling_is_set_shown_and_removed(new_server):
    server = new_server()
    assert_error(server.cli("egress", "ceiling"), 1, "ceiling")
    shown = output(server.cli("egress", "ceiling", "--allow", "pypi", "--allow", "a.test"))
    assert allowed(json.loads(shown)) == ["pypi", "a.test"]
    assert output(server.cli("egress", "ceiling")) == shown
    assert output(server.cli("egress", "ceiling", "--none")) == ""
    assert server.api.get("/v1/network-ceiling").status_code == 404


def test_run_says_what_was_refused_only_after_a_failure(server):
    run = ("run", "--allow", "allowed.test", "--", "curl", "-so", "/dev/null", "http://denied.test/page")
    output(server.cli(*run))
    failed = server.cli(*run, "--fail")
    assert_error(failed, 22, "refused GET denied.test:80/page (default_action); to permit it: --allow ")
    assert_error(server.cli("run", "--", "getent", "hosts", "denied.test"), 2, "--allow denied.test")


def test_one_line_stores_a_secret_and_runs_with_a_server_of_its_own(new_server):
    server = new_server(start=False)
    run = ("run", "--allow", "pypi", "--secret", "TOKEN@api.example.com", "--", "env")
    done = server.cli(*run, env={**server.environment, "TOKEN": VALUE})
    assert_error(done, 0, "stored the secret TOKEN")
    assert VALUE not in done.stdout + done.stderr


def test_a_variable_wins_over_a_stored_secret_but_only_a_flag_takes_one(server, sandbox, name):
    def set_policy(*flags, **options):
        return server.cli("egress", "set", sandbox.id, *flags, **options)

    flag, exported = ("--secret", f"{name}@a.test"), {**server.environment, name: VALUE}
    assert_error(set_policy(*flag), 1, f"airlock secret set {name}")
    assert_error(set_policy(*flag, env={**exported, name: ""}), 1, f"the variable {name}")
    output(server.cli("secret", "set", name, input="first\r\n"))
    output(set_policy(*flag))
    output(set_policy("--policy", "-", input=json.dumps(policy_of(sandbox)), env=exported))
    assert server.api.get(f"/v1/secrets/{name}").json()["version"] == 1
    assert_error(set_policy(*flag, env=exported), 0, "in place of its last value")
    assert [name, "2"] in [line.split()[:2] for line in output(server.cli("secret", "ls")).splitlines()]
    output(set_policy("--none"))
    assert output(server.cli("secret", "rm", name)) == f"{name}\n"


def test_a_bad_value_is_refused_without_being_shown(server, name):
    done = server.cli("secret", "set", name, input=f"{VALUE}\nand more\n")
    assert_error(done, 1, "standard input")
    assert VALUE not in done.stderr
    assert_error(server.cli("secret", "rm", name), 1, name)


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_secret_that_is_typed_is_not_echoed_and_the_terminal_is_restored(server, name, interrupted):
    outside, inside = pty.openpty()
    try:
        with started(server, "secret", "set", name, stdin=inside, bufsize=0) as process:
            assert select.select([process.stderr], [], [], DEADLINE)[0]
            if interrupted:
                process.send_signal(signal.SIGINT)
            else:
                os.write(outside, f"{VALUE}\n".encode())
            assert process.wait(DEADLINE) == int(interrupted)
        assert select.select([outside], [], [], 0)[0] == []
        assert termios.tcgetattr(inside)[3] & termios.ECHO
        assert server.api.get(f"/v1/secrets/{name}").status_code == (404 if interrupted else 200)
    finally:
        os.close(outside)
        os.close(inside)


def test_a_policy_file_is_read_as_windows_saves_it_and_its_faults_are_placed(server, sandbox, tmp_path):
    file = tmp_path / "policy.json"
    set_policy = ("egress", "set", sandbox.id, "--policy", file, "--allow", "npm")
    file.write_text(
        json.dumps(allowing("bücher.test"), indent=2, ensure_ascii=False), "utf-16", newline="\r\n"
    )
    output(server.cli(*set_policy))
    file.write_text(json.dumps({**allowing("bücher.test"), "deny": []}))
    assert_error(server.cli(*set_policy), 0, '"deny" means nothing at the top')
    file.write_text('{"egress":\n  {"default_action" "deny"}}')
    assert_error(server.cli(*set_policy), 1, f"{file}: line 2, column 21")
    file.write_text(json.dumps(allowing("a.test", "not a name")))
    assert_error(server.cli(*set_policy), 1, f"{file}: egress.allow[1].domain")
    assert allowed(json.loads(output(server.cli("egress", "show", sandbox.id)))) == [
        "xn--bcher-kva.test",
        "npm",
    ]
    output(server.cli("egress", "set", sandbox.id, "--none"))


def test_a_child_has_its_parents_policy_unless_it_is_given_one(server, guarded):
    for flags, expected in [((), "allowed.test"), (("--allow", "other.test"), "other.test")]:
        with Sandbox(server, output(server.cli("fork", *flags, guarded.id)).strip()) as child:
            assert allowed(policy_of(child)) == [expected]


def test_the_log_is_shown_and_followed_and_its_suggestion_can_be_set(server):
    made = Sandbox(server, output(server.cli("create", "--allow", "allowed.test")).strip())
    with made, started(server, "egress", "log", "-f", "--refused", "--json", made.id, bufsize=0) as follower:
        made.run("getent hosts allowed.test")  # A line that is no refusal.
        assert knock(made, "http://denied.test/page") == "403"
        assert json.loads(next_line(follower.stdout))["outcome"] == "refused"

        heading, *lines = output(server.cli("egress", "log", made.id)).splitlines()
        assert heading.split()[:2] == ["TIME", "OUTCOME"]
        assert "refused http 1 GET denied.test:80/page default_action" in [
            " ".join(line.split()[1:]) for line in lines
        ]
        refused = json.loads(output(server.cli("egress", "log", "--refused", "--json", made.id)))
        assert {line["host"] for line in refused} == {"denied.test"}

        suggested = server.cli("egress", "suggest", made.id)
        assert_error(suggested, 0, "--allow ")
        output(server.cli("egress", "set", made.id, "--policy", "-", input=suggested.stdout))
        assert policy_of(made) == json.loads(suggested.stdout)

        made.delete()
        assert follower.wait(DEADLINE) == 0
