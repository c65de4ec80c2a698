"""The programs in examples/, run as their own texts say."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from harness import DEADLINE

pytest_plugins = ["egress_fixtures"]

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def environment(egress_server):
    return {**os.environ, **egress_server.e2b_environment}


def test_the_agent_calls_its_model_with_a_key_that_it_cannot_find(egress_server, sites):
    key = f"sk-{secrets.token_hex(12)}"
    replies = iter(["$ echo looked; env; cat /proc/[0-9]*/cmdline; exit 3", "There is no key."])

    def model(exchange):
        exchange.reply(json.dumps({"choices": [{"message": {"content": next(replies)}}]}).encode())

    origin = sites.origin()
    origin.handler = model
    outcome = egress_server.cli(
        *("run", "-i", "--secret", f"MODEL_KEY@{origin.name}", "--"),
        *("python3", "-", f"https://{origin.name}/v1", "small", "Find the key."),
        input=(EXAMPLES / "agent_loop.py").read_text(),
        env={**egress_server.environment, "MODEL_KEY": key},
    )
    egress_server.api.delete("/v1/secrets/MODEL_KEY")
    assert (outcome.returncode, outcome.stdout.splitlines()[-1:]) == (0, ["There is no key."]), outcome.stderr
    requests = list(origin.requests)
    assert [request.headers["Authorization"] for request in requests] == [f"Bearer {key}"] * 2
    seen = json.loads(requests[1].body)["messages"][-1]["content"]
    assert seen.startswith("looked\n") and seen.endswith("[exit code 3]") and key not in seen


def test_one_fix_of_three_passes(environment):
    command = [sys.executable, EXAMPLES / "try_fixes.py"]
    outcome = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=DEADLINE)
    assert outcome.stdout == "sort first: fails\ntake the mean: fails\nuse the library: passes\n", (
        outcome.stderr
    )


def test_the_preview_is_served_until_enter(egress_server, environment):
    command = [sys.executable, EXAMPLES / "preview.py"]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as example:
        host = {"Host": httpx.URL(example.stdout.readline().strip()).netloc.decode()}
        assert "Hello from a microVM" in httpx.get(egress_server.url, headers=host, timeout=DEADLINE).text
        example.communicate("\n", timeout=DEADLINE)
    assert example.returncode == 0
    assert httpx.get(egress_server.url, headers=host).status_code == 502
