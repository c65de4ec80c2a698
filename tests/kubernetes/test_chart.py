"""What the chart renders, and what it refuses. These need no cluster."""

import base64
import re

import pytest
from charts import CHART, EKS, ROOT, as_flags, attempt, output, parse

LEAST = {"image": "airlock:1", "database.url": "postgres://me@db/airlock", "bucket.url": "s3://bucket"}


def render(values=None, release="airlock"):
    return parse(output("helm", "template", release, CHART, *as_flags(LEAST | (values or {}))))


def pod(workload):
    return workload["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    "flags",
    [as_flags(LEAST), EKS, ("--values", ROOT / "deploy/local/values.yaml", "--set", "image=airlock:1")],
)
def test_helm_finds_no_fault(flags):
    assert "0 chart(s) failed" in output("helm", "lint", "--strict", CHART, *flags)


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        ("image", "", "/image"),
        ("database.url", "", "/database/url"),
        ("database.url", "mysql://me@db/airlock", "/database/url"),
        ("database.url", "postgres://me:secret@db/airlock", "/database/url"),
        ("database.url", "postgres://me@db/airlock?password=secret", "/database/url"),
        ("bucket.url", "bucket", "/bucket/url"),
        ("bucket.endpoint", "s3.example.com", "/bucket/endpoint"),
        ("publicUrl", "https://example.com/airlock", "/publicUrl"),
        ("control.replicas", 0, "/control/replicas"),
        ("control.replica", 3, "replica"),
        ("node.dataDir", "/", "/node/dataDir"),
        ("node.dataDir", "/var/lib/airlock/..", "/node/dataDir"),
        ("node.port", 65536, "/node/port"),
        ("node.port", 8083, "must differ"),
        ("node.maxUnavailable", 0, "/node/maxUnavailable"),
        ("node.options", {"--pool": 2}, "--pool"),
        ("control.options", {"tls": True}, "would break the chart's probes"),
        ("node.options", {"on-exit": "suspend"}, "sets the option on-exit itself"),
        ("networkPolicy.machines", ["10.0.0.1"], "/networkPolicy/machines/0"),
        ("ingress.enabled", True, "needs a publicUrl with a domain name"),
    ],
)
def test_a_bad_value_is_refused_by_name(path, value, named):
    outcome = attempt("helm", "template", "airlock", CHART, *as_flags(LEAST | {path: value}))
    assert outcome.returncode != 0 and named in outcome.stderr, outcome.stderr


def test_options_become_arguments_as_they_were_written():
    options = {
        "allow-emulation": True,
        "block": ["203.0.113.0/24", "2001:db8::/32"],
        "bucket-cache-mib": 2_000_000,
        "memory-overcommit": 1.5,
        "mirror": 'a "b": $(HOST_IP)\n- c',
        "verbose": False,
    }
    usual = pod(render()["DaemonSet/airlock-node"])["containers"][0]["args"]
    assert pod(render({"node.options": options})["DaemonSet/airlock-node"])["containers"][0]["args"] == [
        *usual,
        "--allow-emulation",
        "--block=203.0.113.0/24",
        "--block=2001:db8::/32",
        "--bucket-cache-mib=2000000",
        "--memory-overcommit=1.5",
        '--mirror=a "b": $$(HOST_IP)\n- c',
    ]


def test_keys_are_generated_in_their_formats_and_never_twice():
    def keys():
        rendered = render()
        stored = (rendered[f"Secret/airlock-{name}"]["data"][name] for name in ("master-key", "api-key"))
        return [base64.b64decode(each).decode().rpartition("_") for each in stored]

    found = keys() + keys()
    assert [prefix for prefix, _, _ in found] == ["", "alk", "", "alk"]
    assert len({digits for _, _, digits in found if re.fullmatch("[0-9a-f]{64}", digits)}) == 4


def test_given_secrets_are_used_and_nodes_get_no_api_key_or_database():
    rendered = render(
        {"masterKey.secret": "first", "apiKey.secret": "second", "database.password.secret": "third"}
    )
    assert not [name for name in rendered if name.startswith("Secret/")]
    control, node = str(rendered["Deployment/airlock-control"]), str(rendered["DaemonSet/airlock-node"])
    assert all(name in control for name in ("first", "second", "third", "postgres:"))
    assert "first" in node and not any(name in node for name in ("second", "third", "postgres:"))


def test_the_ingress_has_the_wildcard_for_ports_and_no_port_number():
    values = {
        "publicUrl": "https://s.example.com:8443/",
        "ingress.enabled": True,
        "ingress.tls.secret": "tls",
    }
    spec = render(values)["Ingress/airlock"]["spec"]
    hosts = ["s.example.com", "*.s.example.com"]
    assert [rule["host"] for rule in spec["rules"]] == hosts
    assert spec["tls"] == [{"secretName": "tls", "hosts": hosts}]


@pytest.mark.parametrize(
    ("url", "ports"),
    [
        ("postgres://me@db/airlock?application_name=a:1", [5432]),
        ("postgresql://db:6432/airlock", [6432]),
        ("postgres://me@one:6432,two,three/airlock", [6432, 5432]),
    ],
)
def test_the_network_policy_lets_replicas_reach_the_database(url, ports):
    egress = render({"database.url": url})["NetworkPolicy/airlock-control"]["spec"]["egress"]
    assert {"ports": [{"port": port} for port in ports]} in egress


def test_the_only_rights_are_the_hooks_to_read_their_own_daemonsets():
    roles = {name: each for name, each in render().items() if each["kind"] in ("Role", "ClusterRole")}
    assert sorted(roles) == ["Role/airlock-halt", "Role/airlock-pull"]
    for role in roles.values():
        assert "helm.sh/hook" in role["metadata"]["annotations"]
        own = [role["metadata"]["name"]]
        assert role["rules"] == [
            {"apiGroups": ["apps"], "resources": ["daemonsets"], "resourceNames": own, "verbs": ["get"]}
        ]


def test_the_longest_release_name_gives_names_that_fit():
    assert max(len(each["metadata"]["name"]) for each in render(release="r" * 53).values()) <= 63
