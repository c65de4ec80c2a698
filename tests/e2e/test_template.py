"""What the `base` template promises to the programs that run in it."""

import io
import zipfile

import pytest


def upload(sandbox, path, content):
    parameters = {"path": path, "parents": "true"}
    sandbox.server.api.put(f"{sandbox.path}/files", params=parameters, content=content).raise_for_status()


def wheel_with_program(name):
    files = {
        f"{name}.py": "def main():\n    print('from a wheel')\n",
        f"{name}-1.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
        f"{name}-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{name}-1.dist-info/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{name}-1.dist-info/RECORD": "",
    }
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return wheel.getvalue()


def test_it_is_debian_13_on_the_cloud_kernel(sandbox):
    assert sandbox.check(". /etc/os-release; echo $ID $VERSION_ID") == "debian 13"
    assert sandbox.check(["uname", "-r"]).endswith("-cloud-amd64")


@pytest.mark.parametrize(
    "command",
    [
        "bash --version",
        "python --version",
        "node --version",
        "git --version",
        "ssh -V",
        "curl --version",
        "make --version",
        "ps 1",
        "ip link",
        "test -s /etc/ssl/certs/ca-certificates.crt",
    ],
)
def test_a_promised_tool_runs(sandbox, command):
    assert sandbox.run(command.split()).exit_code == 0


def test_commands_run_as_user_who_has_sudo(sandbox):
    assert sandbox.check("echo $(id -un) $(id -u) $HOME $PWD") == "user 1000 /home/user /home/user"
    outcome = sandbox.run(["sudo", "-n", "id", "-u"])
    assert (outcome.stdout, outcome.stderr) == ("0\n", "")


def test_a_login_shell_reads_profile_d_and_starts_no_program(sandbox):
    sandbox.check("echo 'export FROM_PROFILE=yes' > /etc/profile.d/mine.sh", user="root")
    assert sandbox.check(["sh", "-lc", "echo $FROM_PROFILE"]) == "yes"
    # The eleventh field counts the page faults of children that have ended.
    script = 'read -ra stat < /proc/$$/stat; echo "$FROM_PROFILE ${stat[10]}"'
    assert sandbox.check(["bash", "-lc", script]) == "yes 0"


def test_a_c_program_compiles_with_pythons_headers(sandbox):
    source = b'#include <Python.h>\nint main(void) { printf("%d", PY_MAJOR_VERSION); }\n'
    upload(sandbox, "c/main.c", source)
    assert sandbox.check('cd c && make -s main CFLAGS="$(python3-config --includes)" && ./main') == "3"


def test_plain_pip_install_puts_a_program_on_the_path(sandbox):
    upload(sandbox, "greet-1-py3-none-any.whl", wheel_with_program("greet"))
    sandbox.check(["pip", "install", "./greet-1-py3-none-any.whl"])
    assert sandbox.check(["greet"]) == "from a wheel"
    assert sandbox.check(["bash", "-lc", "greet"]) == "from a wheel"


def test_a_virtual_environment_can_have_pip(sandbox):
    sandbox.check("python -m venv --without-pip v")  # Installing pip takes an emulator a minute.
    assert sandbox.check("v/bin/python -m ensurepip --version").startswith("pip ")


def test_plain_npm_install_global_puts_a_program_on_the_path(sandbox):
    upload(sandbox, "hail/package.json", b'{"name": "hail", "version": "1.0.0", "bin": {"hail": "hail.js"}}')
    upload(sandbox, "hail/hail.js", b"#!/usr/bin/env node\nconsole.log('from a package')\n")
    sandbox.check("tar czf hail.tgz hail && npm install -g --offline ./hail.tgz")
    assert sandbox.check(["hail"]) == "from a package"
    assert sandbox.check(["bash", "-lc", "hail"]) == "from a package"


def test_python_finds_its_compiled_files_current(sandbox):
    log = sandbox.run(["python3", "-v", "-c", "import json"]).stderr
    assert "/json/__pycache__/decoder.cpython-313.pyc matches" in log
    assert "stale" not in log


def test_the_kernels_modules_load(sandbox):
    assert "nf_tables" in sandbox.check("sudo modprobe nf_tables && cut -d' ' -f1 /proc/modules").split()


def test_shared_memory_and_the_data_directory_are_writable_and_outside_the_overlay(sandbox):
    assert sandbox.check("ls -A /data") == ""
    kinds = sandbox.check("for d in /data /dev/shm; do touch $d/a && findmnt -no FSTYPE $d; done")
    assert kinds.split() == ["ext4", "tmpfs"]


def test_its_own_host_name_resolves(sandbox):
    assert sandbox.check('getent ahostsv4 "$(hostname)"').startswith("127.")


def test_nothing_of_the_machine_that_built_it_is_inside(sandbox):
    assert sandbox.check(["cat", "/etc/resolv.conf"]) == "nameserver 198.18.0.1"
    settings = sandbox.check(["apt-config", "dump"])
    assert "Proxy" not in settings
    assert "/etc/apt/auth.conf" not in settings  # Every build is told of the host's logins.
    assert sandbox.run("ls -d /etc/machine-id /etc/ssh/ssh_host_* /var/lib/apt/lists/*_*").stdout == ""
