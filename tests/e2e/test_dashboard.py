"""A real Prometheus scrapes a real server as deploy/prometheus.yml says, and answers the dashboard."""

import contextlib
import json
import math
import re
import string
import subprocess
import time
from pathlib import Path

import httpx
from harness import DEADLINE, wait_until
from team_client import Caller

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/airlock.json").read_text())
QUERIES = [(panel["title"], target) for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]


def replaced(text, old, new):
    assert text.count(old) == 1
    return text.replace(old, new)


@contextlib.contextmanager
def prometheus(folder, server, key):
    """Gives a function that calls its API."""
    example = (DEPLOY / "prometheus.yml").read_text()
    example = replaced(example, "127.0.0.1:8080", server.url.removeprefix("http://"))
    (folder / "prometheus.yml").write_text(replaced(example, "15s", "500ms"))
    (folder / "airlock-key").write_text(f"{key}\n")
    log = folder / "log"
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    with (
        log.open("w") as output,
        subprocess.Popen(
            ["prometheus", *flags, "--web.listen-address=127.0.0.1:0"], stderr=output
        ) as process,
    ):
        try:
            wait_until(
                lambda: process.poll() is not None or "ready to receive" in log.read_text(), "it starts"
            )
            assert process.poll() is None, log.read_text()
            address = re.search(r'"Listening on" address=(\S+)', log.read_text())[1]
            with httpx.Client(base_url=f"http://{address}/api/v1", timeout=DEADLINE, trust_env=False) as api:

                def ask(path, **parameters):
                    reply = api.get(path, params=parameters).json()
                    assert reply["status"] == "success", (parameters, reply)
                    return reply["data"]

                yield ask
        finally:
            process.kill()


def wait_for_scrape(ask):
    """Until one has begun and ended since the call."""
    query = f"up and timestamp(up) > {time.time()}"
    (target,) = wait_until(lambda: ask("query", query=query)["result"], "Prometheus scrapes")
    assert target["value"][1] == "1", ask("targets")


def test_every_query_of_the_dashboard_has_data(new_server, tmp_path):
    server = new_server()
    operator = Caller(server, server.key)
    quotas = ["--sandboxes=2", "--cpus=8", "--memory=8g", "--disk=100g", "--stored=10g", "--rate=1000"]
    tenant = operator.new_tenant(*quotas)
    member = operator.new_key("--tenant", tenant)

    with prometheus(tmp_path, server, operator.new_key("--role", "admin").key) as ask:
        running, damaged = (member.says("create").strip() for _ in range(2))
        member.says("suspend", damaged)
        for manifest in (server.data_dir / "state/snapshots/manifests").iterdir():
            manifest.write_bytes(b"damaged")
        # A rate needs two scrapes of a series, with something between them.
        for _ in range(2):
            assert "quota" in member.complaint("create")
            assert "still suspended" in member.complaint("wake", damaged)
            member.says("pause", running)
            member.says("wake", running)
            wait_for_scrape(ask)

        def answer(target, tenants):
            variables = {"tenant": tenants, "__rate_interval": "1h", "__range": "1h"}
            return ask("query", query=string.Template(target["expr"]).substitute(variables))["result"]

        (variable,) = (each for each in DASHBOARD["templating"]["list"] if each["name"] == "tenant")
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert ask(f"label/{label}/values", **{"match[]": metric}) == ["default", tenant]

        for title, target in QUERIES:
            for tenants in (variable["allValue"], tenant):
                series = answer(target, tenants)
                values = [float(each["value"][1]) for each in series]
                assert all(map(math.isfinite, values)) and any(values), (title, series)
                legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
                assert all(legend <= set(each["metric"]) for each in series), (title, series)
            if "airlock_sandbox" in target["expr"] or "airlock_tenant" in target["expr"]:
                assert answer(target, "nobody") == [], title

        shares = answer(dict(QUERIES)["Quotas in use"], tenant)
        shares = {each["metric"]["quota"]: float(each["value"][1]) for each in shares}
        assert (shares["sandboxes"], shares["vcpu"], shares["memory_mib"]) == (1, 2 / 8, 1 / 8)

    metrics = server.api.get("/metrics").raise_for_status().content
    checked = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")
    member.says("rm", running, damaged)
