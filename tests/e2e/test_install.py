"""What `cmake --install` leaves: the program, its manual page and its completions."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest
from harness import AIRLOCK, DEADLINE, wait_until


def output_of(*command, **options):
    return subprocess.run(
        command, check=True, capture_output=True, text=True, timeout=DEADLINE, **options
    ).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    build = Path(AIRLOCK).parents[1]
    if not (build / "cmake_install.cmake").exists():
        pytest.skip("$AIRLOCK_BIN is not in a build tree")
    prefix = tmp_path_factory.mktemp("prefix")
    try:
        output_of("cmake", "--install", build, "--prefix", prefix)
    finally:
        (build / "install_manifest.txt").unlink(missing_ok=True)  # It is root's.
    return prefix


@pytest.fixture
def environment(server, prefix):
    return {**server.environment, "PATH": f"{prefix}/bin:{os.environ['PATH']}", "HOME": str(prefix)}


def test_the_installed_program_runs_a_sandbox(environment):
    assert output_of("airlock", "run", "echo", "installed", env=environment, cwd="/") == "installed\n"


def test_the_manual_page_is_sound_and_has_every_option(prefix):
    page = prefix / "share/man/man1/airlock.1"
    output_of("mandoc", "-Tlint", "-Werror", page)
    text = re.sub(".\b", "", output_of("mandoc", "-Tascii", "-Owidth=200", page))
    commands = re.findall(r"^  ([a-z][a-z-]*)  ", output_of(AIRLOCK, "--help"), re.MULTILINE)
    assert len(commands) > 20
    for command in commands:
        section = re.search(rf"^   airlock {command}\b.*?(?=^ {{0,3}}\S)", text, re.MULTILINE | re.DOTALL)[0]
        options = set(
            re.findall(r"^  (?:-\w, ?)?(--[a-z0-9-]+)", output_of(AIRLOCK, command, "-h"), re.MULTILINE)
        )
        assert "--help" in options
        assert options - {"--help"} <= set(re.findall(r"--[a-z0-9-]+", section)), command


def test_the_sample_configuration_has_only_real_keys(prefix, tmp_path):
    sample = (prefix / "share/doc/airlock/airlock.toml").read_text()
    (tmp_path / "all.toml").write_text(re.sub(r"(?m)^# (?=\S+ = )", "", sample))
    command = [AIRLOCK, "setup", "--config", tmp_path / "all.toml", "--data-dir", "/dev/null"]
    assert "/dev/null" in subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE).stderr


def test_the_dashboard_and_its_scrape_configuration_are_installed(prefix):
    for name in ("grafana/airlock.json", "prometheus.yml"):
        assert (prefix / "share/airlock" / name).is_file()


@pytest.mark.parametrize(
    ("typed", "offers"),
    [
        ("s", "secret selftest serve setup snapshot start stop suspend"),
        ("--data-dir x help ex", "exec"),
        ("serve --on-exit ", "keep suspend"),
        ("serve --tls --tls", "--tls --tls-cert --tls-key"),
        ("template b", "build builds"),
        ("template build --no", "--no-cache"),
        ("snapshot ", "ls rm verify"),
        ("run --policy ", ""),
        ("run ls --", ""),
        ("exec -itw /tmp --us", "--user"),
    ],
)
def test_what_is_offered(typed, offers):
    assert output_of(AIRLOCK, "__complete", *typed.split(" ")).split() == offers.split()


def test_a_sandbox_is_offered_by_its_name_unless_a_shell_would_act_on_that(server):
    with server.create(name="tab-plain"), server.create(name="tab-$(id)") as odd:
        assert server.cli("__complete", "egress", "log", "tab-").stdout == "tab-plain\n"
        assert odd.id[:12] in server.cli("__complete", "rm", "tab-plain", "").stdout.split()
        assert server.cli("__complete", "inspect", "tab-plain", "").stdout == ""


@pytest.mark.parametrize(
    ("shell", "preparation"),
    [
        ("bash --norc", "source ~/share/bash-completion/completions/airlock"),
        ("zsh -f", "bindkey -e; fpath+=(~/share/zsh/site-functions); autoload compinit; compinit -u -D"),
    ],
)
def test_tab_completes_in_a_real_shell(environment, shell, preparation):
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", *shell.split()]
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env={**environment, "TERM": "vt100"}
    ) as process:
        screen = bytearray()

        def shows(text):
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 4096))
            return text in screen

        try:
            os.write(ours, f"{preparation}; PS1=$((6 * 7))'> '\n".encode())
            wait_until(lambda: shows(b"42> "), "it is ready", deadline=60)
            # Ctrl-A, so that the completed line is echoed and not run.
            os.write(ours, b"airlock exe\t-e A=b:c --env-fi\t/etc/os-rel\t\x01echo got\\:\n")
            wanted = b"got:airlock exec -e A=b:c --env-file /etc/os-release"
            wait_until(lambda: shows(wanted), "the line is whole", deadline=60)
        finally:
            print(screen)
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_fish_completes(environment):
    script = "source ~/share/fish/vendor_completions.d/airlock.fish; complete -C $argv[1]"
    for typed, offer in [
        ("airlock serve --on-exit k", "keep"),
        ("airlock cp /etc/os-rel", "/etc/os-release"),
    ]:
        assert output_of("fish", "--no-config", "-c", script, typed, env=environment).split()[:1] == [offer]
