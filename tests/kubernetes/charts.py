"""The chart, and Helm."""

import json
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/airlock"
EKS = ("--values", ROOT / "deploy/helm/eks.yaml", "--set", "image=airlock:1")
DEADLINE = 600  # For anything at all. Guests may be emulated, on a busy machine.


def attempt(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE + 60, **options)


def output(*command, **options):
    outcome = attempt(*command, **options)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


def as_flags(values):
    """Options for Helm, from a dictionary whose keys are paths with dots."""
    return [f"--set-json={path}={json.dumps(value)}" for path, value in values.items()]


def parse(manifests):
    """By "Kind/name"."""
    found = filter(None, yaml.safe_load_all(manifests))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in found}
