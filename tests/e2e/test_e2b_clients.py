"""E2B's official clients, unmodified, and configured by nothing but `eval "$(airlock env)"`.

Each way of making requests (httpx, rustls, Node) also runs over TLS, where it must trust the local CA.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import AIRLOCK, DEADLINE, wait_until

HERE = Path(__file__).parent
PYTHON = {"newest": sys.executable, "old": os.environ["AIRLOCK_TEST_OLD_PYTHON"]}
NODE = os.environ.get("AIRLOCK_TEST_NODE")
PACKAGES = Path(os.environ.get("AIRLOCK_TEST_NODE_PACKAGES", "")) / "node_modules"
ORDINARY_UID = 1_899_999_999

needs_node = pytest.mark.skipif(not NODE, reason="there is no recent Node.js; see CONTRIBUTING.md")


def run(server, home, *command, airlock=AIRLOCK, status=0, input="", **options):
    """The output of a command, in a shell that has only what `airlock env` gave it."""
    outcome = subprocess.run(
        ["sh", "-ec", 'settings=$("$0" env); eval "$settings"; exec "$@"', airlock, *command],
        env={"PATH": os.defpath, "HOME": home, "AIRLOCK_DATA_DIR": server.data_dir},
        cwd=home,
        input=input,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
        **options,
    )
    assert outcome.returncode == status, outcome.stdout + outcome.stderr
    return outcome.stdout


@pytest.fixture
def servers(server, tls_server):
    return {"http": server, "https": tls_server}


@pytest.mark.parametrize(
    ("release", "kind", "scheme"),
    [
        ("newest", "sync", "http"),
        ("newest", "async", "https"),
        ("old", "sync", "http"),
        ("old", "async", "https"),
    ],
)
def test_python(servers, tmp_path, release, kind, scheme):
    assert run(servers[scheme], tmp_path, PYTHON[release], HERE / f"clients/scenario_{kind}.py") == "done\n"


@needs_node
@pytest.mark.parametrize(("package", "scheme"), [("e2b", "http"), ("e2b", "https"), ("e2b-old", "http")])
def test_javascript(servers, tmp_path, package, scheme):
    more = ["--stream-input"] if package == "e2b" else []
    assert (
        run(servers[scheme], tmp_path, NODE, HERE / "clients/scenario.mjs", PACKAGES / package, *more)
        == "done\n"
    )


@needs_node
def test_javascript_builds_a_template_that_the_cli_lists_and_deletes(tls_server, tmp_path):
    def template(*arguments):
        return run(tls_server, tmp_path, NODE, PACKAGES / ".bin/e2b", "template", *arguments)

    assert (
        run(tls_server, tmp_path, NODE, HERE / "clients/template.mjs", PACKAGES / "e2b", "notes") == "done\n"
    )
    assert "notes" in template("list")
    template("delete", "--yes", "notes")
    assert tls_server.api.get("/v1/templates/notes").status_code == 404


@needs_node
def test_the_e2b_cli(tls_server, tmp_path):
    def sandbox(*arguments, **options):
        return run(tls_server, tmp_path, NODE, PACKAGES / ".bin/e2b", "sandbox", *arguments, **options)

    def listed(state):
        return [
            each["sandboxId"] for each in json.loads(sandbox("list", "--state", state, "--format", "json"))
        ]

    made = re.search(r"\b[0-9a-f]{32}\b", sandbox("create", "--detach", "--timeout", "600"))[0]
    assert made in listed("running")
    assert (
        sandbox("exec", "--user", "root", made, "whoami; tee /kept; exit 7", input="piped", status=7)
        == "root\npiped"
    )
    metrics = wait_until(
        lambda: re.search(r"\{.*\}", sandbox("metrics", "--format", "json", made)), "it has metrics"
    )
    assert 0 < json.loads(metrics[0])["memUsed"] < json.loads(metrics[0])["memTotal"]

    sandbox("pause", made)
    assert made in listed("paused")
    sandbox("resume", made)
    assert sandbox("exec", made, "cat", "/kept") == "piped"
    logs = [json.loads(line) for line in sandbox("logs", "--format", "json", made).strip().splitlines()]
    assert logs and all(line["message"] for line in logs)
    sandbox("kill", made)
    assert made not in listed("running,paused")


def test_a_port_is_at_its_host_name_over_tls(tls_server, tmp_path):
    """By curl, which needs no DNS for names below localhost."""
    program = """
import subprocess, e2b
with e2b.Sandbox.create() as sandbox:
    sandbox.files.write("page", "from the guest")
    sandbox.commands.run("python3 -m http.server 8000", background=True)
    subprocess.run(["curl", "-fs", "--retry", "100", "--retry-delay", "1", f"https://{sandbox.get_host(8000)}/page"])
"""
    assert run(tls_server, tmp_path, sys.executable, "-c", program) == "from the guest"


def test_the_readmes_example_runs_word_for_word_for_an_ordinary_user(new_server, monkeypatch):
    example = re.search(r"^```python\n(.*?)^```", (HERE / "../../README.md").read_text(), re.M | re.S)[1]
    for name in ("SUDO_UID", "SUDO_GID"):
        monkeypatch.setenv(name, str(ORDINARY_UID))
    server = new_server()
    # The checkout and the cache may lie in a home that others cannot enter.
    home = server.data_dir.parent
    home.chmod(0o755)
    (home / "example.py").write_text(example)
    (home / "venv").mkdir()
    subprocess.run(["mount", "--bind", "-oro", sys.prefix, home / "venv"], check=True)
    try:
        user = {"user": ORDINARY_UID, "group": ORDINARY_UID, "extra_groups": []}
        printed = run(
            server, home, "venv/bin/python", "example.py", airlock=shutil.copy(AIRLOCK, home), **user
        )
    finally:
        subprocess.run(["umount", home / "venv"], check=True)
    assert printed.strip() == "hello from a microVM"
