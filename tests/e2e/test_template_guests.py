"""The guests of built templates: their root file system, their startup, their lives and their pool."""

import signal

import pytest
from build_client import build, upload
from conftest import Servers
from egress_client import GUEST_ROOTS, policy
from egress_sites import Sites
from harness import Sandbox, wait_until
from test_pool import waiting_vm
from test_restore import bases_of
from test_storage import record_of, stored
from test_suspend import succeed

import images

pytest_plugins = ["egress_fixtures"]

SMALL = {"vcpu": 1, "memory_mib": 512, "disk_mib": 256}
BUSYBOX = "/opt/box/busybox"

# One program, and something in the way at each path that the agent needs.
AWKWARD = images.Image(
    (
        images.layer(
            {
                BUSYBOX[1:]: images.Entry(images.BUSYBOX.read_bytes(), mode=0o755),
                "proc": images.symlink("opt"),
                "sys": "a file",
                "dev": images.symlink("nowhere"),
                "run": images.symlink("run"),
                "etc/resolv.conf": images.symlink("/proc/sys/kernel/hostname"),
                "etc/hosts": images.symlink(BUSYBOX),
                "etc/environment": "KEPT=file\nSHADE=file\nTONE=file\n",
                "etc/ssl": images.symlink("/sys"),
                "etc/profile": "PATH=/reset\n. /etc/profile.d/*.sh\n",
                "etc/profile.d": images.directory(),
                "data": images.directory(0o750, owner=(4242, 77)),
                "data/from-image": "image",
                "data/doomed": "image",
            }
        ),
    ),
    user="4242:77",
    env={"PATH": "/opt/box", "SHADE": "image", "TONE": "image"},
    workdir="/srv",
)


def script(text):
    """An argv. This shell has the usual commands built in."""
    return [BUSYBOX, "sh", "-c", text]


def as_root(text):
    return {"run": script(text), "user": "0"}


@pytest.fixture(scope="module")
def server(world, level):
    servers = Servers(level)
    try:
        yield servers.make("--pool", "0", "--pool", "pooled=1", "--build-cache-mib", "0", *world.server_flags)
    finally:
        servers.close()


@pytest.fixture(scope="module")
def origin(world, spare_addresses):
    with Sites(world, spare_addresses) as sites:
        yield sites.origin()


@pytest.fixture(scope="module")
def awkward(server, origin):
    serve = f"wget -qO /tmp/fetched http://{origin.name}/ && echo up && exec httpd -f -p 8000 -h /tmp"
    return build(
        server,
        "awkward",
        as_root("echo step > /data/from-step; rm /data/doomed; mkdir /run/service"),
        source={"archive": upload(server, AWKWARD.oci_archive())},
        resources=SMALL,
        start=script(serve),
        ready=[BUSYBOX, "wget", "-qO-", "http://localhost:8000/fetched"],
        network_policy=policy(origin.name),
    )


@pytest.fixture(scope="module")
def guest(server, awkward):
    with server.create(template="awkward", env={"TONE": "sandbox"}) as made:
        yield made


def fetched(sandbox):
    """What the startup's service has, of what the startup has downloaded."""
    return sandbox.check([BUSYBOX, "wget", "-qO-", "http://localhost:8000/fetched"])


def test_commands_and_file_calls_have_the_images_user_directory_and_variables(server, guest):
    report = ["busybox", "sh", "-c", 'echo "$(id -u):$(id -G) $PWD $KEPT $SHADE $TONE"']
    assert guest.check(report) == "4242:77 /srv file image sandbox"
    assert guest.check(report, user="root:5", cwd="/tmp") == "0:5 /tmp file image sandbox"
    assert guest.check([BUSYBOX, "sh", "-lc", "echo $PATH"]) == "/opt/box"

    written = server.api.put(f"{guest.path}/files", params={"path": "/tmp/put"}, content=b"x")
    assert written.is_success, written.text
    assert guest.check([BUSYBOX, "stat", "-c", "%u:%g", "/tmp/put"]) == "4242:77"


def test_an_image_with_nothing_in_its_place_gets_names_roots_and_modules(guest, origin):
    assert guest.check(script("cat /etc/resolv.conf")) == "nameserver 198.18.0.1"
    assert guest.check(script('[ "$(cat /etc/hostname)" = "$(hostname)" ] && hostname -i')) == "127.0.1.1"
    assert "# Airlock egress root" in guest.check(script(f'[ "$SSL_CERT_FILE" ] && cat {GUEST_ROOTS}'))
    has_tun = script("grep -q '^tun ' /proc/modules")
    assert guest.run(has_tun).exit_code == 1
    guest.check(script(": < /dev/net/tun"))
    guest.check(has_tun)


def test_what_the_image_and_a_step_left_in_data_and_run_is_there_and_is_each_sandboxs_own(server, guest):
    listing = script("cd /data; grep . *; ls /run")
    expected = ["from-image:image", "from-step:step", "service"]
    assert guest.check(listing).split() == expected
    assert guest.check(script("stat -c %u:%a /data")) == "4242:750"
    guest.check(script("echo mine > /data/from-image; rm /data/from-step"), user="0")
    with server.create(template="awkward") as other:
        assert other.check(listing).split() == expected


def test_the_startup_ran_once_under_a_policy_that_its_sandboxes_lack(awkward, guest, origin):
    assert "up\n" in awkward.log
    assert fetched(guest) == f"hello from {origin.name}"
    assert guest.run([BUSYBOX, "wget", "-qO-", f"http://{origin.name}/"]).exit_code != 0
    assert len(origin.requests) == 1


def test_no_vmm_can_write_the_layer(guest):
    assert guest.check(script("cat /sys/block/vd*/ro | sort")).split() == ["0", "1", "1"]
    with open(f"/proc/{guest.vmm_pid()}/mountinfo") as mounts:
        (options,) = (line.split()[5] for line in mounts if line.split()[4] == "/vm/release")
    assert "ro" in options.split(",")


def test_a_start_that_fails_is_named_with_its_status_and_its_output(server, awkward):
    failing = script("echo no such port >&2; exit 3")
    failed = build(
        server, "broken", source={"template": "awkward"}, start=failing, ready=script("false"), state="failed"
    )
    assert "exit 3` exited with status 3; its last output: no such port" in failed.error["message"]


@pytest.mark.short
def test_a_sandbox_wakes_without_its_layers_file_and_forks_is_adopted_and_boots_again(server, awkward):
    with server.create(template="awkward") as sandbox:
        greeting = fetched(sandbox)
        sandbox.check(script("echo kept > /data/mine"))
        (layer,) = record_of(sandbox)["release"][0]
        snapshot = stored(server, succeed(sandbox, "suspend")["snapshot_id"])
        assert (snapshot.description.release, stored(server, layer).description.memory) == (layer, None)

        (server.data_dir / "state/layers" / layer).unlink()
        (child,) = succeed(sandbox, "fork", count=1)["results"]
        with Sandbox(server, child["sandbox_id"]) as forked:
            assert fetched(forked) == fetched(sandbox) == greeting

        vmm = sandbox.vmm_pid()
        server.stop(signal.SIGKILL)
        server.start()
        assert (fetched(sandbox), sandbox.vmm_pid()) == (greeting, vmm)

        succeed(sandbox, "stop")
        succeed(sandbox, "start")
        assert sandbox.check(script("id -u; cat /data/mine /data/from-step")).split() == [
            "4242",
            "kept",
            "step",
        ]


def test_a_template_of_it_in_another_size_waits_rehearsed_in_the_pool_and_leaves_nothing(
    server, awkward, guest
):
    build(
        server,
        "pooled",
        as_root("nproc > /data/from-step"),
        source={"template": "awkward"},
        resources={**SMALL, "vcpu": 2},
        rehearse=script("echo once >> /tmp/rehearsed"),
    )
    waiting = waiting_vm(server, [guest])
    with server.create(template="pooled") as sandbox:
        assert sandbox.id == waiting.id
        assert sandbox.check(script("cat /tmp/rehearsed /data/from-*")).split() == ["once", "image2"]
        record = record_of(sandbox)

    layer, base = server.data_dir / "state/layers" / record["release"][0][0], record["base"][0][0]
    assert layer.exists() and base in bases_of(server)
    server.api.delete("/v1/templates/pooled").raise_for_status()
    wait_until(lambda: not layer.exists() and base not in bases_of(server), "its files are gone")
    wait_until(lambda: len(server.leases()) == 1, "its VM has left the pool")
