"""The configuration file, and the variables and options over it."""

import os
import signal
import subprocess

import pytest
from egress_client import Client
from harness import AIRLOCK, DEADLINE

pytest_plugins = ["egress_fixtures"]


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRLOCK_CONFIG", str(tmp_path / "airlock.toml"))
    return tmp_path / "airlock.toml"


def airlock(*arguments):
    return subprocess.run([AIRLOCK, *arguments], capture_output=True, text=True, timeout=DEADLINE)


def test_an_option_wins_over_a_variable_and_that_over_the_file(new_server, config, monkeypatch):
    server = new_server(start=False)
    flags = server.flags
    config.write_text('tls = true\npublic_url = "https://file.example"\nlisten = "192.0.2.1:1"\n')
    assert server.start().url.startswith("https://127.0.0.1:")
    assert (server.data_dir / "public-url").read_text() == "https://file.example\n"
    server.stop()
    monkeypatch.setenv("AIRLOCK_TLS", "false")
    monkeypatch.setenv("AIRLOCK_PUBLIC_URL", "https://variable.example")
    server.flags = (*flags, "--public-url", "https://option.example")
    assert server.start().url.startswith("http://127.0.0.1:")
    assert (server.data_dir / "public-url").read_text() == "https://option.example\n"


def test_blocks_add_up(world, sites, new_server, config, monkeypatch):
    origins = [sites.origin() for _ in range(4)]
    config.write_text(f'block = ["{origins[0].address}"]')
    monkeypatch.setenv("AIRLOCK_BLOCK", origins[1].address)
    server = new_server("--block", origins[2].address, *world.server_flags)
    with server.create() as sandbox, Client(sandbox) as client:
        client.allow(*(origin.name for origin in origins))
        sandbox.run(["curl", "-s", *(f"http://{origin.name}" for origin in origins)])
    assert [len(list(origin.requests)) for origin in origins] == [0, 0, 0, 1]


def test_commands_find_the_files_data_directory_and_run_starts_a_plain_server(new_server, config):
    server = new_server(start=False)
    relative = os.path.relpath(server.data_dir, config.parent)
    config.write_text(f'data-dir = "{relative}"\nvmm = "qemu"\ntls-cert = "missing.pem"\n')
    outcome = airlock("run", "echo", "found")
    assert outcome.stdout == "found\n", outcome.stderr
    assert (server.data_dir / "url").read_text().startswith("http://")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('\nlisen = "a"', 'line 2: there is no key "lisen"; did you mean "listen"?'),
        ("builds = 0", "line 1: builds: Value 0 not in range"),
        ('on-exit = "kep"', "line 1: on-exit: kep not in {suspend,keep}"),
        ("listen = 127.0.0.1:80", "text goes in double quotes"),
    ],
)
def test_a_mistake_stops_each_command_that_reads_the_file(config, text, words):
    config.write_text(text)
    for command in ("serve", "setup", "doctor", "selftest"):
        outcome = airlock(command, "--data-dir", config.parent / "data")
        assert outcome.returncode == 2
        assert outcome.stderr.startswith(f"airlock: {config}: line ") and words in outcome.stderr
    assert not (config.parent / "data").exists()


def test_a_file_that_is_named_must_exist_and_be_roots_alone(config):
    def refusal():
        return airlock("setup", "--data-dir", "/dev/null").stderr

    assert "No such file" in refusal()
    config.touch(0o644)
    assert str(config) not in refusal()
    config.chmod(0o646)
    assert f"other users can write to {config}" in refusal()
    config.chmod(0o644)
    os.chown(config, 54321, 0)
    assert f"other users can write to {config}" in refusal()
    config.unlink()
    os.mkfifo(config)
    config.chmod(0o666)
    assert f"other users can write to {config}" in refusal()


def test_a_bad_variable_is_named_and_a_key_in_one_is_not_shown(new_server, monkeypatch):
    data_dir = new_server(start=False).data_dir
    monkeypatch.setenv("AIRLOCK_BUILDS", "many")
    assert airlock("serve", "--data-dir", data_dir).stderr.startswith("airlock: AIRLOCK_BUILDS: ")
    monkeypatch.setenv("AIRLOCK_BUILDS", " ")
    monkeypatch.setenv("AIRLOCK_MASTER_KEY", "5a" * 32)
    refusal = airlock("serve", "--data-dir", data_dir, "--listen", "127.0.0.1:0").stderr
    assert "is not the key itself" in refusal and "5a5a" not in refusal


def test_sigusr2_leaves_sandboxes_running_for_the_next_server(new_server):
    server = new_server()
    with server.create() as sandbox:
        vmm = sandbox.vmm_pid()
        assert server.stop(signal.SIGUSR2) == 0
        server.start()
        assert (sandbox.check("echo on"), sandbox.vmm_pid()) == ("on", vmm)
