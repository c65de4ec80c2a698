"""The template code-interpreter-v1, built once from a mock of PyPI, under E2B's official clients.

test_interpreter_service.py and test_interpreter_results.py have the details, which need no VM.
"""

import os
import sys
import urllib.parse
from pathlib import Path

import pytest
from conftest import Servers
from egress_services import pypi
from egress_sites import Sites
from interpreter_native import SOURCE
from test_e2b_clients import HERE, NODE, PACKAGES, needs_node, run

pytest_plugins = ["egress_fixtures"]
pytestmark = pytest.mark.timeout(1500)  # Whichever test is first waits for the build.

NAME = "code-interpreter-v1"
URLS = [line.split()[1] for line in (SOURCE / "wheels").read_text().splitlines()]


def scenario(server, home, *arguments):
    assert run(server, home, sys.executable, HERE / "clients/interpreter.py", *arguments) == "done\n"


@pytest.fixture(scope="module")
def index(world, spare_addresses):
    wheels = Path(os.environ["AIRLOCK_TEST_WHEELS"])
    files = {urllib.parse.urlsplit(url).path: (wheels / url.rpartition("/")[2]).read_bytes() for url in URLS}
    with Sites(world, spare_addresses) as sites:
        yield pypi(sites, "extra", files)


@pytest.fixture(scope="module")
def built(world, index, level, tmp_path_factory):
    """A server on which a first use has started the build, and what `airlock setup` said of that."""
    servers = Servers(level)
    try:
        server = servers.make("--pool", f"{NAME}=1", *world.server_flags)
        scenario(server, tmp_path_factory.mktemp("home"), "first_use")
        setup = server.cli("setup", "--data-dir", server.data_dir, "--template", NAME, timeout=1200)
        assert setup.returncode == 0, setup.stderr
        yield server, setup.stderr
    finally:
        servers.close()


def test_a_first_use_and_setup_share_one_build(built, index):
    server, said = built
    assert "Downloading" in said and f"The template {NAME} is ready" in said
    assert server.cli("setup", "--data-dir", server.data_dir, "--template", NAME).returncode == 0
    fetched = [f"https://files.pythonhosted.org{request.target}" for request in index.requests]
    assert sorted(fetched) == sorted(URLS)


@pytest.mark.parametrize("name", ["features", "generators"])
def test_python(built, tmp_path, name):
    scenario(built[0], tmp_path, name)


def test_pip_installs_from_code_and_replaces_what_the_template_has(built, tmp_path):
    scenario(built[0], tmp_path, "installing", "extra", next(url for url in URLS if "/cycler-" in url))


@needs_node
def test_javascript(built, tmp_path):
    package = PACKAGES / "@e2b/code-interpreter"
    assert run(built[0], tmp_path, NODE, HERE / "clients/interpreter.mjs", package) == "done\n"
