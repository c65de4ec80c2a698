"""`airlock selftest`, and with it the whole containment suite."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from containment.cases import CASES
from containment.world import World
from harness import AIRLOCK, DEADLINE, Server, copy_prepared_data, wait_until


@pytest.fixture
def data_dir(level):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield copy_prepared_data(Path(folder) / "data", level.prepared, parts=["images", "vmm"])


def selftest(level, data_dir, *arguments):
    return [AIRLOCK, "selftest", "--data-dir", data_dir, *level.flags, *arguments]


def leases(data_dir):
    return [
        lease
        for name in ("strict", "lenient")
        for lease in Server(data_dir / "selftest/servers" / name).leases()
    ]


@pytest.mark.timeout(3600)
def test_every_guard_holds_and_every_control_succeeds(level, data_dir):
    done = subprocess.run(selftest(level, data_dir, "--json"), stdout=subprocess.PIPE, text=True)
    report = json.loads(done.stdout)
    failed = [case for case in report["cases"] if (case["guard"], case["control"]) != ("held", "succeeded")]
    assert not failed, json.dumps(failed, indent=1)
    assert [case["name"] for case in report["cases"]] == [case.name for case in CASES]
    assert level.name in (None, report["isolation"])
    assert done.returncode == 0
    assert leases(data_dir) == []
    assert sorted(path.name for path in data_dir.iterdir()) == ["images", "selftest", "state", "vmm"]
    assert [*(data_dir / "selftest").iterdir(), *(data_dir / "state").iterdir()] == []


def test_ctrl_c_leaves_nothing_behind(level, data_dir):
    command = ["env", "--default-signal=INT", *selftest(level, data_dir)]  # A background job ignores it.
    with subprocess.Popen(command, stderr=subprocess.PIPE, process_group=0) as running:
        try:
            wait_until(lambda: leases(data_dir), "it has a jail")
            second = subprocess.run(
                selftest(level, data_dir), capture_output=True, text=True, timeout=DEADLINE
            )
            assert (second.returncode, "another selftest" in second.stderr) == (1, True)
        finally:
            os.killpg(running.pid, signal.SIGINT)
        assert running.communicate(timeout=DEADLINE)[1] == b""
    assert running.returncode == 130
    assert leases(data_dir) == []
    assert list((data_dir / "selftest").iterdir()) == []


def test_a_word_that_names_no_case_is_not_a_pass(level, data_dir):
    done = subprocess.run(
        selftest(level, data_dir, "-k", "nothing"), capture_output=True, text=True, timeout=DEADLINE
    )
    assert done.returncode == 2
    assert "shared-address" in done.stderr


def test_the_suite_refuses_a_namespace_that_is_not_sealed(tmp_path):
    paths = [f"--{name}={tmp_path}" for name in ("program", "prepared", "servers")]
    with World():  # Whose link is a way out, for all that the suite can tell.
        command = [sys.executable, "-B", "-m", "containment", *paths]
        done = subprocess.run(
            command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=DEADLINE
        )
    assert done.returncode == 1
    assert "not sealed" in done.stderr
